"""What `from airflow.providers… import X` gives: something that draws and exports with nothing installed."""

import functools
import re
from typing import Any

from flownb.providers import packages
from flownb.providers.proxies.objects import ObjectType, ProviderObject, Reference
from flownb.providers.proxies.operator import OperatorType, ProviderOperator
from flownb.providers.runtime.build_operator import follow_mock
from flownb.providers.runtime.importing import import_real

_OPERATOR_NAME = re.compile(r"(Operator|Sensor)(Async|V\d)?$|Transfer$")
_OPERATOR_MODULE = re.compile(r"\.(operators|sensors|transfers)\.")
#: Of the other classes in such a module, those that are named like one of these are not operators.
_HELPER_NAME = re.compile(
    r"(Action|Builder|Colors|Config|Configuration|Definition|Encoder|Generator|Helper|Hook|Link|Mixin|Mode|Operation"
    r"|Options|Policy|[Pp]rocessor|Result|Running|Selection|States?|Status|Trigger|Type|Validator|Volume)$"
)


@functools.cache
def stand_in(module: str, name: str) -> Any:
    """The stand-in for `from module import name`. Only its spelling says what kind of thing it is."""
    if (module, name) == ("airflow.utils.email", "send_email"):
        from flownb.providers.mail import send_email

        return send_email
    is_exception = name.endswith(("Error", "Exception", "Warning"))
    # A constant or an exception has to be the real one from the start.
    if (is_exception or name.isupper()) and packages.can_import(module, name):
        return import_real(module, name)
    if is_exception:
        return type(name, (Warning if name.endswith("Warning") else Exception,), _identity(module, name))
    is_notifier = ".notifications." in module and name.startswith("send_")
    if name.isupper() or not (name.lstrip("_")[:1].isupper() or is_notifier):
        return (_FunctionOrModule if name.islower() else Reference)((module, name))
    if _OPERATOR_NAME.search(name) or (_OPERATOR_MODULE.search(module) and not _HELPER_NAME.search(name)):
        is_sensor = "Sensor" in name or ".sensors." in module
        steering = {"steer": staticmethod(follow_mock)} if "Branch" in name else {}
        return OperatorType(name, (ProviderOperator,), {**_identity(module, name), "waits": is_sensor, **steering})
    return ObjectType(name, (ProviderObject,), _identity(module, name))


class _FunctionOrModule(Reference):
    """A lower-case name. If an attribute is asked of it, it is a module."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return stand_in(".".join(self._provider), name)


def _identity(module: str, name: str) -> dict[str, Any]:
    """The qualified name is one that `__getattr__` knows, so the class pickles by reference."""
    return {
        "provider": (module, name),
        "__module__": __name__,
        "__qualname__": f"{module.replace('.', '/')}:{name}",
        "__doc__": f"Stands in for {module}.{name}, which is imported when a task needs it.",
    }


def __getattr__(qualified: str) -> Any:
    module, colon, name = qualified.partition(":")
    if not colon:
        raise AttributeError(qualified)
    return stand_in(module.replace("/", "."), name)

"""Names of Airflow's that flownb lacks. They can be imported and named; any real use says so."""

import functools
from typing import Any, NoReturn

from flownb.airflow_names.import_paths import PREFIX
from flownb.model.errors import Unsupported

#: Classes that can't be built or queried here, but whose instances a task finds in its context.
_IN_THE_CONTEXT = {
    "DagRun": "DagRunView",
    **dict.fromkeys(["TaskInstance", "RuntimeTaskInstance"], "RuntimeTaskInstance"),
}
_MODELS = (f"{PREFIX}airflow.models", f"{PREFIX}airflow.jobs")


class UnsupportedAttribute(Unsupported, AttributeError):
    """Also an AttributeError, so that `hasattr` and `inspect` can look at a placeholder."""


class _Placeholder(type):
    _refusal: str

    def _refuse(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(cls._refusal)

    __call__ = __getitem__ = __iter__ = __enter__ = __exit__ = __fspath__ = __ge__ = _refuse

    def __instancecheck__(cls, instance: object) -> bool:
        if cls.__name__ not in _IN_THE_CONTEXT:
            cls._refuse()
        return type(instance).__name__ == _IN_THE_CONTEXT[cls.__name__]

    def __getattr__(cls, name: str) -> Any:
        if name[0].islower() and cls.__module__.startswith(_MODELS):
            return _member(cls, name)
        raise (AttributeError if name.startswith("_") else UnsupportedAttribute)(cls._refusal)

    def __bool__(cls) -> bool:
        return cls._refuse() if cls.__name__.isupper() else True

    def __str__(cls) -> str:
        return cls._refuse() if cls.__name__.isupper() else repr(cls)


class _Filter(_Placeholder):
    """Such as `DagRun.external_trigger.is_`. Calling it only builds a part of a query."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls


@functools.cache
def _member(model: _Placeholder, name: str) -> type:
    """A DAG that cleans Airflow's database lists columns as it is loaded, and a test patches `DagRun.find`."""
    kind = _Filter if "." in model.__qualname__ else _Placeholder
    identity = {"__module__": model.__module__, "__qualname__": f"{model.__qualname__}.{name}"}
    return kind(name, (), {**identity, "_refusal": model._refusal})


@functools.cache
def placeholder(module: str, name: str, hint: str = "") -> type:
    refusal = f"flownb does not support {module}.{name}.{hint or ' Mock the task that uses it, or try it on Airflow.'}"
    return _Placeholder(name, (), {"__module__": PREFIX + module, "_refusal": refusal})

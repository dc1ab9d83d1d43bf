"""Names of Airflow's that flownb lacks. They can be imported and used in annotations; any other use says so."""

import functools
from typing import Any, NoReturn

from flownb.airflow_names.import_paths import PREFIX
from flownb.model.errors import Unsupported

#: Classes that can't be built or queried here, but whose instances a task finds in its context.
_IN_THE_CONTEXT = {
    "DagRun": "DagRunView",
    **dict.fromkeys(["TaskInstance", "RuntimeTaskInstance"], "RuntimeTaskInstance"),
}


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

    def __getattr__(cls, name: str) -> NoReturn:
        raise (AttributeError if name.startswith("_") else UnsupportedAttribute)(cls._refusal)

    def __bool__(cls) -> bool:
        return cls._refuse() if cls.__name__.isupper() else True

    def __str__(cls) -> str:
        return cls._refuse() if cls.__name__.isupper() else repr(cls)


@functools.cache
def placeholder(module: str, name: str, hint: str = "") -> type:
    refusal = f"flownb does not support {module}.{name}.{hint or ' Mock the task that uses it, or try it on Airflow.'}"
    return _Placeholder(name, (), {"__module__": PREFIX + module, "_refusal": refusal})

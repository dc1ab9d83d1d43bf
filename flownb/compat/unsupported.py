"""Names of Airflow's that flownb lacks. They can be imported and named; any real use says so."""

import functools
from typing import Any, NoReturn

from flownb.airflow_names.import_paths import PREFIX
from flownb.model.errors import Unsupported

#: Classes that can't be built or queried here, but whose instances a task finds in its context.
_IN_THE_CONTEXT = {
    "DagRun": "flownb.engine.task.accessors:DagRunView",
    **dict.fromkeys(["TaskInstance", "RuntimeTaskInstance"], "flownb.engine.task.instance:RuntimeTaskInstance"),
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
        return isinstance(instance, _ours(cls))

    def __setattr__(cls, name: str, value: Any) -> None:
        """A patch of `TaskInstance.xcom_pull` has to reach the `ti` that tasks get."""
        if cls.__name__ in _IN_THE_CONTEXT and name in vars(ours := _ours(cls)) and not name.startswith("_"):
            vars(cls)["_unpatched"].setdefault(name, vars(ours)[name])
            setattr(ours, name, value)
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        if name in (unpatched := vars(cls).get("_unpatched", {})):
            setattr(_ours(cls), name, unpatched.pop(name))
        super().__delattr__(name)

    def __getattr__(cls, name: str) -> Any:
        if name[0].islower() and cls.__module__.startswith(_MODELS):
            return _member(cls, name)
        raise (AttributeError if name.startswith("_") else UnsupportedAttribute)(cls._refusal)

    def __bool__(cls) -> bool:
        return cls._refuse() if cls.__name__.isupper() else True

    def __str__(cls) -> str:
        return cls._refuse() if cls.__name__.isupper() else repr(cls)


def _ours(placeholder: type) -> type:
    from pkgutil import resolve_name

    found: type = resolve_name(_IN_THE_CONTEXT[placeholder.__name__])
    return found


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
    return _Placeholder(name, (), {"__module__": PREFIX + module, "_refusal": refusal, "_unpatched": {}})

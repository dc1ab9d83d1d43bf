"""Stand-ins for what is not an operator: hooks, notifiers, triggers, functions and modules."""

import functools
import inspect
import sys
from typing import Any, ClassVar

from flownb.airflow_names.retired import successor
from flownb.model import runtime
from flownb.providers import packages
from flownb.providers.connection import current_access
from flownb.providers.notifier import notify
from flownb.providers.proxies import patches
from flownb.providers.runtime import real_class
from flownb.providers.runtime.importing import import_real


class ObjectType(patches.Patchable):
    """Calling the class gives the real object in a running task, and a `Recipe` for it anywhere else."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        recipe = Recipe(cls, args, kwargs)
        is_all_patches = patches.is_patched(cls) and not packages.can_import(*recipe._provider)
        return recipe._make() if runtime.current.get() and not is_all_patches else recipe

    def __getitem__(cls, parameters: Any) -> "ObjectType":
        """For a generic base: `class Mine(AwsGenericHook[Client])`."""
        return cls

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__") or name in ("provider", "_abc_impl") or _is_probe(name) or cls is ProviderObject:
            raise AttributeError(name)
        provider = real_class.stand_in_of(cls).provider
        if packages.can_import(*provider):
            return getattr(real_class.real_class(cls), name)
        if name.startswith("_is_"):  # mock asks whether it is a coroutine.
            raise AttributeError(name)
        return Reference(provider, (name,))

    def __instancecheck__(cls, instance: Any) -> bool:
        if type(instance) is Recipe:
            return isinstance(instance._maker, type) and cls in instance._maker.__mro__
        if "provider" in vars(cls) and type(instance).__module__.startswith("airflow.") and "airflow" in sys.modules:
            return isinstance(instance, real_class.real_class(cls))
        return cls in type(instance).__mro__


class ProviderObject(metaclass=ObjectType):
    """The base of the stand-ins for hooks, notifiers and other classes. It never has instances."""

    provider: ClassVar[tuple[str, str]]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        """Reached by a subclass that names its base: `S3Hook.__init__(self, …)`."""
        self.real_class.__init__(self, *args, **kwargs)


class Recipe:
    """A call that is put off until its result is used, such as a hook made at the top of a DAG file.

    Its own attributes all start with an underscore, since any other may be the real object's.
    """

    template_fields = ()

    def __init__(self, maker: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        provider = maker._provider if isinstance(maker, Reference) else real_class.stand_in_of(maker).provider
        name = provider[1] if isinstance(maker, Reference) else maker.__name__
        vars(self).update(__name__=name, _provider=provider, _maker=maker, _args=args, _kwargs=kwargs, _assigned={})
        #: The calls of its methods that were put off too, such as a builder's `add_args`.
        vars(self)["_calls"] = []

    def _make(self, calls: int | None = None) -> Any:
        """A new real object, as it is after that many of the calls that were put off, or after all."""
        kwargs = realised(self._kwargs)
        if "provider" in vars(self._maker):
            kwargs = successor(*self._provider).arguments(kwargs)
        made = realised(self._maker)(*realised(self._args), **kwargs)
        for name, value in self._assigned.items():
            setattr(made, name, value)
        for path, args, kwargs in self._calls[:calls]:
            functools.reduce(getattr, path, made)(*realised(args), **realised(kwargs))
        return made

    def _made(self) -> Any:
        """One object for each try. A hook keeps its connection, which the next run may redirect or not allow."""
        owner = runtime.current.get() or runtime.current_host() or current_access()
        kept = vars(self).get("_kept")
        if kept is None or kept[0] is not owner:
            kept = vars(self)["_kept"] = (owner, self._make())
        return kept[1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or _is_probe(name):
            raise AttributeError(name)
        is_patched = isinstance(self._maker, type) and patches.is_patched(self._maker, name)
        if is_patched and not packages.can_import(*self._provider):
            patch = inspect.getattr_static(self._maker, name)
            return patch.__get__(self, self._maker) if hasattr(type(patch), "__get__") else patch
        if _can_run(self._provider) or self._provider[1].endswith("Hook"):
            return getattr(self._made(), name)
        # Such as `ClusterGenerator(…).make()`, which only builds an operator's argument.
        return Reference(self._provider, (name,), self)

    def __getitem__(self, key: Any) -> Any:
        return Reference(self._provider, ("__getitem__",), self)(key)

    __iter__ = None  # Else a loop would ask for items for ever.

    def __setattr__(self, name: str, value: Any) -> None:
        self._assigned[name] = value
        if kept := vars(self).get("_kept"):
            setattr(kept[1], name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a callback, a notifier is new each time: it renders its own fields in place."""
        made = self._make()
        return notify(made, *args) if hasattr(made, "notify") else made(*args, **kwargs)

    def __enter__(self) -> Any:
        return self._made().__enter__()

    def __exit__(self, *details: Any) -> Any:
        return self._made().__exit__(*details)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    def __repr__(self) -> str:
        return f"{self.__name__}(…)"


class Reference:
    """A provider's function, module or constant, by name. `path` leads on to an attribute of it, or of `origin`."""

    template_fields = ()

    def __init__(self, provider: tuple[str, str], path: tuple[str, ...] = (), origin: Recipe | None = None) -> None:
        self._provider, self._path, self._origin = provider, path, origin
        self._calls_before = len(origin._calls) if origin else 0

    def _find(self) -> Any:
        found = self._origin._make(self._calls_before) if self._origin else import_real(*self._provider)
        return functools.reduce(getattr, self._path, found)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        recipe = Recipe(self, args, kwargs)
        if _can_run(self._provider):
            return recipe._make()
        if self._origin:
            self._origin._calls.append((self._path, args, kwargs))
        return recipe

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Reference(self._provider, (*self._path, name), self._origin)

    def __repr__(self) -> str:
        return ".".join([*self._provider, *self._path])


def _can_run(provider: tuple[str, str]) -> bool:
    """Inside a task there is no putting off: a missing provider has to fail it."""
    return runtime.current_host() is not None or packages.can_import(*provider)


def realised(value: Any) -> Any:
    """`value` with real objects in place of stand-ins, through lists and dicts, which are copied."""
    kind = type(value)
    if kind is dict:
        return {key: realised(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(map(realised, value))
    if kind is Recipe:
        return value._make()
    if issubclass(kind, Reference):
        return value._find()
    if kind is ObjectType:
        return real_class.real_class(value) if "provider" in vars(value) else real_class.spliced(value)
    return value


def _is_probe(name: str) -> bool:
    """IPython asks these of whatever it displays."""
    return name.startswith(("_repr_", "_ipython_"))

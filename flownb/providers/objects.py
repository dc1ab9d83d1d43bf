"""Stand-ins for what is not an operator: hooks, notifiers, triggers, functions and modules."""

import sys
from abc import ABCMeta
from typing import Any, ClassVar

from flownb.model import runtime
from flownb.providers import packages, twins
from flownb.providers.retired import successor


class ObjectType(ABCMeta):
    """Calling the class gives the real object in a running task, and a `Recipe` for it anywhere else."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        recipe = Recipe(cls, args, kwargs)
        return recipe.make() if runtime.current.get() else recipe

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__") or name in ("provider", "_abc_impl") or _is_probe(name):
            raise AttributeError(name)
        module, owner = twins.stand_in_of(cls).provider
        if runtime.current.get() or packages.is_installed(successor(module, owner).module):
            return getattr(twins.real_class(cls), name)
        return Reference(module, owner, (name,))

    def __instancecheck__(cls, instance: Any) -> bool:
        if type(instance) is Recipe:
            return issubclass(instance.maker, cls) if isinstance(instance.maker, type) else False
        if "provider" in vars(cls) and type(instance).__module__.startswith("airflow.") and "airflow" in sys.modules:
            return isinstance(instance, twins.real_class(cls))
        return cls in type(instance).__mro__


class ProviderObject(metaclass=ObjectType):
    """The base of the stand-ins for hooks, notifiers and other classes. It never has instances."""

    provider: ClassVar[tuple[str, str]]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        """Reached by a subclass that names its base: `S3Hook.__init__(self, …)`."""
        self.real_class.__init__(self, *args, **kwargs)


class Recipe:
    """A call that is put off until its result is used, such as a hook made at the top of a DAG file."""

    template_fields = ()

    def __init__(self, maker: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = maker.name if isinstance(maker, Reference) else maker.__name__
        vars(self).update(__name__=name, maker=maker, args=args, kwargs=kwargs, assigned={})

    def make(self) -> Any:
        """A new real object."""
        kwargs = realised(self.kwargs)
        if isinstance(self.maker, Reference):
            made = self.maker.real()(*realised(self.args), **kwargs)
        elif "provider" in vars(self.maker):
            made = twins.real_class(self.maker)(
                *realised(self.args), **successor(*self.maker.provider).arguments(kwargs)
            )
        else:
            made = twins.twin_of(self.maker, ProviderObject)(*realised(self.args), **kwargs)
        for name, value in self.assigned.items():
            setattr(made, name, value)
        return made

    def _made(self) -> Any:
        """One object for each try. A hook keeps its connection, which the next run may redirect or not allow."""
        from flownb.providers.connection import current_access

        owner = runtime.current.get() or current_access()
        kept = vars(self).get("_kept")
        if kept is None or kept[0] is not owner:
            kept = vars(self)["_kept"] = (owner, self.make())
        return kept[1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or _is_probe(name):
            raise AttributeError(name)
        return getattr(self._made(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.assigned[name] = value
        if kept := vars(self).get("_kept"):
            setattr(kept[1], name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a callback, a notifier is new each time: it renders its own fields in place."""
        from flownb.providers.notifier import notify

        made = self.make()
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
    """A provider's function, module or constant, by name. `path` leads on to an attribute of it."""

    template_fields = ()

    def __init__(self, module: str, name: str, path: tuple[str, ...] = ()) -> None:
        self.module, self.name, self.path = module, name, path

    def real(self) -> Any:
        found = packages.real(self.module, self.name)
        for name in self.path:
            found = getattr(found, name)
        return found

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        recipe = Recipe(self, args, kwargs)
        can_run = runtime.current.get() or packages.is_installed(successor(self.module, self.name).module)
        return recipe.make() if can_run else recipe

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.path or not self.name.islower():
            return Reference(self.module, self.name, (*self.path, name))
        from flownb.providers.stand_ins import stand_in

        return stand_in(f"{self.module}.{self.name}", name)

    def __repr__(self) -> str:
        return ".".join([self.module, self.name, *self.path])


def realised(value: Any) -> Any:
    """`value` with real objects in place of stand-ins, through lists and dicts, which are copied."""
    kind = type(value)
    if kind is dict:
        return {key: realised(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(map(realised, value))
    if kind is Recipe:
        return value.make()
    if kind is Reference:
        return value.real()
    if kind is ObjectType:
        return twins.real_class(value) if "provider" in vars(value) else twins.twin_of(value, ProviderObject)
    return value


def _is_probe(name: str) -> bool:
    """IPython asks these of whatever it displays."""
    return name.startswith(("_repr_", "_ipython_"))

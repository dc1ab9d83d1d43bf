"""The stand-in for a provider's operator or sensor. It records what it was given, and builds the real one to run."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from flownb.airflow_names.retired import successor
from flownb.model import runtime
from flownb.model.tasks.operator import BaseOperator
from flownb.providers import packages
from flownb.providers.proxies import patches
from flownb.providers.runtime import real_class
from flownb.providers.runtime.build_operator import INHERITED, OUR_ARGUMENTS, build
from flownb.providers.runtime.execute import Bridge


class OperatorType(patches.Patchable):
    def __getitem__(cls, parameters: Any) -> "OperatorType":
        """For a generic base: `class Mine(AwsBaseOperator[S3Hook])`."""
        return cls

    def __getattr__(cls, name: str) -> Any:
        """What the stand-in lacks, such as `S3KeySensor.poke`, comes from the real class."""
        if not name.startswith("_") and name != "provider" and _is_installed(cls):
            return getattr(real_class.real_class(cls), name)
        raise AttributeError(f"{cls.__name__} has no attribute {name!r} that flownb can see without its provider.")


class ProviderOperator(BaseOperator, metaclass=OperatorType):
    """Its arguments are unchecked until it runs, when the provider's own class is given them."""

    provider: ClassVar[tuple[str, str]]
    """The module and name that it was imported by."""
    takes_any_argument = True
    template_fields: Collection[str] = (INHERITED,)
    template_ext: Sequence[str] = (INHERITED,)

    given: dict[str, Any]
    """The arguments for the provider's class."""
    _defaults: dict[str, Any]
    _early: tuple[str, ...] = ()
    """Attributes that a subclass set before it called `super().__init__`."""
    _late: tuple[str, ...] = ()
    """Attributes set after that, by a subclass or by the DAG's code."""

    def __init__(self, **kwargs: Any) -> None:
        state = self.__dict__
        early = tuple(name for name in state if name not in ("_place", "_fixed_place"))
        defaults = dict(self._place.defaults)
        given = {name: value for name, value in kwargs.items() if name not in OUR_ARGUMENTS}
        super().__init__(**{name: value for name, value in kwargs.items() if name in OUR_ARGUMENTS})
        # Which arguments are templated is not known yet, so a task's output in any of them makes an edge.
        plain = {name: value for name, value in given.items() if not _is_reserved(name)}
        listed = type(self).template_fields  # A helper of a provider that is not installed gives no collection.
        fields = dict.fromkeys([*plain, *(listed if isinstance(listed, Collection) else ())])
        fields.pop(INHERITED, None)
        state.update({name: value for name, value in plain.items() if name not in state})
        state.update(given=given, _defaults=defaults, _early=early, template_fields=tuple(fields))
        if given.get("deferrable") or defaults.get("deferrable"):
            state["waits"] = True

    def _finish(self) -> None:
        super()._finish()
        if self._built:
            self._follow(self.given)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if "given" in self.__dict__ and name not in self._late and not _is_reserved(name):
            self.__dict__["_late"] = (*self._late, name)

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if "_place" in state and "given" in state and not name.startswith("_"):
            # A subclass's `__init__` reads what the provider's would have set.
            if _is_installed(type(self)):
                setattr(self, name, getattr(build(self), name))
                return state[name]
            if name not in self._defaults:
                package = packages.package_of(successor(*self.provider).module)
                raise AttributeError(f"{self.task_type} reads self.{name}, which only {package} can set. Install it.")
        if name in state.get("_defaults", ()):
            return self._defaults[name]
        raise AttributeError(f"{type(self).__name__} was given no {name!r}.")

    def prepare_for_execution(self) -> Any:
        if patches.is_patched(type(self), "execute") and not _is_installed(type(self)):
            return super().prepare_for_execution()
        task = super().prepare_for_execution()
        return Bridge.to(task, build(task))

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        """For code that calls an operator itself. What is rendered is kept for its `execute`."""
        if ProviderOperator not in type(self).__mro__ or runtime.in_this_thread() or not _is_installed(type(self)):
            runtime.rendering(self).render_fields(self, context)
            return
        bridge = self.prepare_for_execution()
        bridge.render_template_fields(context)
        for name in bridge.template_fields:
            setattr(self, name, getattr(bridge._real, name))

    def execute(self: Any, context: Any) -> Any:
        """The engine runs what `prepare_for_execution` returns. This is for code that calls an operator itself."""
        if ProviderOperator in type(self).__mro__:
            return self.prepare_for_execution().execute(context)
        return self.real_class.execute(self, context)  # A subclass named its base: `HttpOperator.execute(self, …)`.


def _is_reserved(name: str) -> bool:
    """Whether our own operator uses this attribute, so that it is not the provider's."""
    return hasattr(BaseOperator, name) and name not in ("template_fields", "template_ext")


def _is_installed(cls: type) -> bool:
    if not any("provider" in vars(base) for base in cls.__mro__):
        return False
    return packages.can_import(*real_class.stand_in_of(cls).provider)

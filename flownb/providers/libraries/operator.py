"""The tasks that stand in our graph for a library's real operators."""

from collections.abc import Callable, Collection
from typing import Any

from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.tasks.settings import SETTINGS
from flownb.providers.connection import link_airflow
from flownb.providers.libraries import dbt
from flownb.providers.runtime import build_operator
from flownb.providers.runtime.execute import Bridge

#: What a real operator has for its place in the real DAG, and for Airflow's own bookkeeping.
_NOT_STATE = {
    *("_dag", "task_group", "upstream_task_ids", "downstream_task_ids", "params", "_log", "_cached_logger"),
    "_BaseOperator__init_kwargs",
}
_CALLED_BY_OUR_TASK = (
    "_pre_execute_hook",
    "_post_execute_hook",
    *(each for each in SETTINGS if each.endswith("_callback")),
)


class RealOperator:
    """A real operator's class and attributes. It pickles, and has a fingerprint, without the DAG that it is in."""

    def __init__(self, cls: type, state: Callable[[], dict[str, Any]]) -> None:
        self.cls, self._state = cls, state

    def state(self) -> dict[str, Any]:
        """As they are now: a library or the DAG's code may change an operator after making it."""
        return self._state()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (_LinkFirst(), self.cls, self.state())


class _LinkFirst:
    """Has a worker import Airflow our way, before it comes to import the operator's class."""

    def __reduce__(self) -> tuple[Any, ...]:
        return link_airflow, ()


def _unpickled(linked: None, cls: type, state: dict[str, Any]) -> RealOperator:
    return RealOperator(cls, lambda: state)


def state_of(real: Any, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The attributes that say what a real operator does. Its callbacks are our task's to call."""
    kept = {name: value for name, value in vars(real).items() if name not in _NOT_STATE}
    fields = {name: convert(kept[name]) for name in real.template_fields if name in kept}
    callbacks = {name: None for name in _CALLED_BY_OUR_TASK if name in kept}
    return kept | callbacks | fields


class LibraryOperator(BaseOperator):
    """It has the real operator's settings and templated arguments, and each try runs a copy of that operator."""

    takes_any_argument = True
    real: RealOperator | None

    def __init__(self, *, library_class: type, real: RealOperator | None = None, **kwargs: Any) -> None:
        """One instance of a mapped task has no `real`: that is made from the other arguments when it runs."""
        ours = {name: kwargs.pop(name) for name in list(kwargs) if name in build_operator.OUR_ARGUMENTS}
        vars(self).update(library_class=library_class, _defaults=dict(self._place.defaults))
        super().__init__(**ours)
        fields = _template_fields(library_class) if real is None else real.state().get("template_fields")
        state = vars(self)
        state.update(real=real, given=kwargs, template_fields=tuple(fields or _template_fields(library_class)))
        state.update(template_ext=tuple(library_class.template_ext), waits=hasattr(library_class, "poke"))  # type: ignore[attr-defined]
        state.update({name: getattr(library_class, name) for name in ("ui_color", "ui_fgcolor")})
        state["custom_operator_name"] = getattr(library_class, "custom_operator_name", None)

    @property
    def task_type(self) -> str:
        return str(vars(self).get("library_class", type(self)).__name__)

    def __getattr__(self, name: str) -> Any:
        state = vars(self)
        if not name.startswith("_") and "given" in state:
            found = state["real"].state() if state["real"] else state["given"]
            if name in found:
                return found[name]
        raise AttributeError(f"{self.task_type} has no attribute {name!r}.")

    @property
    def steer(self) -> Any:
        """A mocked branch follows the tasks that its mock names."""
        return build_operator.follow_mock if hasattr(self.library_class, "do_branch") else None

    def prepare_for_execution(self) -> Any:
        task = super().prepare_for_execution()
        if task.real is None:
            real = build_operator.build_from_arguments(task.library_class, task, task.given)
        else:
            assigned = {name: vars(task)[name] for name in task.template_fields if name in vars(task)}
            real = build_operator.build_from_state(task.library_class, task, task.real.state() | assigned)
        dbt.record_files(real)
        return Bridge.to(task, real)

    def execute(self, context: Any) -> Any:
        """The engine runs what `prepare_for_execution` returns. This is for code that calls an operator itself."""
        return self.prepare_for_execution().execute(context)


class MappedLibraryOperator(MappedOperator):
    @property
    def task_type(self) -> str:
        return str(vars(self).get("partial_kwargs", {}).get("library_class", type(self)).__name__)

    @property
    def operator_name(self) -> str:
        return getattr(self.partial_kwargs["library_class"], "custom_operator_name", None) or self.task_type


def _template_fields(cls: Any) -> Collection[str]:
    return [cls.template_fields] if isinstance(cls.template_fields, str) else cls.template_fields

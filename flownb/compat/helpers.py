"""Airflow's small helpers that DAG files call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory as TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from flownb.model import dates
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.bash import context_variables
from flownb.operators.calling import keywords_for, wait_for

T = TypeVar("T")

Context = dict
determine_kwargs = keywords_for


class BaseAsyncOperator(BaseOperator):
    """Subclass it and write `async def aexecute(self, context)`."""

    async def aexecute(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} has no `async def aexecute(self, context)`.")

    def execute(self, context: Any) -> Any:
        return wait_for(self.aexecute(context))


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    """`AIRFLOW_CTX_DAG_ID` and its kin, or the same spelled `airflow.ctx.dag_id`."""
    variables = context_variables(context["ti"])
    return (
        variables if in_env_var_format else {name.lower().replace("_", ".", 2): variables[name] for name in variables}
    )


def check_cycle(dag: object) -> None:
    """There is none: an edge that would close a cycle is refused when it is drawn."""


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    """Midnight in UTC, or the given time of day, `n` days before today."""
    return dates.now().replace(hour=hour, minute=minute, second=second, microsecond=microsecond) - timedelta(days=n)


def apply_defaults(init: T) -> T:
    """Nothing to do: `default_args` reach every operator's `__init__`."""
    return init


def poke_mode_only(sensor: type[T]) -> type[T]:
    """Make a sensor class refuse `mode="reschedule"`."""

    def set_mode(self: object, mode: str) -> None:
        if mode != "poke":
            raise ValueError(f"{sensor.__name__} keeps state between pokes, so its mode must be 'poke', not {mode!r}.")

    sensor.mode = property(lambda self: "poke", set_mode)  # type: ignore[attr-defined]
    return sensor


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be 1 or more, not {chunk_size}.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def as_flattened_list(iterable: Iterable[Iterable[T]]) -> list[T]:
    return [item for inner in iterable for item in inner]


def merge_dicts(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
    """`dict1` with `dict2` laid over it, at every depth."""
    nested = {key for key, value in dict2.items() if key in dict1 and isinstance(value, dict)}
    return {**dict1, **dict2, **{key: merge_dicts(dict1[key], dict2[key]) for key in nested}}


def import_string(dotted_path: str) -> Any:
    from importlib import import_module

    from flownb.airflow_names.import_paths import PREFIX, is_airflow

    module, _, name = dotted_path.rpartition(".")
    try:
        return getattr(import_module(PREFIX + module if is_airflow(module) else module), name)
    except (AttributeError, ValueError):
        raise ImportError(f"{dotted_path!r} is not the path of something in a module.") from None


def is_venv_installed() -> bool:
    """Python's own `venv` is all that flownb needs."""
    return True


class ParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


#: A file is always loaded whole, as Airflow's DAG processor loads it.
get_parsing_context: Callable[[], ParsingContext] = ParsingContext

"""Parts of Airflow that a DAG can be declared and drawn with, but that do nothing here. Each says so."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn, TypeVar

from flownb.airflow_names import import_paths
from flownb.compat.unsupported import placeholder
from flownb.model.errors import Unsupported
from flownb.model.tasks.operator import BaseOperator
from flownb.model.timetables.base import BuiltIn, DataInterval, TimeRestriction
from flownb.model.workflow import Workflow

T = TypeVar("T")


class AirflowPlugin:
    """A plugin's operators, sensors and hooks can be imported as in Airflow 1.10. The rest serves Airflow's servers."""

    name: str | None = None


class BaseOperatorLink:
    """A button in Airflow's own pages."""


class PriorityWeightStrategy:
    """Orders the queue of Airflow's scheduler."""


def hookimpl(function: T) -> T:
    """Marks a listener, which only Airflow's servers call."""
    return function


NEW_SESSION = None


def provide_session(function: Callable[..., T]) -> Callable[..., T]:
    """The function can be a task or a callback, and fails when it first uses Airflow's database."""
    database = placeholder("airflow.settings", "Session", " There is no Airflow database here: mock the task.")

    @functools.wraps(function)
    def with_session(*args: Any, **kwargs: Any) -> T:
        return function(*args, **{**kwargs, "session": kwargs.get("session") or database})

    return with_session


class SubDagOperator(BaseOperator):
    """Its `subdag` is loaded as a DAG of its own, and can be run as one."""

    def __init__(
        self, *, subdag: Workflow, conf: Any = None, propagate_skipped_state: Any = None, **kwargs: Any
    ) -> None:
        waiting = {name: kwargs.pop(name) for name in ("mode", "poke_interval", "timeout") if name in kwargs}
        super().__init__(**kwargs)
        self.subdag, self.conf, self.propagate_skipped_state = subdag, conf, propagate_skipped_state
        self.waiting = waiting

    def _validate_pool(self) -> None:
        """Airflow's asks its database, so test suites patch it."""

    def execute(self, context: Any) -> NoReturn:
        raise Unsupported(
            f"flownb does not run a SubDagOperator. Run the DAG {self.subdag.dag_id} by itself and mock this task, "
            "or make it a TaskGroup, as Airflow 3 requires."
        )


class _Partitioned(BuiltIn):
    """A DAG with such a schedule can be run by hand, with no partition key."""

    description = "by partition, on Airflow only"
    periodic = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> None:
        warnings.warn(f"flownb does not schedule by partition, so {self.summary} gives no runs here.", stacklevel=2)


class CronPartitionTimetable(_Partitioned):
    pass


class PartitionedAssetTimetable(_Partitioned):
    pass


class PartitionedAtRuntime(_Partitioned):
    pass


class _Members(type):
    """`DeadlineReference.DAGRUN_QUEUED_AT` and `Window.Direction.BACKWARD` are settings too."""

    def __getattr__(cls, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return _Members(name, (_Setting,), {})


class _Setting(metaclass=_Members):
    """Tells Airflow of a deadline, a retry policy, how partitions map, or who may see an asset."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs
        if type(self).__name__ == "DeadlineAlert":
            warnings.warn("flownb does not watch deadlines: this DeadlineAlert fires only on Airflow.", stacklevel=2)


@functools.cache
def __getattr__(name: str) -> type:
    if name not in import_paths.NAMES:
        raise AttributeError(name)
    return _Members(name, (_Setting,), {"__module__": __name__})

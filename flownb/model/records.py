"""What is known of one run and of one task instance: the plain data that is stored, shown and sent to workers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from flownb.model.states import DagRunState, DagRunType, TaskInstanceState


@dataclass(slots=True, eq=False)
class RunRecord:
    """Its dates are in UTC. `start` and `end` are seconds since the epoch."""

    dag_id: str
    run_type: DagRunType
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    run_after: datetime
    conf: dict[str, Any] = field(default_factory=dict)
    #: Left empty, the store names it as Airflow would, and numbers a repeat.
    run_id: str = ""
    dialect: int = 3
    state: DagRunState = DagRunState.QUEUED
    start: float | None = None
    end: float | None = None
    #: What the user should know beside the result, such as callbacks that were not called.
    notes: list[str] = field(default_factory=list)
    #: The asset events that triggered it, as JSON objects.
    asset_events: list[dict[str, Any]] = field(default_factory=list)
    #: Its number in the store. Later runs have higher ones.
    key: int = 0


def latest_of_each_date(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """A date that was run again has one run on Airflow: its latest here, which must come first in `runs`."""
    latest: dict[object, RunRecord] = {}
    for run in runs:
        latest.setdefault(run.logical_date or run.key, run)
    return list(latest.values())


@dataclass(slots=True, eq=False)
class TaskRecord:
    """`start` and `end` are those of its latest try, in seconds since the epoch."""

    task_id: str
    map_index: int = -1
    operator: str = ""
    state: TaskInstanceState | None = None
    try_number: int = 0
    start: float | None = None
    end: float | None = None
    #: Encoded values by key: see `store.xcom.codec`.
    xcoms: dict[str, str] | None = None
    #: The exception, in a line. Its traceback ends the log.
    error: str | None = None
    #: The log of all its tries, while that is short. `Store.log` gives the text of any.
    log: str = ""
    #: The name of the file that holds a long log.
    log_file: str | None = None
    #: The templated arguments that are text or held a template, after rendering, as bounded JSON.
    rendered: dict[str, Any] | None = None
    map_label: str | None = None
    notes: list[str] | None = None
    #: How it came by its result, if not by running in this run.
    origin: Literal["reused", "mocked"] | None = None
    #: A digest of the task's code and values when it ran. None means that the result must not be reused.
    fingerprint: str | None = None
    #: Digests of what it read as it ran, by `variable:KEY`, `connection:ID` and `file:PATH`. A pull is `xcom:TASK`,
    #: or `elsewhere:xcom` from another run. The digest of None is empty.
    uses: dict[str, str] | None = None
    #: The events it added to its outlets, as JSON objects.
    asset_events: list[dict[str, Any]] | None = None
    #: The exception itself, with its frames, if it failed in this process. Not stored.
    exception: BaseException | None = None

    @property
    def duration(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start


class Glance(NamedTuple):
    """A task instance without its values and its log."""

    task_id: str
    map_index: int
    state: str | None
    try_number: int
    start: float | None
    end: float | None

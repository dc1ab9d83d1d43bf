"""What is known of one run and of one task instance: the plain data that is stored, shown and sent to workers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from flownb.model.states import DagRunState, DagRunType, TaskInstanceState

#: The visibility of a run that is no rehearsal.
REAL = ""
#: Starts the visibility of a run that no other call's runs see.
PRIVATE = "private:"
_INHERITED = "FLOWNB_REHEARSAL"


@dataclass(frozen=True, slots=True)
class RunSetup:
    """How a run was made, which `resume` repeats, and the one rule for which runs it sees.

    A run with mocks, redirects or hand-made inputs, or one pulled from a server, is a *rehearsal*. Every run has a
    `visibility`, and whatever asks "did this date run?" counts only the runs whose visibility the asking run `sees`.

        The run has                        It is seen by
        none of these                      every run
        redirects alone                    rehearsals with the same redirects
        mocks, inputs or `pulled_from`     the runs that the same call made: its backfill, and those that it triggered

    Leave to use protected connections is not recorded, since that is given each time.
    """

    #: What stands in for each mocked task: see `api.runs.mocks`. None if the value could not be stored.
    mocks: Mapping[str, Any] = field(default_factory=dict)
    #: By the argument that asks for them: `{"connections": {"warehouse": "dev"}}`. No kind is empty.
    redirects: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: What was given by hand for each task: its `inputs` or its `xcoms`.
    inputs: Mapping[str, str] = field(default_factory=dict)
    #: The address of the run on a real Airflow that this one is a copy of, or a test on.
    pulled_from: str | None = None
    #: Variables of this run alone. Its tasks read them before the project's.
    variables: Mapping[str, str] = field(default_factory=dict)
    #: For a pulled run, the id and dates of the server's last successful run before it. Empty if there is none.
    last_success: Mapping[str, Any] = field(default_factory=dict)
    callbacks: bool = False
    #: Those of `executor`, `workers` and `fresh` that were given.
    execution: Mapping[str, Any] = field(default_factory=dict)
    #: A random name, shared by runs that only see each other. It is filled in when it is needed.
    private_id: str = ""

    def __post_init__(self) -> None:
        if (self.mocks or self.inputs or self.pulled_from) and not self.private_id:
            object.__setattr__(self, "private_id", _new_id())

    def kept_apart(self) -> Self:
        """The same, but seen by no other run."""
        return self if self.private_id else replace(self, private_id=_new_id())

    def as_environment(self) -> dict[str, str]:
        """For a program that one of its tasks starts, so that flownb there carries on the rehearsal."""
        passed = {"redirects": self.redirects, "private_id": self.private_id}
        return {_INHERITED: json.dumps(passed)} if self.is_rehearsal else {}

    @staticmethod
    def inherited() -> RunSetup:
        """That of the rehearsal that started this program, if one did."""
        passed = os.environ.get(_INHERITED)
        return RunSetup(**json.loads(passed)) if passed else PLAIN

    @property
    def is_rehearsal(self) -> bool:
        return bool(self.private_id or self.redirects)

    @property
    def redirects_label(self) -> str:
        """Equal for equal redirects, and `REAL` for none."""
        return json.dumps(self.redirects, sort_keys=True) if self.redirects else REAL

    @property
    def visibility(self) -> str:
        return self.private_id or self.redirects_label

    @property
    def sees(self) -> tuple[str, str, str]:
        """The visibilities of the runs that count for this one."""
        return REAL, self.redirects_label, self.visibility


def _new_id() -> str:
    return f"{PRIVATE}{os.urandom(8).hex()}"


#: A real run with no options. It is shared, since most runs have it.
PLAIN = RunSetup()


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
    #: The file that defines its DAG: see `store.sources`.
    source: str = ""
    setup: RunSetup = PLAIN

    def has_same_history(self, other: RunRecord) -> bool:
        """Whether two runs of a DAG would be on the same Airflow: of one source, and both real or rehearsed alike."""
        return (self.source, self.setup.visibility) == (other.source, other.setup.visibility)


def latest_of_each_date(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """A date that was run again has one run on Airflow: its latest here, which must come first in `runs`."""
    latest: dict[object, RunRecord] = {}
    for run in runs:
        latest.setdefault(run.logical_date or run.key, run)
    return list(latest.values())


#: The fingerprint of a test of one mapped instance, which neither is the task's result nor replaces it.
PARTIAL = "-"
#: Starts the fingerprint of a result that must not be reused.
NOT_REUSABLE = "~"
#: Starts that of a result that a server made. The time of the pull follows, then the code's fingerprint here.
PULLED = "^"
#: What follows this in a fingerprint says what form its code had: see `staleness.edits`.
FORM = " @"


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
    #: The store's counter when it was last saved, which orders results. None until it has been read from the store.
    sequence: int | None = None
    #: The exception itself, with its frames, if it failed in this process. Not stored.
    exception: BaseException | None = None

    @property
    def duration(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start


class TaskSummary(NamedTuple):
    """A task instance without its values and its log."""

    task_id: str
    map_index: int
    state: str | None
    try_number: int
    start: float | None
    end: float | None

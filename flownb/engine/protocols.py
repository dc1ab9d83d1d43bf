"""What passes between a run's loop and whatever runs its tasks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.runtime import Access, Host
from flownb.model.states import State, TaskInstanceState
from flownb.model.tasks.operator import BaseOperator
from flownb.store.xcom.codec import Codec

if TYPE_CHECKING:
    from concurrent.futures import Future

    from flownb.engine.runner import Runner
    from flownb.model.workflow import Workflow

#: Takes a task's output, in whole lines as a rule, with the stream to echo it on. Text on "log" is only kept.
Write = Callable[[str, Literal["out", "err", "log"]], None]


@dataclass(eq=False, repr=False)
class RunOptions:
    """How to go about one run. The defaults are production's."""

    #: None runs tasks in the calling thread.
    executor: Executor | None = None
    callbacks: bool = True
    retries: Literal["wait", "at_once", "never"] = "wait"
    #: Whether tasks' output also goes to this process's stdout and stderr.
    echo: bool = False
    access: Access = field(default_factory=Access)
    #: Called when a task first turns to another DAG.
    other_dags: Callable[[], OtherDags] | None = None
    #: Names the random generators that a DAG's set-up seeds, which each task is to find in the same state.
    seeded_generators: Callable[[Workflow], Collection[str]] = lambda dag: ()
    #: See `Plan`.
    kept: Sequence[TaskRecord] = ()
    only: Collection[str] | None = None
    forced: Collection[str] = ()
    map_index: int | None = None
    #: For a forced task alone: the only tasks that the plan need know. Pulls from the rest are answered
    #: from `kept` and `others`, which is called only then.
    part: Collection[str] | None = None
    others: Callable[[], Sequence[TaskRecord]] = tuple
    #: Results that stand in for running a task. An exception is raised instead.
    mock: Mapping[str, Any] = field(default_factory=dict)
    #: Operators that run in the place of the DAG's own, by task id.
    substitutes: Mapping[str, BaseOperator] = field(default_factory=dict)
    #: Tasks whose XComs can't be had, each with the error that pulling one raises.
    unavailable: Mapping[str, str] = field(default_factory=dict)
    #: Stored with each task's result.
    fingerprints: Mapping[str, str | None] = field(default_factory=dict)


class RunInfo:
    """What all the jobs of a run share. A worker makes its own, once for each run."""

    def __init__(self, dag: Workflow, record: RunRecord, files: Path, callbacks: bool) -> None:
        self.dag = dag
        self.record = record
        self.callbacks = callbacks
        self.codec = Codec(dag.dialect, files)
        #: Context values that are the same for every task, once one has asked for them.
        self.cache: dict[str, Any] = {}


class Deferral(NamedTuple):
    """What `defer` was called with. When the task goes on, `kwargs` also has the trigger's `event`."""

    trigger: Any
    method_name: str
    kwargs: dict[str, Any]
    timeout: float | None


@dataclass(slots=True, eq=False, repr=False)
class Job:
    """One try of one task instance, or the part of it after a reschedule or a deferral."""

    run: RunInfo
    task: BaseOperator
    map_index: int
    try_number: int
    #: A failure of this try or a later one is final.
    last_try: int
    #: When the try first started, in seconds since the epoch.
    start: float
    #: Another task maps over its output, which must therefore be a list or a dict.
    is_mapped_over: bool = False
    #: One item, if the task is mocked.
    mock: tuple[Any, ...] = ()
    reschedules: int = 0
    #: When a rescheduling sensor first poked, in any try.
    first_poke: float | None = None
    resume: Deferral | None = None
    #: What it pushed before it deferred.
    xcoms: dict[str, str] | None = None
    #: When the whole run times out, if nobody else can stop the task then.
    deadline: float | None = None
    #: Set by `run_task`, in the process that runs it: calls the operator's `on_kill`, at most once.
    on_kill: Callable[[], None] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Outcome:
    """How a job ended. All but `exception` pickles (a deferral's trigger with cloudpickle)."""

    state: TaskInstanceState = State.SUCCESS
    xcoms: dict[str, str] | None = None
    error: str | None = None
    exception: BaseException | None = None
    rendered: dict[str, Any] | None = None
    map_label: str | None = None
    notes: list[str] | None = None
    uses: dict[str, str] | None = None
    asset_events: list[dict[str, Any]] | None = None
    #: When to poke again, for `up_for_reschedule`.
    wake_at: float | None = None
    deferral: Deferral | None = None


class Executor(Protocol):
    """Chooses where `attempt.run_task` is called. Several runs may share one, each from a thread of its own."""

    #: How many jobs one run may have submitted at a time.
    slots: int

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        """Start a job. A future that raises, as when a worker dies, fails that try alone.

        `host` and `write` may be called from any thread. Files that the outcome's XComs name must be in
        `job.run.codec.folder` by the time the future is done.
        """

    def kill(self, future: Future[Outcome]) -> None:
        """End a job promptly, calling its operator's `on_kill`. Its result is not read."""

    def release(self, run: RunInfo) -> None:
        """The run is over: drop what was kept for it."""


class OtherDags(Protocol):
    """Whoever starts a run knows the DAGs around it. See `Host` for what each answer means."""

    def trigger(self, runner: Runner, request: Mapping[str, Any]) -> tuple[str, bool]: ...

    def source_of(self, runner: Runner, dag_id: str) -> str:
        """Which file's DAG of that id the run's tasks mean."""

    def state_of(self, runner: Runner, dag_id: str, run_id: str) -> str | None: ...

    def existing_tasks(
        self, runner: Runner, dag_id: str, task_ids: Collection[str] | None, group_id: str | None
    ) -> Collection[str] | None: ...

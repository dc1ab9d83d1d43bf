"""Airflow's enumerations. Every member equals its string."""

from enum import StrEnum, auto


class TaskInstanceState(StrEnum):
    """Where a task instance is. One that nothing has decided on yet has the state None."""

    SCHEDULED = auto()
    QUEUED = auto()
    RUNNING = auto()
    RESTARTING = auto()
    DEFERRED = auto()
    UP_FOR_RETRY = auto()
    UP_FOR_RESCHEDULE = auto()
    SUCCESS = auto()
    FAILED = auto()
    UPSTREAM_FAILED = auto()
    SKIPPED = auto()
    REMOVED = auto()


class DagRunState(StrEnum):
    """Where a run is. `interrupted` is ours: it was stopped, or its process died, and it can be resumed."""

    QUEUED = auto()
    RUNNING = auto()
    SUCCESS = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    #: Never stored: it has been stopped, but a task's work has not ended yet.
    STOPPING = auto()


class State:
    """The task states and their usual groupings, as `airflow.utils.state.State` has them."""

    NONE = None
    SCHEDULED = TaskInstanceState.SCHEDULED
    QUEUED = TaskInstanceState.QUEUED
    RUNNING = TaskInstanceState.RUNNING
    RESTARTING = TaskInstanceState.RESTARTING
    DEFERRED = TaskInstanceState.DEFERRED
    UP_FOR_RETRY = TaskInstanceState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskInstanceState.UP_FOR_RESCHEDULE
    SUCCESS = TaskInstanceState.SUCCESS
    FAILED = TaskInstanceState.FAILED
    UPSTREAM_FAILED = TaskInstanceState.UPSTREAM_FAILED
    SKIPPED = TaskInstanceState.SKIPPED
    REMOVED = TaskInstanceState.REMOVED

    task_states = (None, *TaskInstanceState)
    failed_states = frozenset({FAILED, UPSTREAM_FAILED})
    success_states = frozenset({SUCCESS, SKIPPED})
    finished = failed_states | success_states | {REMOVED}
    unfinished = frozenset(task_states) - finished


class _Choice(StrEnum):
    @classmethod
    def is_valid(cls, value: str) -> bool:
        return value in list(cls)


class TriggerRule(_Choice):
    """Which upstream states let a task run."""

    ALL_SUCCESS = auto()
    ALL_FAILED = auto()
    ALL_DONE = auto()
    ALL_DONE_MIN_ONE_SUCCESS = auto()
    ALL_DONE_SETUP_SUCCESS = auto()
    ONE_SUCCESS = auto()
    ONE_FAILED = auto()
    ONE_DONE = auto()
    NONE_FAILED = auto()
    NONE_SKIPPED = auto()
    ALWAYS = auto()
    NONE_FAILED_MIN_ONE_SUCCESS = auto()
    ALL_SKIPPED = auto()
    # Airflow 2's older names, as aliases.
    DUMMY = ALWAYS
    NONE_FAILED_OR_SKIPPED = NONE_FAILED_MIN_ONE_SUCCESS


class WeightRule(_Choice):
    """Whose `priority_weight` is added to a task's own."""

    DOWNSTREAM = auto()
    UPSTREAM = auto()
    ABSOLUTE = auto()


class DagRunType(StrEnum):
    """What started a run. `test` is ours: one task tried by `test_task`."""

    SCHEDULED = auto()
    MANUAL = auto()
    BACKFILL_JOB = "backfill"
    ASSET_TRIGGERED = auto()
    DATASET_TRIGGERED = auto()
    TEST = auto()

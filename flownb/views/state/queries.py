"""A DAG's runs as the columns of a chart."""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.workflow import Workflow
from flownb.source import history
from flownb.store import overview
from flownb.store.database import Store, open_store
from flownb.views.state.status import Status, status_of

MAX_RUNS = 30


class Column(NamedTuple):
    """One run, and for each of its tasks a status and the seconds that its instances took in all."""

    run: RunRecord
    statuses: dict[str, Status]
    seconds: dict[str, float]


def records(run: RunRecord) -> list[TaskRecord]:
    return open_store().tasks(run.key)


def latest_columns(dag: Workflow) -> list[Column]:
    """The oldest first."""
    return [column(open_store(), run) for run in reversed(history.runs_of(dag, limit=MAX_RUNS))]


def column(store: Store, run: RunRecord) -> Column:
    if run.end is None:
        return Column(run, *_count(store, run.key))
    return Column(run, *_count_ended(store, run.key, run.end))


@functools.lru_cache(maxsize=16 * MAX_RUNS)
def _count_ended(store: Store, key: int, end: float) -> tuple[dict[str, Status], dict[str, float]]:
    """A run that is cleared or resumed gets another `end`, so what was counted for this one still holds."""
    return _count(store, key)


def _count(store: Store, key: int) -> tuple[dict[str, Status], dict[str, float]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    origins: dict[str, list[str]] = defaultdict(list)
    seconds: dict[str, float] = {}
    for task_id, state, origin, count, total in overview.task_counts(store, key):
        counts[task_id][state] += count
        origins[task_id].append(origin or "")
        if total is not None and not origin:
            seconds[task_id] = seconds.get(task_id, 0) + total
    return {task_id: status_of(counts[task_id], origins[task_id]) for task_id in counts}, seconds

"""A DAG's runs as the columns of a chart, a page at a time."""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

from flownb.model.records import RunRecord, TaskRecord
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


class RunPage(NamedTuple):
    """Up to `MAX_RUNS` runs in the order of their dates. A page is named by the key of its last run."""

    runs: list[RunRecord] = []
    older: int | None = None
    newer: int | None = None

    @property
    def key(self) -> int | None:
        """None for the page of the latest dates, which goes on growing."""
        return self.runs[-1].key if self.newer and self.runs else None


def run_page(
    store: Store, dag_id: str, source: str, kind: str = "", until: int | None = None, around: RunRecord | None = None
) -> RunPage:
    """Of one of `overview.RUN_FILTERS`: the page `until`, else one that has the run `around`, else the latest."""
    by_date = functools.partial(overview.runs_by_date, store, dag_id, source, kind)
    last = store.run_by_key(until) if until else None
    if last is None and around and len(later := by_date(around, MAX_RUNS, later=True)) == MAX_RUNS:
        last = later[MAX_RUNS // 2]
    found = by_date(last, MAX_RUNS + 1)
    newer = by_date(last, MAX_RUNS, later=True) if last else []
    older = found.pop().key if len(found) > MAX_RUNS else None
    return RunPage(found[::-1], older, newer[-1].key if newer else None)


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

"""What the views read from the store. Every read is bounded, and looking never creates a store."""

from collections import Counter, defaultdict
from typing import NamedTuple

from flownb import project
from flownb.model.records import RunRecord, TaskRecord
from flownb.store import database
from flownb.views.state.status import Status, status_of

MAX_RUNS = 30

_SUMMARY = """
    SELECT task_id, coalesce(state, 'none'), json_extract(more, '$.origin'), count(*), sum(end - start)
    FROM tasks WHERE run = ? GROUP BY 1, 2, 3
"""


class Column(NamedTuple):
    """One run, and for each of its tasks a status and the seconds that its instances took in all."""

    run: RunRecord
    statuses: dict[str, Status]
    seconds: dict[str, float]


def runs(dag_id: str, limit: int, tests: bool = False) -> list[RunRecord]:
    """The newest first."""
    if not (project.home() / database.FILE).exists():
        return []
    return database.open_store().runs(dag_id, tests=tests, limit=limit)


def records(run: RunRecord) -> list[TaskRecord]:
    return database.open_store().tasks(run.key)


def columns(dag_id: str, known: dict[int, Column]) -> list[Column]:
    """The latest runs, the oldest first. `known` holds those already read, and is brought up to date."""
    found = []
    for run in reversed(runs(dag_id, MAX_RUNS)):
        column = known.get(run.key)
        found.append(column if column and run.end and column.run.end == run.end else _column(run))
    known.clear()
    known.update({column.run.key: column for column in found})
    return found


def _column(run: RunRecord) -> Column:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    origins: dict[str, list[str]] = defaultdict(list)
    seconds: dict[str, float] = {}
    for task_id, state, origin, count, total in database.open_store().sql(_SUMMARY, (run.key,)):
        counts[task_id][state] += count
        origins[task_id].append(origin)
        if total is not None and not origin:
            seconds[task_id] = seconds.get(task_id, 0) + total
    return Column(run, {task_id: status_of(counts[task_id], origins[task_id]) for task_id in counts}, seconds)

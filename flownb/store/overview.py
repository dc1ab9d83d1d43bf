"""What the views read about many runs at once: a row for each DAG, pages of its runs, and counts of task states.

Tests of single tasks are in no list or count. Rehearsals are counted apart, and never as a DAG's result.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from flownb.model.records import PARTIAL, RunRecord, TaskRecord
from flownb.model.states import TaskInstanceState
from flownb.store import rows
from flownb.store.database import Store

#: The kinds of run that a list can be narrowed to.
RUN_FILTERS = {
    "": "1",
    "failed": "state = 'failed' AND visibility = ''",
    "success": "state = 'success' AND visibility = ''",
    "unfinished": "state NOT IN ('success', 'failed')",
    "sla": "visibility = '' AND key IN (SELECT run FROM sla_misses)",
    "rehearsals": "visibility != ''",
    "real": "visibility = ''",
}
_OF_DAG = "dag_id = ? AND source = ? AND run_type != 'test'"
_SAME_DATE = "dag_id = ?1 AND source = ?2 AND logical_date IS ?3"

_COUNTS = f"""
    SELECT counts.*, state, run_after, end - start FROM (
        SELECT dag_id, source,
            sum({RUN_FILTERS["success"]}), sum({RUN_FILTERS["failed"]}),
            sum({RUN_FILTERS["unfinished"]} AND key IN (SELECT run FROM scheduled_runs)),
            sum({RUN_FILTERS["sla"]}), sum({RUN_FILTERS["rehearsals"]}),
            avg(iif({RUN_FILTERS["success"]}, end - start, NULL)), max(iif(visibility = '', key, NULL)) AS latest
        FROM runs WHERE dag_id IN (SELECT value FROM json_each(?)) AND run_type != 'test' GROUP BY dag_id, source
    ) AS counts LEFT JOIN runs ON key = latest
"""
_SCHEDULES = """
    SELECT dag_id, source, file IS NOT NULL, paused, next_run,
        json_extract(summary, '$.schedule', '$.tags', '$.file', '$.params', '$.access_control', '$.links')
    FROM scheduled_dags WHERE dag_id IN (SELECT value FROM json_each(?))
"""


class RunCounts(NamedTuple):
    successes: int = 0
    failures: int = 0
    #: The runs that the scheduler has taken on and not finished.
    unfinished: int = 0
    sla_misses: int = 0
    rehearsals: int = 0
    mean_seconds: float | None = None
    last_state: str | None = None
    last_run: datetime | None = None
    last_seconds: float | None = None


class Schedule(NamedTuple):
    """What a scheduler last knew of a DAG."""

    #: Whether a file of its folder defines the DAG now.
    is_loaded: bool
    paused: bool
    next_run: datetime | None
    in_words: str
    tags: tuple[str, ...]
    file: str
    has_params: bool


class DagRow(NamedTuple):
    """Two files that use one id have a row each."""

    dag_id: str
    source: str
    schedule: Schedule | None
    counts: RunCounts

    @property
    def is_loaded(self) -> bool:
        return self.schedule is not None and self.schedule.is_loaded

    @property
    def next_run(self) -> datetime | None:
        return self.schedule.next_run if self.schedule and not self.schedule.paused else None

    def error(self, import_errors: Mapping[str, str]) -> str | None:
        """Why the file that defined it no longer does, if that file is broken."""
        return import_errors.get(self.schedule.file) if self.schedule and not self.is_loaded else None

    def is_listed(self, import_errors: Mapping[str, str]) -> bool:
        """A DAG that was taken out of the scheduler's folder before it ever ran leaves no row."""
        return bool(self.is_loaded or self.counts.last_state or self.counts.rehearsals or self.error(import_errors))


class StoredDag(NamedTuple):
    """All that is listed under one id, the scheduler's row first."""

    rows: list[DagRow]
    #: As in `views.state.summary`. None if it has none, or no scheduler has loaded the DAG.
    access_control: Any
    links: list[Any]


def all_dag_ids(store: Store) -> list[str]:
    return [dag_id for (dag_id,) in store.sql("SELECT dag_id FROM scheduled_dags UNION SELECT dag_id FROM runs")]


def changes(store: Store, after: int) -> dict[str, int]:
    """The DAGs whose runs or schedule have changed since change number `after`, each with its latest number."""
    return dict(store.sql("SELECT dag_id, id FROM dag_changes WHERE id > ?", (after,)))


def dags(store: Store, dag_ids: Collection[str]) -> dict[str, StoredDag]:
    """A DAG that has no runs, and that no scheduler has loaded, is left out."""
    wanted = (json.dumps(list(dag_ids)),)
    counts = {}
    for dag_id, source, *totals, _, state, run_after, seconds in store.sql(_COUNTS, wanted):
        counts[dag_id, source] = RunCounts._make((*totals, state, rows.instant(run_after), seconds))
    found = {}
    for dag_id, source, is_loaded, paused, next_run, parts in store.sql(_SCHEDULES, wanted):
        words, tags, file, params, access_control, links = json.loads(parts)
        schedule = Schedule(
            bool(is_loaded), bool(paused), rows.instant(next_run), words, tuple(tags), file or "", bool(params)
        )
        row = DagRow(dag_id, source, schedule, counts.pop((dag_id, source), RunCounts()))
        # A summary from format 1 has no `file`, and does not say who may see the DAG.
        found[dag_id] = StoredDag([row], access_control if file else {}, links)
    for (dag_id, source), own in counts.items():
        found.setdefault(dag_id, StoredDag([], None, [])).rows.append(DagRow(dag_id, source, None, own))
    return found


def newest_run(store: Store, dag_id: str, source: str, kind: str) -> RunRecord | None:
    """The last that was made, of one of `RUN_FILTERS`."""
    return _first(store, f"{_OF_DAG} AND {RUN_FILTERS[kind]} ORDER BY key DESC", dag_id, source)


def last_stored(store: Store, dag_id: str, source: str) -> RunRecord | None:
    """The run or test that was last started, ended or cleared."""
    own = "dag_id = ?1 AND source = ?2"
    # Every test asks. As a rule nothing has been stored since the newest, which spares a look at the others.
    key = f"""
        SELECT iif(sequence = (SELECT value FROM counter), key,
            (SELECT key FROM runs WHERE {own} ORDER BY sequence DESC, key DESC LIMIT 1))
        FROM runs WHERE {own} ORDER BY key DESC LIMIT 1
    """
    return _first(store, f"key = ({key})", dag_id, source)


def run_under(store: Store, run: RunRecord) -> RunRecord | None:
    """The last run of the whole DAG on the date of this run or test."""
    return _first(store, f"{_SAME_DATE} AND run_type != 'test' ORDER BY sequence DESC, key DESC", *_date_of(run))


def tests_after(store: Store, run: RunRecord) -> dict[int, list[str]]:
    """The tasks whose latest result on the run's date is from a test, by the test's key. `run` may be a test too."""
    query = f"""
        SELECT key, task_id, run_type, max(tasks.sequence) FROM runs JOIN tasks ON run = key
        WHERE {_SAME_DATE} AND (key = ?4 OR (run_type = 'test' AND key > ?5 AND tasks.state NOT NULL
            AND json_extract(more, '$.origin') IS NULL AND fingerprint IS NOT ?6))
        GROUP BY task_id ORDER BY key
    """
    found: dict[int, list[str]] = {}
    after = 0 if run.run_type == "test" else run.key
    for key, task_id, run_type, _ in store.sql(query, (*_date_of(run), run.key, after, PARTIAL)):
        if run_type == "test":
            found.setdefault(key, []).append(task_id)
    return found


def _date_of(run: RunRecord) -> tuple[object, ...]:
    return run.dag_id, run.source, rows.micros(run.logical_date)


def _first(store: Store, where: str, *values: object) -> RunRecord | None:
    found = store.sql(f"SELECT key, {rows.RUN_COLUMNS} FROM runs WHERE {where} LIMIT 1", values)
    return rows.run_from(found[0]) if found else None


def runs_by_date(
    store: Store, dag_id: str, source: str, kind: str, start: RunRecord | None, limit: int, later: bool = False
) -> list[RunRecord]:
    """The runs of one of `RUN_FILTERS` from `start` back, or with `later` those after it. The nearest come first."""
    side, order = (">", "ASC") if later else ("<=", "DESC")
    bound = (rows.micros(start.logical_date or start.run_after), start.key) if start else (2**62, 0)
    found: list[RunRecord] = []
    # Dated runs are asked for apart from the others, so that the index of dates serves.
    for column, which in (("logical_date", "NOT NULL"), ("run_after", "IS NULL")):
        query = f"""
            SELECT key, {rows.RUN_COLUMNS} FROM runs WHERE {_OF_DAG} AND {RUN_FILTERS[kind]} AND logical_date {which}
            AND ({column}, key) {side} (?, ?) ORDER BY {column} {order}, key {order} LIMIT ?
        """
        found += map(rows.run_from, store.sql(query, (dag_id, source, *bound, limit)))
    return sorted(found, key=lambda run: (run.logical_date or run.run_after, run.key), reverse=not later)[:limit]


def key_nearest(store: Store, dag_id: str, source: str, kind: str, moment: datetime) -> int | None:
    """The run whose logical date, or if it has none the time it was due, is nearest to `moment`."""
    query = f"""
        SELECT key FROM runs WHERE {_OF_DAG} AND {RUN_FILTERS[kind]}
        ORDER BY abs(coalesce(logical_date, run_after) - ?), key DESC LIMIT 1
    """
    return next((key for (key,) in store.sql(query, (dag_id, source, rows.micros(moment)))), None)


def task_counts(store: Store, run: int) -> list[tuple[str, str, str | None, int, float | None]]:
    """For each task, state and origin: the number of instances and the seconds that they took.

    The states are those of `views.format.task_state`.
    """
    query = """
        SELECT task_id, coalesce(state, iif(start IS NULL, 'none', 'stopped')), json_extract(more, '$.origin'),
            count(*), sum(end - start)
        FROM tasks WHERE run = ? GROUP BY 1, 2, 3
    """
    return store.sql(query, (run,))


def urgent_instances(store: Store, run: int, limit: int, task_id: str | None = None) -> list[TaskRecord]:
    """Task instances of a run or of one task: those that failed, then those that are running, then the first."""
    query = """
        SELECT * FROM tasks WHERE run = ?1 AND (task_id, map_index) IN (
            SELECT task_id, map_index FROM tasks WHERE run = ?1 AND coalesce(task_id = ?2, 1)
            ORDER BY state IS NOT 'failed', state IS NOT 'running', map_index LIMIT ?3
        )
    """
    return [rows.task_from(row) for row in store.sql(query, (run, task_id, limit))]


def instance(store: Store, run: int, task_id: str, map_index: int) -> TaskRecord | None:
    found = store.sql("SELECT * FROM tasks WHERE run = ? AND task_id = ? AND map_index = ?", (run, task_id, map_index))
    return rows.task_from(found[0]) if found else None


def timings(store: Store, run: int) -> list[TaskRecord]:
    """The instances that ran, with no more than a Gantt chart needs."""
    query = """
        SELECT task_id, map_index, state, try_number, start, end, json_extract(more, '$.map_label') FROM tasks
        WHERE run = ? AND start IS NOT NULL AND json_extract(more, '$.origin') IS NULL
    """
    return [
        TaskRecord(task_id, index, "", state and TaskInstanceState(state), tries, start, end, map_label=label)
        for task_id, index, state, tries, start, end, label in store.sql(query, (run,))
    ]

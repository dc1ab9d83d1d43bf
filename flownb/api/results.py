"""The latest result of each task for one logical date and conf, across all the runs and tests of that date."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection
from itertools import groupby
from typing import NamedTuple

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import State
from flownb.store import rows
from flownb.store.database import Store

#: The fingerprint of a test of one mapped instance, which neither is the task's result nor replaces it.
PARTIAL = "-"
_RUNS = """SELECT key, state, coalesce(end, 1e18) AS last, start, conf FROM runs
    WHERE dag_id = ? AND logical_date IS ? AND data_interval_start IS ? AND data_interval_end IS ? ORDER BY last DESC"""
_HISTORIES_KEPT = 8


class Result(NamedTuple):
    """All the instances of one task, from the run in which it last ran or was skipped."""

    records: list[TaskRecord]
    run_key: int
    #: Seconds since the epoch.
    end: float
    fingerprint: str | None
    succeeded: bool
    uses: dict[str, str]


class _History:
    """Runs are read once each, the latest first, and only as far back as the wanted tasks need."""

    def __init__(self) -> None:
        self.latest: dict[str, Result] = {}
        self._read: set[tuple[int, str, float, float, str]] = set()

    def update(self, store: Store, run: RunRecord, task_ids: Collection[str]) -> None:
        moments = map(rows.micros, (run.logical_date, run.data_interval_start, run.data_interval_end))
        runs = store.sql(_RUNS, (run.dag_id, *moments))
        if not self._read.issubset(runs):  # One was cleared, resumed or pruned.
            self.latest, self._read = {}, set()
        oldest = self._oldest(task_ids)
        for row in runs:
            key, state, end, start, conf = row
            if end < oldest:
                break
            if row in self._read:
                continue
            if _spelling(json.loads(conf)) == _spelling(run.conf) and self._merge(store.tasks(key), key, start or 0):
                oldest = self._oldest(task_ids)
            if state not in ("running", "queued"):
                self._read.add(row)

    def _oldest(self, task_ids: Collection[str]) -> float:
        """No run that ended before this can have a later result for one of the tasks."""
        try:
            return min([self.latest[each].end for each in task_ids], default=float("inf"))
        except KeyError:
            return 0

    def _merge(self, tasks: list[TaskRecord], run_key: int, start: float) -> bool:
        grew = False
        for task_id, group in groupby(tasks, key=lambda record: record.task_id):
            records = list(group)
            first = records[0]
            if first.origin or first.fingerprint == PARTIAL or not any(map(_took_place, records)):
                continue
            end = max(record.end or record.start or start for record in records)
            if task_id in self.latest and self.latest[task_id].end > end:
                continue
            alike = all(record.fingerprint == first.fingerprint for record in records)
            succeeded = all(record.state in (State.SUCCESS, State.SKIPPED) for record in records)
            uses = {name: value for record in records for name, value in (record.uses or {}).items()}
            for record in records:
                record.origin = "reused"
            grew = grew or task_id not in self.latest
            self.latest[task_id] = Result(records, run_key, end, first.fingerprint if alike else None, succeeded, uses)
        return grew


def _spelling(conf: object) -> str:
    return json.dumps(conf, sort_keys=True)


def _took_place(record: TaskRecord) -> bool:
    return bool(record.try_number and record.start) or record.state is State.SKIPPED


_histories: dict[tuple[object, ...], _History] = {}
_lock = threading.Lock()


def latest_results(store: Store, run: RunRecord, task_ids: Collection[str]) -> dict[str, Result]:
    """For the date, interval and conf of `run`. Mocked and reused instances did not run, so they don't count."""
    key = (store, run.dag_id, run.logical_date, run.data_interval_start, run.data_interval_end, _spelling(run.conf))
    with _lock:
        history = _histories[key] = _histories.pop(key) if key in _histories else _History()
        if len(_histories) > _HISTORIES_KEPT:
            del _histories[next(iter(_histories))]
        history.update(store, run, task_ids)
        return dict(history.latest)

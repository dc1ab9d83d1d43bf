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
_OF_THE_DATE = (
    "FROM runs WHERE dag_id = ? AND logical_date IS ? AND data_interval_start IS ? AND data_interval_end IS ?"
)
_LATER = f"SELECT key, end, start, conf {_OF_THE_DATE} AND (end IS NULL OR end > ?) ORDER BY end"
_EARLIER = f"SELECT count(*) {_OF_THE_DATE} AND end <= ?"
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
    """Finished runs are read once each, the latest first, and only as far back as the wanted tasks need."""

    def __init__(self) -> None:
        self.latest: dict[str, Result] = {}
        #: How many finished runs are known, when the last of them ended, and those not read yet, in order.
        self._count = 0
        self._until = 0.0
        self._unread: list[tuple[int, float, float | None, str]] = []
        #: A run that is going or was cleared can still lose results, so one that gave any is read from scratch.
        self._provisional = False

    def is_current(self, store: Store, date: tuple[object, ...]) -> bool:
        """False once a run that it knows has been cleared, resumed or pruned."""
        return not self._provisional and store.sql(_EARLIER, (*date, self._until))[0][0] == self._count

    def update(self, store: Store, date: tuple[object, ...], conf: str, task_ids: Collection[str]) -> None:
        for row in store.sql(_LATER, (*date, self._until)):
            if row[1] is not None:
                self._count, self._until = self._count + 1, row[1]
                self._unread.append(row)
            elif self._read(store, row, conf):
                self._provisional = True
        oldest = self._oldest(task_ids) if self._unread else 0
        while self._unread and self._unread[-1][1] >= oldest:
            known = len(self.latest)
            self._read(store, self._unread.pop(), conf)
            oldest = oldest if len(self.latest) == known else self._oldest(task_ids)

    def _oldest(self, task_ids: Collection[str]) -> float:
        """No run that ended before this can have a later result for one of the tasks."""
        try:
            return min([self.latest[each].end for each in task_ids], default=float("inf"))
        except KeyError:
            return 0

    def _read(self, store: Store, row: tuple[int, float, float | None, str], conf: str) -> bool:
        key, _, start, its_conf = row
        return _spelling(json.loads(its_conf)) == conf and self._merge(store.tasks(key), key, start or 0)

    def _merge(self, tasks: list[TaskRecord], run_key: int, start: float) -> bool:
        """Says whether the run had any result that is the latest so far."""
        taken = False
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
            taken = True
            self.latest[task_id] = Result(records, run_key, end, first.fingerprint if alike else None, succeeded, uses)
        return taken


def _spelling(conf: object) -> str:
    return json.dumps(conf, sort_keys=True)


def _took_place(record: TaskRecord) -> bool:
    return bool(record.try_number and record.start) or record.state is State.SKIPPED


_histories: dict[tuple[object, ...], _History] = {}
_lock = threading.Lock()


def latest_results(store: Store, run: RunRecord, task_ids: Collection[str]) -> dict[str, Result]:
    """For the date, interval and conf of `run`. Mocked and reused instances did not run, so they don't count."""
    date = (run.dag_id, *map(rows.micros, (run.logical_date, run.data_interval_start, run.data_interval_end)))
    conf = _spelling(run.conf)
    key = (store, date, conf)
    with _lock:
        history = _histories.pop(key) if key in _histories else _History()
        history = _histories[key] = history if history.is_current(store, date) else _History()
        if len(_histories) > _HISTORIES_KEPT:
            del _histories[next(iter(_histories))]
        history.update(store, date, conf, task_ids)
        return dict(history.latest)

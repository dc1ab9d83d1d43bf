"""The latest result of each task for one date and conf, remembered so that the edit loop reads each run once."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from flownb.model.records import RunRecord
from flownb.model.states import DagRunType
from flownb.store import results, rows
from flownb.store.database import Store
from flownb.store.results import Date, Result, RunOfDate

_DATES_REMEMBERED = 8


class Results(NamedTuple):
    #: The oldest first.
    by_task: dict[str, Result]
    #: The ids of the tasks as their results were read. Later `Results` share it, unless a run was deleted or cleared.
    log: Sequence[str] = ()
    #: How much of that these have.
    length: int = 0

    def changed_since(self, earlier: Results) -> Sequence[str] | None:
        """The tasks whose results differ. None if that is not known."""
        return self.log[earlier.length : self.length] if self.log and self.log is earlier.log else None


class _Latest:
    """Runs that have ended are read the latest first, and only as far back as the wanted tasks need."""

    def __init__(self, store: Store, date: Date, conf_digest: str) -> None:
        #: In the order in which they ended.
        self.results: dict[str, Result] = {}
        self.log: list[str] = []
        self._store, self._date, self._conf_digest = store, date, conf_digest
        self._census = results.census(store, date, 0)
        #: The runs that are known to have ended, and the store's counter when the last of them did.
        self._ended: set[int] = set()
        self._sequence = -1
        self._unread = results.pruned_runs(store, date)
        #: A run that is going or was cleared can still lose results, so once one gives any, all are read again.
        self._is_provisional = False
        self._is_sorted = True

    def is_current(self) -> bool:
        """False once a run that it knows has been pruned or has gone to another source."""
        before, self._census = self._census, results.census(self._store, self._date, self._census.last_key)
        return not self._is_provisional and (before.runs, before.sources) == (
            self._census.remaining,
            self._census.sources,
        )

    def update(self, task_ids: Collection[str]) -> bool:
        """False if a run that it knows has been cleared or resumed."""
        stored = results.stored_since(self._store, self._date, self._sequence)
        if not self._ended.isdisjoint(run.key for run in stored):
            return False
        for run in stored:
            self._is_provisional |= run.key > self._census.last_key
            if run.has_ended:
                self._ended.add(run.key)
                self._sequence = run.sequence
                self._unread.append(run)
            elif self._read(run):
                self._is_provisional = True
        self._unread.sort()
        if self._unread and self._unread[-1].sequence == self._sequence:  # The latest is nearly always wanted.
            self._read(self._unread.pop())
        oldest = self._oldest(task_ids) if self._unread else 0
        while self._unread and self._unread[-1].sequence >= oldest:
            known = len(self.results)
            self._read(self._unread.pop())
            oldest = oldest if len(self.results) == known else self._oldest(task_ids)
        if not self._is_sorted:
            self.results = dict(sorted(self.results.items(), key=lambda pair: (pair[1].end, pair[0])))
            self._is_sorted = True
        return True

    def snapshot(self, spent: Results | None) -> Results:
        """Adding the newest few to `spent` is quicker than copying them all."""
        now = Results(self.results, self.log, len(self.log))
        if spent and (changed := now.changed_since(spent)) is not None:
            newest = list(islice(reversed(self.results), len(changed)))
            if set(newest) == set(changed):
                for task_id in reversed(newest):
                    spent.by_task.pop(task_id, None)
                    spent.by_task[task_id] = self.results[task_id]
                return now._replace(by_task=spent.by_task)
        return now._replace(by_task=self.results.copy())

    def _oldest(self, task_ids: Collection[str]) -> float:
        """No run that ended before the counter had this value can have a later result for one of the tasks."""
        try:
            return min([self.results[each].sequence for each in task_ids], default=math.inf)
        except KeyError:
            return 0

    def _read(self, run: RunOfDate) -> bool:
        taken = results.merge(self.results, self._store, run) if run.conf_digest == self._conf_digest else 0
        self.log += islice(reversed(self.results), taken)
        ends = [result.end for result in islice(reversed(self.results.values()), taken + 1)]
        self._is_sorted &= ends == sorted(ends, reverse=True)
        return bool(taken)


#: The few dates last asked about. They are per process so that a kernel's next test need not read them again.
_remembered: dict[tuple[Store, Date, str], _Latest] = {}
_lock = threading.Lock()


def latest_results(store: Store, run: RunRecord, task_ids: Collection[str], spent: Results | None = None) -> Results:
    """For the source, date, interval and conf of `run`.

    A real run of the whole DAG gets none from a rehearsal. `spent` are earlier ones that may be written over.
    """
    key = (store, results.date_of(run), rows.conf_digest(run.conf))
    with _lock:
        latest = _remembered.pop(key, None)
        if not (latest and latest.is_current() and latest.update(task_ids)):
            latest = _Latest(*key)
            latest.update(task_ids)
        _remembered[key] = latest
        if len(_remembered) > _DATES_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        if run.run_type is DagRunType.TEST or run.setup.is_rehearsal:
            return latest.snapshot(spent)
        # An older real result won't do in its place, since the tests that came after may have read the rehearsal's.
        return Results({task_id: result for task_id, result in latest.results.items() if not result.is_rehearsal})

"""Queuing the runs that time and asset updates call for.

A run is queued in the same commit that records how far its DAG has got, so a crash can neither lose nor repeat it.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta

from flownb.model.dialect import DIALECTS
from flownb.model.records import RunRecord, RunSetup
from flownb.model.states import DagRunType
from flownb.model.timetables.base import DagRunInfo, DataInterval
from flownb.scheduler.parse_child import Entry, Forecast
from flownb.store import asset_runs, pruned, scheduling
from flownb.store.database import Store
from flownb.store.scheduling import Progress

#: A run that could not be queued for this long is worked out again, since without catchup it may have been passed.
_STALE = timedelta(seconds=30)


class Planner:
    """`reload` asks for a file to be loaded again, which is how a user's own timetable gives its next run."""

    def __init__(self, store: Store, setup: RunSetup, reload: Callable[[str], None]) -> None:
        self._store, self._setup, self._reload = store, setup, reload
        self._forecasts: dict[str, Forecast] = {}

    def forget(self, dag_id: str) -> None:
        self._forecasts.pop(dag_id, None)

    def queue_due(self, entry: Entry, progress: Progress, room: int, now: datetime) -> datetime | None:
        """Queue up to `room` runs that are due. Returns when the next will be, unless it is held back."""
        last = progress.last
        while info := self._next(entry, last, now, may_queue=room > 0):
            if info.run_after > now or room <= 0:
                return info.run_after if room > 0 else None
            when = (info.logical_date, *info.data_interval, info.run_after)
            run = RunRecord(entry.dag_id, DagRunType.SCHEDULED, *when, dialect=entry.dialect)
            run.source, run.setup = progress.source, self._setup
            with self._store.transaction():
                scheduling.advance(self._store, entry.dag_id, last := info.data_interval, self._setup)
                if not self._is_backfilled(run):
                    scheduling.enqueue(self._store, run)
                    room -= 1
        return None

    def _next(self, entry: Entry, last: DataInterval | None, now: datetime, may_queue: bool) -> DagRunInfo | None:
        def holds(forecast: Forecast) -> bool:
            due = max(forecast.made, forecast.run.run_after) if forecast.run else now
            return forecast.last == last and (not may_queue or now - due <= _STALE)

        known = self._forecasts.get(entry.dag_id)
        if known and holds(known) and (entry.timetable is None or entry.timetable.periodic or not may_queue):
            return known.run
        if entry.timetable:
            new = Forecast(last, now, entry.timetable.following(last, entry.restriction, now))
        elif entry.forecast and holds(entry.forecast):
            new = entry.forecast
        else:
            self._reload(entry.file)
            return None
        if new.run and new.run.data_interval == last:
            new = new._replace(run=None)  # The timetable does not advance.
        self._forecasts[entry.dag_id] = new
        if known is None or known.run != new.run:
            scheduling.set_next_run(self._store, entry.dag_id, new.run.run_after if new.run else None)
        return new.run

    def _is_backfilled(self, run: RunRecord) -> bool:
        """A rehearsed backfill does not count for a real run. One that `clean` has deleted since does."""
        seen = self._store.runs(run.dag_id, source=run.source, seen_by=run.setup, logical_date=run.logical_date)
        kinds = [other.run_type for other in seen] + [other.run_type for other in pruned.runs_like(self._store, run)]
        return DagRunType.BACKFILL_JOB in kinds

    def queue_for_assets(self, entry: Entry, progress: Progress, room: int) -> None:
        assert entry.assets is not None
        dialect, after = DIALECTS[entry.dialect], progress.last_event
        for run in asset_runs.due(self._store, entry.dag_id, dialect, entry.assets, after, self._setup)[: max(room, 0)]:
            run.source = progress.source
            with self._store.transaction():
                scheduling.use_events(self._store, entry.dag_id, run.asset_events[-1]["id"], self._setup)
                scheduling.enqueue(self._store, run)

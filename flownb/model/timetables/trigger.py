"""Timetables whose runs start at a tick and are dated by it."""

from __future__ import annotations

from datetime import datetime, timedelta, tzinfo

from flownb.model.errors import AirflowTimetableInvalid
from flownb.model.timetables.base import BuiltIn, DagRunInfo, DataInterval, TimeRestriction
from flownb.model.timetables.ticks import Cron, Delta, Every, Merged


class TriggerTimetable(BuiltIn):
    ticks: Cron | Every | Merged
    interval: Delta
    run_immediately: bool | timedelta = False

    def _first(self, start: datetime | None, now: datetime) -> datetime:
        """A DAG's first tick. With no start date it is the one just missed, if that was missed narrowly."""
        if start:
            return self.ticks.ceiling(start)
        missed, coming = self.ticks.floor(now), self.ticks.ceiling(now)
        grace = self.run_immediately
        if not isinstance(grace, timedelta):
            grace = timedelta.max if grace else max((coming - missed) / 10, timedelta(minutes=5))
        return missed if now - missed <= grace else coming

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        ticks, (earliest, latest, catchup) = self.ticks, restriction
        tick = ticks.after(last.end) if last else self._first(earliest, now)
        if not catchup and tick < now:
            tick = max(tick, ticks.floor(now))
        if not catchup and earliest and tick < earliest:
            tick = ticks.ceiling(earliest)
        return None if latest and tick > latest else DagRunInfo.interval(tick - self.interval, tick)

    def _manual_interval(self, moment: datetime) -> DataInterval:
        return DataInterval(moment - self.interval, moment)


class CronTriggerTimetable(TriggerTimetable):
    """What a cron string means on Airflow 3: the run for Monday starts on Monday.

    >>> DAG("sales", schedule=CronTriggerTimetable("0 6 * * *", timezone="UTC", interval=timedelta(days=1)))
    """

    ticks: Cron

    def __init__(
        self,
        cron: str = "",
        *,
        timezone: tzinfo | str,
        interval: Delta = timedelta(),
        run_immediately: bool | timedelta = False,
        expression: str = "",
    ) -> None:
        """`expression` is what `airflow.sdk` calls `cron`."""
        self.ticks, self.interval, self.run_immediately = Cron(cron or expression, timezone), interval, run_immediately

    @property
    def summary(self) -> str:
        return self.ticks.expression


class MultipleCronTriggerTimetable(TriggerTimetable):
    """Runs whenever any of several cron expressions fires.

    >>> DAG("sales", schedule=MultipleCronTriggerTimetable("10 1 * * *", "40 2 * * *", timezone="UTC"))
    """

    ticks: Merged

    def __init__(
        self,
        *crons: str,
        timezone: tzinfo | str,
        interval: Delta = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        if not crons:
            raise AirflowTimetableInvalid("MultipleCronTriggerTimetable needs at least one cron expression")
        self.ticks = Merged([Cron(cron, timezone) for cron in crons])
        self.interval, self.run_immediately = interval, run_immediately

    @property
    def summary(self) -> str:
        return ", ".join(cron.expression for cron in self.ticks.crons)


class DeltaTriggerTimetable(TriggerTimetable):
    """What a `timedelta` means on Airflow 3: a run every so often.

    >>> DAG("sales", schedule=DeltaTriggerTimetable(timedelta(hours=6)))
    """

    ticks: Every

    def __init__(self, delta: Delta, *, interval: Delta = timedelta()) -> None:
        self.ticks, self.interval = Every(delta), interval

    @property
    def summary(self) -> str:
        return str(self.ticks.delta)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        start = restriction.earliest
        return self.ticks.last_step(start, max(start, moment)) if start else self.ticks.rounded(moment, None)

"""Timetables whose runs each cover the span between two ticks, and start when it ends."""

from __future__ import annotations

from datetime import datetime, tzinfo

from flownb.model.timetables.base import BuiltIn, DagRunInfo, DataInterval, TimeRestriction
from flownb.model.timetables.ticks import Cron, Delta, Every


class DataIntervalTimetable(BuiltIn):
    ticks: Cron | Every

    def _last_end(self, now: datetime, start: datetime | None) -> datetime:
        """Where the latest complete interval ends."""
        return self.ticks.floor(now)

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        ticks, (earliest, latest, catchup) = self.ticks, restriction
        resumed = last and ticks.floor(last.end)
        bounds = [ticks.ceiling(earliest)] if earliest and not (resumed and earliest <= resumed) else []
        if not catchup:
            bounds.append(ticks.before(self._last_end(now, earliest)))
        if resumed:
            bounds.append(resumed)
        if not bounds:
            return None
        start = max(bounds)
        while last and start <= last.start:  # the schedule has changed since the last run
            start = ticks.after(start)
        return None if latest and start > latest else DagRunInfo.interval(start, ticks.after(start))

    def _manual_interval(self, moment: datetime) -> DataInterval:
        end = self.ticks.floor(moment)
        return DataInterval(self.ticks.before(end), end)


class CronDataIntervalTimetable(DataIntervalTimetable):
    """What a cron string means on Airflow 2: the run for Monday starts on Tuesday.

    >>> DAG("sales", schedule=CronDataIntervalTimetable("0 6 * * *", timezone="Europe/Paris"))
    """

    ticks: Cron

    def __init__(self, cron: str = "", timezone: tzinfo | str | None = None, *, expression: str = "") -> None:
        """`expression` is what `airflow.sdk` calls `cron`."""
        if timezone is None:
            raise TypeError("CronDataIntervalTimetable needs a timezone, such as 'UTC'.")
        self.ticks = Cron(cron or expression, timezone)

    @property
    def summary(self) -> str:
        return self.ticks.expression


class DeltaDataIntervalTimetable(DataIntervalTimetable):
    """What a `timedelta` means on Airflow 2: back-to-back intervals of that length.

    >>> DAG("sales", schedule=DeltaDataIntervalTimetable(timedelta(hours=6)))
    """

    ticks: Every

    def __init__(self, delta: Delta) -> None:
        self.ticks = Every(delta)

    @property
    def summary(self) -> str:
        return str(self.ticks.delta)

    def _last_end(self, now: datetime, start: datetime | None) -> datetime:
        return self.ticks.rounded(now, start)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        start = restriction.earliest
        if start and restriction.catchup:
            return self.ticks.last_step(start, max(start, moment))
        step = self.ticks.rounded(max(moment, start or moment), start)
        return self.ticks.after(step) if start and step < start else step

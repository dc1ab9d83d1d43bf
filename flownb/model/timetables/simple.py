"""Timetables that have no period: never, once, continuously, and on listed dates."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime

from flownb.model import dates
from flownb.model.timetables.base import BuiltIn, DagRunInfo, DataInterval, TimeRestriction


class NullTimetable(BuiltIn):
    """`schedule=None`."""

    description = "only when triggered"
    periodic = False
    can_be_scheduled = False

    @property
    def summary(self) -> str:
        return "None"


class OnceTimetable(BuiltIn):
    """`schedule="@once"`."""

    description = "once"
    periodic = False

    @property
    def summary(self) -> str:
        return "@once"

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        at = restriction.earliest or now
        return None if last or (restriction.latest and at > restriction.latest) else DagRunInfo.exact(at)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        return restriction.earliest or moment


class ContinuousTimetable(BuiltIn):
    """`schedule="@continuous"`."""

    description = "again as soon as a run ends"
    periodic = False
    active_runs_limit = 1

    @property
    def summary(self) -> str:
        return "@continuous"

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        start = last.end if last else restriction.earliest or now
        end = max(start, now)
        return None if restriction.latest and end > restriction.latest else DagRunInfo.interval(start, end)


class EventsTimetable(BuiltIn):
    """Runs at each of the given instants.

    >>> DAG("launches", schedule=EventsTimetable([datetime(2026, 4, 5, 8), datetime(2026, 4, 17, 8)]))
    """

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted(map(dates.utc, event_dates))
        self.restrict_to_events = restrict_to_events
        self.description = description or f"on {len(self.event_dates)} listed dates"

    @property
    def summary(self) -> str:
        return self.description

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        events, (earliest, latest, catchup) = self.event_dates, restriction
        index = max(
            bisect_left(events, earliest) if earliest else 0,
            bisect_right(events, last.end) if last else 0,
            0 if catchup else bisect_left(events, now),
        )
        return None if index == len(events) or (latest and events[index] > latest) else DagRunInfo.exact(events[index])

    def _manual_interval(self, moment: datetime) -> DataInterval:
        if self.restrict_to_events and self.event_dates:
            moment = self.event_dates[max(bisect_right(self.event_dates, moment) - 1, 0)]
        return DataInterval.exact(moment)

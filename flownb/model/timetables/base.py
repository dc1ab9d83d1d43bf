"""Airflow's timetable protocol, and the faster form of it that flownb itself calls.

Users' timetables take and return pendulum's datetimes, as on Airflow. flownb asks through `following` and
`manual_interval`, which speak the standard library's UTC datetimes and are told the time rather than reading a clock.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.model import dates
from flownb.model.errors import AirflowTimetableInvalid

if TYPE_CHECKING:
    from flownb.model.assets import BaseAsset

Convert = Callable[[datetime], datetime]


class NoTick(AirflowTimetableInvalid):
    """A cron expression that names years has run out."""


class DataInterval(NamedTuple):
    """The span of data that a run covers."""

    start: datetime
    end: datetime

    @classmethod
    def exact(cls, at: datetime) -> DataInterval:
        return cls(at, at)

    def converted(self, convert: Convert) -> DataInterval:
        return DataInterval(convert(self.start), convert(self.end))


class DagRunInfo(NamedTuple):
    """A run that a timetable asks for: when it may start, and what it covers."""

    run_after: datetime
    data_interval: DataInterval

    @classmethod
    def exact(cls, at: datetime) -> DagRunInfo:
        return cls(at, DataInterval(at, at))

    @classmethod
    def interval(cls, start: datetime, end: datetime) -> DagRunInfo:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> datetime:
        return self.data_interval.start

    def converted(self, convert: Convert) -> DagRunInfo:
        return DagRunInfo(convert(self.run_after), self.data_interval.converted(convert))


_SAMPLED_RUNS, _LONGEST_WALK = 10, 5000


class TimeRestriction(NamedTuple):
    """What a DAG's `start_date`, `end_date` and `catchup` allow. Both ends are included."""

    earliest: datetime | None
    latest: datetime | None
    catchup: bool

    def converted(self, convert: Convert) -> TimeRestriction:
        earliest, latest, catchup = self
        return TimeRestriction(earliest and convert(earliest), latest and convert(latest), catchup)


class Timetable:
    """Subclass this for a schedule that cron can't express.

    >>> class Fortnightly(Timetable):
    ...     def infer_manual_data_interval(self, *, run_after):
    ...         return DataInterval(run_after.subtract(weeks=2), run_after)
    ...     def next_dagrun_info(self, *, last_automated_data_interval, restriction):
    ...         last = last_automated_data_interval
    ...         start = last.end if last else restriction.earliest
    ...         return DagRunInfo.interval(start, start.add(weeks=2))
    """

    description: str = ""
    periodic: bool = True
    can_be_scheduled: bool = True
    active_runs_limit: int | None = None
    asset_condition: BaseAsset | None = None

    @property
    def summary(self) -> str:
        return type(self).__name__

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """The scheduled run after the one that covered `last_automated_data_interval`; None when there is no more."""
        raise NotImplementedError(f"{type(self).__name__} must define next_dagrun_info")

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        """The interval of a run that is triggered by hand at `run_after`."""
        raise NotImplementedError(f"{type(self).__name__} must define infer_manual_data_interval")

    def validate(self) -> None:
        """Raise if the timetable was given bad arguments. Called when the DAG is defined."""

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Timetable:
        return cls()

    def following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        info = self.next_dagrun_info(
            last_automated_data_interval=last and last.converted(dates.as_pendulum),
            restriction=restriction.converted(dates.as_pendulum),
        )
        return info and info.converted(dates.utc)

    def manual_interval(self, moment: datetime) -> DataInterval:
        return self.infer_manual_data_interval(run_after=dates.as_pendulum(moment)).converted(dates.utc)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        """A start date from which catching up gives this DAG's own runs, from `moment` or before it.

        A timetable of the user's may count from the start date, so only a very long walk from there is cut short.
        """
        start = restriction.earliest or moment
        first = last = self.following(None, restriction._replace(earliest=start, catchup=True), moment)
        for _ in range(_SAMPLED_RUNS):
            last = last and self.following(last.data_interval, TimeRestriction(start, None, catchup=True), moment)
        is_far = (
            first and last and (last.run_after - first.run_after) * _LONGEST_WALK < (moment - start) * _SAMPLED_RUNS
        )
        return max(moment, start) if is_far else start


class BuiltIn(Timetable):
    """A timetable written on standard datetimes. A user's subclass may still override Airflow's two methods."""

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        return None

    def _manual_interval(self, moment: datetime) -> DataInterval:
        return DataInterval(moment, moment)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_automated_data_interval
        info = self._following(last and last.converted(dates.utc), restriction.converted(dates.utc), dates.now())
        return info and info.converted(dates.as_pendulum)

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        return self._manual_interval(dates.utc(run_after)).converted(dates.as_pendulum)

    def following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        try:
            if type(self).next_dagrun_info is BuiltIn.next_dagrun_info:
                return self._following(last, restriction, now)
            return super().following(last, restriction, now)
        except (NoTick, OverflowError):
            return None

    def manual_interval(self, moment: datetime) -> DataInterval:
        if type(self).infer_manual_data_interval is BuiltIn.infer_manual_data_interval:
            return self._manual_interval(moment)
        return super().manual_interval(moment)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        return max(moment, restriction.earliest or moment)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

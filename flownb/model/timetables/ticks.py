"""The instants at which a cron expression or a fixed step fires."""

from __future__ import annotations

import copy
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from flownb.model.errors import AirflowTimetableInvalid, suggest
from flownb.model.timetables.base import NoTick

if TYPE_CHECKING:
    from croniter import croniter
    from dateutil.relativedelta import relativedelta

Delta: TypeAlias = "timedelta | relativedelta"

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INSTANT = timedelta(microseconds=1)
_SECOND = timedelta(seconds=1)
_CLOCK_CHANGE = timedelta(hours=3)  # more than any zone moves its clocks by
_A_SUNDAY = datetime(1970, 1, 4)
_EVENLY_SPACED = re.compile(r"([0-5]?[0-9]) (?:\* \* \* \*|([01]?[0-9]|2[0-3]) \* \* ([*0-7]))")


@lru_cache(maxsize=4096)
def parsed(expression: str) -> croniter:
    from croniter import croniter

    return croniter(expression, _A_SUNDAY)


class Cron:
    """A cron expression on the wall clock of a time zone.

    As on Airflow, a time that the clocks skip fires as late as they jumped and a time that they repeat fires the
    second time, unless the expression fires every hour: that one keeps its pace through the change.
    """

    def __init__(self, expression: str, zone: tzinfo | str) -> None:
        if isinstance(zone, str):
            zone = _zone_named(zone)
        if not isinstance(expression, str):
            raise AirflowTimetableInvalid(f"A cron expression is a string like '0 6 * * *', not {expression!r}")
        self.zone = zone
        self.expression = PRESETS.get(expression.strip().lower()) or " ".join(expression.split())
        # Hourly, daily and weekly need only arithmetic, which spares most DAGs the import of croniter.
        self._spacing = _spacing(self.expression)
        self._utc_spacing = None
        if self._spacing and str(zone) == "UTC":
            origin, period = self._spacing
            self._utc_spacing = origin.replace(tzinfo=UTC), period
        if self._spacing is None and self.expression not in PRESETS.values():
            _check(self.expression)

    def after(self, moment: datetime) -> datetime:
        return self._nearest(moment, forward=True)

    def before(self, moment: datetime) -> datetime:
        return self._nearest(moment, forward=False)

    def ceiling(self, moment: datetime) -> datetime:
        return self.after(moment.replace(microsecond=0) if moment.microsecond else moment - _SECOND)

    def floor(self, moment: datetime) -> datetime:
        return self.before((moment.replace(microsecond=0) if moment.microsecond else moment) + _SECOND)

    def _nearest(self, moment: datetime, forward: bool) -> datetime:
        if self._utc_spacing:
            return _spaced(moment, *self._utc_spacing, forward)
        # Around a clock change the nearest tick may lie on the old clock or the new one, so both are read.
        offsets = {(moment + shift).astimezone(self.zone).utcoffset() for shift in (-_CLOCK_CHANGE, _CLOCK_CHANGE)}
        found: list[datetime] = []
        for offset in offsets:
            wall, beyond = moment.replace(tzinfo=None) + (offset or timedelta()), list[datetime]()
            while not beyond:
                wall = self._step(wall, forward)
                beyond = [at for at in self._instants(wall) if (at > moment if forward else at < moment)]
            found += beyond
        return min(found) if forward else max(found)

    def _step(self, wall: datetime, forward: bool) -> datetime:
        if self._spacing:
            return _spaced(wall, *self._spacing, forward)
        cron = copy.copy(parsed(self.expression))  # it keeps its place, and threads share the parsed one
        try:
            return cron.get_next(datetime, wall) if forward else cron.get_prev(datetime, wall)
        except ValueError:
            raise NoTick(f"{self.expression!r} never fires {'after' if forward else 'before'} {wall}") from None

    def _instants(self, wall: datetime) -> tuple[datetime, ...]:
        first = wall.replace(tzinfo=self.zone).astimezone(UTC)
        second = wall.replace(tzinfo=self.zone, fold=1).astimezone(UTC)
        if first == second or parsed(self.expression).expanded[1] != ["*"]:
            return (max(first, second),)
        return (first, second) if first < second else ()


class Merged:
    """The ticks of several cron expressions, merged."""

    def __init__(self, crons: list[Cron]) -> None:
        self.crons = crons

    def after(self, moment: datetime) -> datetime:
        return min(cron.after(moment) for cron in self.crons)

    def ceiling(self, moment: datetime) -> datetime:
        return min(cron.ceiling(moment) for cron in self.crons)

    def floor(self, moment: datetime) -> datetime:
        return max(cron.floor(moment) for cron in self.crons)


class Every:
    """A fixed step in UTC, which starts wherever it is asked to."""

    def __init__(self, delta: Delta) -> None:
        if EPOCH + delta <= EPOCH:
            raise AirflowTimetableInvalid(f"A schedule must move forward in time, and {delta!r} does not")
        # pendulum's durations are timedeltas too, and Airflow keeps only their length.
        self.delta = delta = timedelta(seconds=delta.total_seconds()) if isinstance(delta, timedelta) else delta
        # Months and years have no fixed length.
        self._length = None if getattr(delta, "months", 0) or getattr(delta, "years", 0) else EPOCH + delta - EPOCH

    def after(self, moment: datetime) -> datetime:
        return moment + self.delta

    def before(self, moment: datetime) -> datetime:
        return moment - self.delta

    def ceiling(self, moment: datetime) -> datetime:
        return moment

    floor = ceiling

    def last_step(self, origin: datetime, moment: datetime) -> datetime:
        """The last of the steps from `origin` that is not past `moment`."""
        if self._length:
            return moment - (moment - origin) % self._length
        while origin + self.delta <= moment:
            origin += self.delta
        return origin

    def rounded(self, moment: datetime, start: datetime | None) -> datetime:
        """Where Airflow resumes when it does not catch up: on steps from 1970, or for months from the start date."""
        return self.last_step(EPOCH if self._length else start or moment, moment)


def _zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise AirflowTimetableInvalid(
            f"There is no time zone {name!r}.{suggest(name, available_timezones())}"
        ) from None


def _spaced(moment: datetime, origin: datetime, period: timedelta, forward: bool) -> datetime:
    if forward:
        return origin + ((moment - origin) // period + 1) * period
    return origin + (moment - _INSTANT - origin) // period * period


def _spacing(expression: str) -> tuple[datetime, timedelta] | None:
    """One wall time at which an evenly spaced expression fires, and its period."""
    if not (match := _EVENLY_SPACED.fullmatch(expression)):
        return None
    minute, hour, weekday = match.groups()
    origin = _A_SUNDAY + timedelta(hours=int(hour or 0), minutes=int(minute))
    if hour is None:
        return origin, timedelta(hours=1)
    if weekday == "*":
        return origin, timedelta(days=1)
    return origin + timedelta(days=int(weekday)), timedelta(weeks=1)


@lru_cache(maxsize=4096)
def _check(expression: str) -> None:
    from croniter import CroniterBadDateError

    if expression.startswith("@"):
        names = [*PRESETS, "@once", "@continuous"]
        hint = suggest(expression, names) or f" They are {', '.join(names)}."
        raise AirflowTimetableInvalid(f"The schedule {expression!r} is not a preset.{hint}")
    try:
        copy.copy(parsed(expression)).get_next(datetime, datetime(2000, 1, 1))
    except CroniterBadDateError:
        raise AirflowTimetableInvalid(f"The schedule {expression!r} never fires: no date matches it") from None
    except ValueError as error:
        raise AirflowTimetableInvalid(
            f"The schedule {expression!r} is not valid cron. {_why(expression, error)}"
        ) from None


def _why(expression: str, error: ValueError) -> str:
    fields = expression.split()
    if expression.lower() == "none":
        return "For no schedule, write None without quotes."
    if f"@{expression.lower()}" in (*PRESETS, "@once", "@continuous"):
        return f"Did you mean '@{expression.lower()}'?"
    if len(fields) == 6 and re.search(r"\d{4}", fields[5]):
        return "Airflow reads a sixth field as seconds, not as the year: use start_date and end_date for that."
    if len(fields) < 5:
        return "It needs five fields (minute, hour, day of month, month, day of week), or use a preset like '@daily'."
    return f"The fields are minute, hour, day of month, month and day of week: {error}"

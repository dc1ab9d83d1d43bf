"""Instants. We hold the standard library's aware datetimes, and hand users pendulum's, as Airflow does."""

from __future__ import annotations

import os
import re
from datetime import UTC, date, datetime, timezone, tzinfo
from typing import TYPE_CHECKING, overload

from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from pendulum import DateTime

When = str | date | datetime
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[Tt ]+(\d\d?)(.*))?")


class BadDate(FlownbError, ValueError):
    """Text that is not a date, or that could be either of two."""


def _fields(at: datetime) -> tuple[int, int, int, int, int, int, int]:
    return at.year, at.month, at.day, at.hour, at.minute, at.second, at.microsecond


def now() -> datetime:
    return datetime.now(UTC)


@overload
def utc(moment: datetime) -> datetime: ...
@overload
def utc(moment: None) -> None: ...
def utc(moment: datetime | None) -> datetime | None:
    """The same instant as a plain datetime in UTC. A naive one is taken to be in UTC."""
    if moment is None or (type(moment) is datetime and moment.tzinfo is UTC):
        return moment
    plain = datetime(*_fields(moment), UTC)
    offset = moment.utcoffset()
    return plain - offset if offset else plain


@overload
def as_pendulum(moment: datetime) -> DateTime: ...
@overload
def as_pendulum(moment: None) -> None: ...
def as_pendulum(moment: datetime | None) -> DateTime | None:
    """The same instant as pendulum's DateTime in UTC."""
    if moment is None:
        return None
    import pendulum

    return pendulum.DateTime(*_fields(utc(moment)), tzinfo=pendulum.UTC)


def zone_of(moment: datetime | None) -> tzinfo:
    """The time zone that a datetime from any library is in: its named zone, else its fixed offset."""
    if moment is None or moment.tzinfo is None:
        return UTC
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    if name and name != "UTC":
        from zoneinfo import ZoneInfo

        return ZoneInfo(name)
    offset = moment.utcoffset()
    return timezone(offset) if offset else UTC


def default_zone() -> tzinfo:
    """The zone of a DAG whose start date has none: Airflow's `default_timezone`, which is UTC unless it is set."""
    name = os.environ.get("AIRFLOW__CORE__DEFAULT_TIMEZONE", "utc").strip()
    if name.lower() in ("utc", ""):
        return UTC
    import pendulum

    try:
        return zone_of(pendulum.now(None if name == "system" else name))
    except ValueError:
        raise BadDate(f"AIRFLOW__CORE__DEFAULT_TIMEZONE is {name!r}, and no time zone has that name.") from None


def is_day(value: When) -> bool:
    """Whether `value` names a whole day rather than an instant."""
    if isinstance(value, str):
        return len(_iso(value)) <= len("2025-03-10")
    return not isinstance(value, datetime)


def parse(value: When, zone: tzinfo = UTC) -> datetime:
    """An aware datetime from a date, a datetime or year-first text. Without an offset, it is in `zone`."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(_iso(value))
        except ValueError as error:
            reason = "" if "isoformat" in str(error) else f" ({error})"
            raise BadDate(
                f"{value!r} is not a date{reason}. Write the year first: 2025-03-10 or 2025-03-10T06:00."
            ) from None
    if not isinstance(value, date):
        raise BadDate(f"{value!r} is not a date. Give a datetime, or text such as '2025-03-10'.")
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return value if value.tzinfo else value.replace(tzinfo=zone)


def _iso(text: str) -> str:
    """Pad and punctuate the year-first spellings that people type."""
    text = text.strip().upper()
    match = _YEAR_FIRST.fullmatch(text)
    if not match:
        return text
    year, month, day, hour, rest = match.groups()
    clock = f"T{hour:0>2}{rest.replace('UTC', 'Z').replace(' ', '')}" if hour else ""
    return f"{year}-{month:0>2}-{day:0>2}{clock}"

"""`airflow.utils.timezone`. The default zone is UTC."""

import datetime as dt
from typing import Any

import pendulum

from flownb.model import dates

utc = pendulum.UTC
parse_timezone = pendulum.timezone
local_timezone = pendulum.local_timezone
convert_to_utc = dates.as_pendulum


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def utc_epoch() -> dt.datetime:
    return datetime(1970, 1, 1)


def datetime(*args: Any, **kwargs: Any) -> dt.datetime:
    return dt.datetime(*args, **{"tzinfo": utc, **kwargs})


def is_naive(value: dt.datetime) -> bool:
    return value.utcoffset() is None


def is_localized(value: dt.datetime) -> bool:
    return not is_naive(value)


def make_aware(value: dt.datetime | None, timezone: dt.tzinfo | None = None) -> dt.datetime | None:
    """A time that the clocks show twice is taken to be the later one."""
    if value is None:
        return None
    if is_localized(value):
        raise ValueError(f"make_aware takes a datetime without a zone, and {value} has one.")
    zone, later = timezone or utc, value.replace(fold=1)
    attach = getattr(zone, "localize", None) or getattr(zone, "convert", None)  # pytz's way, and pendulum's
    return attach(later) if attach else later.replace(tzinfo=zone)


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"make_naive takes a datetime with a zone, and {value} has none.")
    local = value.astimezone(timezone or utc)
    return dt.datetime(*local.timetuple()[:6], local.microsecond)


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> Any:
    return pendulum.parse(string, tz=timezone or utc, strict=strict)


def coerce_datetime(v: dt.datetime | None, tz: dt.tzinfo | None = None) -> dt.datetime | None:
    aware = make_aware(v, tz) if v and is_naive(v) else v
    return aware and pendulum.instance(aware)


def from_timestamp(timestamp: float, tz: Any = utc) -> dt.datetime:
    return pendulum.from_timestamp(timestamp, tz)

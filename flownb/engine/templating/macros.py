"""`macros` in templates."""

import datetime as _datetime
import json  # noqa: F401
import time  # noqa: F401
import uuid  # noqa: F401
from datetime import datetime, timedelta
from importlib import import_module
from random import random  # noqa: F401
from typing import Any

from flownb.model import dates


def ds_add(ds: str, days: int) -> str:
    """`ds_add("2025-03-10", -1)` is "2025-03-09"."""
    return f"{datetime.strptime(str(ds), '%Y-%m-%d') + timedelta(days):%Y-%m-%d}" if days else str(ds)


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    """`ds_format("2025-03-10", "%Y-%m-%d", "%d/%m")` is "10/03"."""
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: str | None = None) -> str:
    """Like `ds_format`, with a Babel pattern and a locale. It needs the babel package."""
    babel = import_module("babel.dates")
    moment = datetime.strptime(str(ds), input_format)
    return str(babel.format_datetime(moment, output_format, locale=locale or babel.LC_TIME or "en_US"))


def datetime_diff_for_humans(dt: _datetime.datetime, since: Any = None) -> str:
    return dates.as_pendulum(dt).diff_for_humans(since)


def __getattr__(name: str) -> Any:
    if name == "dateutil":
        for part in ("parser", "relativedelta", "rrule", "tz"):
            import_module(f"dateutil.{part}")
    if name in ("dateutil", "yaml"):
        return import_module(name)
    raise AttributeError(f"macros has no {name!r}")

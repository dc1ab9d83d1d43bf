"""An XCom's value, from the forms in which Airflow's API gives it.

Airflow 3 gives what it stored: JSON, with `{"__classname__": …, "__data__": …}` for any other object. Airflow 2 gives
such an object as display text, `datetime.date@version=2(2025-03-10)`, and a tuple or a set as `(1,a)`.
"""

from __future__ import annotations

import ast
import io
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

_DISPLAYED = re.compile(r"(\w+(?:\.\w+)+)@version=\d+\((.*)", re.DOTALL)
_DISPLAYED_MOMENT = re.compile(r"timestamp=([-\d.e+]+),tz=(?:None|\(([^,]+),.*\))")
#: What a backend leaves in the database. `XComObjectStorageBackend` writes `…/DAG/RUN/TASK/UUID`.
_POINTER = re.compile(
    r"xcom\w*://.+|[\w+.-]+://.*(?:/[^/]+){3}/[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}(?:\.(?:gz|bz2|xz|zip|zst|lz4|sz))?"
)
#: Objects of these are rebuilt by code of Airflow's own, not from their fields.
_NOT_BY_FIELDS = ("airflow", "flownb", "kubernetes", "deltalake", "pyiceberg", "pendulum", "zoneinfo", "builtins")

MAY_BE_COLLECTION = "may hold a text, a tuple or a set, which Airflow 2 displays alike"


class NotTheValue(Exception):
    """The server gave something that only stands for the value. The message follows "The XCom …"."""


def rebuilt(value: Any, displayed: bool) -> Any:
    """From stored JSON. With `displayed`, its texts may be display text."""
    if isinstance(value, str) and len(value) < 2000 and _POINTER.fullmatch(value.strip('"')):
        raise NotTheValue(f"is kept in object storage, at {value}, and the server gives only that address")
    try:
        return _rebuilt(value, displayed)
    except (ValueError, TypeError, KeyError, OSError, ArithmeticError, RecursionError) as error:
        raise NotTheValue(f"can't be rebuilt from what the server gives ({error!r:.200})") from None


def _rebuilt(value: Any, displayed: bool) -> Any:
    if displayed and isinstance(value, str) and (found := _DISPLAYED.fullmatch(value)):
        return _from_display(*found.groups())
    if isinstance(value, list | tuple):
        return type(value)(_rebuilt(item, displayed) for item in value)
    if not isinstance(value, dict):
        return value
    if not {"__classname__", "__data__"} <= value.keys():
        return {key: _rebuilt(item, displayed) for key, item in value.items()}
    name, data = value["__classname__"], _rebuilt(value["__data__"], displayed=False)
    if build := _builder(name):
        return build(data)
    if displayed or name.partition(".")[0] in _NOT_BY_FIELDS or not isinstance(data, dict):
        raise NotTheValue(f"holds a {name}, which flownb can't rebuild from JSON")
    return _stand_in(name, value.get("__version__", 0), data)


def _from_display(name: str, rest: str) -> Any:
    build, text = _builder(name) if rest.endswith(")") else None, rest[:-1]
    if build in (_moment, _pendulum) and (found := _DISPLAYED_MOMENT.fullmatch(text)):
        zone = int(found[2]) if re.fullmatch(r"-?\d+", found[2] or "") else found[2]
        return build({"timestamp": float(found[1]), "tz": zone})
    if build is None or build in (_moment, _pendulum, tuple, set, frozenset):
        raise NotTheValue(f"holds a {name}, which the server gives only as display text")
    return build(literal(text) if name.startswith(("numpy.", "datetime.timedelta")) else text)


def literal(text: str) -> Any:
    """The value that Python prints as exactly this text, or else the text."""
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return text
    return value if repr(value) == text and not isinstance(value, str) else text


def may_hide_collection(value: Any) -> bool:
    """Whether a value from Airflow 2 has a text that could be how it displays a tuple or a set."""
    if isinstance(value, list | dict):
        return any(map(may_hide_collection, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith("(") and value.endswith(")")


def with_collections(shown: Any, full: Any) -> Any:
    """`shown`, with its tuples and sets taken from `full`, which is Airflow 2's reply with `deserialize=true`.

    Nothing else is taken from there, since it gives dates as text and decimals as floats.
    """
    if isinstance(shown, dict):
        return {key: with_collections(item, full[key]) for key, item in shown.items()}
    if isinstance(shown, list):
        return [with_collections(*pair) for pair in zip(shown, full, strict=True)]
    if not may_hide_collection(shown) or shown == full:
        return shown
    if isinstance(full, dict) or shown == f"({','.join(map(str, full))})":
        return full if isinstance(full, dict) else tuple(full)
    raise NotTheValue("holds a tuple of objects, which the server gives only as display text")


def _builder(name: str) -> Callable[[Any], Any] | None:
    package, kind = name.partition(".")[0], name.rpartition(".")[2]
    if package == "numpy":
        import numpy

        return numpy.dtype(kind).type
    return _BUILDERS.get((package, kind))


def _stand_in(name: str, version: int, fields: dict[str, Any]) -> object:
    """An object that is stored as one of the user's class would be. The class itself is not imported."""
    module, _, title = name.rpartition(".")
    return type(title, (), {"__module__": module, "__version__": version, "serialize": lambda self: fields})()


def _moment(data: dict[str, Any]) -> datetime:
    zone = data["tz"][0] if isinstance(data["tz"], list | tuple) else data["tz"]
    known = timezone(timedelta(seconds=zone)) if isinstance(zone, int) else ZoneInfo(zone or "UTC")
    moment = datetime.fromtimestamp(data["timestamp"], known)
    return moment.replace(tzinfo=None) if zone is None else moment


def _pendulum(data: dict[str, Any]) -> datetime:
    import pendulum

    return pendulum.instance(_moment(data), tz=None)


def _frame(data: str) -> Any:
    import pandas

    return pandas.read_parquet(io.BytesIO(bytes.fromhex(data)))


_BUILDERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("builtins", "tuple"): tuple,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
    ("datetime", "datetime"): _moment,
    ("datetime", "date"): date.fromisoformat,
    ("datetime", "timedelta"): lambda seconds: timedelta(seconds=seconds),
    ("pendulum", "DateTime"): _pendulum,
    ("pendulum", "Date"): date.fromisoformat,
    ("decimal", "Decimal"): lambda data: Decimal(str(data)),
    ("uuid", "UUID"): UUID,
    ("pandas", "DataFrame"): _frame,
}

"""XComs from the JSON of Airflow's REST API, to replay a production task."""

from __future__ import annotations

import ast
import io
import json
import os
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from flownb.model.errors import FlownbError

#: Values by task id, map index and key.
Entries = dict[tuple[str, int, str], Any]


def loaded(given: Any) -> Any:
    """`given`, read first if it is JSON text or the path of a JSON file."""
    if not isinstance(given, str | bytes | os.PathLike):
        return given
    is_text = isinstance(given, bytes) or str(given).lstrip().startswith(("{", "["))
    try:
        return json.loads(given if is_text else Path(os.fsdecode(given)).read_bytes())  # type: ignore[arg-type]
    except (OSError, ValueError) as error:
        raise FlownbError(f"xcoms is neither JSON nor a JSON file that can be read: {error}") from None


def is_from_the_api(given: Any) -> bool:
    return not isinstance(given, Mapping) or "xcom_entries" in given or {"task_id", "key"} <= given.keys()


def entries(given: Any, notes: list[str]) -> Entries:
    """From one entry, a list of them, or a reply with `xcom_entries`."""
    if isinstance(given, list):
        return {place: value for item in given for place, value in entries(item, notes).items()}
    if not (isinstance(given, Mapping) and is_from_the_api(given)):
        raise FlownbError(
            f"xcoms takes a dict by task id, or XCom entries with a task_id and a key, not {given!r:.80}."
        )
    if "xcom_entries" in given:
        return entries(given["xcom_entries"], notes)
    task_id, key = given["task_id"], given["key"]
    if "value" not in given:
        raise FlownbError(
            f"The XCom {key!r} of {task_id} has no value: Airflow's list of XComs leaves the values out. "
            f"Fetch it from …/taskInstances/{task_id}/xcomEntries/{key}."
        )
    value = given["value"]
    if "execution_date" in given and isinstance(value, str) and (parsed := _literal(value)) is not value:
        notes.append(
            f"Airflow 2 sends values as text, so the XCom {key!r} of {task_id} was read as a {type(parsed).__name__}. "
            f'If it was text, give it by hand: xcoms={{("{task_id}", "{key}"): ...}}.'
        )
        value = parsed
    index = given.get("map_index")
    return {(task_id, -1 if index is None else index, key): _rebuilt(value)}


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return text
    return value if repr(value) == text and not isinstance(value, str) else text


def _rebuilt(value: Any) -> Any:
    if isinstance(value, list):
        return [_rebuilt(item) for item in value]
    if not isinstance(value, dict):
        return value
    if not {"__classname__", "__data__"} <= value.keys():
        return {key: _rebuilt(item) for key, item in value.items()}
    name, data = value["__classname__"], _rebuilt(value["__data__"])
    package, kind = name.partition(".")[0], name.rpartition(".")[2]
    if package == "numpy":
        import numpy

        return numpy.dtype(kind).type(data)
    if (package, kind) not in _BUILDERS:
        raise FlownbError(f"An XCom holds a {name}, which flownb can't rebuild from JSON. Give that value by hand.")
    return _BUILDERS[package, kind](data)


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

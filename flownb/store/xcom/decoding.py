"""Tagged JSON back into values: the other half of `encoding`."""

from __future__ import annotations

import fnmatch
import functools
import re
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from importlib import import_module
from typing import Any, NoReturn

from flownb import project
from flownb.model.errors import FlownbError


def _moment(data: list[Any]) -> datetime:
    text, zone = data
    moment = datetime.fromisoformat(text)
    return moment.astimezone(import_module("zoneinfo").ZoneInfo(zone)) if zone else moment


#: What each tag's data becomes. Frames and objects need more than their data, so `Codec` adds them.
READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "datetime": _moment,
    "date": date.fromisoformat,
    "timedelta": lambda data: timedelta(*data),
    "pendulum": lambda data: import_module("pendulum").instance(_moment(data), tz=None),
    "pendulum_date": lambda data: import_module("pendulum").Date.fromisoformat(data),
    "pendulum_zone": lambda data: import_module("pendulum").timezone(data),
    "zone": lambda data: import_module("zoneinfo").ZoneInfo(data),
    "uuid": lambda data: import_module("uuid").UUID(data),
    "decimal": lambda data: import_module("decimal").Decimal(data),
    "numpy": lambda data: import_module("numpy").dtype(data[0]).type(data[1]),
}


def is_converted(text: str) -> bool:
    """Whether an XCom's JSON holds something that a task cell stored through `cell_values.to_xcom`."""
    return '"__converted__":' in text or '"__order__":' in text


def refuse_huge(number: int) -> NoReturn:
    """Airflow 3 stores such a float, and fails the task that reads it."""
    raise FlownbError(
        f"An XCom that it reads has the float {float(number)}. Airflow 3's database makes an integer of that, which is "
        "too big to be sent to a task. Pass it as text, or in a DataFrame."
    )


def object_for_task(data: list[Any]) -> Any:
    """Rebuild an object for the task that reads it, if Airflow would."""
    module, name, version, fields = data
    if not _is_allowed(f"{module}.{name}"):
        raise FlownbError(
            f"Airflow stores a {name} but won't hand it to a task, because the class is not on its allow list. "
            "Return a dict instead (dataclasses.asdict, model_dump). Or move the class to a module, and name it in "
            "AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES both here and on Airflow."
        )
    return _build(functools.reduce(getattr, name.split("."), import_module(module)), version, fields)


def object_for_viewer(data: list[Any]) -> Any:
    """Rebuild an object to be looked at. Nothing is imported for it: without its class, its fields will do."""
    module, name, version, fields = data
    try:
        return _build(functools.reduce(getattr, name.split("."), sys.modules.get(module)), version, fields)
    except (AttributeError, TypeError, ValueError):
        return fields


def _build(kind: Any, version: int, fields: Any) -> Any:
    if hasattr(kind, "model_validate"):
        return kind.model_validate(fields)
    if hasattr(kind, "deserialize"):
        return kind.deserialize(fields, version)
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__attrs_attrs__"):
        return kind(**fields)
    raise TypeError(f"{kind!r} has a serialize method, but no deserialize(data, version) to match.")


def _is_allowed(name: str) -> bool:
    globs = project.airflow_option("core", "allowed_deserialization_classes", "").split()
    patterns = project.airflow_option("core", "allowed_deserialization_classes_regexp", "").split()
    matches_glob = any(fnmatch.fnmatch(name, glob) for glob in ("airflow.*", "flownb.*", *globs))
    return matches_glob or any(re.fullmatch(pattern, name) for pattern in patterns)

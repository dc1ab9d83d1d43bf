"""XComs from the JSON of Airflow's REST API, to replay a production task."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError
from flownb.pull import values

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
    try:
        value = _value(given, notes)
    except values.NotTheValue as problem:
        raise FlownbError(f"The XCom {key!r} of {task_id} {problem}. Give that value by hand.") from None
    index = given.get("map_index")
    return {(task_id, -1 if index is None else index, key): value}


def _value(entry: Mapping[str, Any], notes: list[str]) -> Any:
    value, task_id, key = entry["value"], entry["task_id"], entry["key"]
    if "execution_date" in entry:  # Only Airflow 2 sends that.
        if isinstance(value, str) and (parsed := values.literal(value)) is not value:
            notes.append(
                f"Airflow 2 sends values as text, so the XCom {key!r} of {task_id} was read as a "
                f'{type(parsed).__name__}. If it was text, give it by hand: xcoms={{("{task_id}", "{key}"): ...}}.'
            )
            value = parsed
        if values.may_hide_collection(value):
            raise values.NotTheValue(values.MAY_BE_COLLECTION)
    return values.rebuilt(value, displayed=True)

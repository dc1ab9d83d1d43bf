"""Storing a big frame without the columns that its task was handed and left as they were.

Such a column is written as one of nulls, which takes no room, and its field says which file has its values. Whether
a column has changed is told from its bytes, so it does not matter how the task came by it or tried to change it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from flownb.model import runtime
from flownb.store.files import checked, damage

_KEY = b"flownb: stored in"
_SMALLEST_TABLE = 2_000_000
_SMALLEST_COLUMN = 100_000
#: A try's columns are looked for in so many of its files, the latest first.
_MOST_FILES = 4
_SAME_SIZE = {16: pa.int16(), 32: pa.int32(), 64: pa.int64()}

Open = Callable[[Path], Any]

#: The big files that each try has read or written. Others might be pruned while it runs.
_files_of: weakref.WeakKeyDictionary[runtime.Running, dict[Path, None]] = weakref.WeakKeyDictionary()


def offer(path: Path, table: Any) -> None:
    """Let the frames that the running task stores from now on refer to this one's columns."""
    if (ti := runtime.in_this_thread()) and table.nbytes >= _SMALLEST_TABLE:
        _files_of.setdefault(ti, {})[path] = None


def left_out(table: Any, folder: Path, open_table: Open) -> tuple[Any, list[str]]:
    """The table to write, and the names of the files that it then needs."""
    ti = runtime.in_this_thread()
    if ti is None or table.nbytes < _SMALLEST_TABLE:
        return table, []
    stored = _stored_columns([path for path in _files_of.get(ti, ()) if path.parent == folder], open_table)
    if not stored:
        return table, []
    fields, columns, taken = list(table.schema), table.columns, set()

    def find(position: int) -> str | None:
        """It is looked for by its position too, since it may have been renamed."""
        column, candidates = columns[position], {**stored.get(fields[position].name, {}), **stored.get(position, {})}
        same = (place for place, other in candidates.items() if _are_same(column, other))
        return next(same, None) if column.nbytes >= _SMALLEST_COLUMN else None

    with ThreadPoolExecutor(min(pa.cpu_count(), 4), "flownb columns") as pool:
        places = list(pool.map(find, range(len(columns))))
    for position, place in enumerate(places):
        if place and place not in taken:  # Two columns that were read from one place would change together.
            fields[position] = pa.field(fields[position].name, pa.null(), metadata={_KEY: place})
            columns[position] = pa.nulls(table.num_rows)
            taken.add(place)
    own = pa.table(columns, schema=pa.schema(fields, table.schema.metadata))
    return own, sorted(files_needed(own))


def filled_in(table: Any, folder: Path, open_table: Open) -> Any:
    """A file's table with the columns that it left out."""
    others = {name: open_table(checked(folder / name)) for name in files_needed(table)}
    if not others:
        return table
    fields, columns = list(table.schema), table.columns
    for position, field in enumerate(fields):
        if place := _place(field):
            name, there = place.split()
            columns[position] = others[name].column(int(there))
            fields[position] = pa.field(field.name, columns[position].type)
    return pa.table(columns, schema=pa.schema(fields, table.schema.metadata))


def files_needed(table: Any) -> set[str]:
    return {place.split()[0] for place in filter(None, map(_place, table.schema))}


def _place(field: Any) -> str:
    """`FILE POSITION`, or nothing for a column whose values are in its own file."""
    return str((field.metadata or {}).get(_KEY, b"").decode())


def _stored_columns(paths: list[Path], open_table: Open) -> dict[str | int, dict[str, Any]]:
    """By name and by position: where each has its values, and those."""
    found: dict[str | int, dict[str, Any]] = {}
    for path in paths[::-1][:_MOST_FILES]:
        if not damage(path):
            own = open_table(path)
            for position, column in enumerate(filled_in(own, path.parent, open_table).columns):
                field = own.field(position)
                for key in (field.name, position):
                    found.setdefault(key, {})[_place(field) or f"{path.name} {position}"] = column
    return found


def _are_same(one: Any, other: Any) -> bool:
    """Bit for bit. Arrow would take -0.0 for 0.0, and NaN for unequal."""
    kind = one.type
    if kind != other.type or len(one) != len(other):
        return False
    if pa.types.is_floating(kind):
        bits = _SAME_SIZE[kind.bit_width]
        one, other = (pa.chunked_array([chunk.view(bits) for chunk in each.chunks], bits) for each in (one, other))
    elif not (pa.types.is_primitive(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return False
    return bool(one.equals(other))

"""Whether a value has been changed in place."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from flownb.fingerprint.values import data_digest


def watch(value: Any) -> Callable[[], bool]:
    """A function that tells whether `value` has changed since this call."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        return _watch_frame(value, copies_on_write=int(pandas.__version__.partition(".")[0]) >= 3)
    before = data_digest(value)
    return lambda: data_digest(value) != before


def _watch_frame(frame: Any, copies_on_write: bool) -> Callable[[], bool]:
    """While a shallow copy exists, pandas writes to new memory, so a column that hasn't moved needs no reading."""
    before = frame.copy(deep=not copies_on_write)
    objects = watch([column.to_list() for _, column in frame.items() if column.dtype == object])

    def changed() -> bool:
        if not (frame.columns.identical(before.columns) and frame.index.identical(before.index)):
            return True
        columns = zip(before.items(), frame.items(), strict=True)
        return objects() or not all(_same_memory(old, new) or old.equals(new) for (_, old), (_, new) in columns)

    return changed


def _same_memory(one: Any, other: Any) -> bool:
    place = getattr(one.values, "__array_interface__", None)
    return place is not None and place == getattr(other.values, "__array_interface__", None)

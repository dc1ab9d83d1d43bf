"""Snapshots of numpy's, pandas's and polars's values, for `snapshot.Snapshot`. Each has `changed` and `restore`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

from flownb.fingerprint.plain_data import Kind

_PIECE = 8192


def _bits_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or generator._bit_generator


def is_seeded(generator: Any) -> bool:
    """Every process would start it alike. One that the system seeded, with 128 bits, must go on giving new numbers."""
    entropy = getattr(getattr(_bits_of(generator), "_seed_seq", None), "entropy", 0)
    return not isinstance(entropy, int) or entropy < 2**64


class GeneratorSnapshot:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, self._state(value)

    @staticmethod
    def _state(value: Any) -> bytes:
        import pickle  # Few runs need it, and it is slow to import.

        return pickle.dumps(value.get_state(legacy=False) if hasattr(value, "get_state") else _bits_of(value).state)

    def changed(self) -> bool:
        return self._state(self.value) != self.before

    def restore(self) -> None:
        import pickle

        if hasattr(self.value, "set_state"):
            self.value.set_state(pickle.loads(self.before))
        else:
            _bits_of(self.value).state = pickle.loads(self.before)


class ArraySnapshot:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, value.copy()

    def objects(self) -> list[Any]:
        return list(self.before.flat) if self.before.dtype == object else []

    def changed(self) -> bool:
        now, before = self.value, self.before
        if now.shape != before.shape or now.dtype != before.dtype:
            return True
        if type(now).__name__ != "ndarray" or now.dtype.hasobject or not now.flags.c_contiguous or now.size < _PIECE:
            return bool(now.tobytes() != before.tobytes())
        now, before = now.reshape(-1), before.reshape(-1)  # A piece at a time, so as not to copy all of both.
        pieces = (slice(start, start + _PIECE) for start in range(0, now.size, _PIECE))
        return any(now[piece].tobytes() != before[piece].tobytes() for piece in pieces)

    def restore(self) -> None:
        if self.value.shape != self.before.shape:
            self.value.resize(self.before.shape, refcheck=False)
        if self.value.flags.writeable:
            self.value[...] = self.before


class PandasSnapshot:
    """While a shallow copy exists, pandas 3 writes to new memory, so a column that hasn't moved needs no reading."""

    def __init__(self, value: Any) -> None:
        self.value, self.before = value, pandas_copy(value)

    def objects(self) -> Iterable[Any]:
        return chain.from_iterable(column.to_list() for column in columns(self.before) if column.dtype == object)

    def changed(self) -> bool:
        now, before = self.value, self.before
        if not all(new.identical(old) for new, old in zip(now.axes, before.axes, strict=True)):
            return True
        if now.attrs.keys() != before.attrs.keys() or (now.ndim == 1 and now.name != before.name):
            return True
        pairs = zip(columns(before), columns(now), strict=True)
        return not all(_same_memory(old, new) or old.equals(new) for old, new in pairs)

    def restore(self) -> None:
        self.value._update_inplace(pandas_copy(self.before))  # What pandas itself does for `inplace=True`.
        self.value.attrs = self.before.attrs
        if self.value.ndim == 1:
            self.value.name = self.before.name


def pandas_copy(table: Any) -> Any:
    copies_on_write = int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3
    return table.copy(deep=not copies_on_write)


def columns(table: Any) -> list[Any]:
    return [table] if table.ndim == 1 else [column for _, column in table.items()]


def _same_memory(one: Any, other: Any) -> bool:
    if (arrow := getattr(one.array, "_pa_array", None)) is not None:
        return arrow is getattr(other.array, "_pa_array", None)
    place = getattr(one.values, "__array_interface__", None)
    return (
        place is not None and place == getattr(other.values, "__array_interface__", None) and one.dtype == other.dtype
    )


class PolarsSnapshot:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, value.clone()

    def objects(self) -> list[Any]:
        return []

    def changed(self) -> bool:
        return not self.value.equals(self.before)

    def restore(self) -> None:
        vars(self.value).update(vars(self.before.clone()))


TABLES: dict[Kind, type[ArraySnapshot | PandasSnapshot | PolarsSnapshot]] = {
    Kind.ARRAY: ArraySnapshot,
    Kind.PANDAS: PandasSnapshot,
    Kind.POLARS: PolarsSnapshot,
}

"""What differs between two runs: states, and XComs down to a DataFrame's row and column."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flownb.model.errors import FlownbError
from flownb.model.records import TaskRecord
from flownb.secrets.masking import mask_value
from flownb.store.xcom.codec import Codec

#: Differences listed for one XCom, or for one column of a DataFrame.
MAX_LISTED = 20
COLUMNS = ["task_id", "map_index", "what", "where", "this", "other"]
MISSING = "(missing)"


class Side(NamedTuple):
    records: Iterable[TaskRecord]
    codec: Codec


class Difference(NamedTuple):
    #: The way into the value, such as `['rows'][2]` or `row 3, column 'amount'`. Empty for the whole of it.
    where: str
    this: Any
    other: Any


def compare(this: Side, other: Side) -> pd.DataFrame:
    """A row for each difference. `what` is "state", or the key of an XCom."""
    ours, theirs = ({(each.task_id, each.map_index): each for each in side.records} for side in (this, other))
    rows: list[tuple[Any, ...]] = []
    for instance in {**ours, **theirs}:
        one, two = ours.get(instance), theirs.get(instance)
        if _state(one) != _state(two):
            rows.append((*instance, "state", "", _state(one), _state(two)))
        if not (one and two):
            continue
        for key in {**(one.xcoms or {}), **(two.xcoms or {})}:
            found = _differences(_value(one, key, this.codec), _value(two, key, other.codec), "")
            rows += [(*instance, key, *_shown(each, key)) for each in found]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object).astype({"map_index": int})


def _state(record: TaskRecord | None) -> str:
    return MISSING if record is None else str(record.state or "not run")


def _value(record: TaskRecord, key: str, codec: Codec) -> Any:
    text = (record.xcoms or {}).get(key)
    try:
        return MISSING if text is None else codec.view(text)
    except FlownbError as error:
        return _Unreadable(error)


class _Unreadable(FlownbError):
    """Stands for a value that can't be read, and is equal to no other."""


def _shown(difference: Difference, key: str) -> Difference:
    def brief(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return f"DataFrame of {len(value):,} rows and {len(value.columns):,} columns"
        return mask_value(value.item() if isinstance(value, np.number | np.bool_) else value, key + difference.where)

    return Difference(mask_value(difference.where), brief(difference.this), brief(difference.other))


def _differences(this: Any, other: Any, where: str) -> Iterator[Difference]:
    if isinstance(this, pd.DataFrame) and isinstance(other, pd.DataFrame):
        yield from _of_frames(this, other, f"{where} " if where else "")
    elif isinstance(this, dict) and isinstance(other, dict):
        pairs = ((key, this.get(key, MISSING), other.get(key, MISSING)) for key in {**this, **other})
        yield from _of_items(pairs, where)
    elif isinstance(this, list | tuple) and type(this) is type(other):
        if len(this) != len(other):
            yield Difference(f"{where} length".lstrip(), len(this), len(other))
        yield from _of_items(zip(range(len(this)), this, other, strict=False), where)
    elif not _are_equal(this, other):
        yield Difference(where, this, other)


def _of_items(pairs: Iterable[tuple[Any, Any, Any]], where: str) -> Iterator[Difference]:
    by_item = (list(_differences(one, two, f"{where}[{key!r}]")) for key, one, two in pairs)
    differing = filter(None, by_item)
    for found in islice(differing, MAX_LISTED):
        yield from found
    if more := sum(1 for _ in differing):
        yield Difference(f"{where} and {more:,} more items".lstrip(), "…", "…")


def _are_equal(this: Any, other: Any) -> bool:
    """PostgreSQL gives a big float back as an integer, so numbers are compared by value. NaN equals NaN."""
    if isinstance(this, pd.DataFrame) or isinstance(other, pd.DataFrame):
        return False
    if isinstance(this, np.ndarray) or isinstance(other, np.ndarray):
        return next(_differences(np.asarray(this).tolist(), np.asarray(other).tolist(), ""), None) is None
    if isinstance(this, float) and isinstance(other, float | int) and not isinstance(other, bool):
        return this == float(other) or (math.isnan(this) and math.isnan(other))
    if isinstance(other, float) and type(this) is int:
        return float(this) == other
    return isinstance(this, bool) == isinstance(other, bool) and bool(this == other)


def _of_frames(this: pd.DataFrame, other: pd.DataFrame, where: str) -> Iterator[Difference]:
    for name in this.columns.union(other.columns, sort=False):
        dtypes = [str(frame[name].dtype) if name in frame else MISSING for frame in (this, other)]
        if dtypes[0] != dtypes[1]:
            yield Difference(f"{where}column {name!r}", *dtypes)
    shared, their_order = (
        [name for name in this.columns if name in other],
        [name for name in other.columns if name in this],
    )
    if shared != their_order:
        yield Difference(f"{where}order of columns", shared, their_order)
    yield from _of_indexes(this.index, other.index, where)
    this, other = _aligned(this, other)
    for name in shared:
        positions = _unequal(this[name], other[name])
        for at in positions[:MAX_LISTED]:
            place = f"{where}row {_label(this.index, at)}, column {name!r}"
            yield Difference(place, this[name].iloc[at], other[name].iloc[at])
        if len(positions) > MAX_LISTED:
            yield Difference(f"{where}{len(positions) - MAX_LISTED:,} more rows, column {name!r}", "…", "…")


def _of_indexes(this: pd.Index[Any], other: pd.Index[Any], where: str) -> Iterator[Difference]:
    if len(this) != len(other):
        yield Difference(f"{where}rows", len(this), len(other))
    if this.equals(other):
        return
    if not (this.is_unique and other.is_unique):
        size = min(len(this), len(other))
        if not this[:size].equals(other[:size]):
            yield Difference(f"{where}index", list(this[:MAX_LISTED]), list(other[:MAX_LISTED]))
        return
    here, there = this.isin(other), other.isin(this)
    for index, is_shared, sides in [(this, here, ("present", MISSING)), (other, there, (MISSING, "present"))]:
        alone = np.flatnonzero(~is_shared)
        yield from (Difference(f"{where}row {_label(index, at)}", *sides) for at in alone[:MAX_LISTED])
        if len(alone) > MAX_LISTED:
            yield Difference(f"{where}{len(alone) - MAX_LISTED:,} more rows", *sides)
    if not this[here].equals(other[there]):
        yield Difference(f"{where}order of rows", list(this[here][:5]), list(other[there][:5]))


def _aligned(this: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that both have: by label if no label is repeated, else by position."""
    if this.index.equals(other.index) or not (this.index.is_unique and other.index.is_unique):
        size = min(len(this), len(other))
        return this.iloc[:size], other.iloc[:size]
    this = this[this.index.isin(other.index)]
    return this, other.loc[this.index]


def _unequal(this: pd.Series[Any], other: pd.Series[Any]) -> np.ndarray[Any, Any]:
    """The positions at which two columns differ. Missing values are equal to each other."""
    missing = this.isna().to_numpy(), other.isna().to_numpy()
    present = ~(missing[0] | missing[1])
    differs = missing[0] != missing[1]
    one, two = this[present].to_numpy(), other[present].to_numpy()
    if one.dtype == two.dtype and one.dtype != object:
        differs[present] = one != two
    else:
        pairs = zip(this[present].tolist(), other[present].tolist(), strict=True)
        differs[present] = [next(_differences(*pair, ""), None) is not None for pair in pairs]
    return np.flatnonzero(differs)


def _label(index: pd.Index[Any], position: int) -> str:
    return repr(index[position : position + 1].tolist()[0])

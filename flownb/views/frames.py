"""Records as DataFrames with real dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.timetables.base import DagRunInfo
from flownb.secrets.masking import mask_value
from flownb.store.files import DamagedFile
from flownb.store.xcom.codec import Codec
from flownb.views import tables


def _objects(values: Sequence[Any]) -> pd.Series[Any]:
    """Kept as they are: None stays None, and a DataFrame is one cell."""
    import numpy

    return pd.Series(numpy.fromiter(values, object, len(values)), dtype=object)


def _typed(columns: tables.Columns, **dtypes: str) -> pd.DataFrame:
    """Columns are text unless they are times, or `dtypes` says otherwise."""
    dates = ("logical_date", "start_date", "end_date", "data_interval_start", "data_interval_end", "run_after")
    dtypes |= dict.fromkeys(dates, "datetime64[us, UTC]") | {"duration": "timedelta64[us]"}
    return pd.DataFrame({name: pd.Series(values, dtype=dtypes.get(name, "str")) for name, values in columns.items()})


def task_instances(records: Sequence[TaskRecord]) -> pd.DataFrame:
    may_be_none = dict.fromkeys(("state", "error", "origin", "map_label"), "object")
    return _typed(tables.task_instances(records), map_index="int", try_number="int", **may_be_none)


def xcoms(records: Sequence[TaskRecord], codec: Codec) -> pd.DataFrame:
    rows = [(task, key, text) for task in records for key, text in (task.xcoms or {}).items()]
    columns = {
        "task_id": pd.Series([task.task_id for task, _, _ in rows], dtype=str),
        "map_index": pd.Series([task.map_index for task, _, _ in rows], dtype=int),
        "key": pd.Series([key for _, key, _ in rows], dtype=str),
        "value": _objects([_shown(codec, key, text) for _, key, text in rows]),
    }
    if any(origins := [task.origin for task, _, _ in rows]):
        columns["origin"] = _objects(origins)
    return pd.DataFrame(columns)


def _shown(codec: Codec, key: str, text: str) -> object:
    """One damaged file does not hide the other values."""
    try:
        return mask_value(codec.stored(text), key)
    except DamagedFile as error:
        return error


def runs(records: Sequence[RunRecord]) -> pd.DataFrame:
    return _typed(tables.runs(records), conf="object")


def coming_runs(found: Sequence[DagRunInfo]) -> pd.DataFrame:
    return _typed(tables.coming_runs(found))


def dags(table: tables.Table) -> pd.DataFrame:
    frame = pd.DataFrame(table.columns).astype({"tasks": "Int64", "airflow": "Int64"})
    frame.attrs["failed"] = table.failed
    return frame

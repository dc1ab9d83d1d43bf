"""Records as DataFrames with real dtypes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import pandas as pd

from flownb.model.records import RunRecord, TaskRecord
from flownb.model.timetables.base import DagRunInfo
from flownb.secrets.masking import mask_value
from flownb.store.files import DamagedFile
from flownb.store.xcom.codec import Codec
from flownb.views import tables


def instants(values: Iterable[datetime | None]) -> pd.Series[Any]:
    return pd.Series(list(values), dtype="datetime64[us, UTC]")


def _objects(values: Sequence[Any]) -> pd.Series[Any]:
    """Kept as they are: None stays None, and a DataFrame is one cell."""
    import numpy

    return pd.Series(numpy.fromiter(values, object, len(values)), dtype=object)


def _times(records: Sequence[RunRecord | TaskRecord]) -> dict[str, Any]:
    start, end = (
        pd.to_datetime(pd.Series([getattr(record, name) for record in records], dtype=float), unit="s", utc=True)
        .dt.round("us")
        .astype("datetime64[us, UTC]")
        for name in ("start", "end")
    )
    return {"start_date": start, "end_date": end, "duration": end - start}


def task_instances(records: Sequence[TaskRecord]) -> pd.DataFrame:
    columns = {
        "task_id": pd.Series([task.task_id for task in records], dtype=str),
        "map_index": pd.Series([task.map_index for task in records], dtype=int),
        "state": _objects([task.state and task.state.value for task in records]),
        "try_number": pd.Series([task.try_number for task in records], dtype=int),
        **_times(records),
        "operator": pd.Series([task.operator for task in records], dtype=str),
        "error": _objects([task.error for task in records]),
    }
    for name in ("origin", "map_label"):
        if any(values := [getattr(task, name) for task in records]):
            columns[name] = _objects(values)
    return pd.DataFrame(columns)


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
    dates = ("logical_date", "start_date", "end_date", "data_interval_start", "data_interval_end")
    dtypes = dict.fromkeys(dates, "datetime64[us, UTC]") | {"duration": "timedelta64[us]", "conf": "object"}
    columns = tables.runs(records)
    return pd.DataFrame({name: pd.Series(values, dtype=dtypes.get(name, "str")) for name, values in columns.items()})


def coming_runs(found: Sequence[DagRunInfo]) -> pd.DataFrame:
    columns = {
        "run_after": [info.run_after for info in found],
        "data_interval_start": [info.data_interval.start for info in found],
        "data_interval_end": [info.data_interval.end for info in found],
        "logical_date": [info.logical_date for info in found],
    }
    return pd.DataFrame({name: instants(values) for name, values in columns.items()})


def dags(table: tables.Table) -> pd.DataFrame:
    frame = pd.DataFrame(table.columns).astype({"tasks": "Int64", "airflow": "Int64"})
    frame.attrs["failed"] = table.failed
    return frame

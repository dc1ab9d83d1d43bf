"""DataFrames as Arrow files, with the dtypes and the refusals of the Parquet round trip that Airflow makes."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from flownb.store.files import new_file

if TYPE_CHECKING:
    from pandas import DataFrame


def write(frame: DataFrame, folder: Path) -> str:
    """The name of a new file that holds `frame`. Raises what Arrow or Parquet would for a frame they refuse."""
    table = pa.Table.from_pandas(frame)
    schema = _after_parquet(table.schema.serialize().to_pybytes(), tuple(_samples(table)))
    if not schema.equals(table.schema):
        table = table.cast(schema)
    path = new_file(folder, "arrow")
    try:
        with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path.name


def read(path: Path) -> DataFrame:
    frame: DataFrame = _table(path).to_pandas()
    return frame


def preview(path: Path, rows: int) -> tuple[DataFrame, tuple[int, int]]:
    """The first rows and the whole shape, without reading the rest."""
    table = _table(path)
    head = table.slice(0, rows).to_pandas()
    return head, (table.num_rows, head.shape[1])


def _table(path: Path) -> Any:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def _samples(table: Any) -> list[bytes]:
    """One row, if a column's type is not enough to tell whether pandas can rebuild it."""
    if not any(pa.types.is_dictionary(kind) for kind in table.schema.types):
        return []
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.slice(0, 1))
    return [sink.getvalue().to_pybytes()]


@functools.lru_cache(maxsize=16)
def _after_parquet(schema: bytes, samples: tuple[bytes, ...]) -> Any:
    """The schema that comes back from Parquet, learnt from a table of no rows or of one."""
    import pyarrow.parquet as pq

    table = (
        pa.ipc.open_stream(samples[0]).read_all() if samples else pa.ipc.read_schema(pa.py_buffer(schema)).empty_table()
    )
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    back = pq.ParquetFile(pa.BufferReader(sink.getvalue())).read()
    back.to_pandas()
    return back.schema

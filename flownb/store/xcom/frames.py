"""DataFrames as Arrow files, with the dtypes and the refusals of the Parquet round trip that Airflow makes."""

from __future__ import annotations

import functools
import json
import mmap
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from flownb.store.files import SHARED, checked, new_file, seal, writing
from flownb.store.xcom import shared_columns

if TYPE_CHECKING:
    from pandas import DataFrame

_WORTH_MAPPING = 16_000_000
#: pandas warns of a frame whose columns lie in over 100 separate arrays.
_MOST_BLOCKS = 64


def write(frame: DataFrame, folder: Path) -> str:
    """The name of a new file that holds `frame`, and then those that it takes columns from, each after `SHARED`.

    Raises what Arrow or Parquet would for a frame that they refuse.
    """
    table = pa.Table.from_pandas(frame) if frame.size * 8 < _WORTH_MAPPING else _unscanned(frame)
    schema = _after_parquet(table.schema.serialize().to_pybytes(), tuple(_samples(table)))
    if not schema.equals(table.schema):
        table = table.cast(schema)
    own, needed = shared_columns.left_out(table, folder, _own_table)
    name = _write_table(own, folder)
    shared_columns.offer(folder / name, table)
    return SHARED.join([name, *needed])


def _write_table(table: Any, folder: Path) -> str:
    path = new_file(folder, "arrow")
    with writing(path):
        with open(path, "w+b") as file:
            if table.nbytes >= _WORTH_MAPPING and hasattr(os, "posix_fallocate"):
                return seal(path, _copy_into(file.fileno(), table))
            _serialise(table, file)
        return seal(path)


def _serialise(table: Any, sink: Any) -> None:
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def _copy_into(descriptor: int, table: Any) -> mmap.mmap:
    """Fill the file's pages from several threads, and return them. Calls of `write` on one file wait for each other."""
    counter = pa.MockOutputStream()
    _serialise(table, counter)
    # With the room reserved, a full disk is an error here rather than a SIGBUS while copying.
    os.posix_fallocate(descriptor, 0, counter.size())
    pages = mmap.mmap(descriptor, counter.size())
    sink = pa.FixedSizeBufferWriter(pa.py_buffer(pages))
    sink.set_memcopy_threads(min(pa.cpu_count(), 8))
    _serialise(table, sink)
    return pages


def _unscanned(frame: DataFrame) -> Any:
    """The frame as a table. Floats go in disguised as integers, so Arrow does not search them for NaN to mark."""
    import pandas as pd

    floats = [i for i, dtype in enumerate(frame.dtypes) if str(dtype) == "float64"]
    if not 0 < len(floats) <= _MOST_BLOCKS:
        return pa.Table.from_pandas(frame)
    disguised: Any = frame.copy(deep=False)
    for i in floats:
        disguised.isetitem(i, pd.Series(frame.iloc[:, i].to_numpy().view("int64"), frame.index, copy=False))
    table = pa.Table.from_pandas(disguised)
    described = table.schema.pandas_metadata
    for i in floats:
        chunks = [chunk.view(pa.float64()) for chunk in table.column(i).chunks]
        table = table.set_column(i, table.field(i).with_type(pa.float64()), pa.chunked_array(chunks, pa.float64()))
        described["columns"][i].update(pandas_type="float64", numpy_type="float64")
    return table.replace_schema_metadata({**table.schema.metadata, b"pandas": json.dumps(described)})


def read(path: Path) -> DataFrame:
    """The frame, which is the caller's to change."""
    table = _table(path)
    shared_columns.offer(path, table)
    frame: DataFrame = table.to_pandas() if table.nbytes < _WORTH_MAPPING else _mapped(path)
    return frame


def files_needed(path: Path) -> set[str]:
    """The names of the other files that a frame takes columns from."""
    return shared_columns.files_needed(_own_table(checked(path)))


def _mapped(path: Path) -> Any:
    """Plain columns stay in their files' pages, and the system copies a page only when it is written to."""
    import numpy as np
    import pandas as pd

    mapped: list[tuple[int, mmap.mmap]] = []

    def open_table(path: Path) -> Any:
        with open(path, "rb") as file:
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        whole = pa.py_buffer(pages)
        mapped.append((whole.address, pages))
        return pa.ipc.open_file(whole).read_all()

    table = shared_columns.filled_in(open_table(path), path.parent, open_table)
    shape = table.slice(0, 0).to_pandas()
    # Data columns come first, in the frame's order, and then those of the index.
    described, dtypes = table.schema.pandas_metadata["columns"], list(shape.dtypes)
    plain = [i for i, dtype in enumerate(dtypes) if _is_plain(table.column(i), dtype, described[i]["numpy_type"])]
    # Older pyarrows can't rebuild columns of several levels when none of them is selected.
    if not 0 < len(plain) <= _MOST_BLOCKS or shape.columns.nlevels > 1:
        return table.to_pandas()
    rest = table.select([i for i in range(table.num_columns) if i not in plain]).to_pandas()
    others = (column for _, column in rest.reset_index(drop=True).items())

    def view(i: int) -> Any:
        address = table.column(i).chunk(0).buffers()[1].address
        start, pages = next((start, pages) for start, pages in mapped if start <= address < start + len(pages))
        return np.frombuffer(pages, dtypes[i], table.num_rows, address - start)

    frame = pd.DataFrame({i: view(i) if i in plain else next(others) for i in range(shape.shape[1])}, copy=False)
    frame.index, frame.columns, frame.attrs = rest.index, shape.columns, shape.attrs
    return frame


def _is_plain(column: Any, dtype: Any, dtype_written: str) -> bool:
    """Whether its bytes in the file are those of the NumPy array that pandas would make of it."""
    import numpy as np

    if not (isinstance(dtype, np.dtype) and dtype.kind in "iufmM" and dtype.name == dtype_written):
        return False
    # Arrow marks a float's NaN as missing, and leaves its bytes as they were.
    is_whole = not column.null_count or dtype.kind == "f"
    return bool(is_whole and column.num_chunks == 1 and column.type == pa.from_numpy_dtype(dtype))


def preview(path: Path, rows: int) -> tuple[DataFrame, tuple[int, int]]:
    """The first rows and the whole shape, without reading the rest."""
    table = _table(path)
    head = table.slice(0, rows).to_pandas()
    return head, (table.num_rows, head.shape[1])


def _table(path: Path) -> Any:
    return shared_columns.filled_in(_own_table(checked(path)), path.parent, _own_table)


def _own_table(path: Path) -> Any:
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

"""Reading a task instance's log in parts, since it may be hundreds of megabytes long."""

import io
from typing import BinaryIO, NamedTuple

from flownb.model.records import TaskRecord
from flownb.store import database

PART = 20_000
_LONGEST_LINE = 2_000


class LogPart(NamedTuple):
    """`start` and `size` are bytes of the whole log."""

    text: str
    start: int
    size: int


def open_log(record: TaskRecord) -> BinaryIO:
    if not record.log_file:
        return io.BytesIO(record.log.encode(errors="backslashreplace"))
    try:
        return (database.open_store().files / record.log_file).open("rb")
    except FileNotFoundError:
        return io.BytesIO(b"The log's file has been removed from the store.")


def read_part(record: TaskRecord, start: int | None = None) -> LogPart:
    """About `PART` bytes in whole lines, by default the last. Parts whose starts are `PART` apart join up."""
    with open_log(record) as file:
        size = file.seek(0, io.SEEK_END)
        last = max(0, size - PART)
        start = last if start is None else min(start, last)
        end = min(size, _line_start(file, start + PART))
        first = file.seek(_line_start(file, start))
        return LogPart(file.read(end - first).decode(errors="replace"), start, size)


def _line_start(file: BinaryIO, position: int) -> int:
    """The first start of a line from `position` on. In a very long line, the first start of a character."""
    if position == 0:
        return 0
    file.seek(position - 1)
    rest = file.readline(_LONGEST_LINE)
    if rest.endswith(b"\n"):
        return position - 1 + len(rest)
    following = rest[1:]
    return position + len(following) - len(following.lstrip(bytes(range(0x80, 0xC0))))

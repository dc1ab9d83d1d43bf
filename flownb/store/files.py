"""The folder of values and logs that are too big for a row. A file is written once, under a random name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flownb.model.errors import FlownbError
from flownb.model.records import TaskRecord

#: Finds the files that an encoded XCom, or a row, refers to.
NAME = re.compile(r"[0-9a-f]{32}\.(?:arrow|json|log)")


def named_by(records: Iterable[TaskRecord]) -> set[str]:
    """The files that hold their XComs."""
    return {name for record in records for text in (record.xcoms or {}).values() for name in NAME.findall(text)}


def new_file(folder: Path, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / f"{os.urandom(16).hex()}.{suffix}"


@contextmanager
def writing(path: Path, keep: int = 0) -> Iterator[None]:
    """If the block fails, only the file's first `keep` bytes stay, so a full disk has room to record the failure."""
    try:
        yield
    except BaseException as error:
        with suppress(OSError):
            os.truncate(path, keep) if keep else path.unlink()
        if isinstance(error, OSError):
            raise FlownbError(
                f"flownb can't write in {path.parent}: {os.strerror(error.errno) if error.errno else error}. "
                "Free some space (`flownb clean` prunes old runs), or set FLOWNB_HOME to another folder."
            ) from None
        raise

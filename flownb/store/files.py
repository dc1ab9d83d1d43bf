"""The folder of values and logs that are too big for a row.

A value's file is written once. Its name is random and ends in a checksum of its bytes, so whatever names the file can
also tell whether it is whole. Logs grow, and have no checksum; nor have the files of format 1.
"""

from __future__ import annotations

import mmap
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flownb import project
from flownb.model.errors import FlownbError
from flownb.model.records import TaskRecord

#: Finds the files that an encoded XCom, or a row, refers to.
NAME = re.compile(r"[0-9a-f]{32}(?:-[0-9a-f]{16})?\.(?:arrow|json|log)")
#: In an XCom, this comes before the name of a file that another made, and that a frame takes columns from.
SHARED = "+"
_FILES_REMEMBERED = 100_000
_RESERVE_BYTES = 512 * 1024

#: The files that this process has found whole, by name, each with its `_version` then.
_whole: dict[str, tuple[int, ...]] = {}


class DamagedFile(FlownbError):
    """A stored value's file is missing, or is not what was written."""


def named_by(records: Iterable[TaskRecord]) -> set[str]:
    """The files that hold their XComs."""
    return {name for record in records for text in (record.xcoms or {}).values() for name in NAME.findall(text)}


def made_for(text: str) -> list[str]:
    """The files that were written for the XComs in this text."""
    found = (match for match in NAME.finditer(text) if not text.endswith(SHARED, 0, match.start()))
    return [match[0] for match in found if not match[0].endswith(".log")]


# Who may read them


def open_private(path: Path, home: Path, flags: int = os.O_RDWR | os.O_CREAT) -> int:
    """A descriptor of a file of the store in `home`, which has the mode that `project.permissions` calls for."""
    descriptor = os.open(path, flags, 0o600)
    set_mode(path, project.permissions(home))
    return descriptor


def set_mode(path: Path, mode: int) -> None:
    """Give the group what `mode` does, and others nothing. What is missing, or is another user's, is left."""
    with suppress(FileNotFoundError, PermissionError):
        now = path.stat().st_mode
        of_group = (0o070 if stat.S_ISDIR(now) else 0o060) if mode & stat.S_IWGRP else 0
        wanted = now & 0o7700 | of_group
        if now & 0o7777 != wanted:
            path.chmod(wanted)


# Writing


def new_file(folder: Path, suffix: str) -> Path:
    """The path of a file that is yet to be made, by `writing`."""
    return folder / f"{os.urandom(16).hex()}.{suffix}"


@contextmanager
def writing(path: Path, keep: int = 0) -> Iterator[None]:
    """If the block fails, only the file's first `keep` bytes stay, so a full disk has room to record the failure."""
    try:
        if not keep:
            folder = path.parent
            folder.mkdir(0o700, exist_ok=True)
            set_mode(folder, project.permissions(folder.parent))
            os.close(open_private(path, folder.parent))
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


def seal(path: Path, content: bytes | mmap.mmap | None = None) -> str:
    """Give a finished file its checksum, and return its new name. With its `content` at hand, it is not read."""
    checksum = _checksum_of_file(path) if content is None else _checksum(content)
    sealed = path.rename(path.with_stem(f"{path.stem}-{checksum}"))
    # The system stamps files with a coarse clock. This exact time therefore differs from that of any later write.
    now = time.time_ns()
    os.utime(sealed, ns=(now, now))
    _remember_whole(sealed, sealed.stat())
    return sealed.name


def keep_reserve(home: Path) -> None:
    """Set a little of the disk aside, if there is room. Deleting runs from a full disk needs some."""
    path = home / "reserve"
    if not path.exists():
        try:
            with open(open_private(path, home), "wb") as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
                else:
                    file.write(bytes(_RESERVE_BYTES))
        except OSError:
            release_reserve(home)


def release_reserve(home: Path) -> None:
    with suppress(OSError):
        (home / "reserve").unlink()


# Reading


def damage(path: Path) -> str | None:
    """`missing` or `damaged`, or None for a whole file. A process reads each file through at most once for this."""
    try:
        status = path.stat()
        if _whole.get(path.name) == _version(status):
            return None
        _, _, checksum = path.stem.partition("-")
        if not status.st_size or not (_checksum_of_file(path) == checksum if checksum else _looks_whole(path)):
            return "damaged"
    except FileNotFoundError:
        return "missing"
    _remember_whole(path, status)
    return None


def first_damage(folder: Path, names: Iterable[str]) -> str | None:
    return next(filter(None, (damage(folder / name) for name in names)), None)


def checked(path: Path) -> Path:
    """The same path, if its file is whole."""
    if problem := damage(path):
        raise DamagedFile(
            f"A stored result is {problem}: {path}. Resuming the run, or testing with upstream=True, "
            "runs the task that made it again."
            + (" A test's big values are deleted once its task has been tested twice more." * (problem == "missing"))
        )
    return path


def _checksum(content: bytes | mmap.mmap) -> str:
    import xxhash

    return xxhash.xxh3_64_hexdigest(content)


def _checksum_of_file(path: Path) -> str:
    import hashlib

    import xxhash

    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def _looks_whole(path: Path) -> bool:
    """All that can be told of a file with no checksum: an Arrow file has a mark at each end, and JSON has no zeros."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        if path.suffix == ".arrow":
            return pages[:6] == pages[-6:] == b"ARROW1"
        return pages.find(b"\0") < 0 and pages[:1] + pages[-1:] in (b"[]", b"{}", b'""')


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remember_whole(path: Path, status: os.stat_result) -> None:
    if len(_whole) >= _FILES_REMEMBERED:
        _whole.clear()
    _whole[path.name] = _version(status)

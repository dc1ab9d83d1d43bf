"""Digests of what lies outside the DAG: a task stores them as it reads, and the staleness report takes them again.

| Name | Digest of |
|---|---|
| `environment:NAME` | a variable. With no name, of which variables there are |
| `path:PATH` | a file, all the files in a folder, or all that match a pattern |
| `listing:PATH`, `matches:PATTERN` | the names alone |
| `folder:` | the working directory, for a task that used a relative path |

Every digest is keyed, since a plain hash of a short password can be guessed.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b, sha256
from itertools import islice

from flownb.secrets import vault

#: A worker replaces it with a function that asks the kernel.
key: Callable[[], bytes] = vault.digest_key

#: A file up to this size counts by its content. A larger one counts by its size and the time of its last change.
_LARGEST_READ = 1_000_000
_MOST_ENTRIES = 10_000
#: File systems keep time coarsely, so only after this many seconds does an unchanged time prove anything.
_SECONDS_TO_SETTLE = 2
#: They differ in every kernel or every try, and say nothing about the data.
_PASSING = ("AIRFLOW_CTX_", "JPY_", "FLOWNB_JOB", "PYTEST_CURRENT_TEST", "SSH_", "TERM", "VSCODE_", "XDG_SESSION")
_PASSING_EXACTLY = frozenset({"_", "SHLVL", "PWD", "OLDPWD", "COLUMNS", "LINES"})


def digest(value: object) -> str:
    """What `TaskRecord.uses` holds for a value. That of None is empty."""
    if value is None:
        return ""
    return blake2b(repr(value).encode(errors="backslashreplace"), digest_size=12, key=key()).hexdigest()


def digest_now(name: str) -> str:
    kind, _, what = name.partition(":")
    try:
        return digest(READERS[kind](what))
    except (OSError, ValueError):
        return ""


def variable(name: str) -> str | None:
    value = os.environb.get(os.fsencode(name))
    return None if value is None else os.fsdecode(value)


def is_lasting_variable(name: str) -> bool:
    return not (name.startswith(_PASSING) or name in _PASSING_EXACTLY)


def is_pattern(path: str) -> bool:
    return any(sign in path for sign in "*?[") and not os.path.exists(path)


def is_gone(path: str) -> bool:
    return not (os.path.exists(path) or is_pattern(path))


def is_database(path: str) -> bool:
    """Whether SQLite or DuckDB keeps its tables in it. Opening it to see would release this process's locks on it."""
    return path.lower().endswith((".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb"))


def matches(pattern: str) -> list[str]:
    import glob

    return sorted(islice(glob.iglob(pattern, recursive=True), _MOST_ENTRIES))


def _environment(name: str) -> object:
    return variable(name) if name else sorted(filter(is_lasting_variable, map(os.fsdecode, os.environb)))


def _path(path: str) -> object:
    if is_pattern(path):
        return [(each, _times(each)) for match in matches(path) for each in _files_in(match)]
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return [(each, _times(each)) for each in _files_in(path)]
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_size > _LARGEST_READ or is_database(path) or _may_be_database(status):
        journals = (each for each in (f"{path}-wal", f"{path}.wal") if os.path.exists(each) and os.path.getsize(each))
        return [_times(each) for each in (path, *journals)]
    is_settled = time.time() - status.st_ctime > _SECONDS_TO_SETTLE
    return _content(path, _times(path)) if is_settled else _content.__wrapped__(path, None)


def _may_be_database(status: os.stat_result) -> bool:
    """One under another name has a size that is a whole number of pages."""
    return status.st_size > 0 and status.st_size % 512 == 0


def _files_in(path: str) -> list[str]:
    def walk() -> Iterator[str]:
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))

    return list(islice(walk(), _MOST_ENTRIES)) if os.path.isdir(path) else [path]


def _times(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _content(path: str, times: object) -> bytes:
    with open(path, "rb") as file:
        return sha256(file.read()).digest()


READERS: dict[str, Callable[[str], object]] = {
    "environment": _environment,
    "path": _path,
    "listing": lambda path: sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__"))),
    "matches": matches,
    "folder": lambda _: os.getcwd(),
}

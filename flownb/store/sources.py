"""Which file a run belongs to, so that two notebooks or files with one DAG id keep their runs apart.

A source is a file's path from the folder that holds the store, which as a rule is the project's root, or its whole
path if it lies outside that. A DAG that has no file, as in a terminal, has the source `NONE`.
"""

from __future__ import annotations

import functools
import os
import re

from flownb import project
from flownb.store.database import Store

NONE = ""
_NAMED_BY_EXPORT = re.compile(rb"(?:\xef\xbb\xbf)?# Exported for Airflow .* Source: (.+?)\r?$")


def claim(store: Store, dag_id: str, file: str | os.PathLike[str] | None) -> str:
    """The source of the DAG that `file` defines. The runs that fall to it become its own.

    Those are the runs with no source, an export's own from before it named a source, and, if it has none yet, those of
    the one source whose file is gone.
    """
    if file is None:
        return NONE
    known = dict(store.sql("SELECT source, moved_to FROM sources WHERE dag_id = ?", (dag_id,)))
    own, named = _identify(store, os.fspath(file))
    if known == {own: None} and not named:
        return own
    source = (named and _present(store, named, known)) or _present(store, own, known) or own
    others = {name for name, moved_to in known.items() if moved_to is None}
    is_new = source not in others
    others.discard(source)
    gone = [name for name in others if name != NONE and not _exists(store, name)] if is_new else []
    for other in others.intersection([NONE, own, *(gone if len(gone) == 1 else ())]):
        _move(store, dag_id, other, source)
    return source


def with_runs(store: Store, dag_id: str) -> list[str]:
    """The sources that have run a DAG of this id."""
    return [
        name for (name,) in store.sql("SELECT source FROM sources WHERE dag_id = ? AND moved_to IS NULL", (dag_id,))
    ]


def _identify(store: Store, file: str) -> tuple[str, str | None]:
    """The file's own name as a source and, if it is an export, the source that it names."""
    try:
        status = os.stat(file)
        real_path, named = _read(file, status.st_ino, status.st_ctime_ns)
    except OSError:
        real_path, named = os.path.realpath(file), None
    if named:
        # It is a path within the source's project, and the export may have been written outside that.
        paths = [root / named for root in (project.root(os.path.dirname(file)), project.root())]
        named = os.path.realpath(next(filter(os.path.exists, paths), paths[0])).removeprefix(store.base)
    return real_path.removeprefix(store.base), named


@functools.lru_cache(maxsize=1024)
def _read(file: str, *version: int) -> tuple[str, str | None]:
    """Its real path, and the source in its first line."""
    with open(file, "rb") as opened:
        found = _NAMED_BY_EXPORT.match(opened.readline(4096).rstrip(b"\n"))
    return os.path.realpath(file), os.fsdecode(found[1]) if found else None


def _exists(store: Store, source: str) -> bool:
    return os.path.exists(os.path.join(store.base, source))


def _present(store: Store, source: str, known: dict[str, str | None]) -> str | None:
    """The source itself while its file is there, else the one that took its runs, if any has."""
    return source if _exists(store, source) else known.get(source)


def _move(store: Store, dag_id: str, old: str, new: str) -> None:
    """Nothing moves while a run of it is going, since that run would lose sight of the runs before it."""
    values = (new, dag_id, old)
    with store.transaction():
        if old not in with_runs(store, dag_id) or store.runs(dag_id, source=old, state="running", tests=True, limit=1):
            return
        for table in ("runs", "pruned_runs", "scheduled_dags"):
            store.sql(f"UPDATE {table} SET source = ? WHERE dag_id = ? AND source = ?", values)
        store.sql("UPDATE sources SET moved_to = ?1 WHERE dag_id = ?2 AND ?3 IN (source, moved_to)", values)
        store.sql("INSERT OR REPLACE INTO sources VALUES (?, ?, NULL)", (dag_id, new))

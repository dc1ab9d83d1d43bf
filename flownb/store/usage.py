"""How much room the store takes."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from flownb.store import files
from flownb.store.database import Store
from flownb.store.sqlite.connection import FILE

#: From this size on, runs say how big the store is.
_WORTH_SAYING = 10**9
_SECONDS_BETWEEN_LOOKS = 60
#: A file's time stamp can lag behind the clock by up to this many seconds.
STAMP_LAG = 2


def spelled(size: float) -> str:
    """`1.2 GB`."""
    power = min(4, max(0, (len(str(int(size))) - 1) // 3))
    return f"{size / 1000**power:.{min(power, 1)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def size(store: Store) -> int:
    """In bytes."""
    total = sum(status.st_size for status in on_disk(store).values())
    for name in (FILE, f"{FILE}-wal"):
        with suppress(FileNotFoundError):
            total += os.stat(store.home / name).st_size
    return total


def reminder(store: Store) -> str | None:
    """A note for a run that has ended, once the store is big. It is measured again only after a while or a new file."""
    when, known = store.last_size
    has_new_file = os.access(store.files, os.F_OK) and os.stat(store.files).st_mtime > when - STAMP_LAG
    if has_new_file or time.time() - when > _SECONDS_BETWEEN_LOOKS:
        store.last_size = _, known = time.time(), size(store)
    return (
        f"The store in {store.home} takes {spelled(known)}. `flownb clean` prunes it."
        if known >= _WORTH_SAYING
        else None
    )


def dag_ids(store: Store) -> list[str]:
    return [dag_id for (dag_id,) in store.sql("SELECT DISTINCT dag_id FROM runs")]


def by_dag(store: Store) -> list[tuple[str, int, int]]:
    """(DAG, runs, bytes), the biggest first."""
    found_files, named, sizes = on_disk(store), named_files(store), row_sizes(store)
    keys: dict[str, list[int]] = {}
    for key, dag_id in store.sql("SELECT key, dag_id FROM runs"):
        keys.setdefault(dag_id, []).append(key)
    found = []
    for dag_id, runs in keys.items():
        names = {name for key in runs for name in named.get(key, ())} & found_files.keys()
        total = sum(found_files[name].st_size for name in names) + sum(sizes.get(key, 0) for key in runs)
        found.append((dag_id, len(runs), total))
    return sorted(found, key=lambda row: -row[2])


def on_disk(store: Store) -> dict[str, os.stat_result]:
    found = {}
    with suppress(FileNotFoundError), os.scandir(store.files) as entries:
        for entry in entries:
            if files.NAME.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.stat()
    return found


def named_files(store: Store) -> dict[int, set[str]]:
    """By run: those of its XComs, its logs and its mocks."""
    named: dict[int, set[str]] = {}
    texts = (
        "SELECT run, coalesce(output, '') || ' ' || coalesce(more, '') AS text FROM tasks"
        " UNION ALL SELECT key, setup FROM runs"
    )
    mentions = " OR ".join(f"instr(text, '.{suffix}')" for suffix in ("arrow", "json", "log"))
    for key, found in store.sql(f"SELECT * FROM ({texts}) WHERE {mentions}"):
        named.setdefault(key, set()).update(files.NAME.findall(found))
    return named


def row_sizes(store: Store) -> dict[int, int]:
    lengths = " + ".join(f"coalesce(length({column}), 0)" for column in ("task_id", "output", "log", "more"))
    return dict(store.sql(f"SELECT run, sum(100 + {lengths}) FROM tasks GROUP BY run"))

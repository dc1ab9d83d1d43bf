"""How much room the store takes, and pruning old runs with their values and logs."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import NamedTuple

from flownb.store import files
from flownb.store.database import FILE, Store, StoreError

#: From this size on, runs say how big the store is.
_WORTH_SAYING = 10**9
_SECONDS_BETWEEN_LOOKS = 60
#: A file's time stamp can lag behind the clock.
_MARGIN = 2
_OF_A_RUN = ("tasks", "scheduled_runs", "sla_misses")

_looked: dict[object, tuple[float, int]] = {}


class Pruned(NamedTuple):
    runs: int
    files: int
    #: The bytes of those files and of the runs' rows.
    size: int
    #: DAGs that were left alone, because a run in progress may be reusing their results.
    busy: list[str]


def spelled(size: float) -> str:
    """`1.2 GB`."""
    power = min(4, max(0, (len(str(int(size))) - 1) // 3))
    return f"{size / 1000**power:.{min(power, 1)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def size(store: Store) -> int:
    """In bytes."""
    total = sum(status.st_size for status in _files(store).values())
    for name in (FILE, f"{FILE}-wal"):
        with suppress(FileNotFoundError):
            total += os.stat(store.home / name).st_size
    return total


def reminder(store: Store) -> str | None:
    """A note for a run that has ended, once the store is big. It is measured again only after a while or a new file."""
    when, known = _looked.get(store.home, (0, 0))
    has_new_file = store.files.exists() and store.files.stat().st_mtime > when - _MARGIN
    if has_new_file or time.time() - when > _SECONDS_BETWEEN_LOOKS:
        _looked[store.home] = _, known = time.time(), size(store)
    return (
        f"The store in {store.home} takes {spelled(known)}. `flownb clean` prunes it."
        if known >= _WORTH_SAYING
        else None
    )


def dag_ids(store: Store) -> list[str]:
    return [dag_id for (dag_id,) in store.sql("SELECT DISTINCT dag_id FROM runs")]


def usage(store: Store) -> list[tuple[str, int, int]]:
    """(DAG, runs, bytes), the biggest first."""
    on_disk, named, rows = _files(store), _named_files(store), _row_sizes(store)
    keys: dict[str, list[int]] = {}
    for key, dag_id in store.sql("SELECT key, dag_id FROM runs"):
        keys.setdefault(dag_id, []).append(key)
    found = []
    for dag_id, runs in keys.items():
        names = {name for key in runs for name in named.get(key, ())} & on_disk.keys()
        total = sum(on_disk[name].st_size for name in names) + sum(rows.get(key, 0) for key in runs)
        found.append((dag_id, len(runs), total))
    return sorted(found, key=lambda row: -row[2])


def prune(store: Store, older_than: float | None, keep: int | None, dag_id: str | None, dry_run: bool) -> Pruned:
    """Delete the runs that ended over `older_than` seconds ago and are not among their DAG's `keep` latest.

    Queued and running runs stay. So does a file while any run names it, since a reused result shares its files.
    """
    with store.transaction():
        query = "SELECT key, owner, start, dag_id, key IN (SELECT run FROM scheduled_runs) FROM runs WHERE state = ?"
        running = [row for row in store.sql(query, ("running",)) if store.is_running(*row[:2])]
        reusing = {name for *_, name, is_scheduled in running if not is_scheduled}
        chosen = _choose(store, older_than, keep, dag_id)
        for key, *_ in running:
            chosen.pop(key, None)
        doomed = {key for key, name in chosen.items() if name not in reusing}
        named, rows = _named_files(store), _row_sizes(store)
        kept = {name for key, names in named.items() if key not in doomed for name in names}
        released = {name for key in doomed for name in named.get(key, ())}
        # A running task's files are named by no row yet.
        since = min((start for _, _, start, *_ in running), default=None)
        unused = {
            name: status.st_size
            for name, status in _files(store).items()
            if name not in kept and (name in released or since is None or status.st_mtime < since - _MARGIN)
        }
        if not dry_run:
            # Files go first: on a full disk, deleting rows needs the room.
            for name in unused:
                (store.files / name).unlink(missing_ok=True)
            for key in doomed:
                for table in _OF_A_RUN:
                    store.sql(f"DELETE FROM {table} WHERE run = ?", (key,))
                store.sql("DELETE FROM runs WHERE key = ?", (key,))
    if doomed and not dry_run:
        with suppress(StoreError):  # Without room for a copy, the freed pages still serve later runs.
            store.sql("VACUUM")
            store.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    _looked.pop(store.home, None)
    freed = sum(unused.values()) + sum(rows.get(key, 0) for key in doomed)
    return Pruned(len(doomed), len(unused), freed, sorted(reusing.intersection(chosen.values())))


def _choose(store: Store, older_than: float | None, keep: int | None, dag_id: str | None) -> dict[int, str]:
    """The DAG of each run that is old enough, by key. The scheduler's interrupted runs are its to resume."""
    # Tries of single tasks are counted apart, or a few of them would push out every whole run.
    query = (
        "SELECT key, dag_id FROM"
        " (SELECT *, row_number() OVER (PARTITION BY dag_id, run_type = 'test' ORDER BY key DESC) AS place FROM runs)"
        " WHERE place > ? AND coalesce(end, start, 0) <= ? AND dag_id = coalesce(?, dag_id) AND state != 'queued'"
        " AND (state IN ('success', 'failed') OR key NOT IN (SELECT run FROM scheduled_runs))"
    )
    return dict(store.sql(query, (keep or 0, time.time() - (older_than or 0), dag_id)))


def _files(store: Store) -> dict[str, os.stat_result]:
    found = {}
    with suppress(FileNotFoundError), os.scandir(store.files) as entries:
        for entry in entries:
            if files.NAME.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.stat()
    return found


def _named_files(store: Store) -> dict[int, set[str]]:
    """By run."""
    named: dict[int, set[str]] = {}
    text = "coalesce(output, '') || ' ' || coalesce(more, '')"
    mentions = " OR ".join(f"instr(text, '.{suffix}')" for suffix in ("arrow", "json", "log"))
    for key, found in store.sql(f"SELECT run, {text} AS text FROM tasks WHERE {mentions}"):
        named.setdefault(key, set()).update(files.NAME.findall(found))
    return named


def _row_sizes(store: Store) -> dict[int, int]:
    lengths = " + ".join(f"coalesce(length({column}), 0)" for column in ("task_id", "output", "log", "more"))
    return dict(store.sql(f"SELECT run, sum(100 + {lengths}) FROM tasks GROUP BY run"))

"""Deleting old runs, with their values and logs: `prune` makes a plan, and then carries it out."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from flownb import project
from flownb.model.records import RunRecord, latest_of_each_date
from flownb.model.states import DagRunState, DagRunType
from flownb.store import files, pruned, results, rows, run_variables, scheduling, usage
from flownb.store.database import Store, open_store
from flownb.store.sqlite.connection import StoreFull

T = TypeVar("T")
_BATCH = 4096
_OVER = (DagRunState.SUCCESS, DagRunState.FAILED)


class Pruned(NamedTuple):
    runs: int
    files: int
    #: The bytes of those files and of the runs' rows.
    size: int
    #: DAGs that were left alone, because a run in progress may be reusing their results.
    busy: list[str]


def open_even_if_full() -> Store:
    """`open_store`, which itself needs a little room."""
    try:
        return open_store()
    except StoreFull:
        files.release_reserve(project.home())
        return open_store()


def prune(store: Store, older_than: float | None, keep: int | None, dag_id: str | None, dry_run: bool) -> Pruned:
    """Delete the runs that ended over `older_than` seconds ago and are not among their DAG's `keep` latest.

    Queued and running runs stay. So does a file while a run names it, and a result while a run of its date stays.
    """
    with store.transaction():
        plan = _plan(store, older_than, keep, dag_id)
    if not dry_run:
        files.release_reserve(store.home)
        try:
            _carry_out(store, plan)
        finally:
            files.keep_reserve(store.home)
            store.last_size = (0, 0)
    return Pruned(len(plan.runs), len(plan.files), sum(plan.files.values()) + sum(plan.runs.values()), plan.busy)


# Deciding what goes


class _Plan(NamedTuple):
    #: The bytes of each run's rows, by key, and of each file, by name.
    runs: dict[int, int]
    files: dict[str, int]
    #: The files that each of those runs names.
    named: dict[int, set[str]]
    #: (run, task) of the results that stay although their run does not.
    needed: set[tuple[int, str]]
    busy: list[str]
    has_rehearsals: bool
    #: The store's counter when this was decided.
    sequence: int


def _plan(store: Store, older_than: float | None, keep: int | None, dag_id: str | None) -> _Plan:
    runs = store.runs(tests=True)
    of_scheduler = {key for (key,) in store.sql("SELECT run FROM scheduled_runs")}
    running = [run for run in runs if run.state is DagRunState.RUNNING]
    reusing = {run.dag_id for run in running if run.key not in of_scheduler}
    latest, ended_by = _latest(runs, keep or 0), time.time() - (older_than or 0)
    old = [
        run
        for run in runs
        if dag_id in (None, run.dag_id)
        and run.key not in latest
        and (run.end or run.start or 0) <= ended_by
        # The scheduler's interrupted runs are its to resume.
        and (run.state in _OVER or (run.state is DagRunState.INTERRUPTED and run.key not in of_scheduler))
    ]
    doomed = {run.key for run in old if run.dag_id not in reusing}
    staying = {run.key for run in runs} - doomed
    needed = _needed_results(store, runs, doomed)
    named = usage.named_files(store)
    kept = {name for key in staying for name in named.get(key, ())}
    kept |= {name for result in needed for name in result.files}
    released = {name for key, names in named.items() if key not in staying for name in names}
    # A running task's files are named by no row yet.
    since = min((run.start or 0 for run in running), default=math.inf)
    unused = {
        name: status.st_size
        for name, status in usage.on_disk(store).items()
        if name not in kept and (name in released or status.st_mtime < since - usage.STAMP_LAG)
    }
    sizes = usage.row_sizes(store)
    return _Plan(
        runs={key: sizes.get(key, 0) for key in sorted(doomed)},
        files=unused,
        named={key: named.get(key, set()) for key in doomed},
        needed={(result.run_key, result.records[0].task_id) for result in needed},
        busy=sorted(reusing.intersection(run.dag_id for run in old)),
        has_rehearsals=any(run.setup.is_rehearsal for run in old),
        sequence=store.sql("SELECT value FROM counter")[0][0],
    )


def _latest(runs: list[RunRecord], count: int) -> set[int]:
    """The keys of each DAG's `count` latest runs, from `runs`, which has the newest first.

    Tests and rehearsals are counted apart, or a few of them would push out every real run.
    """
    groups: dict[tuple[str, str, bool | str], list[RunRecord]] = {}
    for run in runs if count else ():
        kind = "test" if run.run_type is DagRunType.TEST else bool(run.setup.private_id) or run.setup.redirects_label
        groups.setdefault((run.dag_id, run.source, kind), []).append(run)
    found: set[int] = set()
    for group in groups.values():
        if group[0].run_type is DagRunType.TEST:
            found.update(run.key for run in group[:count])
            continue
        dates = sorted(latest_of_each_date(group), key=lambda run: run.logical_date or run.run_after, reverse=True)
        found.update(run.key for run in list(dict.fromkeys([*dates, *group]))[:count])
        if any(run.state is not DagRunState.SUCCESS for run in dates[count - 1 : count]):
            # Resuming it may need what the last good date left, as a pull from prior dates does.
            found.update([run.key for run in dates[count:] if run.state is DagRunState.SUCCESS][:1])
    return found


def _needed_results(store: Store, runs: list[RunRecord], doomed: set[int]) -> list[results.Result]:
    """Each task's latest result for a date and conf that still has a run, if its own run is going or gone."""
    staying = {run.key for run in runs} - doomed
    holding = "SELECT dag_id, logical_date FROM pruned_runs WHERE EXISTS (SELECT 1 FROM tasks WHERE run = key)"
    touched = {(run.dag_id, rows.micros(run.logical_date)) for run in runs if run.key in doomed}.union(
        store.sql(holding)
    )
    kept = {(results.date_of(run), rows.conf_digest(run.conf)) for run in runs if run.key in staying}
    needed = []
    for date, conf_digest in kept:
        latest: dict[str, results.Result] = {}
        if (date.dag_id, date.logical_date) in touched:
            for run in sorted([*results.stored_since(store, date, -1), *results.pruned_runs(store, date)]):
                if run.conf_digest == conf_digest:
                    results.merge(latest, store, run)
        needed += [result for result in latest.values() if result.run_key not in staying]
    return needed


# Deleting it. Each step leaves the store whole, and the next `prune` clears up after one that was cut short.


def _carry_out(store: Store, plan: _Plan) -> None:
    """A file goes as soon as the last run that names it has, and so makes room for the rest."""
    namers = Counter(name for names in plan.named.values() for name in names)

    def delete_files(names: Iterable[str]) -> None:
        for name in names:
            if name in plan.files and not namers[name]:
                (store.files / name).unlink(missing_ok=True)

    delete_files(plan.files)
    for batch in _in_batches(store, list(plan.runs), lambda keys: _delete_runs(store, plan, keys)):
        for key in filter(plan.runs.__contains__, batch):
            namers.subtract(plan.named[key])
            delete_files(plan.named[key])
    _delete_rows(store, plan.needed)
    with suppress(StoreFull):  # The freed pages then still serve later runs.
        _shrink(store)
    if plan.has_rehearsals:
        run_variables.forget_all_but(run.setup for run in store.runs(tests=True) if run.setup.is_rehearsal)


def _in_batches(store: Store, items: list[T], write: Callable[[list[T]], object]) -> Iterator[list[T]]:
    """Commit `write` for a batch at a time, and yield each when done. On a full disk they get smaller."""
    done, size = 0, _BATCH
    while batch := items[done : done + size]:
        try:
            with store.transaction():
                write(batch)
        except StoreFull:
            if len(batch) == 1:
                raise
            size = max(1, len(batch) // 4)
        else:
            done += len(batch)
            yield batch
        with suppress(StoreFull):
            store.sql("PRAGMA wal_checkpoint(RESTART)" if size < _BATCH else "PRAGMA wal_checkpoint(PASSIVE)")


def _delete_runs(store: Store, plan: _Plan, keys: list[int]) -> None:
    """Move runs to `pruned_runs`. What was used since the plan is taken out of it."""
    for key, dag_id, state in store.sql("SELECT key, dag_id, state FROM runs WHERE sequence > ?", (plan.sequence,)):
        plan.runs.pop(key, None)
        for name in files.named_by(store.tasks(key)):
            plan.files.pop(name, None)
        if state == DagRunState.RUNNING and not scheduling.owns(store, key):
            for (other,) in store.sql("SELECT key FROM runs WHERE dag_id = ?", (dag_id,)):
                plan.runs.pop(other, None)
    runs = [run for key in keys if key in plan.runs and (run := store.run_by_key(key))]
    for run in runs:
        pruned.remember(store, run)
        for table in ("scheduled_runs", "sla_misses"):
            store.sql(f"DELETE FROM {table} WHERE run = ?", (run.key,))
        store.sql("DELETE FROM runs WHERE key = ?", (run.key,))


def _delete_rows(store: Store, needed: set[tuple[int, str]]) -> None:
    """The task instances that no run has and none needs, and then the pruned runs that need not be remembered."""
    orphans = store.sql("SELECT run, task_id, map_index FROM tasks WHERE run NOT IN (SELECT key FROM runs)")
    delete = "DELETE FROM tasks WHERE run = ? AND task_id = ? AND map_index = ?"
    _for_each(store, delete, [row for row in orphans if row[:2] not in needed])
    _for_each(store, "DELETE FROM pruned_runs WHERE key = ?", pruned.superseded(store))


def _shrink(store: Store) -> None:
    """Give the freed pages back to the disk."""
    if store.sql("PRAGMA auto_vacuum")[0][0]:
        _for_each(store, "PRAGMA incremental_vacuum(1)", [()] * store.sql("PRAGMA freelist_count")[0][0])
    else:  # It was made in format 1, and has to be copied once.
        store.sql("PRAGMA auto_vacuum = INCREMENTAL")
        store.sql("VACUUM")
    store.sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _for_each(store: Store, statement: str, arguments: list[Any]) -> None:
    for _ in _in_batches(store, arguments, lambda batch: [store.sql(statement, values) for values in batch]):
        pass

"""What the scheduler keeps in the store. Commands and the dashboard steer it only by writing here."""

from __future__ import annotations

import fcntl
import json
import time
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple, TextIO
from zoneinfo import ZoneInfo

from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType
from flownb.model.timetables.base import DataInterval
from flownb.store import rows, sources
from flownb.store.database import Store

_LOCK = "scheduler.lock"
_LATEST_EVENT = "(SELECT coalesce(max(id), 0) FROM asset_events)"


class Progress(NamedTuple):
    """How far a DAG has been scheduled: the interval of its last scheduled run, and the last asset event it used."""

    paused: bool
    last: DataInterval | None
    last_event: int


class Unfinished(NamedTuple):
    key: int
    dag_id: str
    state: str


# DAGs


def register(store: Store, dag_id: str, file: str, summary: Mapping[str, Any]) -> None:
    """Record a DAG that a file defines. A new one is paused."""
    store.sql(
        "INSERT INTO scheduled_dags (dag_id, file, summary, paused, last_event) VALUES (?, ?, ?, 1, 0) "
        "ON CONFLICT (dag_id) DO UPDATE SET file = excluded.file, summary = excluded.summary",
        (dag_id, file, json.dumps(summary)),
    )


def retire(store: Store, dag_id: str) -> None:
    """No file defines the DAG now. Its progress is kept for when one does again."""
    store.sql("UPDATE scheduled_dags SET file = NULL, next_run = NULL WHERE dag_id = ?", (dag_id,))


def files(store: Store) -> dict[str, str]:
    return dict(store.sql("SELECT dag_id, file FROM scheduled_dags WHERE file IS NOT NULL"))


def summary(store: Store, dag_id: str) -> dict[str, Any] | None:
    found = store.sql("SELECT summary FROM scheduled_dags WHERE dag_id = ?", (dag_id,))
    return json.loads(found[0][0]) if found else None


def progress(store: Store, dag_id: str | None = None) -> dict[str, Progress]:
    query = "SELECT dag_id, paused, last_start, last_end, last_event FROM scheduled_dags"
    found = store.sql(f"{query} WHERE dag_id = ?", (dag_id,)) if dag_id else store.sql(query)
    return {
        name: Progress(bool(paused), None if end is None else DataInterval(*map(rows.instant, (start, end))), event)
        for name, paused, start, end, event in found
    }


def require(store: Store, dag_id: str) -> Progress:
    """The progress of a DAG that is in the scheduler's folder; else an error that says so."""
    if not store.sql("SELECT 1 FROM scheduled_dags WHERE dag_id = ? AND file IS NOT NULL", (dag_id,)):
        hint = suggest(dag_id, files(store)) or " Start `flownb scheduler FOLDER` on the folder that defines it."
        broken = " Some files did not load: see `flownb dags`." if import_errors(store) else ""
        raise FlownbError(f"The scheduler knows no DAG {dag_id!r}.{hint}{broken}")
    return progress(store, dag_id)[dag_id]


def set_paused(store: Store, dag_id: str, paused: bool) -> None:
    """Pause or unpause. As on Airflow, updates of assets that were made during a pause trigger nothing."""
    with store.transaction():
        if require(store, dag_id).paused != paused:
            query = f"UPDATE scheduled_dags SET paused = ?, last_event = {_LATEST_EVENT} WHERE dag_id = ?"
            store.sql(query, (paused, dag_id))


def advance(store: Store, dag_id: str, last: DataInterval) -> None:
    query = "UPDATE scheduled_dags SET last_start = ?, last_end = ? WHERE dag_id = ?"
    store.sql(query, (*map(rows.micros, last), dag_id))


def set_next_run(store: Store, dag_id: str, run_after: datetime | None) -> None:
    store.sql("UPDATE scheduled_dags SET next_run = ? WHERE dag_id = ?", (rows.micros(run_after), dag_id))


def import_errors(store: Store) -> dict[str, str]:
    return dict(store.sql("SELECT file, message FROM import_errors ORDER BY file"))


def set_import_errors(store: Store, errors: Mapping[str, str]) -> None:
    with store.transaction():
        store.sql("DELETE FROM import_errors")
        for file, message in errors.items():
            store.sql("INSERT INTO import_errors VALUES (?, ?)", (file, message))


# Runs


def enqueue(store: Store, run: RunRecord) -> None:
    """Hand a run, new or stored, to the scheduler."""
    with store.transaction():
        run.state = DagRunState.QUEUED
        if not run.key:
            run.source = sources.claim(store, run.dag_id, (summary(store, run.dag_id) or {})["fileloc"])
        store.save_run(run) if run.key else store.add_run(run)
        store.sql("INSERT OR REPLACE INTO scheduled_runs (run) VALUES (?)", (run.key,))


def manual_record(store: Store, dag_id: str, logical_date: datetime | None, conf: dict[str, Any]) -> RunRecord:
    """A triggered run, not stored yet. Its interval is filled in when it starts, since that takes the DAG's code."""
    require(store, dag_id)
    dialect, now = (summary(store, dag_id) or {})["dialect"], dates.now()
    return RunRecord(dag_id, DagRunType.MANUAL, logical_date, None, None, logical_date or now, conf, dialect=dialect)


def trigger(store: Store, dag_id: str, when: dates.When | None = None, conf: dict[str, Any] | None = None) -> RunRecord:
    """Queue a manual run for the date given, in the DAG's time zone, or for now."""
    require(store, dag_id)
    date = dates.utc(dates.parse(when, zone_from((summary(store, dag_id) or {})["zone"]))) if when else dates.now()
    run = manual_record(store, dag_id, date, conf or {})
    enqueue(store, run)
    return run


def why_waiting(store: Store, dag_id: str) -> str:
    """A sentence to append, if a run that is queued now would not start."""
    if require(store, dag_id).paused:
        return " It starts when the DAG is unpaused."
    return "" if folder_in_charge(store) else " It starts when a scheduler does."


def zone_from(stored: str | float) -> tzinfo:
    """A summary holds a time zone as its name, or as a fixed offset in seconds."""
    return ZoneInfo(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))


def set_interval(store: Store, run: RunRecord, interval: DataInterval) -> None:
    run.data_interval_start, run.data_interval_end = interval
    query = "UPDATE runs SET data_interval_start = ?, data_interval_end = ? WHERE key = ?"
    store.sql(query, (*map(rows.micros, interval), run.key))


def run_by_key(store: Store, key: int) -> RunRecord | None:
    found = store.sql(f"SELECT key, {rows.RUN_COLUMNS} FROM runs WHERE key = ?", (key,))
    return rows.run_from(found[0]) if found else None


def noted_run(store: Store, dag_id: str, note: str) -> str | None:
    """The id of the latest run that has this as its first note, unless that run has failed."""
    query = "SELECT run_id, state FROM runs WHERE dag_id = ? AND json_extract(notes, '$[0]') = ? ORDER BY key DESC"
    run_id, state = next(iter(store.sql(query, (dag_id, note))), (None, None))
    return None if state == DagRunState.FAILED else run_id


def owns(store: Store, key: int) -> bool:
    return bool(store.sql("SELECT 1 FROM scheduled_runs WHERE run = ?", (key,)))


def is_cancelled(store: Store, key: int) -> bool:
    return bool(store.sql("SELECT 1 FROM scheduled_runs WHERE run = ? AND cancelled", (key,)))


def notice_deaths(store: Store) -> None:
    """Mark the runs whose process has died as interrupted, which any listing of runs does."""
    store.runs(limit=0)


def unfinished(store: Store) -> list[Unfinished]:
    """The runs that the scheduler has taken on and not let go, the longest due first."""
    notice_deaths(store)
    query = "SELECT run, dag_id, state FROM scheduled_runs LEFT JOIN runs ON key = run ORDER BY run_after, run"
    return [Unfinished(*row) for row in store.sql(query)]


def let_go(store: Store, key: int) -> None:
    store.sql("DELETE FROM scheduled_runs WHERE run = ?", (key,))


def cancel(store: Store, dag_id: str, run_id: str | None = None) -> list[str]:
    """Fail one of the scheduler's unfinished runs of a DAG, or all. Returns their ids."""
    cancelled = []
    with store.transaction():
        for key, owner, state in unfinished(store):
            run = run_by_key(store, key) if owner == dag_id and state not in ("success", "failed") else None
            if run and run_id in (None, run.run_id):
                cancelled.append(run.run_id)
                store.sql("UPDATE scheduled_runs SET cancelled = 1 WHERE run = ?", (key,))
                if state != DagRunState.RUNNING:  # A running one sees the mark, and ends itself.
                    give_up(store, run, "It was cancelled.")
    if not cancelled:
        require(store, dag_id)
        raise FlownbError(f"The scheduler has no unfinished run {f'{run_id!r} ' if run_id else ''}of {dag_id}.")
    return cancelled


def give_up(store: Store, run: RunRecord, reason: str) -> None:
    run.state, run.end, run.notes = DagRunState.FAILED, time.time(), [*run.notes, reason]
    store.save_run(run)


def latest_outcomes(store: Store, dag_id: str, count: int) -> list[str]:
    query = (
        "SELECT state FROM runs WHERE dag_id = ? AND state IN ('success', 'failed') AND run_type != 'test' "
        "ORDER BY key DESC LIMIT ?"
    )
    return [state for (state,) in store.sql(query, (dag_id, count))]


def add_sla_miss(store: Store, key: int, task_id: str) -> bool:
    """Whether the miss is new."""
    return bool(store.sql("INSERT OR IGNORE INTO sla_misses VALUES (?, ?) RETURNING 1", (key, task_id)))


# Asset events


def latest_event(store: Store) -> int:
    return int(store.sql(f"SELECT {_LATEST_EVENT}")[0][0])


def add_event(store: Store, keys: Collection[str], event: Mapping[str, Any]) -> None:
    with store.transaction():
        number = latest_event(store) + 1
        for key in keys:
            store.sql("INSERT INTO asset_events VALUES (?, ?, ?)", (number, key, json.dumps({**event, "id": number})))


def events(store: Store, key: str, after: int = 0, latest: int = -1) -> list[dict[str, Any]]:
    """The events filed under a key, or only the `latest` few, the oldest first."""
    query = "SELECT event FROM asset_events WHERE key = ? AND id > ? ORDER BY id DESC LIMIT ?"
    return [json.loads(text) for (text,) in reversed(store.sql(query, (key, after, latest)))]


def use_events(store: Store, dag_id: str, last_event: int) -> None:
    store.sql("UPDATE scheduled_dags SET last_event = ? WHERE dag_id = ?", (last_event, dag_id))


# Which scheduler is in charge


def take_charge(store: Store, folder: str) -> TextIO | None:
    """Become the store's one active scheduler, for as long as the file returned is open. None if there is one."""
    file = (store.home / _LOCK).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    file.truncate(0)
    file.write(folder)
    file.flush()
    return file


def folder_in_charge(store: Store) -> str | None:
    """The folder of the active scheduler, if there is one."""
    try:
        with (store.home / _LOCK).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read() or None
    except FileNotFoundError:
        pass
    return None

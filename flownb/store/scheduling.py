"""What the scheduler keeps in the store. Commands and the dashboard steer it only by writing here."""

from __future__ import annotations

import fcntl
import json
import time
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple, TextIO
from zoneinfo import ZoneInfo

from flownb.model import dates
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import PLAIN, RunRecord, RunSetup
from flownb.model.states import DagRunState, DagRunType
from flownb.model.timetables.base import DataInterval
from flownb.store import asset_events, rows
from flownb.store.database import Store
from flownb.store.files import open_private

_LOCK = "scheduler.lock"


class Progress(NamedTuple):
    """How far a DAG has been scheduled: the interval of its last scheduled run, and the last asset event it used."""

    paused: bool
    last: DataInterval | None
    last_event: int
    source: str
    #: Who chose to pause it. None while it is paused only because it is new.
    paused_by: str | None


class Unfinished(NamedTuple):
    key: int
    dag_id: str
    state: str
    #: None for a triggered run that has not started. It takes the redirects of the scheduler that starts it.
    visibility: str | None


# DAGs


def register(store: Store, dag_id: str, file: str, source: str, summary: Mapping[str, Any]) -> None:
    """Record a DAG that a file defines. A new one is paused."""
    store.sql(
        "INSERT INTO scheduled_dags (dag_id, file, source, summary, paused, last_event) VALUES (?, ?, ?, ?, 1, 0) "
        "ON CONFLICT (dag_id) DO UPDATE SET file = excluded.file, source = excluded.source, summary = excluded.summary",
        (dag_id, file, source, json.dumps(summary)),
    )


def retire(store: Store, dag_id: str) -> None:
    """No file defines the DAG now. Its progress is kept for when one does again."""
    store.sql("UPDATE scheduled_dags SET file = NULL, next_run = NULL WHERE dag_id = ?", (dag_id,))


def files(store: Store) -> dict[str, str]:
    return dict(store.sql("SELECT dag_id, file FROM scheduled_dags WHERE file IS NOT NULL"))


def summary_text(store: Store, dag_id: str) -> str | None:
    return next((text for (text,) in store.sql("SELECT summary FROM scheduled_dags WHERE dag_id = ?", (dag_id,))), None)


def summary(store: Store, dag_id: str) -> dict[str, Any] | None:
    """What `views.state.summary` made of the DAG when a scheduler last loaded it."""
    text = summary_text(store, dag_id)
    return json.loads(text) if text else None


def progress(store: Store, dag_id: str | None = None, setup: RunSetup = PLAIN) -> dict[str, Progress]:
    """A scheduler with redirects goes on from the real progress and keeps its own, so it uses up no real date."""
    query = f"""
        SELECT dag_id, paused, iif(own.last_end ISNULL, dag.last_start, own.last_start),
            coalesce(own.last_end, dag.last_end), max(dag.last_event, coalesce(own.last_event, 0)), source, paused_by
        FROM scheduled_dags AS dag LEFT JOIN (SELECT * FROM rehearsed_progress WHERE visibility = ?) AS own
        USING (dag_id) {"WHERE dag_id = ?" if dag_id else ""}
    """
    found = store.sql(query, (setup.visibility, dag_id) if dag_id else (setup.visibility,))
    return {
        name: Progress(bool(paused), None if end is None else DataInterval(*map(rows.instant, (start, end))), *rest)
        for name, paused, start, end, *rest in found
    }


def require(store: Store, dag_id: str) -> Progress:
    """The progress of a DAG that is in the scheduler's folder; else an error that says so."""
    if not store.sql("SELECT 1 FROM scheduled_dags WHERE dag_id = ? AND file IS NOT NULL", (dag_id,)):
        if error := import_errors(store).get((summary(store, dag_id) or {}).get("file", "")):
            raise FlownbError(f"{dag_id} can't run until its file is put right: {error}")
        hint = suggest(dag_id, files(store)) or " Start `flownb scheduler FOLDER` on the folder that defines it."
        broken = " Some files did not load: see `flownb dags`." if import_errors(store) else ""
        raise FlownbError(f"The scheduler knows no DAG {dag_id!r}.{hint}{broken}")
    return progress(store, dag_id)[dag_id]


def set_paused(store: Store, dag_id: str, paused: bool, by: str) -> None:
    """Pause or unpause. As on Airflow, updates of assets that were made during a pause trigger nothing."""
    with store.transaction():
        if require(store, dag_id).paused != paused:
            use_events(store, dag_id, asset_events.latest_id(store), PLAIN)
        query = "UPDATE scheduled_dags SET paused = ?, paused_by = ? WHERE dag_id = ?"
        store.sql(query, (paused, by if paused else None, dag_id))


def advance(store: Store, dag_id: str, last: DataInterval, setup: RunSetup) -> None:
    _set_progress(store, dag_id, setup, "last_start = ?, last_end = ?", *map(rows.micros, last))


def use_events(store: Store, dag_id: str, last_event: int, setup: RunSetup) -> None:
    _set_progress(store, dag_id, setup, "last_event = ?", last_event)


def _set_progress(store: Store, dag_id: str, setup: RunSetup, changes: str, *values: object) -> None:
    if not setup.is_rehearsal:
        store.sql(f"UPDATE scheduled_dags SET {changes} WHERE dag_id = ?", (*values, dag_id))
        return
    own = (dag_id, setup.visibility)
    store.sql("INSERT OR IGNORE INTO rehearsed_progress (dag_id, visibility, last_event) VALUES (?, ?, 0)", own)
    store.sql(f"UPDATE rehearsed_progress SET {changes} WHERE dag_id = ? AND visibility = ?", (*values, *own))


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


def enqueue(store: Store, run: RunRecord, is_rerun: bool = False) -> None:
    """Hand a run, new or stored, to the scheduler. A rerun is late by choice, so it misses no SLA."""
    with store.transaction():
        run.state = DagRunState.QUEUED
        store.save_run(run) if run.key else store.add_run(run)
        store.sql("INSERT OR REPLACE INTO scheduled_runs (run, rerun) VALUES (?, ?)", (run.key, is_rerun))


def manual_record(store: Store, dag_id: str, logical_date: datetime | None, conf: dict[str, Any]) -> RunRecord:
    """A triggered run, not stored yet. Its interval is filled in when it starts, since that takes the DAG's code."""
    source = require(store, dag_id).source
    dialect, now = (summary(store, dag_id) or {})["dialect"], dates.now()
    when = (logical_date, None, None, logical_date or now)
    return RunRecord(dag_id, DagRunType.MANUAL, *when, conf, dialect=dialect, source=source)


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


def noted_run(store: Store, dag_id: str, note: str) -> str | None:
    """The id of the latest run that has this as its first note, unless that run has failed."""
    query = """
        SELECT run_id, state FROM runs JOIN scheduled_dags USING (dag_id, source)
        WHERE dag_id = ? AND json_extract(notes, '$[0]') = ? ORDER BY key DESC
    """
    run_id, state = next(iter(store.sql(query, (dag_id, note))), (None, None))
    return None if state == DagRunState.FAILED else run_id


def owns(store: Store, key: int) -> bool:
    return bool(store.sql("SELECT 1 FROM scheduled_runs WHERE run = ?", (key,)))


def is_rerun(store: Store, key: int) -> bool:
    return bool(store.sql("SELECT 1 FROM scheduled_runs WHERE run = ? AND rerun", (key,)))


def is_cancelled(store: Store, key: int) -> bool:
    return bool(store.sql("SELECT 1 FROM scheduled_runs WHERE run = ? AND cancelled", (key,)))


def unfinished(store: Store) -> list[Unfinished]:
    """The runs that the scheduler has taken on and not let go, the longest due first."""
    store.mark_orphans()
    query = """
        SELECT run, dag_id, state,
            iif(run_type = 'manual' AND visibility = '' AND start ISNULL AND NOT rerun, NULL, visibility)
        FROM scheduled_runs LEFT JOIN runs ON key = run ORDER BY run_after, run
    """
    return [Unfinished(*row) for row in store.sql(query)]


def let_go(store: Store, key: int) -> None:
    store.sql("DELETE FROM scheduled_runs WHERE run = ?", (key,))


def cancel(store: Store, dag_id: str, run_id: str | None = None) -> list[str]:
    """Fail one of the scheduler's unfinished runs of a DAG, or all. Returns their ids."""
    cancelled = []
    with store.transaction():
        for key, owner, state, _ in unfinished(store):
            run = store.run_by_key(key) if owner == dag_id and state not in ("success", "failed") else None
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


def latest_outcomes(store: Store, run: RunRecord, count: int) -> list[str]:
    """The states of the latest real runs that have ended, of this run's DAG and source."""
    query = """
        SELECT state FROM runs WHERE dag_id = ? AND source = ? AND visibility = '' AND run_type != 'test'
        AND state IN ('success', 'failed') ORDER BY key DESC LIMIT ?
    """
    return [state for (state,) in store.sql(query, (run.dag_id, run.source, count))]


def add_sla_miss(store: Store, run: RunRecord, task_id: str, note: str) -> bool:
    """Whether the miss is new. Its note is stored at once, since the run may go on for long."""
    with store.transaction():
        is_new = bool(store.sql("INSERT OR IGNORE INTO sla_misses VALUES (?, ?) RETURNING 1", (run.key, task_id)))
        if is_new:
            run.notes.append(note)
            store.sql("UPDATE runs SET notes = ? WHERE key = ?", (json.dumps(run.notes), run.key))
    return is_new


# Which scheduler is in charge


def take_charge(store: Store, folder: str) -> TextIO | None:
    """Become the store's one active scheduler, for as long as the file returned is open. None if there is one."""
    file = open(open_private(store.home / _LOCK, store.home), "w")  # noqa: SIM115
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

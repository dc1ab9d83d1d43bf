"""Bringing a store of an earlier format to the present one.

The caller holds one write transaction around all of it, so a kill leaves the old store whole, and a second process
waits and then finds the work done.
"""

from __future__ import annotations

import sqlite3
from itertools import groupby

from flownb.model.records import RunSetup
from flownb.store import rows
from flownb.store.sqlite import schema

_RUN_COLUMNS_1 = (
    "key, dag_id, run_id, run_type, logical_date, data_interval_start, data_interval_end, run_after, conf, dialect, "
    "asset_events, state, start, end, notes, owner"
)


def _from_1(db: sqlite3.Connection) -> None:
    before = [
        "ALTER TABLE tasks ADD sequence INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE asset_events ADD visibility TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE scheduled_dags ADD source TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE scheduled_dags ADD paused_by TEXT",
        "ALTER TABLE scheduled_runs ADD rerun INTEGER NOT NULL DEFAULT 0",
        # The table is made anew, since SQLite can't drop its rule that run ids are unique.
        *(f"DROP INDEX {name}" for name in ("runs_by_dag", "runs_by_date", "runs_unfinished")),
        "ALTER TABLE runs RENAME TO runs_1",
    ]
    after = [
        "UPDATE sqlite_sequence SET name = 'runs' WHERE name = 'runs_1'",  # The keys of deleted runs stay used.
        f"INSERT INTO runs ({_RUN_COLUMNS_1}) SELECT {_RUN_COLUMNS_1} FROM runs_1",
        "DROP TABLE runs_1",
        "INSERT INTO sources SELECT DISTINCT dag_id, '', NULL FROM runs",
        "INSERT OR IGNORE INTO dag_changes (dag_id) SELECT dag_id FROM scheduled_dags",
    ]
    for statement in (*before, *schema.NEW_IN_2, *after):
        db.execute(statement)
    _mark_mocked_runs(db)


def _mark_mocked_runs(db: sqlite3.Connection) -> None:
    """Format 1 shows which tasks were mocked, but not with what, so resuming one that must run again asks for that."""
    query = "SELECT DISTINCT run, task_id FROM tasks WHERE json_extract(more, '$.origin') = 'mocked' ORDER BY run"
    for key, mocked in groupby(db.execute(query).fetchall(), key=lambda row: row[0]):
        setup = RunSetup(mocks={task_id: None for _, task_id in mocked})
        values = (rows.setup_text(setup), setup.visibility, key)
        db.execute("UPDATE runs SET setup = ?, visibility = ? WHERE key = ?", values)
    db.execute(
        "UPDATE asset_events SET visibility = coalesce((SELECT visibility FROM runs WHERE"
        " dag_id = json_extract(event, '$.source[0]') AND run_id = json_extract(event, '$.source[1]')), '')"
    )


#: By the format that each starts from.
_STEPS = {1: _from_1}


def migrate(db: sqlite3.Connection, version: int) -> None:
    for step in range(version, schema.VERSION):
        _STEPS[step](db)

"""The store's tables and their format version. `migrations` brings an older store to these."""

#: Kept in SQLite's `user_version`. A change to a table or to the encoding of XComs raises it and adds a migration.
VERSION = 2

_NOTE_CHANGE = (
    "INSERT INTO dag_changes (dag_id) VALUES ({row}.dag_id)"
    " ON CONFLICT (dag_id) DO UPDATE SET id = (SELECT max(id) + 1 FROM dag_changes)"
)


def _trigger(table: str, event: str) -> str:
    """Tests of single tasks are left out, so that the edit loop pays nothing for it."""
    row = "OLD" if event == "DELETE" else "NEW"
    when = f"WHEN {row}.run_type != 'test' " if table == "runs" else ""
    body = _NOTE_CHANGE.format(row=row)
    return f"CREATE TRIGGER {table}_{event.lower()} AFTER {event} ON {table} {when}BEGIN {body}; END"


# Dates are microseconds since the epoch, so that they compare exactly; start and end are seconds.
# These are the same as in format 1.
SINCE_1 = [
    "CREATE TABLE pools (name TEXT PRIMARY KEY, slots INTEGER NOT NULL, description TEXT NOT NULL)",
    "CREATE TABLE import_errors (file TEXT PRIMARY KEY, message TEXT NOT NULL)",
    "CREATE TABLE sla_misses (run INTEGER, task_id TEXT, PRIMARY KEY (run, task_id)) WITHOUT ROWID",
]

# These gained their last columns in format 2.
EXTENDED_IN_2 = [
    # One row holds all of a task instance and has no other index, so that storing it writes one page.
    # `more` is a JSON object of the fields of `TaskRecord` that few tasks have.
    """CREATE TABLE tasks (
        run INTEGER NOT NULL,
        task_id TEXT NOT NULL,
        map_index INTEGER NOT NULL,
        operator TEXT NOT NULL,
        state TEXT,
        try_number INTEGER NOT NULL,
        start REAL,
        end REAL,
        fingerprint TEXT,
        output TEXT,
        log TEXT NOT NULL,
        more TEXT,
        sequence INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (run, task_id, map_index)
    ) WITHOUT ROWID""",
    """CREATE TABLE asset_events (
        id INTEGER,
        key TEXT,
        event TEXT NOT NULL,
        visibility TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (key, id)
    ) WITHOUT ROWID""",
    "CREATE INDEX asset_events_in_order ON asset_events (id)",
    # The scheduler's: see `scheduling`.
    """CREATE TABLE scheduled_dags (
        dag_id TEXT PRIMARY KEY,
        file TEXT,
        summary TEXT NOT NULL,
        paused INTEGER NOT NULL,
        last_start INTEGER,
        last_end INTEGER,
        next_run INTEGER,
        last_event INTEGER NOT NULL,
        source TEXT NOT NULL DEFAULT '',
        paused_by TEXT
    )""",
    """CREATE TABLE scheduled_runs (
        run INTEGER PRIMARY KEY,
        cancelled INTEGER NOT NULL DEFAULT 0,
        rerun INTEGER NOT NULL DEFAULT 0
    )""",
]

NEW_IN_2 = [
    # `setup` is a `RunSetup` as JSON, and `visibility` is what follows from it. Runs that can't see each other may
    # share a `run_id`.
    """CREATE TABLE runs (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        dag_id TEXT NOT NULL,
        run_id TEXT NOT NULL,
        run_type TEXT NOT NULL,
        logical_date INTEGER,
        data_interval_start INTEGER,
        data_interval_end INTEGER,
        run_after INTEGER NOT NULL,
        conf TEXT NOT NULL,
        dialect INTEGER NOT NULL,
        asset_events TEXT NOT NULL,
        state TEXT NOT NULL,
        start REAL,
        end REAL,
        notes TEXT NOT NULL,
        owner INTEGER,
        source TEXT NOT NULL DEFAULT '',
        setup TEXT,
        visibility TEXT NOT NULL DEFAULT '',
        sequence INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX runs_by_dag ON runs (dag_id)",
    "CREATE INDEX runs_by_id ON runs (dag_id, run_id)",
    "CREATE INDEX runs_by_date ON runs (dag_id, logical_date)",
    "CREATE INDEX runs_unfinished ON runs (state) WHERE state IN ('queued', 'running')",
    "CREATE INDEX runs_failed ON runs (dag_id) WHERE state = 'failed'",
    # Rises whenever a run is stored. Runs and task instances note its value, which orders them whatever the clock does.
    "CREATE TABLE counter (value INTEGER NOT NULL)",
    "INSERT INTO counter VALUES (0)",
    # The sources that have runs of a DAG, and those that had until their file moved: see `sources`.
    "CREATE TABLE sources (dag_id TEXT, source TEXT, moved_to TEXT, PRIMARY KEY (dag_id, source)) WITHOUT ROWID",
    # What is remembered of runs that were deleted: see `cleaning`.
    """CREATE TABLE pruned_runs (
        key INTEGER PRIMARY KEY,
        dag_id TEXT NOT NULL,
        source TEXT NOT NULL,
        visibility TEXT NOT NULL,
        pulled INTEGER NOT NULL,
        run_id TEXT NOT NULL,
        run_type TEXT NOT NULL,
        logical_date INTEGER,
        data_interval_start INTEGER,
        data_interval_end INTEGER,
        conf_digest TEXT NOT NULL,
        state TEXT NOT NULL,
        start REAL,
        sequence INTEGER NOT NULL
    )""",
    "CREATE INDEX pruned_runs_by_date ON pruned_runs (dag_id, logical_date)",
    # How far a scheduler with redirects has got, so that it does not use up the real one's dates and asset updates.
    """CREATE TABLE rehearsed_progress (
        dag_id TEXT,
        visibility TEXT,
        last_start INTEGER,
        last_end INTEGER,
        last_event INTEGER NOT NULL,
        PRIMARY KEY (dag_id, visibility)
    ) WITHOUT ROWID""",
    # The dashboard's.
    """CREATE TABLE users (
        name TEXT PRIMARY KEY COLLATE NOCASE,
        role TEXT NOT NULL,
        groups TEXT NOT NULL,
        password_hash TEXT NOT NULL
    )""",
    """CREATE TABLE audit (
        id INTEGER PRIMARY KEY,
        at REAL NOT NULL,
        user TEXT NOT NULL,
        action TEXT NOT NULL,
        dag_id TEXT,
        detail TEXT NOT NULL
    )""",
    # A DAG's `id` rises whenever its runs or its schedule change, so that a list of DAGs rereads only those.
    "CREATE TABLE dag_changes (id INTEGER PRIMARY KEY, dag_id TEXT NOT NULL UNIQUE)",
    *(_trigger("runs", event) for event in ("INSERT", "UPDATE", "DELETE")),
    *(_trigger("scheduled_dags", event) for event in ("INSERT", "UPDATE")),
]

TABLES = [*SINCE_1, *EXTENDED_IN_2, *NEW_IN_2]

"""The store's tables and their format version."""

#: Kept in SQLite's `user_version`. A change to a table or to the encoding of XComs raises it and adds a migration.
VERSION = 1

# Dates are microseconds since the epoch, so that they compare exactly; start and end are seconds.
TABLES = [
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
        UNIQUE (dag_id, run_id)
    )""",
    "CREATE INDEX runs_by_dag ON runs (dag_id)",
    "CREATE INDEX runs_by_date ON runs (dag_id, logical_date)",
    "CREATE INDEX runs_unfinished ON runs (state) WHERE state IN ('queued', 'running')",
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
        PRIMARY KEY (run, task_id, map_index)
    ) WITHOUT ROWID""",
    "CREATE TABLE pools (name TEXT PRIMARY KEY, slots INTEGER NOT NULL, description TEXT NOT NULL)",
    # The scheduler's: see `scheduling`.
    """CREATE TABLE scheduled_dags (
        dag_id TEXT PRIMARY KEY,
        file TEXT,
        summary TEXT NOT NULL,
        paused INTEGER NOT NULL,
        last_start INTEGER,
        last_end INTEGER,
        next_run INTEGER,
        last_event INTEGER NOT NULL
    )""",
    "CREATE TABLE scheduled_runs (run INTEGER PRIMARY KEY, cancelled INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE import_errors (file TEXT PRIMARY KEY, message TEXT NOT NULL)",
    "CREATE TABLE sla_misses (run INTEGER, task_id TEXT, PRIMARY KEY (run, task_id)) WITHOUT ROWID",
    "CREATE TABLE asset_events (id INTEGER, key TEXT, event TEXT NOT NULL, PRIMARY KEY (key, id)) WITHOUT ROWID",
    "CREATE INDEX asset_events_in_order ON asset_events (id)",
]

"""Everything that flownb keeps between processes, and all of its SQL.

`database.Store` holds runs and task instances in SQLite, and `files` holds the values and logs that are too big for a
row. Start at `sqlite.schema`, then `database`. The other modules each serve one subject: `sources` says which file a
run belongs to, `results` finds a task's latest result, `cleaning` deletes old runs, and `xcom` encodes values.
"""

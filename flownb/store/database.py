"""The store's runs and task instances, and `open_store`."""

from __future__ import annotations

import json
import os
import threading
import weakref
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path

from flownb import project
from flownb.model.dialect import DIALECTS
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, RunSetup, TaskRecord, TaskSummary
from flownb.model.states import DagRunState, DagRunType
from flownb.store import rows
from flownb.store.sqlite.connection import FILE, Connection

_COUNT = "UPDATE counter SET value = value + 1"
_COUNTER = "(SELECT value FROM counter)"
_SAVE_TASK = f"INSERT OR REPLACE INTO tasks VALUES {rows.TASK_VALUES}"
_SAVE_TWO = f"{_SAVE_TASK}, {rows.STARTED_VALUES}"


class Store(Connection):
    """One project's state. Get it with `open_store()`."""

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        #: The real path of the folder that holds `home`, ending in a slash. Sources are named from there.
        self.base = os.path.join(os.path.realpath(home.parent), "")
        #: Frames, long values and long logs.
        self.files = home / "files"
        #: Runs of this process that ended without being able to say so.
        self.abandoned: set[int] = set()
        #: Runs that this process added, but for tests of single tasks.
        self.made_here: set[int] = set()
        #: When `usage.reminder` last measured it, and the bytes that it found.
        self.last_size: tuple[float, int] = (0, 0)

    # Runs

    def add_run(self, run: RunRecord) -> None:
        """Store a new run, and fill in its `key` and, if empty, its `run_id`. An id that is taken is refused."""
        with self.transaction():
            if not run.run_id:
                run.run_id = self._free_run_id(run)
            elif any(map(run.has_same_history, self.runs(run.dag_id, run_id=run.run_id, tests=True))):
                raise FlownbError(f"{run.dag_id} already has a run {run.run_id!r}.")
            row = (*rows.run_row(run), run.setup.visibility, self.owner.token)
            self.sql(_COUNT)
            columns = f"{rows.RUN_COLUMNS}, visibility, owner, sequence"
            self.sql(f"INSERT INTO runs ({columns}) VALUES ({'?, ' * len(row)}{_COUNTER})", row)
            run.key = self.sql("SELECT last_insert_rowid()")[0][0]
            self.sql(
                "INSERT INTO sources VALUES (?, ?, NULL)"
                " ON CONFLICT DO UPDATE SET moved_to = NULL WHERE moved_to NOTNULL",
                (run.dag_id, run.source),
            )
        if run.run_type is not DagRunType.TEST:
            self.made_here.add(run.key)

    def _free_run_id(self, run: RunRecord) -> str:
        moment = run.logical_date if DIALECTS[run.dialect].execution_date and run.logical_date else run.run_after
        name = f"{run.run_type}__{moment.isoformat()}"
        if not self.sql("SELECT 1 FROM runs WHERE dag_id = ? AND run_id = ?", (run.dag_id, name)):
            return name
        return f"{name}__{self.sql('SELECT seq + 1 FROM sqlite_sequence WHERE name = ?', ('runs',))[0][0]}"

    def claim_run(self, run: RunRecord) -> None:
        """`save_run`, unless another live process has begun to run it meanwhile."""
        with self.transaction():
            for (owner,) in self.sql("SELECT owner FROM runs WHERE key = ? AND state = 'running'", (run.key,)):
                if owner != self.owner.token and self.owner.is_alive(owner):
                    raise FlownbError(f"Another process is running {run.run_id} of {run.dag_id}.")
            self.save_run(run)

    def save_run(self, run: RunRecord) -> None:
        """Store a run's state, times, notes and setup, with this process as its owner."""
        changes = "state = ?, start = ?, end = ?, notes = ?, setup = ?, visibility = ?, owner = ?"
        values = (run.state.value, run.start, run.end, rows.as_json(run.notes), rows.setup_text(run.setup))
        with self.transaction():
            self.sql(_COUNT)
            more = (run.setup.visibility, self.owner.token, run.key)
            self.sql(f"UPDATE runs SET {changes}, sequence = {_COUNTER} WHERE key = ?", (*values, *more))
        self.abandoned.discard(run.key)

    def run(self, dag_id: str, run_id: str) -> RunRecord | None:
        """The newest of that id, whatever its source and however it was made."""
        return next(iter(self.runs(dag_id, run_id=run_id, tests=True, limit=1)), None)

    def run_by_key(self, key: int) -> RunRecord | None:
        return next(iter(self.runs(key=key, tests=True)), None)

    def is_newest_pulled(self, dag_id: str, source: str) -> bool:
        """Whether the newest run or test is, or is on, a pulled run. Every test asks, so this reads no record."""
        query = (
            "SELECT json_extract(setup, '$.pulled_from') FROM runs WHERE dag_id = ? AND source = ? ORDER BY key DESC"
        )
        return any(address for (address,) in self.sql(f"{query} LIMIT 1", (dag_id, source)))

    def counter(self) -> int:
        """It goes up whenever any process stores a run or a test."""
        return int(self.sql(f"SELECT {_COUNTER}")[0][0])

    def has_changed(self, ended: RunRecord) -> bool:
        """Whether a run has been cleared or resumed since this record of its end."""
        return bool(self.sql("SELECT 1 FROM runs WHERE key = ? AND end IS NOT ?", (ended.key, ended.end)))

    def runs(
        self,
        dag_id: str | None = None,
        *,
        source: str | None = None,
        seen_by: RunSetup | None = None,
        key: int | None = None,
        run_id: str | None = None,
        logical_date: datetime | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        state: str | None = None,
        tests: bool = False,
        limit: int = -1,
    ) -> list[RunRecord]:
        """Runs, the newest first; with `before`, those of earlier logical dates, the latest date first.

        Whatever asks on behalf of a run gives the DAG's `source`, and that run's setup as `seen_by`. The one-task runs
        of `test_task` are left out unless `tests`.
        """
        self.mark_orphans()
        conditions = {
            "dag_id = ?": dag_id,
            "source = ?": source,
            "key = ?": key,
            "run_id = ?": run_id,
            "logical_date = ?": rows.micros(logical_date),
            "logical_date >= ?": rows.micros(since),
            "logical_date < ?": rows.micros(before),
            "state = ?": state and str(state),
            "run_type != ?": None if tests else DagRunType.TEST.value,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        where = " AND ".join([*given, "visibility IN (?, ?, ?)" if seen_by else "1"])
        order = "logical_date DESC, key DESC" if before else "key DESC"
        query = f"SELECT key, {rows.RUN_COLUMNS} FROM runs WHERE {where} ORDER BY {order} LIMIT ?"
        values = (*given.values(), *(seen_by.sees if seen_by else ()), limit)
        return [rows.run_from(row) for row in self.sql(query, values)]

    def has_run_before(self, run: RunRecord, task_id: str) -> bool:
        """Whether an earlier date that `run` sees has an instance of the task."""
        query = (
            "SELECT 1 FROM runs JOIN tasks ON run = key WHERE dag_id = ? AND source = ? AND visibility IN (?, ?, ?)"
            " AND logical_date < ? AND run_type != 'test' AND task_id = ? LIMIT 1"
        )
        return bool(self.sql(query, (run.dag_id, run.source, *run.setup.sees, rows.micros(run.logical_date), task_id)))

    def is_running(self, key: int, owner: int) -> bool:
        """For a run that is stored as running: whether it really is."""
        return key not in self.abandoned and self.owner.is_alive(owner)

    def mark_orphans(self) -> None:
        """Record that the runs of dead processes were interrupted."""
        query = "SELECT key, owner FROM runs WHERE state IN ('queued', 'running') AND state = 'running'"
        for key, owner in self.sql(query):
            if not self.is_running(key, owner):
                with self.transaction():
                    values = (DagRunState.INTERRUPTED.value, key, owner)
                    self.sql("UPDATE runs SET state = ? WHERE key = ? AND owner = ? AND state = 'running'", values)
                    if self.sql("SELECT changes()")[0][0]:
                        self.sql("UPDATE tasks SET state = NULL WHERE run = ? AND state = 'running'", (key,))

    # Task instances

    def save_tasks(self, run: int, tasks: Collection[TaskRecord]) -> None:
        """Store task instances in one commit."""
        if len(tasks) == 2:
            # The usual case, one task ended and the next started, needs no BEGIN and COMMIT of its own.
            ended, started = tasks
            if row := rows.started_row(started):
                self.sql(_SAVE_TWO, rows.task_row(run, ended) + row)
                return
        if len(tasks) == 1:
            self.sql(_SAVE_TASK, rows.task_row(run, *tasks))
        elif tasks:
            with self.transaction():
                for task in tasks:
                    self.sql(_SAVE_TASK, rows.task_row(run, task))

    def save_log(self, run: int, task: TaskRecord) -> None:
        """Store a running instance's log so far, or the name of the file that now holds it."""
        more = "iif(?2 IS NULL, more, json_set(coalesce(more, '{}'), '$.log_file', ?2))"
        query = f"UPDATE tasks SET log = ?1, more = {more} WHERE run = ?3 AND task_id = ?4 AND map_index = ?5"
        self.sql(query, (task.log, task.log_file, run, task.task_id, task.map_index))

    def replace_tasks(self, run: int, tasks: Collection[TaskRecord]) -> None:
        with self.transaction():
            self.sql("DELETE FROM tasks WHERE run = ?", (run,))
            self.save_tasks(run, tasks)

    def drop_placeholder(self, run: int, task_id: str) -> None:
        """Forget the one instance that stood for a mapped task until it was expanded."""
        self.sql("DELETE FROM tasks WHERE run = ? AND task_id = ? AND map_index = -1", (run, task_id))

    def tasks(self, run: int, task_ids: Iterable[str] | None = None) -> list[TaskRecord]:
        """A run's task instances, by id and map index."""
        if task_ids is None:
            found = self.sql("SELECT * FROM tasks WHERE run = ?", (run,))
        else:
            query = "SELECT * FROM tasks WHERE run = ? AND task_id IN (SELECT value FROM json_each(?))"
            found = self.sql(query, (run, json.dumps(list(task_ids))))
        return [rows.task_from(row) for row in found]

    def states(self, run: int) -> list[TaskSummary]:
        return list(
            map(
                TaskSummary._make, self.sql(f"SELECT {', '.join(TaskSummary._fields)} FROM tasks WHERE run = ?", (run,))
            )
        )

    def log(self, task: TaskRecord, tail: int | None = None) -> str:
        """The log of all a task instance's tries so far, or about its last `tail` characters."""
        if not task.log_file:
            return task.log[-tail:] if tail else task.log
        if not (self.files / task.log_file).exists():
            return f"[flownb] The log's file is missing: {self.files / task.log_file}\n"
        with open(self.files / task.log_file, "rb") as file:
            if tail:
                file.seek(max(0, file.seek(0, os.SEEK_END) - tail))
            return file.read().decode(errors="replace")


#: A process must have one `Store` for a folder, since closing a second would drop the first one's file locks.
_open: weakref.WeakValueDictionary[Path, Store] = weakref.WeakValueDictionary()
_latest: list[Store] = []  # Keeps the store in use open between runs.
_opening = threading.Lock()


def existing_store() -> Store | None:
    """The store of the current project, if it has one."""
    return open_store() if os.path.exists(f"{project.home()}/{FILE}") else None


def open_store() -> Store:
    """The store of the current project, created on first use."""
    with _opening:
        store = _open.get(project.home())
        if store is None or not store.is_current():
            store = _open[project.home()] = Store(project.make_home())
        _latest[:] = [store]
        return store

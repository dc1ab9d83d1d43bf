"""The objects in a context that look things up: `dag_run`, `var` and `conn`."""

from __future__ import annotations

import copy
from collections.abc import Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from flownb.model import dates
from flownb.model.dialect import ONLY_IN_2, lacking_in_3
from flownb.model.errors import AirflowNotFoundException
from flownb.model.params import NOTSET
from flownb.model.records import RunRecord, TaskSummary
from flownb.model.runtime import Host
from flownb.model.states import DagRunType
from flownb.operators.variable import Variable

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def instant(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class TaskInstanceView:
    """Another task instance, as a running task can see it."""

    log_url = ""

    def __init__(self, run: RunRecord, summary: TaskSummary) -> None:
        self.dag_id, self.run_id, self.logical_date = run.dag_id, run.run_id, run.logical_date
        self.execution_date = run.logical_date
        self.task_id, self.map_index, self.state, self.try_number, start, end = summary
        self.start_date, self.end_date = instant(start), instant(end)
        self.duration = end - start if start and end else None

    def current_state(self) -> str | None:
        return self.state

    def __repr__(self) -> str:
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id} [{self.state}]>"


class DagRunView:
    """`dag_run`. As on Airflow, its dates are plain datetimes, where the context's are pendulum's."""

    clear_number = 0
    note = triggering_user_name = None

    def __init__(self, record: RunRecord, host: Host, dag: Workflow) -> None:
        self._record = record
        self._host = host
        self.dag = dag
        self.dag_id = record.dag_id
        self.run_id = record.run_id
        self.id = record.key
        self.run_type = record.run_type
        self.state = record.state
        self.conf = copy.deepcopy(record.conf)
        if dag.dialect.database_models:
            self.external_trigger = record.run_type is DagRunType.MANUAL
            self.is_backfill = record.run_type is DagRunType.BACKFILL_JOB
            self.execution_date = dates.utc(record.logical_date)
            self.get_state = lambda: self.state

    def __getattr__(self, name: str) -> Any:
        if name in ("logical_date", "data_interval_start", "data_interval_end", "run_after"):
            return dates.utc(getattr(self._record, name))
        if name in ("start_date", "end_date"):
            return instant(getattr(self._record, name.removesuffix("_date")))
        is_older = name in ONLY_IN_2["dag_run"]
        raise AttributeError(lacking_in_3("dag_run", name) if is_older else f"dag_run has no {name!r}.")

    def get_dag(self) -> Workflow:
        return self.dag

    def get_task_instances(self, state: str | Collection[str | None] | None = None) -> list[TaskInstanceView]:
        if not self.dag.dialect.database_models:
            raise AttributeError("In Airflow 3, dag_run can't list task instances. Use ti.get_task_states().")
        wanted = [state] if isinstance(state, str) else state
        found = self._host.states(self._record.key)
        return [TaskInstanceView(self._record, other) for other in found if wanted is None or other.state in wanted]

    def get_task_instance(self, task_id: str, map_index: int = -1) -> TaskInstanceView | None:
        found = (other for other in self.get_task_instances() if other.task_id == task_id)
        return next((other for other in found if other.map_index == map_index), None)

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id}: {self.run_id}>"


class Variables:
    """`var.value` and `var.json`."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def get(self, key: str, default: Any = NOTSET) -> Any:
        return Variable.get(key, default, deserialize_json=self._as_json)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__"):
            raise AttributeError(key)
        return self.get(key)


class Connections:
    """`conn`."""

    def get(self, conn_id: str, default_conn: Any = None) -> Any:
        try:
            return getattr(self, conn_id)
        except AirflowNotFoundException:
            return default_conn

    def __getattr__(self, conn_id: str) -> Any:
        if conn_id.startswith("__"):
            raise AttributeError(conn_id)
        from flownb.providers.connection import BaseHook

        return BaseHook.get_connection(conn_id)

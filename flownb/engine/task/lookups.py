"""What `ti` can find out about other runs and their task instances."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from flownb.engine.task.accessors import TaskInstanceView
from flownb.model.dates import utc
from flownb.model.errors import AirflowNotFoundException
from flownb.model.records import latest_of_each_date

if TYPE_CHECKING:
    from flownb.engine.protocols import Job
    from flownb.model.records import RunRecord, TaskSummary
    from flownb.model.runtime import Host


class Lookups:
    """A task that uses any of these is never reused, since the answer may have changed."""

    job: Job
    host: Host
    use: Callable[[str, object], None]

    def get_dagrun_state(self, dag_id: str, run_id: str) -> str:
        for run in self._runs(dag_id, None, [run_id]):
            return str(run.state)
        raise AirflowNotFoundException(f"{dag_id} has no run {run_id!r}.")

    def get_dr_count(
        self,
        dag_id: str,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: Collection[str] | None = None,
    ) -> int:
        return sum(not states or run.state in states for run in self._runs(dag_id, logical_dates, run_ids))

    def get_ti_count(
        self,
        dag_id: str,
        map_index: int | None = None,
        task_ids: Collection[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
        states: Collection[str] | None = None,
    ) -> int:
        found = self._instances(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids)
        return sum(not states or (each.state or "null") in states for _, each in found)

    def get_task_states(
        self,
        dag_id: str,
        map_index: int | None = None,
        task_ids: Collection[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: Iterable[str] | None = None,
    ) -> dict[str, dict[str, str | None]]:
        """States by run id, then by task id, which for a mapped instance ends in `_INDEX`."""
        found: dict[str, dict[str, str | None]] = {}
        for run, each in self._instances(dag_id, map_index, task_ids, task_group_id, logical_dates, run_ids):
            name = each.task_id if each.map_index < 0 else f"{each.task_id}_{each.map_index}"
            found.setdefault(run.run_id, {})[name] = each.state and str(each.state)
        return found

    def get_previous_ti(
        self, state: str | None = None, logical_date: datetime | None = None, map_index: int = -1
    ) -> TaskInstanceView | None:
        """This task's instance in the latest earlier run that has one, in that state if one is given."""
        own, task_id = self.job.run.record, self.job.task.task_id
        before = utc(logical_date) or own.logical_date
        for run in self._consult(self.host.runs(own.dag_id, before=before)) if before else ():
            for each in self.host.states(run.key):
                if (each.task_id, each.map_index) == (task_id, map_index) and state in (None, each.state):
                    return TaskInstanceView(run, each)
        return None

    def _runs(
        self, dag_id: str, logical_dates: Iterable[datetime] | None, run_ids: Iterable[str] | None
    ) -> list[RunRecord]:
        if run_ids:
            runs = [run for run_id in run_ids for run in self.host.runs(dag_id, run_id=run_id, tests=True)]
        else:
            runs = self.host.runs(dag_id)
        wanted = set(map(utc, logical_dates or ()))
        return [run for run in self._consult(runs) if not wanted or run.logical_date in wanted]

    def _consult(self, runs: list[RunRecord]) -> list[RunRecord]:
        self.use("elsewhere:runs", None)
        return latest_of_each_date(runs)

    def _instances(
        self,
        dag_id: str,
        map_index: int | None,
        task_ids: Collection[str] | None,
        group_id: str | None,
        logical_dates: Iterable[datetime] | None,
        run_ids: Iterable[str] | None,
    ) -> Iterator[tuple[RunRecord, TaskSummary]]:
        members = self.host.existing_tasks(dag_id, None, group_id) if group_id else None
        for run in self._runs(dag_id, logical_dates, run_ids):
            for each in self.host.states(run.key):
                is_named = (not task_ids or each.task_id in task_ids) and (members is None or each.task_id in members)
                if is_named and map_index in (None, each.map_index):
                    yield run, each

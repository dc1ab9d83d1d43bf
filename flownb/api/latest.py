"""Each task's latest result on one date, whether a run or a test gave it. The graph shows the same."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from flownb.api.dagrun import DagRun
from flownb.model.dates import When
from flownb.model.errors import FlownbError, listed
from flownb.model.records import RunRecord, TaskRecord
from flownb.source import history
from flownb.store.database import open_store
from flownb.views.results.text import date_and_conf
from flownb.views.state.tracker import Tracker

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dag import DAG
    from flownb.api.debugging import Failures


class LatestResults:
    """By default for the date last worked on. With `run_id`, for that run alone."""

    def __init__(self, dag: DAG, run_id: str | None = None, date: When | None = None) -> None:
        self.dag = dag
        newest = history.latest(dag, date)
        named = newest if newest and not run_id else dag.get_run(run_id, date).record
        self._tracker = Tracker(dag, named)
        if not run_id:
            self._tracker.pick(named)
        #: The run of the whole DAG, or if the date has none its last test.
        self.run = self._tracker.whole_run or named

    def run_of(self, task_id: str) -> DagRun:
        """The run or test that has the task's result."""
        result = self._tracker.results.get(task_id)
        if result is None and self._tracker.whole_run is None:
            self.dag.get_task(task_id)
            raise FlownbError(f"{task_id} has not run for {self._date(self.run)}.")
        return self._opened(result.run if result else self.run)

    def records(self) -> list[TaskRecord]:
        """In the DAG's order."""
        by_task = {name: [TaskRecord(name, -1, task.operator_name)] for name, task in self.dag.task_dict.items()}
        by_task |= {name: list(result.records.values()) for name, result in self._tracker.results.items()}
        return [record for records in by_task.values() for record in records]

    def xcoms(self) -> DataFrame:
        from flownb.views import frames

        return frames.xcoms(self.records(), self._opened(self.run).codec)

    def source(self, task_id: str | None = None) -> str:
        """A sentence that says whose results these are, or one task's."""
        run, tested = self.run_of(task_id).record if task_id else self.run, self._tracker.tested()
        if run.run_type == "test":
            return f"From {'a test' if task_id else 'tests'} for {self._date(run)}."
        later = f", and later tests of {listed(tested)}" if tested and not task_id else ""
        return f"From the run {run.run_id} for {self._date(run)}{later}."

    def _opened(self, run: RunRecord) -> DagRun:
        return DagRun(self.dag, run, open_store())

    def _date(self, run: RunRecord) -> str:
        return date_and_conf(run, self.dag.timezone)


def failure(
    results: LatestResults, seen: Failures, task_id: str | None, map_index: int | None, is_any_date: bool
) -> tuple[RunRecord, TaskRecord] | None:
    """The first failure among the results, with its frames if this process has `seen` it.

    With `is_any_date` the date of the last failure seen is looked at too, as a backfill may have gone past it.
    """

    def meant(tasks: Iterable[TaskRecord]) -> list[TaskRecord]:
        failed = (task for task in tasks if task.state == "failed" and map_index in (None, task.map_index))
        return sorted((task for task in failed if task_id in (None, task.task_id)), key=lambda task: task.end or 0)

    dag = results.dag
    here = meant(seen.tasks) if seen.run and seen.run.dag_id == dag.dag_id else []
    if here and seen.run and is_any_date and (latest := history.latest(dag)) and latest.key == seen.run.key:
        return seen.run, here[0]
    for task in meant(results.records()):
        same = (each for each in here if (each.task_id, each.end) == (task.task_id, task.end))
        return results.run_of(task.task_id).record, next(same, task)
    if here and seen.run and seen.run.logical_date and is_any_date:
        return failure(LatestResults(dag, date=seen.run.logical_date), seen, task_id, map_index, is_any_date=False)
    return None

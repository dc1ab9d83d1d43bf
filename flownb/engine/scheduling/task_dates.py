"""Airflow leaves a task out of a run whose logical date its own dates, or its DAG's, exclude."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import datetime
from typing import TYPE_CHECKING

from flownb.model.records import RunRecord
from flownb.model.states import DagRunType

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def tasks_in_date(
    dag: Workflow, run: RunRecord, only: Collection[str] | None, note: Callable[[str], None]
) -> Collection[str] | None:
    """`only`, less the tasks that are left out. None stands for all of the DAG's."""
    date = run.logical_date
    if date is None or run.run_type in (DagRunType.BACKFILL_JOB, DagRunType.TEST):
        return only

    def admits(start: datetime | None, end: datetime | None) -> bool:
        return not ((start and date < start) or (end and date > end))

    is_open = admits(dag.start_date, dag.end_date)
    given = ((name, vars(task)) for name, task in dag.task_dict.items())
    left_out = {name for name, own in given if not (is_open and admits(own.get("start_date"), own.get("end_date")))}
    if not left_out:
        return only
    names = ", ".join(sorted(left_out)[:5]) if is_open else "every task"
    note(f"As on Airflow, the run leaves out {names}: {date:%Y-%m-%d} is outside start_date to end_date.")
    return {name for name in dag.task_dict if name not in left_out and (only is None or name in only)}

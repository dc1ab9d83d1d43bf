"""`depends_on_past` and `wait_for_downstream`: whether the run before lets a task start."""

from __future__ import annotations

import functools
from contextvars import ContextVar
from datetime import datetime
from typing import NamedTuple

from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType, State
from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow
from flownb.store import scheduling
from flownb.store.database import Store


class Policy(NamedTuple):
    #: Runs before this logical date don't count.
    since: datetime | None = None
    #: Wait for a past that has failed to be put right, as a scheduler does, rather than give up.
    patient: bool = False


policy: ContextVar[Policy] = ContextVar("past", default=Policy())  # noqa: B039 - it is immutable


def allows(store: Store, dag: Workflow, run: RunRecord, task: BaseOperator) -> bool | str:
    """True to start, False to wait, or the reason why waiting would not help."""
    before = _run_before(store, dag, run)
    since = max(filter(None, (policy.get().since, task.start_date if dag.catchup else None)), default=None)
    if before is None or before.logical_date is None or (since and before.logical_date < since):
        return True
    wanted = [task.task_id, *(task.downstream_task_ids if task.wait_for_downstream else ())]
    states = [(record.task_id, record.state) for record in store.tasks(before.key, wanted)]
    is_coming = before.state not in (DagRunState.SUCCESS, DagRunState.FAILED) and scheduling.owns(store, before.key)
    is_over = not (is_coming or before.state is DagRunState.RUNNING)
    found = {name for name, _ in states}
    # A run stores an instance only once something has happened to it, so in an unfinished run it may be yet to come.
    states += [(name, None) for name in wanted if name not in found and (not is_over or name == task.task_id)]
    may_be_first = is_over and task.task_id not in found and task.ignore_first_depends_on_past
    if may_be_first and not store.has_run_before(run, task.task_id):
        return True
    unmet = [(name, state) for name, state in states if state not in State.success_states]
    if not unmet or not is_over:
        return not unmet
    name, state = unmet[0]
    setting = "depends_on_past" if name == task.task_id else "wait_for_downstream"
    why = f"it has {setting}, and {name} {f'is {state}' if state else 'has not run'} in the run before, {before.run_id}"
    if not policy.get().patient:
        return f"{task.task_id} did not start: {why}. Put that run right first."
    if (note := f"{task.task_id} had to wait: {why}.") not in run.notes:
        run.notes.append(note)
        store.save_run(run)
    return False


def _run_before(store: Store, dag: Workflow, run: RunRecord) -> RunRecord | None:
    """The latest run of the latest earlier date. With catchup, as on Airflow, manual runs are not in the sequence."""
    date, seen = run.logical_date, functools.partial(store.runs, dag.dag_id, source=run.source, seen_by=run.setup)
    while date and (earlier := seen(before=date, limit=1)):
        date = earlier[0].logical_date
        if not dag.catchup or earlier[0].run_type is not DagRunType.MANUAL:
            return earlier[0]
        for other in seen(logical_date=date):
            if other.run_type is not DagRunType.MANUAL:
                return other
    return None

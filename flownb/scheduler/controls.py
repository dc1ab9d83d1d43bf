"""Steering the scheduler from outside it, by writing to the store. Each change goes into the audit trail as `user`'s.

None of this loads a DAG's file: it goes by the summary that the scheduler stored.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from flownb.api import clearing
from flownb.api.runs.launch import conf_as_json
from flownb.model import dates
from flownb.model.dialect import DIALECTS
from flownb.model.errors import FlownbError, suggest
from flownb.model.params import NOTSET, ParamsDict
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, DagRunType, State, TaskInstanceState
from flownb.secrets.masking import mask_value
from flownb.store import audit, scheduling
from flownb.store.database import Store
from flownb.views.graph.scene import Outline
from flownb.views.state.summary import outline_from, params_from

#: The scheduler's own name in the audit trail. No account has a space in its name.
SCHEDULER = "the scheduler"


def set_paused(store: Store, user: str, dag_id: str, paused: bool) -> None:
    with store.transaction():
        scheduling.set_paused(store, dag_id, paused, by=user)
        audit.record(store, user, "pause" if paused else "unpause", dag_id)


def trigger(
    store: Store, user: str, dag_id: str, when: dates.When | None = None, conf: Mapping[str, Any] | None = None
) -> RunRecord:
    """Queue a manual run for a date in the DAG's time zone, or for now. A conf that its params refuse is an error."""
    summary, checked = _summary(store, dag_id), conf_as_json(conf)
    # The stored defaults have passed already, and may be masked since.
    asked = {name: param for name, param in params_from(summary).items() if name in checked or param.value is NOTSET}
    ParamsDict(asked).merged(checked).validate(DIALECTS[summary["dialect"]].param_formats)
    date = dates.utc(dates.parse(when, scheduling.zone_from(summary["zone"]))) if when else dates.now()
    with store.transaction():
        run = scheduling.manual_record(store, dag_id, date, checked)
        scheduling.enqueue(store, run)
        shown = f" with conf {json.dumps(mask_value(checked), ensure_ascii=False, default=str)}" if checked else ""
        audit.record(store, user, "trigger", dag_id, run.run_id + shown)
    return run


def cancel(store: Store, user: str, dag_id: str, run_id: str | None = None) -> list[str]:
    """Fail one of the scheduler's unfinished runs of a DAG, or all. Returns their ids."""
    with store.transaction():
        cancelled = scheduling.cancel(store, dag_id, run_id)
        audit.record(store, user, "cancel", dag_id, ", ".join(cancelled))
    return cancelled


def resume(store: Store, user: str, key: int) -> None:
    """Queue a run again, to do what failed, what follows that, and what never ran."""
    with _rerun(store, user, key, "resume") as (run, outline, records):
        if run.state is DagRunState.SUCCESS:
            raise FlownbError(f"{run.run_id} has succeeded, so there is nothing to resume. Clear a task instead.")
        clearing.clear_in(outline, records, [record for record in records if record.state in State.failed_states])


def clear(store: Store, user: str, key: int, task_id: str | None = None, map_index: int | None = None) -> None:
    """Queue a run again, to do one task or instance and all that follows it. With no task, to do all."""
    with _rerun(store, user, key, "clear", _name(task_id, map_index) if task_id else "all tasks") as rerun:
        chosen = _instances(rerun, task_id, map_index) if task_id else rerun.records
        clearing.clear_in(rerun.outline, rerun.records, chosen)


def mark(
    store: Store, user: str, key: int, state: TaskInstanceState, task_id: str, map_index: int | None = None
) -> None:
    """Give a task or an instance a state without running it. As on Airflow, the failures that follow it are cleared."""
    with _rerun(store, user, key, f"mark {state}", _name(task_id, map_index)) as rerun:
        chosen = _instances(rerun, task_id, map_index)
        following = clearing.with_following(rerun.outline, rerun.records, chosen)
        held_up = [each for each in following if each.task_id != task_id and each.state in State.failed_states]
        clearing.clear_in(rerun.outline, rerun.records, held_up, downstream=False)
        for record in (each for each in chosen if each.state is not state):
            note = f"It was marked as {state} by {user}."
            record.state, record.error = state, None if state is State.SUCCESS else note
            record.notes, record.fingerprint = [*(record.notes or ()), note], None
            record.end = record.end or (record.start and time.time())


def why_not_rerun(store: Store, run: RunRecord) -> str:
    """Why `resume`, `clear` and `mark` would refuse the run. Empty if they would not."""
    if run.setup.is_rehearsal or run.run_type is DagRunType.TEST:
        return f"{run.run_id} is a rehearsal or a test. Run it again from where it was made."
    if run.source != scheduling.require(store, run.dag_id).source:
        return f"{run.run_id} is a run of {run.source or 'a kernel'}, not of the scheduler's {run.dag_id}."
    if run.state is DagRunState.RUNNING:
        return f"{run.run_id} is running. Wait for it to end, or cancel it."
    return ""


class _Rerun(NamedTuple):
    run: RunRecord
    outline: Outline
    records: list[TaskRecord]


@contextmanager
def _rerun(store: Store, user: str, key: int, action: str, what: str = "") -> Iterator[_Rerun]:
    """Store the block's changes to the task instances and queue the run, in one commit."""
    with store.transaction():
        if (run := store.run_by_key(key)) is None:
            raise FlownbError("That run is no longer in the store.")
        if refusal := why_not_rerun(store, run):
            raise FlownbError(refusal)
        rerun = _Rerun(run, outline_from(_summary(store, run.dag_id)), store.tasks(key))
        yield rerun
        # Cancelling a run skips what has not started. Those tasks are decided again, which keeps a branch's skips.
        undecided = [
            each for each in rerun.records if each.state is State.SKIPPED and (each.error or not each.try_number)
        ]
        clearing.clear_in(rerun.outline, rerun.records, undecided, downstream=False)
        store.replace_tasks(key, rerun.records)
        run.start, run.end = None, None
        run.notes = [*run.notes, f"Queued again by {user}: {action} {what}".rstrip() + "."]
        scheduling.enqueue(store, run, is_rerun=True)
        audit.record(store, user, action, run.dag_id, f"{what} in {run.run_id}" if what else run.run_id)


def _instances(rerun: _Rerun, task_id: str, map_index: int | None) -> list[TaskRecord]:
    """A task that the run has not reached gets its instance here."""
    if (task := rerun.outline.tasks.get(task_id)) is None:
        raise FlownbError(f"{rerun.run.dag_id} has no task {task_id!r}.{suggest(task_id, rerun.outline.tasks)}")
    if not any(record.task_id == task_id for record in rerun.records):
        rerun.records.append(TaskRecord(task_id, -1, task.detail))
    found = [each for each in rerun.records if each.task_id == task_id and map_index in (None, each.map_index)]
    if not found:
        raise FlownbError(f"{rerun.run.run_id} has no instance {_name(task_id, map_index)}.")
    return found


def _name(task_id: str, map_index: int | None) -> str:
    return task_id if map_index is None else f"{task_id}[{map_index}]"


def _summary(store: Store, dag_id: str) -> dict[str, Any]:
    scheduling.require(store, dag_id)
    return scheduling.summary(store, dag_id) or {}

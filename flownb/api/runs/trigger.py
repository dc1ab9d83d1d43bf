"""What the operators between DAGs ask of the run's process: the engine's `OtherDags`.

A run of the scheduler's hands new runs to the scheduler. Any other runs them itself, from the DAGs in this process.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from flownb.api import registry
from flownb.api.runs import launch
from flownb.api.runs.top_level_lookups import apply_access
from flownb.engine.protocols import RunOptions
from flownb.engine.runner import Runner
from flownb.model import dates
from flownb.model.errors import AirflowException, AirflowFailException, FlownbError, LimitExceeded, listed, suggest
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType
from flownb.source import history
from flownb.staleness import reuse
from flownb.store import scheduling, sources
from flownb.store.database import Store

if TYPE_CHECKING:
    from flownb.api.dag import DAG

#: DAGs that trigger each other in a circle would otherwise never give the kernel back.
MAX_DEPTH = 50


@dataclasses.dataclass
class _Triggered(RunOptions):
    #: The runs that led to this one, from the first.
    chain: tuple[Runner, ...] = ()


def trigger(runner: Runner, request: Mapping[str, Any]) -> tuple[str, bool]:
    """The id of the run asked for, and whether it was started. One that exists is started only with `reset`."""
    store, dag_id = runner.store, request["dag_id"]
    dag = None if scheduling.owns(store, runner.run.key) else _loaded(dag_id)
    origin = f"Triggered by {request['by']} of {runner.run.dag_id}, run {runner.run.run_id}."
    if dag is None and request["is_retry"] and (earlier := scheduling.noted_run(store, dag_id, origin)):
        return earlier, True  # The try that started it was cut off, as by a restart.
    run = _record(runner, dag, request)
    with store.transaction():
        existing = _existing(store, run)
        if existing and not request["reset"]:
            return existing.run_id, False
        if existing:
            run = _reset(runner, existing)
        run.notes = [origin, *filter(None, [request["note"]])]
        if dag is None:
            scheduling.enqueue(store, run)
        elif not run.key:
            store.add_run(run)
    if dag:
        chain = _chain(runner)
        how = chain[0].options
        options = _Triggered(
            how.executor, how.callbacks, how.retries, access=how.access, other_dags=how.other_dags, chain=chain
        )
        options.fingerprints = reuse.fingerprints(dag, unreal=dag.task_dict)
        started = launch.start(dag, run, options, background=True, store=store)
        for cause in chain:
            cause.triggered.append(started)
        runner.note(f"It triggered {dag_id}: {run.run_id}.")
    return run.run_id, True


def _existing(store: Store, run: RunRecord) -> RunRecord | None:
    """The run that has its id or its date. A rehearsal must never reset a real run, or be turned away by one."""
    found = store.runs(run.dag_id, run_id=run.run_id) if run.run_id else []
    found += store.runs(run.dag_id, logical_date=run.logical_date) if run.logical_date else []
    return next(filter(run.has_same_history, found), None)


def _chain(runner: Runner) -> tuple[Runner, ...]:
    return (*runner.options.chain, runner) if isinstance(runner.options, _Triggered) else (runner,)


def _record(runner: Runner, dag: DAG | None, request: Mapping[str, Any]) -> RunRecord:
    dag_id, date = request["dag_id"], request["logical_date"]
    if dag is None:
        if scheduling.require(runner.store, dag_id).paused and request["unless_paused"]:
            raise AirflowException(f"{dag_id} is paused, and the task has fail_when_dag_is_paused.")
        run = scheduling.manual_record(runner.store, dag_id, date, request["conf"] or {})
    else:
        if len(_chain(runner)) > MAX_DEPTH:
            raise LimitExceeded(f"{MAX_DEPTH} runs in a row have triggered each other. Leave a loop to the scheduler.")
        launch.make_ready(dag)
        apply_access(dag, runner.options.access)
        run = RunRecord(dag_id, DagRunType.MANUAL, date, None, None, date or dates.now(), dialect=dag.dialect.version)
        run.conf = launch.checked_conf(dag, request["conf"])
        if date:
            run.data_interval_start, run.data_interval_end = dag.timetable.manual_interval(date)
    run.run_id, run.source = request["run_id"], source_of(runner, dag_id)
    # It is a rehearsal exactly as its cause is. The mocks and inputs are those of another DAG's tasks.
    run.setup = dataclasses.replace(runner.run.setup, mocks={}, inputs={})
    return run


def _reset(runner: Runner, run: RunRecord) -> RunRecord:
    """As on Airflow, the run keeps its id and its conf."""
    if run.state is DagRunState.RUNNING:
        raise AirflowException(f"The run {run.run_id} of {run.dag_id} is still running, so it can't be reset.")
    runner.store.replace_tasks(run.key, [])
    run.state, run.start, run.end = DagRunState.QUEUED, None, None
    runner.store.save_run(run)
    return run


def _loaded(dag_id: str) -> DAG:
    if (dag := registry.dags.get(dag_id)) is None:
        hint = suggest(dag_id, registry.dags) or " Define it, load the folder that has it, or mock this task."
        raise FlownbError(f"There is no DAG {dag_id!r} in this process.{hint}")
    return dag


def source_of(runner: Runner, dag_id: str) -> str:
    """That of the DAG in this process, or in the scheduler's folder, or else of the only one with runs."""
    store = runner.store
    scheduled, is_scheduler_run = scheduling.summary(store, dag_id), scheduling.owns(store, runner.run.key)
    if (dag := registry.dags.get(dag_id)) and not (scheduled and is_scheduler_run):
        return history.source_of(dag, store)
    known = sources.with_runs(store, dag_id)
    if scheduled and (is_scheduler_run or len(known) != 1):
        return sources.claim(store, dag_id, scheduled["fileloc"])
    if runner.run.source in known or not known:
        return runner.run.source
    if len(known) > 1:
        shown = listed(sorted(name or "a kernel with no file" for name in known))
        raise AirflowFailException(f"{dag_id} has runs from several files: {shown}. Load the one that is meant.")
    return known[0]


def state_of(runner: Runner, dag_id: str, run_id: str) -> DagRunState | None:
    """An interrupted run that the scheduler will resume counts as queued."""
    seen = runner.host.runs(dag_id, run_id=run_id)
    run = next((run for run in seen if run.setup.visibility == runner.run.setup.visibility), None)
    if run and run.state is DagRunState.INTERRUPTED and scheduling.owns(runner.store, run.key):
        return DagRunState.QUEUED
    return run.state if run else None


def existing_tasks(
    runner: Runner, dag_id: str, task_ids: Collection[str] | None, group_id: str | None
) -> Collection[str] | None:
    """The tasks that a sensor waits for, or None for the whole run. It is an error if one does not exist."""
    from flownb.views.state.outline import outline_of
    from flownb.views.state.summary import outline_from

    summary = scheduling.summary(runner.store, dag_id)
    outline = outline_from(summary) if summary and dag_id not in registry.dags else outline_of(_loaded(dag_id))
    wanted, known = ([group_id], outline.groups) if group_id else (task_ids or (), outline.tasks)
    for name in wanted:
        if name not in known:
            raise AirflowException(f"{dag_id} has no {'group' if group_id else 'task'} {name!r}.{suggest(name, known)}")
    return outline.members.get(group_id, []) if group_id else task_ids

"""`run(follow=True)`: after a run, the runs of the DAGs in this process that its assets trigger, and so on."""

from __future__ import annotations

import dataclasses
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING

from flownb.api import registry
from flownb.api.runs import launch
from flownb.api.runs.top_level_lookups import apply_access
from flownb.api.runs.trigger import MAX_DEPTH
from flownb.engine.protocols import RunOptions
from flownb.model.errors import LimitExceeded
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState
from flownb.source import history
from flownb.staleness import reuse
from flownb.store import asset_events, asset_runs

if TYPE_CHECKING:
    from flownb.api.dag import DAG
    from flownb.engine.runner import Runner


def consumers(first: Runner, events_before: int) -> list[Runner]:
    """Run them one after another, as `first` was run. `events_before` is the latest update from before it."""
    gc.collect()  # A DAG that nothing holds any more must not run.
    done: list[Runner] = []
    for _ in range(MAX_DEPTH):
        latest = asset_events.latest_id(first.store)
        due = [(dag, run) for dag in list(registry.dags.values()) for run in _due(first, dag, events_before)]
        if not due:
            break
        for dag, run in due:
            if DagRunState.INTERRUPTED in (runner.run.state for runner in (first, *done)):
                return done
            done.append(_run(first, dag, run))
            first.note(f"Its assets triggered {dag.dag_id}: {run.run_id}, {run.state}.")
        events_before = latest
    else:
        raise LimitExceeded(f"{MAX_DEPTH} runs in a row have triggered each other. Leave a loop to the scheduler.")
    if not done:
        first.note("Nothing followed: the assets that it updated complete the schedule of no DAG that is loaded.")
    first.store.save_run(first.run)
    return done


def _due(first: Runner, dag: DAG, events_before: int) -> Iterator[RunRecord]:
    """An earlier update still counts towards a DAG that waits for several, if none of its runs has used it."""
    if (condition := dag.timetable.asset_condition) is None:
        return
    store = first.store
    # It is a rehearsal exactly as its cause is. The mocks and inputs are those of another DAG's tasks.
    setup = dataclasses.replace(first.run.setup, mocks={}, inputs={})
    source = history.source_of(dag, store)
    earlier = store.runs(dag.dag_id, source=source, seen_by=setup)
    used = max((event["id"] for run in earlier for event in run.asset_events), default=0)
    for run in asset_runs.due(store, dag.dag_id, dag.dialect, condition.as_expression(), used, setup):
        if run.asset_events[-1]["id"] > events_before:
            run.source = source
            yield run


def _run(first: Runner, dag: DAG, run: RunRecord) -> Runner:
    how = first.options
    launch.make_ready(dag)
    apply_access(dag, how.access)
    options = RunOptions(how.executor, how.callbacks, how.retries, how.echo, how.access, how.other_dags)
    options.fingerprints = reuse.fingerprints(dag, unreal=dag.task_dict)
    run.notes = [f"Triggered by the assets of {first.run.dag_id}, run {first.run.run_id}."]
    return launch.start(dag, run, options, store=first.store)

"""What `dag.backfill` does: decide what each date needs, do it, and report."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from flownb.api import clearing
from flownb.api.runs import launch
from flownb.api.timing import MAX_RUNS
from flownb.engine.backfill import Backfill
from flownb.engine.protocols import RunOptions
from flownb.engine.runner import Runner
from flownb.engine.scheduling import past
from flownb.model import dates, scope
from flownb.model.errors import FlownbError, LimitExceeded
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, DagRunType, State
from flownb.model.timetables import runs
from flownb.model.timetables.base import DagRunInfo
from flownb.staleness import reuse
from flownb.store import rows, scheduling
from flownb.store.database import Store, open_store
from flownb.views import frontend
from flownb.views.progress import Progress

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dag import DAG


class Step(NamedTuple):
    """`leave` is for a run that another process is busy with."""

    action: Literal["run", "resume", "keep", "leave"]
    run: RunRecord


def plan(dag: DAG, start: dates.When, end: dates.When, conf: Mapping[str, Any] | None, rerun: bool) -> list[Step]:
    launch.make_ready(dag)
    store, checked, steps = open_store(), launch.checked_conf(dag, conf), []
    due = _due(dag, start, end)
    latest = _latest_runs(store, dag, due)
    for info in due:
        run = latest.get(info.logical_date)
        if run and _is_busy(store, run):
            steps.append(Step("leave", run))
        elif run and not rerun and (conf is None or run.conf == checked) and not _has_mocks(store, run):
            steps.append(Step("keep" if run.state is DagRunState.SUCCESS else "resume", run))
        else:
            when = (info.logical_date, *info.data_interval, info.run_after)
            new = RunRecord(dag.dag_id, DagRunType.BACKFILL_JOB, *when, checked, dialect=dag.dialect.version)
            steps.append(Step("run", new))
    return steps


def _due(dag: DAG, start: dates.When, end: dates.When) -> list[DagRunInfo]:
    first, last = (dates.utc(dates.parse(value, dag.timezone)) for value in (start, end))
    last = runs.day_of(dag, last)[1] if dates.is_day(end) else last
    if not dag.timetable.periodic:
        raise FlownbError(f"A backfill follows a repeating schedule, and {dag.dag_id} has {dag.timetable.summary}.")
    if first > last:
        raise FlownbError(f"The backfill starts ({start}) after it ends ({end}). Swap the two.")
    # As on Airflow, the range may reach past the DAG's own dates.
    limits = runs.restriction_of(dag)
    limits = limits._replace(
        earliest=limits.earliest if limits.earliest and limits.earliest < first else first, latest=None
    )
    now = dates.now()
    coming = runs.runs_from(dag.timetable, limits, first)
    due = list(islice(takewhile(lambda run: run.logical_date <= last and run.run_after <= now, coming), MAX_RUNS + 1))
    if len(due) > MAX_RUNS:
        raise LimitExceeded(f"That range has over {MAX_RUNS:,} runs of {dag.dag_id}. Backfill it in parts.")
    if not due:
        nearest = next(runs.runs_from(dag.timetable, limits, first), None)
        hint = f" The next is for {nearest.logical_date} and starts at {nearest.run_after}." if nearest else ""
        raise FlownbError(f"No run of {dag.dag_id} ({dag.timetable.summary}) from {start} to {end} is due.{hint}")
    return due


def _latest_runs(store: Store, dag: DAG, due: list[DagRunInfo]) -> dict[Any, RunRecord]:
    """By logical date. A run of that date with another interval, as a manual one may have, did other work."""
    scheduling.notice_deaths(store)
    intervals = {info.logical_date: info.data_interval for info in due}
    query = (
        f"SELECT key, {rows.RUN_COLUMNS} FROM runs "
        "WHERE dag_id = ? AND logical_date BETWEEN ? AND ? AND run_type != 'test' ORDER BY key"
    )
    found = map(rows.run_from, store.sql(query, (dag.dag_id, *map(rows.micros, (min(intervals), max(intervals))))))
    return {
        run.logical_date: run
        for run in found
        if run.logical_date and intervals.get(run.logical_date) == (run.data_interval_start, run.data_interval_end)
    }


def _is_busy(store: Store, run: RunRecord) -> bool:
    return run.state is DagRunState.RUNNING or (run.state is DagRunState.QUEUED and scheduling.owns(store, run.key))


def _has_mocks(store: Store, run: RunRecord) -> bool:
    query = "SELECT 1 FROM tasks WHERE run = ? AND json_extract(more, '$.origin') = 'mocked' LIMIT 1"
    return bool(store.sql(query, (run.key,)))


def carry_out(dag: DAG, steps: list[Step], options: RunOptions, limit: int | None, show: bool) -> None:
    limit = dag.max_active_runs if limit is None else limit
    if not isinstance(limit, int) or limit < 1:
        raise FlownbError(f"max_active_runs must be a whole number of 1 or more, not {limit!r}.")
    store, todo = open_store(), [step.run for step in steps if step.action in ("run", "resume")]
    if not todo:
        return
    options.echo = False
    options.fingerprints = reuse.fingerprints(dag, todo[0], options.mock)

    def runners() -> Iterator[Runner]:
        for run in todo:
            own = dataclasses.replace(options, kept=to_resume(dag, run, store)) if run.key else options
            runner = Runner(dag, run, store, own)
            runner.begin()
            launch.active[store.home, run.key] = runner
            yield runner

    def ended(runner: Runner) -> None:
        launch.active.pop((store.home, runner.run.key), None)
        progress.add(runner.run.state)

    # Airflow 3 lets the first run of a backfill ignore its past.
    policy = past.Policy(since=steps[0].run.logical_date if dag.dialect.version > 2 else None)
    if show and frontend.mode() != "text":
        from IPython.display import display

        display(dag.grid())  # type: ignore[no-untyped-call]
    with Progress(f"Backfill of {dag.dag_id}", len(todo), show) as progress, scope.holding(past.policy, policy):
        Backfill(runners(), limit, ended).execute()


def to_resume(dag: DAG, run: RunRecord, store: Store) -> list[TaskRecord]:
    records, run.notes = store.tasks(run.key), []
    clearing.clear(dag, records, [record for record in records if record.state in State.failed_states])
    return records


def frame(steps: list[Step], dry_run: bool) -> DataFrame:
    from flownb.views import frames

    table = frames.runs([step.run for step in steps])
    table.insert(3, "action", [step.action for step in steps])
    if dry_run:
        table.loc[table["action"] == "run", ["run_id", "state"]] = None
    if any(errors := [_first_error(step.run) if step.run.state is DagRunState.FAILED else "" for step in steps]):
        table["error"] = errors
    if any(notes := [" ".join(step.run.notes) for step in steps]):
        table["notes"] = notes
    return table


def _first_error(run: RunRecord) -> str:
    failed = (task for task in open_store().tasks(run.key) if task.state is State.FAILED)
    first = min(failed, key=lambda task: task.end or 0, default=None)
    return f"{first.task_id}: {first.error}" if first else ""

"""What `dag.backfill` does: decide what each date needs, do it, and report."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from flownb.api.runs import due, interrupts, launch, options, resume
from flownb.engine.backfill import Backfill
from flownb.engine.protocols import Executor, RunOptions
from flownb.engine.runner import Runner
from flownb.engine.scheduling import past
from flownb.model import dates, scope
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType, State
from flownb.source import history
from flownb.staleness import reuse
from flownb.store import pruned, rows, scheduling
from flownb.store.database import Store, open_store
from flownb.views.display import showing
from flownb.views.progress import Progress

if TYPE_CHECKING:
    from pandas import DataFrame

    from flownb.api.dag import DAG

_Earlier = RunRecord | pruned.PrunedRun


@dataclass
class Step:
    """What one date needs. `leave` is for a run that something else is busy with, or took while this was going."""

    action: Literal["run", "resume", "keep", "leave"]
    run: RunRecord
    #: The date's latest run when this was decided, as its key and its end.
    seen: tuple[int, float | None] | None = None


def backfill(
    dag: DAG,
    start: dates.When,
    end: dates.When,
    conf: Mapping[str, Any] | None,
    limit: int | None,
    rerun: bool,
    dry_run: bool,
    show: bool,
    how: options.How,
) -> DataFrame:
    """See `DAG.backfill`."""
    launch.make_ready(dag)
    if dag.origin and not dry_run:
        dag.origin.require_runnable()
    store, checked = open_store(), launch.checked_conf(dag, conf)
    shared: dict[str, Any] = {"conf": checked, "dialect": dag.dialect.version, "source": history.source_of(dag, store)}
    wanted = [
        RunRecord(dag.dag_id, DagRunType.BACKFILL_JOB, info.logical_date, *info.data_interval, info.run_after, **shared)
        for info in due.between(dag, start, end)
    ]
    chosen = options.for_run(dag, wanted[0], how)
    for run in wanted:
        run.setup = wanted[0].setup
    latest = _latest_runs(store, wanted)
    steps = [_decide(store, run, latest.get(_date_of(run)), rerun) for run in wanted]
    if not dry_run:
        _carry_out(dag, store, steps, chosen, limit, show)
    return _frame(store, steps, dry_run)


def _date_of(run: _Earlier) -> tuple[object, ...]:
    """A run of the same logical date with another interval, as a manual one may have, did other work."""
    return run.logical_date, run.data_interval_start, run.data_interval_end


def _latest_runs(store: Store, wanted: list[RunRecord]) -> dict[tuple[object, ...], _Earlier]:
    """By date. A run that had other redirects did its work elsewhere, so it does not count, even if it was real."""
    first, last = wanted[0], wanted[-1].logical_date
    assert last
    span: dict[str, Any] = {"since": first.logical_date, "before": last + timedelta(microseconds=1)}
    seen = store.runs(first.dag_id, source=first.source, seen_by=first.setup, **span)
    found: list[_Earlier] = [run for run in seen if run.setup.redirects == first.setup.redirects]
    found += pruned.runs_like(store, first, last)
    return {_date_of(run): run for run in sorted(found, key=lambda run: run.key)}


def _decide(store: Store, new: RunRecord, earlier: _Earlier | None, rerun: bool) -> Step:
    if earlier is None:
        return Step("run", new)
    if isinstance(earlier, pruned.PrunedRun):
        if rerun or earlier.state is not DagRunState.SUCCESS or earlier.conf_digest != rows.conf_digest(new.conf):
            return Step("run", new)
        remembered = replace(new, run_id=earlier.run_id, run_type=earlier.run_type, state=earlier.state)
        return Step("keep", replace(remembered, notes=["Its run was deleted by `flownb clean`."]))
    if _is_busy(store, earlier):
        return Step("leave", earlier)
    seen = (earlier.key, earlier.end)
    if rerun or not _has_same_conf(earlier, new):
        return Step("run", new, seen)
    if earlier.state is DagRunState.SUCCESS:
        return Step("keep", earlier)
    if not earlier.has_same_history(new):
        return Step("run", new, seen)  # Mocks would turn the unfinished run into a rehearsal.
    earlier.setup = new.setup
    return Step("resume", earlier, seen)


def _has_same_conf(one: RunRecord, other: RunRecord) -> bool:
    return rows.conf_digest(one.conf) == rows.conf_digest(other.conf)


def _is_busy(store: Store, run: RunRecord) -> bool:
    return run.state is DagRunState.RUNNING or (run.state is DagRunState.QUEUED and scheduling.owns(store, run.key))


def _is_still_due(store: Store, step: Step) -> bool:
    """False, with the step changed to say so, if something else has taken its date since it was decided."""
    latest = _latest_runs(store, [step.run]).get(_date_of(step.run))
    if not isinstance(latest, RunRecord):
        return True
    if not _is_busy(store, latest) and ((latest.key, latest.end) == step.seen or not _has_same_conf(latest, step.run)):
        return True
    step.action, step.run = "keep" if latest.state is DagRunState.SUCCESS else "leave", latest
    return False


def _carry_out(dag: DAG, store: Store, steps: list[Step], chosen: RunOptions, limit: int | None, show: bool) -> None:
    limit = dag.max_active_runs if limit is None else limit
    if not isinstance(limit, int) or limit < 1:
        raise FlownbError(f"max_active_runs must be a whole number of 1 or more, not {limit!r}.")
    todo = [step for step in steps if step.action in ("run", "resume")]
    if not todo:
        return
    chosen.echo = False
    chosen.fingerprints = reuse.fingerprints(dag, chosen.mock)

    def runners() -> Iterator[Runner]:
        for step in todo:
            run, own = step.run, chosen
            if step.action == "resume":
                own = replace(chosen, kept=store.tasks(run.key))
                run.start, run.notes = None, resume.clear_unfinished(dag, store, own.kept, own.mock)
            runner = Runner(dag, run, store, own)
            if runner.begin(only_if=functools.partial(_is_still_due, store, step)):
                launch.active[store.home, run.key] = runner
                yield runner
            else:
                progress.add(step.run.state)

    def workers(runner: Runner) -> Executor | None:
        from flownb.api.runs.workers import for_backfill

        return for_backfill(runner, limit)

    def ended(runner: Runner) -> None:
        launch.active.pop((store.home, runner.run.key), None)
        progress.add(runner.run.state)

    policy = past.Policy(since=steps[0].run.logical_date if dag.dialect.backfill_ignores_past else None)

    def interrupted() -> str:
        done = sum(step.run.state is DagRunState.SUCCESS for step in steps)
        return f"Interrupted the backfill of {dag.dag_id} at {done} of {len(steps)} dates. To resume, run it again."

    with (
        interrupts.explained(interrupted),
        showing(dag._request(chart="Grid")) if show else nullcontext(),
        Progress(f"Backfill of {dag.dag_id}", len(todo), show) as progress,
        scope.holding(past.policy, policy),
    ):
        Backfill(runners(), limit, ended, len(todo), workers).execute()


def _frame(store: Store, steps: list[Step], dry_run: bool) -> DataFrame:
    from flownb.views import frames

    table = frames.runs([step.run for step in steps])
    table.insert(3, "action", [step.action for step in steps])
    if dry_run:
        table.loc[table["action"] == "run", ["run_id", "state"]] = None
    if any(errors := [_first_error(store, step.run) for step in steps]):
        table["error"] = errors
    if any(notes := [" ".join(step.run.notes) for step in steps]):
        table["notes"] = notes
    return table


def _first_error(store: Store, run: RunRecord) -> str:
    tasks = store.tasks(run.key) if run.state is DagRunState.FAILED else []
    first = min((task for task in tasks if task.state is State.FAILED), key=lambda task: task.end or 0, default=None)
    return f"{first.task_id}: {first.error}" if first else ""

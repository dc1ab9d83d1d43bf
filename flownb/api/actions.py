"""What the graph's buttons do. Runs go in the background, so that the kernel is free to answer the inspector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from flownb.api import registry
from flownb.api.dagrun import DagRun
from flownb.api.runs import launch, options, stale
from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunType, State
from flownb.staleness import reuse
from flownb.store.database import open_store

if TYPE_CHECKING:
    from flownb.api.dag import DAG

#: A click keeps the last run's stand-ins and executor, but never its leave to use protected connections or to alert.
_EXECUTION = ("executor", "workers", "fresh")
_REPEATED = (*_EXECUTION, "mock", *options.REDIRECTS)


class Buttons:
    """`views.request.Actions`, through the public API."""

    def start(self, dag: DAG, date: str | None, conf: dict[str, Any], manual: bool) -> None:
        dag.run(date or (dates.now() if manual else None), conf, manual=manual, background=True, **_how(dag))

    def run_changed(self, dag: DAG, like: RunRecord | None) -> None:
        dag.run(changed=True, background=True, **_when(like), **_how(dag, like, dag.task_dict))

    def test(self, dag: DAG, task_id: str, like: RunRecord | None) -> None:
        dag.test_task(task_id, background=True, **_when(like), **_how(dag, like, {task_id}))

    def run_until(self, dag: DAG, task_id: str, like: RunRecord | None) -> None:
        task_ids = dag.reach([task_id], upstream=True) | {task_id}
        record = launch.new_run(dag, **_when(like))
        chosen = options.for_run(dag, record, _how(dag, like, task_ids))
        chosen.only = task_ids
        record.notes.append(f"This run went only up to {task_id}. Resume it to run the rest.")
        reuse.prepare(dag, record, open_store(), chosen)
        launch.start(dag, record, chosen, background=True)

    def run_from(self, dag: DAG, task_id: str, run: RunRecord) -> None:
        """Of a mapped task that has succeeded in part, only the other instances run."""
        records = DagRun(dag, run, open_store()).records(task_id)
        has_succeeded_in_part = len({record.state in State.success_states for record in records}) == 2
        if not has_succeeded_in_part:
            self.clear(dag, task_id, run)
        self.resume(dag, run)

    def clear(self, dag: DAG, task_id: str, run: RunRecord) -> None:
        found = DagRun(dag, run, open_store())
        if found.records(task_id):
            found.clear(task_id)

    def resume(self, dag: DAG, run: RunRecord) -> None:
        """The run keeps the mocks and redirects that it was made with."""
        DagRun(dag, run, open_store()).resume(background=True, callbacks=False, **_last(dag, _EXECUTION))

    def stop(self, run: RunRecord) -> None:
        runner = launch.active.get((open_store().home, run.key))
        if runner:
            runner.stop()
        elif run.state == "running":
            raise FlownbError(f"Another process is running {run.run_id}. Stop it there.")

    def is_stopping(self, run: RunRecord) -> bool:
        runner = launch.active.get((open_store().home, run.key))
        return runner is not None and runner.is_stopping

    def stale(self, dag: DAG, like: RunRecord) -> dict[str, str]:
        try:
            reasons = stale.stale_tasks(dag, None, None, missing=False, like=like)
        except FlownbError:  # Its file no longer loads, which the next run will explain.
            return {}
        # What follows a failure or a mock can't be reused either, but its node already shows why.
        changed = {task_id for task_id, reason in reasons.items() if reason.outdates_result}
        return {task_id: reasons[task_id] for task_id in reasons.keys() & (changed | dag.reach(changed))}

    def latest(self, dag: DAG) -> DAG:
        return registry.latest(dag)


def _last(dag: DAG, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in options.last.get(dag.dag_id, {}).items() if name in names}


def _how(dag: DAG, shown: RunRecord | None = None, task_ids: Iterable[str] = ()) -> dict[str, Any]:
    """How the DAG last ran in this kernel. What the run on show redirected stays redirected, whoever made that run."""
    how = _last(dag, _REPEATED)
    for kind, pairs in shown.setup.redirects.items() if shown else ():
        how[kind] = {**(how.get(kind) or {}), **pairs}
    how["mock"] = {task_id: value for task_id, value in (how.get("mock") or {}).items() if task_id in dag.task_dict}
    for task_id in set(task_ids).intersection(shown.setup.mocks if shown else ()):
        if task_id not in how["mock"]:
            raise FlownbError(
                f"{task_id} was mocked in the run on show, and this would run it for real. "
                "Run the DAG from a cell, with mock= or without, to say which you mean."
            )
    return how


def _when(like: RunRecord | None) -> dict[str, Any]:
    if like is None:
        return {}
    date, manual = like.logical_date, like.run_type is DagRunType.MANUAL
    return {"logical_date": date, "conf": like.conf, "manual": manual, "dated": date is not None}

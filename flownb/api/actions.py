"""What the graph's buttons do. Runs go in the background, so that the kernel is free to answer the inspector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from flownb.api import registry
from flownb.api.runs import launch, options
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunType
from flownb.model.workflow import Workflow
from flownb.staleness import reuse
from flownb.store.database import open_store

if TYPE_CHECKING:
    from flownb.api.dag import DAG

#: A click keeps the last run's stand-ins and executor, but never its leave to use protected connections or to alert.
_REPEATED = ("executor", "workers", "fresh", "mock", "connections")


class Buttons:
    """`views.request.Actions`, through the public API."""

    def start(self, dag: Workflow, date: str | None, conf: dict[str, Any]) -> None:
        cast("DAG", dag).run(date, conf, background=True, **_how(dag))

    def test(self, dag: Workflow, task_id: str, like: RunRecord | None) -> None:
        cast("DAG", dag).test_task(task_id, background=True, **_when(like), **_how(dag, like, {task_id}))

    def run_until(self, dag: Workflow, task_id: str, like: RunRecord | None) -> None:
        task_ids = dag.reach([task_id], upstream=True) | {task_id}
        record, chosen = launch.new_run(dag, **_when(like)), options.interactive(dag, **_how(dag, like, task_ids))
        chosen.only = task_ids
        record.notes.append(f"This run went only up to {task_id}. Resume it to run the rest.")
        reuse.prepare(dag, record, open_store(), chosen)
        launch.start(dag, record, chosen, background=True)

    def clear(self, dag: Workflow, task_id: str, run: RunRecord, resume: bool) -> None:
        found = cast("DAG", dag).get_run(run.run_id)
        how = _how(dag, run, dag.reach([task_id]) | {task_id}) if resume else None
        if found.records(task_id):
            found.clear(task_id)
        if how is not None:
            found.resume(background=True, **how)

    def stop(self, run: RunRecord) -> None:
        runner = launch.active.get((open_store().home, run.key))
        if runner:
            runner.stop()
        elif run.state == "running":
            raise FlownbError(f"Another process is running {run.run_id}. Stop it there.")

    def stale(self, dag: Workflow) -> dict[str, str]:
        reasons = cast("DAG", dag).stale_tasks()
        # What follows a failure or a mock can't be reused either, but its node already shows why.
        changed = {task_id for task_id, reason in reasons.items() if reason.startswith("is stale")}
        return {task_id: reasons[task_id] for task_id in reasons.keys() & (changed | dag.reach(changed))}

    def latest(self, dag: Workflow) -> Workflow:
        return registry.latest(cast("DAG", dag))


def _how(dag: Workflow, shown: RunRecord | None = None, task_ids: Iterable[str] = ()) -> dict[str, Any]:
    how: dict[str, Any] = {name: value for name, value in options.last.get(dag.dag_id, {}).items() if name in _REPEATED}
    how["mock"] = {task_id: value for task_id, value in (how.get("mock") or {}).items() if task_id in dag.task_dict}
    for record in open_store().tasks(shown.key, task_ids) if shown else ():
        if record.origin == "mocked" and record.task_id not in how["mock"]:
            raise FlownbError(
                f"{record.task_id} was mocked in the run on show, and this would run it for real. "
                "Run the DAG from a cell, with mock= or without, to say which you mean."
            )
    return how


def _when(like: RunRecord | None) -> dict[str, Any]:
    if like is None:
        return {}
    return {"logical_date": like.logical_date, "conf": like.conf, "manual": like.run_type is DagRunType.MANUAL}

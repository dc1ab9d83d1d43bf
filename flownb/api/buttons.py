"""What the graph's buttons do. Runs go in the background, so that the kernel is free to answer the inspector."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from flownb.api import launch, options, registry, reuse
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunType
from flownb.model.workflow import Workflow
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
        how = _how(dag)
        how["mock"].pop(task_id, None)
        cast("DAG", dag).test_task(task_id, background=True, **_when(like), **how)

    def run_until(self, dag: Workflow, task_id: str, like: RunRecord | None) -> None:
        record, chosen = launch.new_run(dag, **_when(like)), options.interactive(dag, **_how(dag))
        chosen.only = dag.reach([task_id], upstream=True) | {task_id}
        record.notes.append(f"This run went only up to {task_id}.")
        reuse.prepare(dag, record, open_store(), chosen)
        launch.start(dag, record, chosen, background=True)

    def clear(self, dag: Workflow, task_id: str, run: RunRecord, resume: bool) -> None:
        found = cast("DAG", dag).get_run(run.run_id)
        if found.records(task_id):
            found.clear(task_id)
        if resume:
            found.resume(background=True, **_how(dag))

    def stop(self, run: RunRecord) -> None:
        runner = launch.active.get((open_store().home, run.key))
        if runner:
            runner.stop()
        elif run.state == "running":
            raise FlownbError(f"Another process is running {run.run_id}. Stop it there.")

    def stale(self, dag: Workflow) -> Iterable[str]:
        return cast("DAG", dag).stale_tasks()

    def latest(self, dag: Workflow) -> Workflow:
        return registry.latest(cast("DAG", dag))


def _how(dag: Workflow) -> dict[str, Any]:
    how = {name: value for name, value in options.last.get(dag.dag_id, {}).items() if name in _REPEATED}
    mock = cast("dict[str, Any]", how.get("mock") or {})
    return how | {"mock": {task_id: value for task_id, value in mock.items() if task_id in dag.task_dict}}


def _when(like: RunRecord | None) -> dict[str, Any]:
    if like is None:
        return {}
    return {"logical_date": like.logical_date, "conf": like.conf, "manual": like.run_type is DagRunType.MANUAL}

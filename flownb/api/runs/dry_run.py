"""`dry_run=True`: every task with its rendered arguments and its hosts. No task runs, and nothing is stored."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from flownb.engine.host import RunHost
from flownb.engine.protocols import Job, RunOptions
from flownb.engine.runner import Runner
from flownb.engine.task import after_try, capture, run, tracebacks
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.providers.hosts import connections_of
from flownb.providers.packages import MissingProvider
from flownb.secrets.masking import mask_value
from flownb.source.task_cells.sql import statements_of
from flownb.store.database import open_store
from flownb.views.dry_run import DryRun

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def rehearse(dag: Workflow, record: RunRecord, options: RunOptions) -> DryRun:
    runner = Runner(dag, record, open_store(), options)
    runner.host = _NothingRan(runner)
    with capture.session():
        return DryRun([row for task in dag.topological_sort() for row in _rows(runner, task)])


class _NothingRan(RunHost):
    """Answers for a task's output with its mock, or else with a label."""

    def xcoms(self, task_id: str | None, key: str, *_: Any, **__: Any) -> list[tuple[int, str]]:
        return [(-1, self.xcom(task_id or "a task", key, -1))]

    def xcom(self, task_id: str, key: str, map_index: int) -> str:
        label = f"<{'output' if key == RETURN_KEY else key} of {task_id}>"
        value = self.runner.options.mock.get(task_id, label)
        value = value if key == RETURN_KEY else value.get(key, label) if isinstance(value, dict) else label
        return self.runner.info.codec.encode(value, label)

    def _output_items(self, task_id: str) -> list[str]:
        codec = self.runner.info.codec
        return codec.items(self.xcom(task_id, RETURN_KEY, -1)) or [codec.encode(f"<item of {task_id}>", task_id)]

    def set_variable(self, key: str, value: str | None) -> None:
        raise FlownbError(f"A dry run does not set the Variable {key}.")


def _rows(runner: Runner, task: BaseOperator) -> Iterator[dict[str, Any]]:
    count = RuntimeTaskInstance(_job(runner, task, -1), runner.host).expanded_count()
    for index in [-1] if count is None else range(count):
        with after_try.acting_as(_job(runner, task, index), runner.host, lambda text, stream: None) as ti:
            try:
                problem = _render(ti)
            except Exception as error:
                problem = tracebacks.summary(error)
        rendered = ti.outcome.rendered or {}
        yield {
            "task_id": task.task_id,
            "map_index": index,
            "operator": task.operator_name,
            "connections": connections_of(ti.task, runner.options.access),
            "sql": mask_value(_sql(rendered) or statements_of(vars(task).get("python_callable"))),
            "rendered": rendered,
            "problem": problem,
        }


def _job(runner: Runner, task: BaseOperator, index: int) -> Job:
    return Job(runner.info, task, index, 1, 1, time.time())


def _render(ti: RuntimeTaskInstance) -> str | None:
    """Returns what would stop the task, if that did not stop its rendering."""
    try:
        run.prepare(ti)
    except MissingProvider as missing:
        task = ti.task
        if isinstance(task, MappedOperator):
            task = task.unmap(task.expansion.arguments(ti.map_index, ti.context)[0])
        # Only the provider knows which arguments are templates, so all but functions are taken for one.
        ti.task = BaseOperator.prepare_for_execution(task)
        fields = [name for name in task.template_fields if not callable(vars(task).get(name))]
        vars(ti.task).update(template_fields=fields, template_ext=(".sql", ".hql"))
        ti.render_fields(ti.task, ti.context)
        return f"Unchecked. {str(missing).splitlines()[0]}"
    return None


def _sql(rendered: dict[str, Any]) -> str | None:
    for name in ("sql", "hql", "bql", "query", "configuration"):
        found = rendered.get(name)
        if isinstance(found, dict):  # A BigQuery job's configuration has it under "query", twice.
            found = _sql(found)
        if found:
            return ";\n".join(map(str, found)) if isinstance(found, list) else str(found)
    return None

"""Tasks of a scheduled run that have not succeeded within their `sla` of when the run was due."""

from __future__ import annotations

import html
from datetime import datetime
from typing import Any, NamedTuple

from flownb.engine.runner import Runner
from flownb.engine.task import tracebacks
from flownb.engine.task.accessors import TaskInstanceView
from flownb.model.states import State
from flownb.model.tasks.arguments import as_list
from flownb.providers.connection import outside_tasks
from flownb.store import scheduling


class SlaMiss(NamedTuple):
    dag_id: str
    task_id: str
    execution_date: datetime | None
    timestamp: datetime


class SlaWatch:
    def __init__(self, runner: Runner, is_on_schedule: bool) -> None:
        self._runner = runner
        tasks = runner.dag.tasks if is_on_schedule else []
        self._deadlines = {task.task_id: runner.run.run_after + task.sla for task in tasks if task.sla}

    def check(self, now: datetime) -> list[SlaMiss]:
        """Record and announce the misses that are new."""
        runner, run, misses = self._runner, self._runner.run, []
        for task_id in [name for name, deadline in self._deadlines.items() if deadline < now]:
            del self._deadlines[task_id]
            instances = list(runner.plan.nodes[task_id].instances.values())
            is_late = any(record.state not in State.success_states for record in instances)
            note = f"{task_id} missed its SLA of {runner.dag.task_dict[task_id].sla}."
            if is_late and scheduling.add_sla_miss(runner.store, run, task_id, note):
                misses.append(SlaMiss(run.dag_id, task_id, run.logical_date, now))
        if misses:
            self._announce(misses)
        return misses

    def _announce(self, misses: list[SlaMiss]) -> None:
        dag, run = self._runner.dag, self._runner.run
        everything = [TaskInstanceView(run, each) for each in self._runner.host.states(run.key)]
        blocking = [other for other in everything if other.state is not State.SUCCESS]
        date = (run.logical_date or run.run_after).isoformat()
        late = "\n".join(f"{miss.task_id} on {date}" for miss in misses)
        unfinished = "\n".join(f"{other.task_id} on {date}" for other in blocking)
        facts = (dag, late, unfinished, misses, blocking)
        calls: list[tuple[Any, Any]] = [(callback, facts) for callback in as_list(dag.sla_miss_callback)]
        from flownb.providers import mail  # Most runs miss no SLA, and each is spared its import.

        if to := sorted({to for miss in misses for to in mail.addresses(dag.task_dict[miss.task_id].email)}):
            body = f"<p>Late:</p><pre>{html.escape(late)}</pre><p>Not done:</p><pre>{html.escape(unfinished)}</pre>"
            calls.append((mail.send_email, (to, f"[airflow] SLA miss on DAG={dag.dag_id}", body)))
        for function, args in calls:
            try:
                with outside_tasks(self._runner.options.access):
                    function(*args)
            except Exception as error:
                self._runner.note(f"An alert about the SLA failed: {tracebacks.summary(error)}")

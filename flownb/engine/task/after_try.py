"""Callbacks that the run's own process must call: the DAG's, and those of a try whose worker was lost."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flownb.engine.protocols import Job, Outcome, Write
from flownb.engine.task import callbacks, capture, tracebacks
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model import runtime, scope
from flownb.model.states import DagRunState, State

if TYPE_CHECKING:
    from flownb.engine.runner import Runner


@contextmanager
def acting_as(job: Job, host: runtime.Host, write: Write) -> Iterator[RuntimeTaskInstance]:
    """Be inside a task instance, with its context and its log, without running its task."""
    ti, output = RuntimeTaskInstance(job, host), capture.Output(write)
    with scope.holding(runtime.current, ti), scope.holding(capture.current, output):
        yield ti
        output.close()


def after_lost_try(job: Job, host: runtime.Host, write: Write, error: BaseException) -> Outcome:
    with acting_as(job, host, write) as ti:
        ti.outcome.state = State.UP_FOR_RETRY if job.try_number < job.last_try else State.FAILED
        ti.outcome.error = tracebacks.summary(error)
        write(ti.outcome.error + "\n", "log")
        callbacks.after_try(ti, error)
    return ti.outcome


def after_run(runner: Runner) -> None:
    """Call the DAG's callback in the context of the task that decided the run, as Airflow does."""
    succeeded = runner.run.state is DagRunState.SUCCESS
    deciding = State.SUCCESS if succeeded else State.FAILED
    last = max(runner.plan.records(), key=lambda task: (task.state is deciding, task.end or 0), default=None)
    if last is None:
        return
    task = runner.dag.get_task(last.task_id)
    job = Job(runner.info, task, last.map_index, last.try_number, last.try_number, last.start or time.time())
    with acting_as(job, runner.host, lambda text, stream: runner.write(last, text, stream)) as ti:
        ti.state = last.state or ti.state
        ti.context["reason"] = "success" if succeeded else "timed_out" if runner.timed_out else "task_failure"
        callbacks.fire(ti, runner.dag, "on_success_callback" if succeeded else "on_failure_callback")
    runner.plan.changed[last] = None
    for note in ti.outcome.notes or ():
        runner.note(note)

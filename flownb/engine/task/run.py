"""Running one try of one task: the function that every executor calls."""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import GeneratorType
from typing import Any

from flownb import project
from flownb.engine.host import RunHost
from flownb.engine.protocols import Deferral, Job, Outcome, Write
from flownb.engine.task import audit, callbacks, capture, exported, paths, tracebacks
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model import errors, runtime
from flownb.model.params import literal
from flownb.model.states import State
from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.operators.calling import wait_for
from flownb.operators.python import is_passed_over
from flownb.providers import redirects

_NOT_RETRIED = (errors.AirflowFailException, errors.AirflowSensorTimeout, errors.AirflowTaskTerminated)
_MAIN_THREAD = threading.main_thread().ident


def run_task(job: Job, host: runtime.Host, write: Write) -> Outcome:
    """Prepare, execute, push and call back. Call it inside a `capture.session()`.

    Whatever the task raises becomes the outcome. Only KeyboardInterrupt passes, after `on_kill`.
    """
    # A worker's output shares a pipe with that of C code, and must be out before a crash.
    output = capture.Output(write, type(host) is RunHost)
    ti = RuntimeTaskInstance(job, host)
    ti.output, ti.in_foreground = output, threading.get_ident() == _MAIN_THREAD
    running, routed = runtime.current.set(ti), capture.current.set(output)
    audit.listen()
    runtime.in_flight[ti] = None
    try:
        try:
            _run(ti)
        except KeyboardInterrupt:
            _kill(ti)
            raise
        except BaseException as error:
            callbacks.after_try(ti, _settle(ti, error, output))
        else:
            callbacks.after_try(ti, None)
        return ti.outcome
    finally:
        runtime.in_flight.pop(ti, None)
        capture.current.reset(routed)
        runtime.current.reset(running)
        _clean_up(ti)
        output.close()
        job.on_kill = None
        # The context and `ti` point at each other, and frames that the task was handed should go now.
        if ti.outcome.exception is None:
            ti.task = job.task
            ti.context.known.clear()
            del ti.context


def _clean_up(ti: RuntimeTaskInstance) -> None:
    try:
        ti.record_reads()
    finally:
        names = ti.guard.restore()
        redirects.end_try(ti)
        project.leave(ti)
    if names:
        ti.note(
            f"It changed {', '.join(names)}, which flownb has put back: on Airflow no other task would see the change. "
            "Return what later tasks need."
        )


def prepare(ti: RuntimeTaskInstance) -> BaseOperator:
    """Give `ti` its own copy of the operator, with this instance's arguments filled in."""
    task = ti.task
    if isinstance(task, MappedOperator):
        mapped, pulled = task.expansion.arguments(ti.map_index, ti.context)
        all_templated = task.into or getattr(task.operator_class, "takes_any_argument", False)
        templated = pulled if all_templated else pulled.intersection(task.operator_class.template_fields)
        task = task.unmap({name: literal(value) if name in templated else value for name, value in mapped.items()})
    task = ti.task = task.prepare_for_execution()
    ti.guard.begin(task)
    task.render_template_fields(ti.context)
    return task


def _run(ti: RuntimeTaskInstance) -> None:
    job, context = ti.job, ti.context
    if job.mock:
        _push(ti, _mocked(ti, job.mock[0]))
        return
    if job.task.inherits_from_empty_operator and is_passed_over(job.task, ti.note):
        return
    cache, is_in_worker = ti.run.cache, type(ti.host) is not RunHost
    if "task folder" not in cache:
        cache["task folder"] = project.task_folder(ti.run.dag.fileloc)
    if folder := cache["task folder"]:
        if ti.in_foreground:
            ti.guard.before_chdir(by_task=True)  # `leave` waits for the tasks on threads, which have their own.
        project.enter(ti, folder)
    redirects.begin_try(ti, cache, is_in_worker)
    if job.task._params:
        context["params"]  # Fails the task, as on Airflow, if conf breaks the rules of one of its own params.
    if job.task.retry_policy:
        raise errors.Unsupported("flownb can't apply a retry_policy. Use retries and retry_delay, or mock the task.")
    task = prepare(ti)
    job.on_kill = functools.partial(_kill, ti)
    if (reach := ti.guard.reach) and ti.in_foreground and type(ti.host) is RunHost:
        ti.guard.save_generators(functools.partial(ti.host.runner.options.seeded_generators, ti.run.dag))
    exported.export(ti)
    if not is_in_worker and (reach or "subprocess" in sys.modules):  # A worker's pipe has it all.
        audit.capture_programs()
    for path in paths.named_by(task, reach, context):
        ti.reads.may_read(path)
    if task._pre_execute_hook:
        task._pre_execute_hook(context)
    task.pre_execute(context)
    if task.on_execute_callback:
        callbacks.fire(ti, task, "on_execute_callback")
    try:
        result = _execute_in_time(ti, task) if task.execution_timeout or job.deadline else _execute(ti, task)
    except BaseException:
        if task.map_index_template:
            with suppress(Exception):
                ti.label(task)
        raise
    if task.map_index_template:
        ti.label(task)
    ti.guard.check()
    if task.outlets or type(result) is GeneratorType:
        from flownb.engine.task import asset_events

        result = asset_events.after_execute(ti, result)
    push_first = ti.run.dag.dialect.post_execute_sees_push
    if push_first:
        _push(ti, result)
    if task._post_execute_hook:
        task._post_execute_hook(context, result)
    task.post_execute(context, result) if push_first else task.post_execute(context)
    if not push_first:
        _push(ti, result)


def _execute(ti: RuntimeTaskInstance, task: BaseOperator) -> Any:
    try:
        if resume := ti.job.resume:
            result = task.resume_execution(resume.method_name, resume.kwargs, ti.context)
        else:
            result = task.execute(context=ti.context)
    except SystemExit as leaving:
        if leaving.code or not ti.run.dag.dialect.exit_0_succeeds:
            raise
        return None
    return wait_for(result)


def _execute_in_time(ti: RuntimeTaskInstance, task: BaseOperator) -> Any:
    from flownb.engine.task import timeouts

    job = ti.job
    ends = [job.deadline] if job.deadline else []
    if task.execution_timeout:
        began = job.start if job.resume else time.time()
        ends.append(began + task.execution_timeout.total_seconds())
    try:
        return timeouts.call_within(round(min(ends) - time.time(), 3), functools.partial(_execute, ti, task))
    except errors.AirflowTaskTimeout:
        _kill(ti)
        raise


def _mocked(ti: RuntimeTaskInstance, value: Any) -> Any:
    if isinstance(value, BaseException):
        raise value
    # A mocked branch or short circuit still decides what follows it.
    steer = getattr(ti.task, "steer", None)
    return steer(ti.context, value) if steer else value


def _push(ti: RuntimeTaskInstance, result: Any) -> None:
    task = ti.task
    if not task.do_xcom_push:
        result = None
    if ti.job.is_mapped_over:
        _require_mappable(task, result)
    if result is None:
        return
    if not task.multiple_outputs:
        ti.push_all({RETURN_KEY: result})
        return
    if not (isinstance(result, Mapping) and all(isinstance(key, str) for key in result)):
        raise TypeError(
            f"{task.task_id} has multiple_outputs (a dict return annotation sets it), so it must return a dict "
            f"with text keys, not {result!r:.80}. Or give it multiple_outputs=False."
        )
    ti.push_all({**result, RETURN_KEY: result})


def _require_mappable(task: BaseOperator, result: Any) -> None:
    if isinstance(result, str | bytes) or not isinstance(result, Sequence | dict):
        kind = "nothing" if result is None else type(result).__name__
        raise TypeError(
            f"Another task maps over the output of {task.task_id}, so it must be a list or a dict, not {kind}."
        )
    most = int(project.airflow_option("core", "max_map_length", 1024))
    if len(result) > most:
        raise errors.LimitExceeded(
            f"{task.task_id} returned {len(result):,} items to map over, and Airflow allows {most:,}. Return batches, "
            "or raise AIRFLOW__CORE__MAX_MAP_LENGTH both here and on Airflow."
        )


def _kill(ti: RuntimeTaskInstance) -> None:
    if ti.job.on_kill:
        ti.job.on_kill = None
        with suppress(Exception):
            ti.task.on_kill()


def _settle(ti: RuntimeTaskInstance, error: BaseException, output: capture.Output) -> BaseException | None:
    """Give the outcome the state that an exception means. Returns the exception if it is a failure."""
    outcome = ti.outcome
    if isinstance(error, errors.DownstreamTasksSkipped):
        return None
    if isinstance(error, errors.AirflowSkipException):
        outcome.state = State.SKIPPED
        output.remark(f"Skipped: {error}" if str(error) else "Skipped.")
        return None
    if isinstance(error, errors.AirflowRescheduleException):
        outcome.state, outcome.wake_at = State.UP_FOR_RESCHEDULE, error.reschedule_date.timestamp()
        return None
    if isinstance(error, errors.TaskDeferred):
        seconds = None if error.timeout is None else error.timeout.total_seconds()
        outcome.state = State.DEFERRED
        outcome.deferral = Deferral(error.trigger, error.method_name, error.kwargs or {}, seconds)
        return None
    if isinstance(error, errors.AirflowTaskTerminated):
        _kill(ti)
    retried = ti.try_number < ti.job.last_try and not isinstance(error, _NOT_RETRIED)
    outcome.state = State.UP_FOR_RETRY if retried else State.FAILED
    outcome.error, outcome.exception = tracebacks.summary(error), error
    output.remark(tracebacks.describe(error))
    return error

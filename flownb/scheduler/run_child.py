"""In a child process: load a DAG's file, wait to be given a run, and finish it. It outlives a killed scheduler."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from importlib import import_module
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from flownb.api.runs import launch, options, resume
from flownb.engine import events
from flownb.engine.runner import Runner
from flownb.engine.scheduling import past
from flownb.engine.task import tracebacks
from flownb.executors.worker import process
from flownb.model import runtime
from flownb.model.errors import AirflowTaskTerminated, FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType, State
from flownb.scheduler.metrics import Metrics
from flownb.scheduler.parse_child import load_file, refusal_to_run
from flownb.scheduler.settings import Settings
from flownb.scheduler.slas import SlaWatch
from flownb.secrets.masking import mask
from flownb.staleness import reuse
from flownb.store import scheduling
from flownb.store.database import Store, open_store

if TYPE_CHECKING:
    from flownb.api.dag import DAG

_LOOK_EVERY = 0.2


def serve(pipe: Connection, path: str, settings: Settings) -> None:
    warnings.simplefilter("ignore")
    if settings.how["executor"] == "subprocess" and not settings.how.get("fresh"):
        process.warm()
    signal.setitimer(signal.ITIMER_REAL, settings.parse_timeout)
    dags = load_file(path, settings)
    signal.setitimer(signal.ITIMER_REAL, 0)
    store = open_store()
    import_module("flownb.api.runs.workers")  # The run will need it, and is not due yet.
    gc.freeze()  # A pass over all that the file has imported would hold up the first task.
    with suppress(EOFError):
        key, now = pipe.recv()
        given = time.monotonic()
        if runner := _claim(store, dags, key, settings):
            _run_to_end(runner, Metrics(settings.statsd), lambda: now + timedelta(seconds=time.monotonic() - given))
    os._exit(0)  # A thread that a task left behind must not keep the process.


def _claim(store: Store, dags: dict[str, DAG], key: int, settings: Settings) -> Runner | None:
    """Mark the run as this process's, unless another has it or it is over."""

    def waiting() -> RunRecord | None:
        run = store.run_by_key(key)
        return run if run and run.state in (DagRunState.QUEUED, DagRunState.INTERRUPTED) else None

    if (run := waiting()) is None:
        return None
    if scheduling.is_cancelled(store, key):
        scheduling.give_up(store, run, "It was cancelled.")
        return None
    try:
        dag = dags[run.dag_id]
        if refusal := refusal_to_run(dag):
            raise FlownbError(refusal)
        launch.make_ready(dag)
        run.conf = launch.checked_conf(dag, run.conf)
        if run.logical_date and not run.data_interval_start:
            scheduling.set_interval(store, run, dag.timetable.manual_interval(run.logical_date))
        chosen = options.for_run(dag, run, settings.how)
        # Nothing reuses its results, but `flownb resume` can later tell which tasks have been edited.
        chosen.fingerprints = reuse.fingerprints(dag, unreal=dag.task_dict)
    except Exception as error:
        reason = str(error) if isinstance(error, FlownbError) else tracebacks.summary(error)
        scheduling.give_up(store, run, mask(f"It could not start: {reason}"))
        return None
    chosen.callbacks, chosen.retries, chosen.echo = True, "wait", False
    with store.transaction():
        if (current := waiting()) is None:
            return None
        current.setup, chosen.kept = run.setup, store.tasks(key)
        # What failed before an interruption, or was marked so, stays failed. Else damaged outputs are made again.
        if chosen.kept and not any(record.state in State.failed_states for record in chosen.kept):
            current.notes += resume.clear_unfinished(dag, store, chosen.kept, chosen.mock)
        runner = Runner(dag, current, store, chosen)
        runner.begin()
    return runner


def _run_to_end(runner: Runner, metrics: Metrics, clock: Callable[[], datetime]) -> None:
    run, main = runner.run, threading.get_ident()
    is_on_schedule = run.run_type is DagRunType.SCHEDULED and not scheduling.is_rerun(runner.store, run.key)
    slas = SlaWatch(runner, is_on_schedule)

    def stop(number: int, frame: object) -> None:
        is_cancelled = number == signal.SIGUSR1
        runner.stop(DagRunState.FAILED if is_cancelled else DagRunState.INTERRUPTED)
        if runtime.current.get():  # A task is running in this very thread.
            raise AirflowTaskTerminated("The run was cancelled.") if is_cancelled else KeyboardInterrupt

    def check_slas() -> None:
        for _ in slas.check(clock()):
            metrics.count("sla_missed")

    def watch() -> None:
        while not runner.done.wait(_LOOK_EVERY):
            if scheduling.is_cancelled(runner.store, run.key):
                runner.note("It was cancelled.")
                signal.pthread_kill(main, signal.SIGUSR1)
                return
            check_slas()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGUSR1, stop)
    events.subscribe(metrics)
    past.policy.set(past.Policy(patient=True))
    if is_on_schedule:
        metrics.timing(f"dagrun.schedule_delay.{run.dag_id}", (clock() - run.run_after).total_seconds())
    check_slas()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with suppress(KeyboardInterrupt):
        runner.execute()
    watcher.join()

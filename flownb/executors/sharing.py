"""Holding all the runs that share an executor, as a backfill's do, to its number of workers."""

from __future__ import annotations

import threading
from concurrent.futures import Future

from flownb.engine.protocols import Executor, Job, Outcome, RunInfo, Write
from flownb.engine.task.run import run_task
from flownb.model.runtime import Host


class SharedExecutor:
    """Jobs beyond the slots wait here, in order. Those of sensors don't: one may be waiting for another run's task."""

    def __init__(self, executor: Executor) -> None:
        self.slots = executor.slots
        self._executor = executor
        self._lock = threading.RLock()
        self._waiting: dict[Future[Outcome], tuple[Job, Host, Write]] = {}
        self._started: dict[Future[Outcome], tuple[Future[Outcome], RunInfo]] = {}
        self._counted: set[Future[Outcome]] = set()

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        if job.mock:  # Its operator need not be able to travel.
            future.set_result(run_task(job, host, write))
            return future
        with self._lock:
            if job.task.waits or vars(job.task).get("operator_class", job.task).waits:
                self._start(future, job, host, write)
            else:
                self._waiting[future] = job, host, write
                self._fill()
        return future

    def _fill(self) -> None:
        while self._waiting and len(self._counted) < self.slots:
            future = next(iter(self._waiting))
            self._counted.add(future)
            self._start(future, *self._waiting.pop(future))

    def _start(self, future: Future[Outcome], job: Job, host: Host, write: Write) -> None:
        try:
            inner = self._executor.submit(job, host, write)
        except Exception as error:
            self._counted.discard(future)
            future.set_exception(error)
            return

        def pass_on(_: object) -> None:
            self._forget(future)
            future.set_exception(inner.exception()) if inner.exception() else future.set_result(inner.result())

        self._started[future] = inner, job.run
        inner.add_done_callback(pass_on)

    def _forget(self, future: Future[Outcome]) -> None:
        with self._lock:
            self._started.pop(future, None)
            self._counted.discard(future)
            self._fill()

    def kill(self, future: Future[Outcome]) -> None:
        with self._lock:
            self._waiting.pop(future, None)
            started = self._started.get(future)
        if started:
            self._executor.kill(started[0])
            self._forget(future)

    def release(self, run: RunInfo) -> None:
        # An interrupt can land between a job's start and the run's note of it.
        with self._lock:
            left = [future for future, (job, _, _) in self._waiting.items() if job.run is run]
            left += [future for future, (_, owner) in self._started.items() if owner is run]
        for future in left:
            self.kill(future)
        self._executor.release(run)

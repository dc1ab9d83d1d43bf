"""Tasks on threads of this process."""

from __future__ import annotations

import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.engine.task import timeouts
from flownb.engine.task.run import run_task
from flownb.model.errors import AirflowTaskTerminated
from flownb.model.runtime import Host

_SECONDS_TO_WAIT = 0.75


class ThreadExecutor:
    """Each job has a new daemon thread, so one that is killed inside a blocking call can be left behind."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._running: dict[Future[Outcome], tuple[threading.Thread, Job]] = {}
        self._killers: list[threading.Thread] = []

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        future: Future[Outcome] = Future()

        def work() -> None:
            # A kill may land just after the task has ended.
            with suppress(AirflowTaskTerminated):
                try:
                    future.set_result(run_task(job, host, write))
                except (Exception, KeyboardInterrupt) as error:
                    future.set_exception(error)
                finally:
                    self._running.pop(future, None)

        thread = threading.Thread(target=work, name=f"flownb {job.task.task_id}", daemon=True)
        self._running[future] = (thread, job)
        thread.start()
        return future

    def kill(self, future: Future[Outcome]) -> None:
        if running := self._running.pop(future, None):
            thread, job = running
            on_kill = job.on_kill
            timeouts.inject(thread, AirflowTaskTerminated)
            if on_kill and self.slots == 1:
                on_kill()
            elif on_kill:
                # Side by side, or an interrupt would take as long as all of them together.
                self._killers.append(threading.Thread(target=on_kill, name=f"flownb on_kill {job.task.task_id}"))
                self._killers[-1].start()

    def release(self, run: RunInfo) -> None:
        killers, self._killers, deadline = self._killers, [], time.monotonic() + _SECONDS_TO_WAIT
        for killer in killers:
            killer.join(max(0, deadline - time.monotonic()))

"""Tasks on threads of this process."""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from flownb.engine.isolation import guard, stopping
from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.engine.task.run import run_task
from flownb.model.errors import AirflowTaskTerminated
from flownb.model.runtime import Host

_SECONDS_TO_WAIT = 0.75
_CLONE_FS = 0x200


class ThreadExecutor:
    """Each job has a new daemon thread, so one that is killed while it sleeps can be left behind."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._running: dict[Future[Outcome], tuple[threading.Thread, Job]] = {}
        self._killers: list[threading.Thread] = []

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        in_background = threading.current_thread() is not threading.main_thread()

        def work() -> None:
            # A kill may land just after the task has ended.
            with suppress(AirflowTaskTerminated):
                try:
                    guard.in_background.set(in_background)
                    _separate_working_directory()
                    future.set_result(run_task(job, host, write))
                except (Exception, KeyboardInterrupt) as error:
                    future.set_exception(error)
                finally:
                    self._running.pop(future, None)

        thread = new_thread(work, f"flownb {job.task.task_id}")
        self._running[future] = (thread, job)
        try:
            thread.start()
        except KeyboardInterrupt:
            self.kill(future)
            raise
        return future

    def kill(self, future: Future[Outcome]) -> None:
        if running := self._running.pop(future, None):
            thread, job = running
            on_kill = job.on_kill
            stopping.stop(job, thread)
            if on_kill and self.slots == 1:
                on_kill()
            elif on_kill:
                # Side by side, or an interrupt would take as long as all of them together.
                self._killers.append(threading.Thread(target=on_kill, name=f"flownb on_kill {job.task.task_id}"))
                self._killers[-1].start()

    def release(self, run: RunInfo) -> None:
        for future, (_, job) in list(self._running.items()):
            if job.run is run and not future.done():  # An interrupt landed before the run had noted the job.
                self.kill(future)
        killers, self._killers, deadline = self._killers, [], time.monotonic() + _SECONDS_TO_WAIT
        for killer in killers:
            killer.join(max(0, deadline - time.monotonic()))


def new_thread(work: Callable[[], object], name: str) -> threading.Thread:
    """A daemon thread that keeps the caller's context variables, such as the decimal context, but for flownb's own."""
    context = contextvars.Context()
    for variable, value in contextvars.copy_context().items():
        if not type(value).__module__.startswith("flownb."):
            context.run(variable.set, value)
    return threading.Thread(target=context.run, args=[work], name=name, daemon=True)


@functools.cache
def _c_library() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def _separate_working_directory() -> None:
    """Linux can give a thread a working directory of its own. Elsewhere a task's is shared until the task ends."""
    if sys.platform == "linux":
        _c_library().unshare(_CLONE_FS)

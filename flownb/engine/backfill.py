"""Many runs of one DAG, started in date order, a limited number at a time."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable, Iterator

from flownb.engine.runner import Runner
from flownb.engine.task import capture, timeouts
from flownb.engine.task.instance import RuntimeTaskInstance
from flownb.model import runtime

#: Runs quicker than this gain nothing from threads, which would only fight over the interpreter and the store.
_PATIENCE = 0.025
_SECONDS_TO_STOP = 2


class Backfill:
    """The calling thread takes runs one after another, and others join it while runs are slow."""

    def __init__(self, runners: Iterator[Runner], limit: int, ended: Callable[[Runner], None]) -> None:
        """`runners` stores each run as it yields it, so that `depends_on_past` always finds the one before."""
        self._runners, self._limit, self._ended = runners, limit, ended
        self._lock = threading.Lock()
        self._active: dict[threading.Thread, tuple[Runner, float]] = {}
        self._helpers: list[_Thread] = []
        self._no_more = threading.Event()
        self._errors: list[BaseException] = []

    def execute(self) -> None:
        recruiter = _Thread(self._recruit)
        try:
            with capture.session():
                while self._run_one() is not None:
                    pass
                recruiter.join()
                for thread in self._helpers:
                    thread.join()
        except BaseException:
            self._stop()
            raise
        if self._errors:
            raise self._errors[0]

    def _run_one(self) -> float | None:
        """Make the next run, and return how long its tasks took; None if there is no other."""
        me, began = threading.current_thread(), time.monotonic()
        with self._lock:
            runner = None if self._no_more.is_set() else next(self._runners, None)
            if runner is None:
                self._no_more.set()
                return None
            self._active[me] = runner, began
        try:
            runner.execute()
        finally:
            with self._lock:
                del self._active[me]
                for other, _ in self._active.values():
                    other.wake()  # It may depend on this one.
                self._ended(runner)
        return sum(record.duration or 0 for record in runner.plan.records())

    def _recruit(self) -> None:
        while not self._no_more.wait(_PATIENCE):
            with self._lock:
                self._helpers = [thread for thread in self._helpers if thread.is_alive()]
                if any(time.monotonic() - began > _PATIENCE for _, began in self._active.values()):
                    self._helpers += [_Thread(self._help) for _ in range(self._limit - 1 - len(self._helpers))]

    def _help(self) -> None:
        try:
            while (self._run_one() or 0) > _PATIENCE:
                pass
        except BaseException as error:
            self._errors.append(error)
            self._no_more.set()

    def _stop(self) -> None:
        """Leave every run that is going as interrupted."""
        self._no_more.set()
        with self._lock:
            for runner, _ in self._active.values():
                runner.stop()
            for thread in self._helpers:
                thread.interrupt_task()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in self._helpers:
            thread.join(max(0, deadline - time.monotonic()))


class _Thread(threading.Thread):
    """Starts at once, with the caller's context variables."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.variables = contextvars.copy_context()
        super().__init__(target=self.variables.run, args=[work], name="flownb backfill", daemon=True)
        self.start()

    def interrupt_task(self) -> None:
        """An exception can't reach a blocking call, so what the task has started is ended from here."""
        if isinstance(running := self.variables.get(runtime.current), RuntimeTaskInstance):
            on_kill = running.job.on_kill
            timeouts.inject(self, KeyboardInterrupt)
            if on_kill:
                on_kill()

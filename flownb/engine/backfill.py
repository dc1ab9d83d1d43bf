"""Many runs of one DAG, started in date order, a limited number at a time.

One loop in the calling thread steps through them all, so no two dates compute at once in this process. The next date
starts when all those in progress have to wait: for a worker, or for a sensor, which may be waiting for that very date.
"""

from __future__ import annotations

import queue
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

from flownb.engine.protocols import Executor
from flownb.engine.runner import Runner
from flownb.engine.task import capture

#: Starting workers is worth it once a date takes this many seconds in the kernel, and the rest would take that many.
_SLOW_DATE = 0.05
_SLOW_REST = 3


class Backfill:
    """Dates with no executor run in the kernel until they prove slow, and then on `workers()` if it gives any."""

    def __init__(
        self,
        runners: Iterator[Runner],
        limit: int,
        ended: Callable[[Runner], None],
        count: int,
        workers: Callable[[Runner], Executor | None],
    ) -> None:
        """`runners` stores each of `count` runs as it yields it, so that `depends_on_past` finds the one before."""
        self._runners, self._limit, self._ended = runners, limit, ended
        self._left = count
        #: None once it has been asked.
        self._workers: Callable[[Runner], Executor | None] | None = workers
        self._are_slow = False
        self._executor: Executor | None = None
        self._steps: dict[Runner, Generator[float, None, None]] = {}
        #: When each run in progress is to be stepped again, at the latest.
        self._due: dict[Runner, float] = {}
        self._woken: queue.SimpleQueue[Runner] = queue.SimpleQueue()

    def execute(self) -> None:
        with capture.session():
            try:
                while True:
                    if runner := self._take_due(0):
                        self._step(runner)
                    elif len(self._steps) < self._limit and (runner := next(self._runners, None)):
                        self._start(runner)
                    elif not self._steps:
                        return
                    elif runner := self._take_due(min(self._due.values()) - time.monotonic()):
                        self._step(runner)
            finally:
                self._interrupt_all()

    def _take_due(self, patience: float) -> Runner | None:
        now = time.monotonic()
        if overdue := next((runner for runner, moment in self._due.items() if moment <= now), None):
            return overdue
        with suppress(queue.Empty):
            while (runner := self._woken.get(timeout=max(0, patience))) not in self._steps:
                pass
            return runner
        return None

    def _start(self, runner: Runner) -> None:
        self._steps[runner], runner.woken = runner.steps(), self._woken
        if self._are_slow and self._workers:
            self._executor, self._workers = self._workers(runner), None
        if self._executor:
            runner.options = replace(runner.options, executor=self._executor)
        self._left -= 1
        self._step(runner)

    def _step(self, runner: Runner) -> None:
        seconds = next(self._steps[runner], None)
        if seconds is not None:
            self._due[runner] = time.monotonic() + seconds
            return
        del self._steps[runner]
        self._due.pop(runner, None)
        self._ended(runner)
        self._due = dict.fromkeys(self._due, 0)  # They may depend on this one.
        if runner.options.executor is None and self._limit > 1 and self._left > 1:
            took = sum(record.duration or 0 for record in runner.plan.records())
            self._are_slow = took > _SLOW_DATE and took * self._left > _SLOW_REST

    def _interrupt_all(self) -> None:
        """Leave every run in progress as interrupted. All are told first, so that their tasks end side by side."""
        with ExitStack() as stack:
            for runner, steps in self._steps.items():
                stack.callback(self._ended, runner)
                stack.callback(_finish, steps)
                runner.interrupt()


def _finish(steps: Generator[float, None, None]) -> None:
    for _ in steps:
        pass

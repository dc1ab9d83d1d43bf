"""`BaseSensorOperator`: a task that waits until something is so."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from flownb.model import dates, errors, runtime
from flownb.model.errors import BadArgument
from flownb.model.tasks.arguments import as_timedelta
from flownb.model.tasks.operator import BaseOperator

_FINAL = (errors.AirflowSensorTimeout, errors.AirflowTaskTimeout, errors.AirflowFailException)


class PokeReturnValue:
    """A poke's answer, with the XCom to push if it is done: `PokeReturnValue(True, {"rows": 3})`."""

    def __init__(self, is_done: bool, xcom_value: Any = None) -> None:
        self.is_done = is_done
        self.xcom_value = xcom_value

    def __bool__(self) -> bool:
        return bool(self.is_done)


def pause(seconds: float) -> None:
    """Sleep in short steps, between which a thread can be stopped."""
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))


class BaseSensorOperator(BaseOperator):
    """Subclass it and write `poke(context)`, which is called every `poke_interval` seconds until it returns True."""

    ui_color = "#e6f1f2"
    waits = True

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.poke_interval = as_timedelta(poke_interval).total_seconds()
        self.timeout = as_timedelta(timedelta(days=7) if timeout is None else timeout).total_seconds()
        self.soft_fail = soft_fail
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.max_wait = None if max_wait is None else as_timedelta(max_wait)
        self.silent_fail = silent_fail
        self.never_fail = never_fail
        if mode not in ("poke", "reschedule"):
            raise BadArgument(f"The mode of {self.task_id} must be 'poke' or 'reschedule', not {mode!r}.")
        if min(self.poke_interval, self.timeout) < 0:
            raise BadArgument(f"The poke_interval and timeout of {self.task_id} can't be negative.")
        if soft_fail and never_fail:
            raise BadArgument(f"{self.task_id} has both soft_fail and never_fail. Keep one.")

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Any) -> bool | PokeReturnValue:
        raise NotImplementedError(f"{self.task_type} has no poke(self, context) method.")

    def execute(self, context: Any) -> Any:
        job = getattr(runtime.in_this_thread(), "job", None)  # None when a test calls `execute` itself.
        began, pokes = (job.first_poke or time.time(), job.reschedules) if job else (time.time(), 0)
        while not (answer := self._poke_once(context)):
            pokes, waited = pokes + 1, time.time() - began
            if waited > self.timeout:
                error = errors.AirflowSkipException if self.soft_fail else errors.AirflowSensorTimeout
                raise error(f"The sensor gave up after {waited:.1f} s: its timeout is {self.timeout:g} s.")
            seconds = self._interval(pokes, waited)
            if self.reschedule:
                raise errors.AirflowRescheduleException(dates.now() + timedelta(seconds=seconds))
            pause(seconds)
        return answer.xcom_value if isinstance(answer, PokeReturnValue) else None

    def _poke_once(self, context: Any) -> bool | PokeReturnValue:
        try:
            return self.poke(context)
        except errors.AirflowSkipException:
            raise
        except (*_FINAL, Exception) as error:
            is_final = isinstance(error, _FINAL)
            if self.silent_fail and not is_final:
                self.log.error("The poke failed, and silent_fail is set: %r", error)
                return False
            if self.never_fail or (self.soft_fail and is_final):
                raise errors.AirflowSkipException(f"The poke failed: {error!r}") from error
            raise

    def _interval(self, pokes: int, waited: float) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        import random

        least = max(int(self.poke_interval * 2 ** min(pokes - 2, 32)), 1)
        most = self.max_wait.total_seconds() if self.max_wait else self.timeout
        return min(least + random.randrange(least), self.timeout - int(waited), most)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except errors.AirflowException as error:
            if self.soft_fail or self.never_fail:
                raise errors.AirflowSkipException(str(error)) from error
            if isinstance(error, errors.TaskDeferralTimeout):
                raise errors.AirflowSensorTimeout(str(error)) from error
            raise

"""Airflow's exceptions, under its names, and our own."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any


class FlownbError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class BadArgument(FlownbError, TypeError, ValueError):
    """An argument that Airflow refuses too, there with a TypeError or a ValueError."""


class Unsupported(FlownbError, NotImplementedError):
    """A part of Airflow that flownb does not have."""


class LimitExceeded(FlownbError):
    """Input past one of the stated limits."""


class AirflowException(Exception):
    """The base of Airflow's errors. Raised in a task, it fails the try."""


class AirflowFailException(AirflowException):
    """Fails the task without using its retries."""


class AirflowSkipException(AirflowException):
    """Marks the task as skipped."""


class AirflowSensorTimeout(AirflowException):
    """A sensor ran out of time. It is not retried."""


class AirflowNotFoundException(AirflowException):
    """A connection or another named thing does not exist."""


class AirflowConfigException(AirflowException):
    """A configuration value is missing or wrong."""


class AirflowTimetableInvalid(AirflowException, FlownbError, ValueError):
    """A schedule can't be parsed or never fires."""


class AirflowDagCycleException(AirflowException, FlownbError):
    """An edge would close a cycle."""


class DuplicateTaskIdFound(AirflowException, FlownbError):
    """A task or group id is taken."""


class TaskNotFound(AirflowException, FlownbError, LookupError):
    """The DAG has no such task."""


class ParamValidationError(AirflowException, FlownbError, ValueError):
    """A param's value does not fit its schema."""


class XComNotFound(AirflowException):
    """An argument names an XCom that its task did not push."""


class AirflowRuntimeError(Exception):
    """Airflow 3's error for what a task asks of it in vain."""


class VariableNotFound(FlownbError, AirflowRuntimeError):
    """A Variable has no value."""


class VariableKeyError(VariableNotFound, KeyError):
    """The same, where it may be Airflow 2, which raises a KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])


class TaskDeferralError(AirflowException):
    """A trigger failed."""


class TaskDeferralTimeout(AirflowException):
    """A trigger did not fire in time."""


class DownstreamTasksSkipped(AirflowException):
    """Ends a task that skipped others: it succeeds, and pushes no return value."""


class AirflowRescheduleException(AirflowException):
    """Asks for the same try to start again at `reschedule_date`."""

    def __init__(self, reschedule_date: datetime) -> None:
        super().__init__(reschedule_date)
        self.reschedule_date = reschedule_date


class AirflowTaskTimeout(BaseException):
    """The task outlived its `execution_timeout`. `except Exception` does not catch it."""


class AirflowTaskTerminated(BaseException):
    """The task was stopped from outside."""


class TaskDeferred(BaseException):
    """Asks for `method_name` to be called once `trigger` fires."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout


def suggest(name: str, options: Iterable[str]) -> str:
    """A sentence to append to an error, offering the option nearest to `name`; empty if none is near."""
    import difflib

    options = list(options)
    in_group = [option for option in options if option.endswith(f".{name}") or option.lower() == name.lower()]
    near = in_group or difflib.get_close_matches(name, options, n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def listed(names: Iterable[str], most: int = 5) -> str:
    """Names for a message: "a, b and 3 more"."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")

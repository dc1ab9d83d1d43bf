"""Triggers: what a deferred task waits for."""

from __future__ import annotations

import glob
import os
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from flownb.model import dates
from flownb.model.tasks.operator import LoggingMixin


class TriggerEvent(NamedTuple):
    """What a trigger yields. The task's method receives `payload` as `event`."""

    payload: Any


class BaseTrigger(LoggingMixin):
    """Subclass it and write `serialize`, and `async def run(self)`, which yields a `TriggerEvent` in the end."""

    def __init__(self, **kwargs: Any) -> None:
        pass

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """The class's import path, and the arguments that make this trigger again."""
        raise NotImplementedError(
            f"Airflow's triggerer makes its own {type(self).__name__}, so the class needs a `serialize` method that "
            "returns its import path and a dict of its arguments."
        )

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} has no `async def run(self)`.")

    async def cleanup(self) -> None:
        """Called once the trigger has fired, failed or been given up."""


def made_again(trigger: Any) -> Any:
    """Airflow's triggerer has only what `serialize` gave, so an argument that it forgets is missing here too."""
    if isinstance(trigger, BaseTrigger) and type(trigger).serialize is not _Standard.serialize:
        return type(trigger)(**trigger.serialize()[1])
    return trigger


class BaseEventTrigger(BaseTrigger):
    """A trigger that an asset can watch."""


class _Standard(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__qualname__}", dict(vars(self))


class DateTimeTrigger(_Standard):
    """Fires at `moment`."""

    def __init__(self, moment: datetime, *, end_from_trigger: bool = False) -> None:
        if moment.tzinfo is None:
            raise ValueError(f"DateTimeTrigger needs a time zone, and {moment} has none.")
        self.moment = moment
        self.end_from_trigger = end_from_trigger

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while (left := (dates.utc(self.moment) - dates.now()).total_seconds()) > 0:
            await asyncio.sleep(min(left, 60))
        yield TriggerEvent(dates.as_pendulum(self.moment))


class TimeDeltaTrigger(DateTimeTrigger):
    """Fires `delta` from now."""

    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(dates.now() + delta, end_from_trigger=end_from_trigger)


class FileTrigger(_Standard):
    """Fires when a file matches `filepath`."""

    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0) -> None:
        self.filepath = filepath
        self.recursive = recursive
        self.poke_interval = poke_interval

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not has_file(self.filepath, self.recursive):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)


def has_file(pattern: str, recursive: bool) -> bool:
    """Whether the pattern matches a file, or a folder with a file somewhere in it."""
    matches = glob.iglob(pattern, recursive=recursive)
    return any(os.path.isfile(path) or any(files for _, _, files in os.walk(path)) for path in matches)

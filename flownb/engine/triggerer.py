"""Waiting for deferred tasks' triggers, all on one event loop in a thread of its own."""

from __future__ import annotations

import asyncio
import functools
import threading
from concurrent.futures import Future
from typing import Any

from flownb.engine.protocols import Deferral
from flownb.engine.task import tracebacks
from flownb.model.errors import TaskDeferralError, TaskDeferralTimeout
from flownb.operators.triggers import made_again


def wait(deferral: Deferral) -> Future[Deferral]:
    """A future of how the task goes on: with the trigger's event, or with its failure. Cancel it to give up."""
    return asyncio.run_coroutine_threadsafe(_resumed(deferral), _loop())


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="flownb triggers", daemon=True).start()
    return loop


async def _resumed(deferral: Deferral) -> Deferral:
    failure: Exception
    limit = asyncio.timeout(deferral.timeout)
    try:
        async with limit:
            payload = await _first_event(made_again(deferral.trigger))
        return deferral._replace(trigger=None, kwargs={**deferral.kwargs, "event": payload})
    except Exception as error:
        if limit.expired():
            failure = TaskDeferralTimeout(f"The trigger did not fire within {deferral.timeout:.6g} s.")
        else:
            failure = TaskDeferralError(f"The trigger failed.\n{tracebacks.describe(error)}")
    return Deferral(None, "__fail__", {"error": failure}, None)


async def _first_event(trigger: Any) -> Any:
    try:
        async for event in trigger.run():
            return event.payload
        raise RuntimeError(f"{type(trigger).__name__}.run ended without yielding an event.")
    finally:
        await trigger.cleanup()

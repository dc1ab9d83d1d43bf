"""Ending Python code that is still running: by a signal on the main thread, by an injected exception elsewhere."""

from __future__ import annotations

import contextvars
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from flownb.engine.isolation import stopping
from flownb.model import runtime
from flownb.model.errors import AirflowTaskTerminated, AirflowTaskTimeout

#: Told how many seconds a timed call on the main thread may take, and None when it is over.
watchers: list[Callable[[float | None], None]] = []


def call_within(seconds: float, work: Callable[[], Any]) -> Any:
    """`work()`, or `AirflowTaskTimeout` once `seconds` have passed."""
    timeout = AirflowTaskTimeout(f"The task outlived its timeout of {seconds:.6g} s.")
    if seconds <= 0:
        raise timeout
    if threading.current_thread() is not threading.main_thread():
        return _on_own_thread(seconds, work, timeout)

    def expire(*_: object) -> NoReturn:
        raise timeout

    for watcher in watchers:
        watcher(seconds)
    previous, began = signal.signal(signal.SIGALRM, expire), time.monotonic()
    outer, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        if outer:
            signal.setitimer(signal.ITIMER_REAL, max(outer - (time.monotonic() - began), 1e-6))
        for watcher in watchers:
            watcher(None)


def _on_own_thread(seconds: float, work: Callable[[], Any], timeout: AirflowTaskTimeout) -> Any:
    # A thread inside a blocking call can't be stopped, so the caller waits beside it and leaves it behind.
    results: list[Any] = []
    errors: list[BaseException] = []

    def attempt() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[attempt], daemon=True)
    deadline = time.monotonic() + seconds
    thread.start()
    try:
        while thread.is_alive():
            if time.monotonic() >= deadline:
                raise timeout
            thread.join(min(0.1, deadline - time.monotonic()))
    except BaseException as error:
        stopping.inject(thread, AirflowTaskTimeout if error is timeout else AirflowTaskTerminated)
        stopping.end_work([thread], getattr(runtime.current.get(), "started", ()))
        raise
    if errors:
        raise errors[0]
    return results[0]

"""Provider operators run one at a time in a process: Airflow's context and some hooks' settings are global."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flownb.model import runtime
from flownb.providers.runtime import patch_airflow

_changed = threading.Condition()
_holder: object = None


@contextmanager
def holding(context: Any) -> Iterator[None]:
    """Wait until no other task is in provider code, and give Airflow this task's context."""
    global _holder
    me = runtime.current.get() or threading.current_thread()
    if _holder is me:
        yield
        return
    try:
        with _changed:
            # Short waits, since a timeout can reach this thread only while it runs Python code.
            while _holder is not None:
                _changed.wait(0.1)
            _holder = me
        with patch_airflow.current_context(context):
            yield
    finally:
        release(me)


def release(task: object) -> None:
    """Free the lock if this task has it, also if it was killed in a call that never returns."""
    global _holder
    with _changed:
        if _holder is task:
            _holder = None
            _changed.notify()

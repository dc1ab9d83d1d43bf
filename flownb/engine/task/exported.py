"""The `AIRFLOW_CTX_*` variables of the try that is running. They are one for the process, as its environment is."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from flownb.operators.bash import context_variables

if TYPE_CHECKING:
    from flownb.engine.task.instance import RuntimeTaskInstance

PREFIX = b"AIRFLOW_CTX_"
_TASK_ID = b"AIRFLOW_CTX_TASK_ID"
_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
#: What `os.environ` holds. Going through that takes a tenth of a small task's time.
_environment: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]
#: What each variable that has been set was before.
_before: dict[bytes, bytes | None] = {}
#: All that the variables but the task's id were last made from. Empty if anything else has set one since.
_made_from: list[Any] = []
_lock = threading.Lock()


def export(ti: RuntimeTaskInstance) -> None:
    """Most tries differ from the last only in the task's id."""
    task = ti.task
    made_from = [ti.run, ti.try_number, task.owner, task.email]
    if made_from == _made_from:
        _environment[_TASK_ID] = value = ti.task_id.encode(*_ENCODING)
        os.putenv(_TASK_ID, value)
        return
    wanted = {name.encode(): value.encode(*_ENCODING) for name, value in context_variables(ti).items()}
    with _lock:
        for name in _before.keys() | wanted.keys():
            _before.setdefault(name, _environment.get(name))
            _put(name, wanted.get(name))
        _made_from[:] = made_from


def notice(name: bytes) -> None:
    """One of them is being set or removed. Whoever does that, the next try sets it again."""
    if name != _TASK_ID:
        _made_from.clear()


def restore() -> None:
    with _lock:
        _made_from.clear()
        while _before:
            _put(*_before.popitem())


def _put(name: bytes, value: bytes | None) -> None:
    if value is None:
        os.unsetenv(name)
        _environment.pop(name, None)
    else:
        os.putenv(name, value)
        _environment[name] = value

"""Ending a worker together with everything that its task started."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import Any

#: In a task's environment, to give away the processes that leave the worker's group and outlive their parent.
MARK = "FLOWNB_JOB"
_TEMPORARY = os.environ.get("TMPDIR") or "/tmp"


def mark(worker: str, job: int) -> str:
    return f"{worker}-{job}"


def scratch(worker: str) -> str:
    """The folder for a worker's copies of the store's files. It is made when one is needed."""
    return os.path.join(_TEMPORARY, f"flownb-{worker}")


def clear_scratch(worker: str) -> None:
    if os.path.exists(scratch(worker)):
        import shutil

        shutil.rmtree(scratch(worker), ignore_errors=True)


def kill(leader: int, worker: str, job: int | None) -> None:
    """`leader` may be dead already, or be the caller. `job` is the number of the one that is cut short, if any is.

    What a task that finished left running in a session of its own, such as a server, is spared.
    """
    try:
        if job is not None:
            _kill_started(leader, mark(worker, job))
        clear_scratch(worker)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _kill_started(leader: int, wanted: str) -> None:
    import psutil

    def mark_of(process: Any) -> str | None:
        with suppress(psutil.Error, OSError):
            return str(process.environ().get(MARK, ""))
        return None

    found = [process for process in psutil.process_iter() if mark_of(process) == wanted]
    with suppress(psutil.Error):
        found += [process for process in psutil.Process(leader).children(recursive=True) if not mark_of(process)]
    for process in found:
        with suppress(psutil.Error):
            process.kill()

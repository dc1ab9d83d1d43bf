"""Ending a worker together with everything that it started."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

#: In a worker's environment. It gives away the processes that left the worker's group and outlived their parent.
MARK = "FLOWNB_WORKER_MARK"
_TEMPORARY = os.environ.get("TMPDIR") or "/tmp"


def scratch(mark: str) -> str:
    """The folder for a worker's copies of the store's files. It is made when one is needed."""
    return os.path.join(_TEMPORARY, f"flownb-{mark}")


def clear_scratch(mark: str) -> None:
    if os.path.exists(scratch(mark)):
        import shutil

        shutil.rmtree(scratch(mark), ignore_errors=True)


def kill(leader: int, mark: str) -> None:
    """`leader` may be dead already, or be the caller."""
    import psutil

    found = []
    with suppress(psutil.Error):
        found += psutil.Process(leader).children(recursive=True)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != leader and process.environ().get(MARK) == mark:
                found.append(process)
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    clear_scratch(mark)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)

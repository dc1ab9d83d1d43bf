"""Whether the process that was running a run is still alive.

Each process locks one byte of a shared file, and a run records which. The system frees the lock however the process
ends, so there is no heartbeat to miss and no process id to be reused.
"""

from __future__ import annotations

import fcntl
import os
import weakref
from pathlib import Path

from flownb.store.files import open_private


class Owner:
    """This process's lock. Closing any descriptor of the file would drop it, so a process has one for each store."""

    def __init__(self, path: Path) -> None:
        self._file = open_private(path, path.parent)
        weakref.finalize(self, os.close, self._file)
        self.token = int.from_bytes(os.urandom(6))
        fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self.token)

    def is_alive(self, token: int) -> bool:
        if token == self.token:
            return True
        try:
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, token)
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, token)
        return False

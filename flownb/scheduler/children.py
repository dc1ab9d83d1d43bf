"""Child processes, forked from a server that has flownb imported already, so that one starts in milliseconds."""

from __future__ import annotations

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any

#: Each child also imports the main module of its parent, which is the command line.
PRELOADED = ["flownb.scheduler.preload", "flownb.cli"]
#: What `Child.receive` gives once the process has closed its end.
GONE = object()


def start_server() -> None:
    """Unless it is running. This does not wait for its imports."""
    forkserver.set_forkserver_preload(PRELOADED)
    forkserver.ensure_running()


class Child:
    """Runs `work(pipe, *args)` in a session of its own, out of reach of the terminal's Ctrl-C."""

    def __init__(self, work: Callable[..., None], *args: Any) -> None:
        start_server()
        context = multiprocessing.get_context("forkserver")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(work, theirs, dict(os.environ), args))
        self._process.start()
        theirs.close()
        self.began = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self.began

    @property
    def sentinel(self) -> int:
        return self._process.sentinel

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def receive(self) -> Any:
        """Its next message, None if there is none yet, or `GONE`."""
        has_ended = self.exit_code is not None
        try:
            return self.pipe.recv() if self.pipe.poll() else GONE if has_ended else None
        except (EOFError, OSError):
            return GONE

    def send(self, message: Any) -> None:
        with suppress(OSError):
            self.pipe.send(message)

    def terminate(self) -> None:
        self._process.terminate()

    def end(self, patience: float = 0) -> int | None:
        """Wait that long, then kill it with all that it started. Returns its exit code."""
        self._process.join(patience)
        if self.exit_code != 0 and self._process.pid:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()
        code = self.exit_code
        self._process.close()
        self.pipe.close()
        return code


def _main(work: Callable[..., None], pipe: Connection, environment: dict[str, str], args: tuple[Any, ...]) -> None:
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with open(os.devnull, "r+") as nowhere:
        os.dup2(nowhere.fileno(), 0)
        os.dup2(nowhere.fileno(), 1)  # What a DAG file prints as it loads is no part of the scheduler's log.
    work(pipe, *args)

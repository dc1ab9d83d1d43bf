"""Asking a `fork_server` for a worker."""

from __future__ import annotations

import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from flownb.executors.worker import protocol
from flownb.fingerprint.libraries import installed_version
from flownb.secrets.environment import users_environment

SECONDS_IDLE = 600
_START = "import sys; sys.path[:] = sys.argv[2:]; from flownb.executors.worker.fork_server import serve; serve()"

#: Per process, as warm workers are. It holds the server that new workers come from, if there is one.
_current: list[_Server] = []
_lock = threading.Lock()


class _Server:
    """It serves for as long as a new process would start, and import, just as it did."""

    def __init__(self, setting: tuple[str, list[str], dict[str, str]]) -> None:
        self._setting = _, path, environment = setting
        #: The modules that it imports for its workers, each with the version that was installed then.
        self.modules: dict[str, str] = {}
        self.last_used = time.monotonic()
        self.control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, str(theirs.fileno()), *path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=self._retire_when_idle, name="flownb fork server", daemon=True).start()

    def suits(self, setting: object) -> bool:
        is_upgraded = any(_version(name) != version for name, version in self.modules.items())
        return setting == self._setting and not is_upgraded and not _is_readable(self.control, 0)

    def add(self, modules: Iterable[str]) -> None:
        self.modules |= {name: _version(name) for name in modules if name not in self.modules}

    def _retire_when_idle(self) -> None:
        """It never writes, so its socket is readable only once one of the two ends has closed."""
        while not _is_readable(self.control, self.last_used + SECONDS_IDLE - time.monotonic()):
            if time.monotonic() >= self.last_used + SECONDS_IDLE:
                break
        with _lock:
            if self in _current:
                _current.clear()
            self.control.close()
        self._process.wait()


class Forked:
    """A worker that has been asked for. Only one thread may use it."""

    def __init__(self, name: str, descriptors: list[int], is_fresh: bool) -> None:
        """`descriptors` are its channel, its stop socket and its output."""
        #: While this stays open, the server lets the worker live.
        self.report, theirs = socket.socketpair()
        self._lines = b""
        self._is_over = False
        environment = {key: value for key, value in users_environment().items() if not key.startswith("AIRFLOW_CTX_")}
        setting = os.getcwd(), list(map(str, sys.path)), environment
        with _lock, theirs:
            if _current and not _current[0].suits(setting):
                _current.pop().control.shutdown(socket.SHUT_WR)
            _current[:] = _current or [_Server(setting)]
            self._server = server = _current[0]
            server.last_used = time.monotonic()
            if is_fresh:  # More will follow, and their tasks likely use what the kernel does.
                server.add(protocol.preloadable())
            request = " ".join([name, *server.modules]).ljust(protocol.REQUEST_SIZE)
            socket.send_fds(server.control, [request.encode()], [*descriptors, theirs.fileno()])

    def has_imported(self, modules: list[str]) -> None:
        """Later workers then start with these."""
        with _lock:
            self._server.add(modules)

    def pid(self) -> int | None:
        """Waits until it has started. None if it never will."""
        while not self._lines and self._read(None):
            pass
        return int(self._lines.split()[0]) if self._lines else None

    def has_ended(self, seconds: float | None = 0) -> bool:
        """Waits for at most that long. A worker whose server has died counts as ended."""
        while self._read(seconds):
            pass
        return self._is_over

    @property
    def status(self) -> int | None:
        """As `Popen.returncode`. None if the server did not say."""
        last = self._lines.rstrip().rpartition(b"\n")[2].split()
        return int(last[1]) if len(last) > 1 else None

    def _read(self, seconds: float | None) -> bool:
        """Whether more has come."""
        if self._is_over or not _is_readable(self.report, seconds):
            return False
        data = b""
        with suppress(ConnectionError):
            data = self.report.recv(100)
        self._lines, self._is_over = self._lines + data, not data
        return bool(data)


def _version(module: str) -> str:
    return installed_version(module.partition(".")[0])


def _is_readable(end: socket.socket, seconds: float | None) -> bool:
    poller = select.poll()
    poller.register(end, select.POLLIN)
    return bool(poller.poll(None if seconds is None else max(0, seconds) * 1000))


def _forget_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    while _current:
        _current.pop().control.close()


os.register_at_fork(after_in_child=_forget_in_child)

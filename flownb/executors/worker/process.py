"""A worker process as its parent sees it, and the warm ones that are waiting for work."""

from __future__ import annotations

import atexit
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from flownb.executors.worker import forking, process_tree, protocol

#: How long a worker that was told to stop has to show that it can still run Python code.
_SECONDS_TO_STOP = 0.4
#: How long a run that was stopped waits for its workers to be gone.
SECONDS_TO_WAIT = 0.75

Listener = Callable[[bytes], None]

#: Per process, since warm workers outlive the executor that started them.
_idle: list[Process] = []
_alive: set[Process] = set()
_lock = threading.Lock()


class Process:
    """It runs one job at a time, and a thread of its own passes what it says to that job's listener.

    The last frame that a listener gets is an outcome, or the news that there will be none.
    """

    def __init__(self, listener: Listener | None, group: str = "", is_fresh: bool = False) -> None:
        self._listener, self._group, self._is_retired = listener, group, is_fresh
        self._name = os.urandom(8).hex()
        self._jobs = int(listener is not None)
        self._deadline: float | None = None
        self._reason = ""
        self._is_stopping = self._was_cut_short = self._is_killed = False
        self._sending = threading.Lock()
        self.ended = threading.Event()
        ours, theirs = socket.socketpair()
        # Nothing is ever written to the stop socket. It closes when this process wants the worker gone, or dies.
        watched, self._stop_socket = socket.socketpair()
        self._output, printed = os.pipe()
        with theirs, watched, open(printed, "wb", 0):
            self._child = forking.Forked(self._name, [theirs.fileno(), watched.fileno(), printed], is_fresh)
        os.set_blocking(self._output, False)
        self._channel = Connection(ours.detach())
        _alive.add(self)
        threading.Thread(target=self._serve, name=f"flownb worker {self._name}", daemon=True).start()

    def send(self, frame: bytes) -> None:
        """If the worker has died, its listener hears of that instead."""
        with self._sending, suppress(OSError):
            self._channel.send_bytes(frame)

    def stop(self, listener: Listener | None = None) -> None:
        """Have it call `on_kill` and exit, unless it has moved on from the job of `listener`."""
        with _lock:
            if self._listener is not listener or self._is_stopping:
                return
            if self in _idle:
                _idle.remove(self)
            self._is_retired = self._is_stopping = True
            self._was_cut_short = listener is not None
            self._deadline = time.monotonic() + _SECONDS_TO_STOP
        with suppress(OSError):
            self._stop_socket.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        try:
            self._listen()
        except (EOFError, OSError):
            pass
        finally:
            self._end()

    def _listen(self) -> None:
        poller, channel, heard = select.poll(), self._channel.fileno(), time.monotonic()
        poller.register(channel, select.POLLIN)
        poller.register(self._output, select.POLLIN)
        while self._deadline is None or time.monotonic() < self._deadline:
            events = dict(poller.poll(100 if self._listener else 250))
            # Output first: whatever was printed before a frame was sent is in the pipe by now.
            if self._output in events and not self._drain():
                poller.unregister(self._output)
            if channel in events:
                frame, heard = self._channel.recv_bytes(), time.monotonic()
                if not self._take(frame):
                    return
            elif self._child.has_ended():
                return  # A process that it forked still holds the channel open.
            elif not self._listener and time.monotonic() - heard > forking.SECONDS_IDLE:
                self.stop()
        self._reason = "The task outlived its timeout and would not stop, so its worker was killed."

    def _drain(self) -> bool:
        """False once nothing can write to the pipe any more."""
        try:
            data = os.read(self._output, 1 << 20)
        except BlockingIOError:
            return True
        if data and self._listener:
            self._listener(protocol.OUTPUT + data)
        return bool(data)

    def _take(self, frame: bytes) -> bool:
        """False if the worker's life is over."""
        kind, listener = frame[:1], self._listener
        if kind == protocol.DEADLINE:
            if frame[1:]:
                self._deadline = time.monotonic() + float(frame[1:])
            elif not self._is_stopping:
                self._deadline = None
        elif kind == protocol.IMPORTED:
            self._child.has_imported(frame[1:].decode().split())
        elif kind == protocol.RETIRE:
            self._is_retired = self._was_cut_short = True
        elif listener and kind in (protocol.OUTCOME, protocol.LOST):
            self._drain()
            with _lock:
                self._listener = None
                if not self._is_retired:
                    _idle.append(self)
            if self._is_retired and not self._is_stopping:
                self._kill()
                listener(frame)
                return False
            listener(frame)
        elif listener:
            listener(frame)
        return True

    def _kill(self) -> None:
        if not self._is_killed and (pid := self._child.pid()):
            self._is_killed = True
            process_tree.kill(pid, self._name, self._jobs if self._listener or self._was_cut_short else None)
            self._child.has_ended(None)

    def _end(self) -> None:
        with _lock:
            self._is_retired = True
            if self in _idle:
                _idle.remove(self)
        try:
            self._child.has_ended(0 if self._reason else 0.2)  # Its channel closes a moment before it has a status.
            self._kill()
            if self._listener:
                self._drain()
                self._listener(protocol.LOST + (self._reason or _explain(self._child.status)).encode())
        finally:
            with self._sending:
                for end in (self._channel, self._stop_socket, self._child.report):
                    end.close()
                os.close(self._output)
            _alive.discard(self)
            self.ended.set()


def _explain(status: int | None) -> str:
    if status is None:
        return "The process that starts workers has ended, and this one with it. The next try starts another."
    if status >= 0:
        return f"The worker exited with status {status} in the middle of the task."
    if status == -signal.SIGKILL:
        return "The worker was killed (SIGKILL). If nobody did that, the machine ran out of memory."
    return f"The worker died of signal {-status} ({signal.strsignal(-status)})."


def acquire(listener: Listener, fresh: bool, group: str = "") -> Process:
    """A worker for one job. A `fresh` one has run no other, and will run no other.

    A worker serves one `group` all its life: one kernel, whose secrets it keeps, with one set-up, which it can't undo.
    """
    with _lock:
        for process in () if fresh else reversed(_idle):
            if process._group == group:
                _idle.remove(process)
                process._listener = listener
                process._jobs += 1
                return process
        displaced = next((process for process in _idle if process._group != group), None)
    if displaced:
        displaced.stop()
    return Process(listener, group, fresh)


def warm() -> None:
    """Have a worker waiting, so that the next job starts at once."""
    with _lock:
        if not _idle:
            _idle.append(Process(None))


def stop_job(listener: Listener) -> list[Process]:
    """Stop the worker that has this job, if one still has, and return it."""
    found = [process for process in list(_alive) if process._listener is listener]
    for process in found:
        process.stop(listener)
    return found


def stop_idle() -> list[Process]:
    """Tell the warm workers to exit, and return them."""
    stopped = list(_idle)
    for process in stopped:
        process.stop()
    return stopped


def wait_for(processes: list[Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        process.ended.wait(max(0, deadline - time.monotonic()))


@atexit.register
def _stop_all() -> None:
    processes = list(_alive)
    for process in processes:
        process.stop(process._listener)
    wait_for(processes, 1)


def _forget_in_child() -> None:
    """A fork of this process must neither use its workers nor keep them alive."""
    global _lock
    _lock = threading.Lock()
    for process in _alive:
        process._stop_socket.close()
        process._child.report.close()
    _alive.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_in_child)

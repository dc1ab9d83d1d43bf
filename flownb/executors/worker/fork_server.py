"""The program that workers are forked from. It only imports, so a worker is as clean as a new process, and quick.

The kernel can't be forked: a library that has started threads, as polars does, hangs in the child.

A request is a worker's name and the libraries to import first, with four descriptors: the worker's channel, its stop
socket, the pipe for its output, and a report socket. On that one go two lines: the worker's id, and its exit status.
"""

from __future__ import annotations

import gc
import os
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from flownb.executors.worker import protocol

#: What nearly every job needs.
_OURS = (
    *("flownb.executors.worker.main", "flownb.executors.worker.setup", "cloudpickle", "flownb.api.dag"),
    *("flownb.model.timetables.choose", "flownb.source.task_cells.operator"),
)
#: How long a worker may outlive its kernel, even if C code holds its interpreter.
_SECONDS_ORPHANED = 2


class Start(NamedTuple):
    """What a new worker is given."""

    name: str
    channel: int
    stop_socket: int
    output: int
    report: int


class _Server:
    def __init__(self, control: socket.socket) -> None:
        self._control: socket.socket | None = control
        #: The report socket of each worker, and when to kill those whose kernel has closed it.
        self._reports: dict[int, int] = {}
        self._deadlines: dict[int, float] = {}
        self._tried: set[str] = set()
        self._signals = socket.socketpair()
        self._signals[1].setblocking(False)
        signal.set_wakeup_fd(self._signals[1].fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector = selectors.PollSelector()
        self._selector.register(control, selectors.EVENT_READ)
        self._selector.register(self._signals[0], selectors.EVENT_READ)

    def run(self) -> Start | None:
        """Returns in each new worker, and with None once the kernel wants no more and the last has ended."""
        while self._control or self._reports:
            for key, _ in self._selector.select(0.1 if self._deadlines else None):
                if key.fileobj is self._signals[0]:
                    self._signals[0].recv(4096)
                elif key.fileobj is not self._control:
                    self._selector.unregister(key.fd)
                    self._deadlines[key.data] = time.monotonic() + _SECONDS_ORPHANED
                elif start := self._take_request(self._control):
                    return start
            self._reap()
        return None

    def _take_request(self, control: socket.socket) -> Start | None:
        text, descriptors, _, _ = socket.recv_fds(control, protocol.REQUEST_SIZE, 4)
        if not text:
            self._selector.unregister(control)
            self._control = None
            return None
        name, *libraries = text.decode().split()
        start = Start(name, *descriptors)
        self._import(*_OURS, *libraries)
        if not (pid := os.fork()):
            self._leave(control)
            return start
        for descriptor in (start.channel, start.stop_socket, start.output):
            os.close(descriptor)
        self._reports[pid] = start.report
        self._selector.register(start.report, selectors.EVENT_READ, pid)
        return None

    def _import(self, *names: str) -> None:
        for name in names:
            if name not in self._tried:
                self._tried.add(name)
                with suppress(Exception):  # The task that needs it then fails with the reason.
                    import_module(name)
        gc.freeze()  # Or each worker's collector would touch, and so copy, all these pages.

    def _leave(self, control: socket.socket) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for end in (control, *self._signals):
            end.close()
        for report in self._reports.values():
            os.close(report)

    def _reap(self) -> None:
        for pid in list(self._reports):
            has_ended, status = os.waitpid(pid, os.WNOHANG)
            if has_ended or time.monotonic() > self._deadlines.get(pid, float("inf")):
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
            if has_ended:
                report = self._reports.pop(pid)
                if self._deadlines.pop(pid, None) is None:
                    self._selector.unregister(report)
                with suppress(OSError):
                    os.write(report, b"%d %d\n" % (pid, os.waitstatus_to_exitcode(status)))
                os.close(report)


def serve() -> None:
    """Its argument is the descriptor on which requests come."""
    control = socket.socket(fileno=int(sys.argv[1]))
    del sys.argv[1:]
    if start := _Server(control).run():
        _become_worker(start)
    os._exit(0)


def _become_worker(start: Start) -> None:
    os.setsid()
    with suppress(OSError):
        os.write(start.report, b"%d\n" % os.getpid())
    for stream in (1, 2):
        os.dup2(start.output, stream)
    os.close(start.output)
    os.close(start.report)
    if generator := sys.modules.get("numpy.random"):
        generator.seed()  # Or every worker would draw the same numbers. `random` sees to that by itself.
    from flownb.executors.worker import main

    main.serve(start.name, start.channel, start.stop_socket)

"""Ending the work of a try that runs on a thread.

An exception can be raised in another thread only while it runs Python code. So the programs that the task started are
killed, and its SQL statements cancelled, which makes the calls that wait for them return.
"""

from __future__ import annotations

import dis
import gc
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from sqlite3 import Connection
from types import FrameType
from typing import Any

from flownb import project
from flownb.engine.protocols import Job, RunInfo
from flownb.fingerprint.modules import library_version
from flownb.model import runtime
from flownb.model.code_location import PACKAGE_FOLDER
from flownb.model.errors import AirflowTaskTerminated
from flownb.providers import redirects

#: The method that stops a running statement from another thread, by the package of a connection or a cursor.
_CANCELS = {
    "sqlite3": "interrupt",
    "duckdb": "interrupt",
    "_duckdb": "interrupt",
    "psycopg": "cancel",
    "psycopg2": "cancel",
    "oracledb": "cancel",
    "pyodbc": "cancel",
    "trino": "cancel",
}
_POOL = "concurrent.futures.thread"


class _Stopped:
    """A try that has been told to stop."""

    def __init__(self, thread: threading.Thread, ti: Any) -> None:
        self._thread, self._ti = thread, ti

    def _helpers(self) -> list[threading.Thread]:
        """The threads that it started for its work. A library's own, such as a client's heartbeat, are left alone."""
        return [thread for thread in (self._ti.threads if self._ti else ()) if any(map(_is_work, _frames(thread)))]

    def interrupt(self) -> None:
        helpers = self._helpers()
        for thread in [self._thread, *helpers]:
            if not _is_unwinding(thread):
                inject(thread, AirflowTaskTerminated)
        if self._ti:
            end_work([self._thread, *helpers], self._ti.started)

    def is_working(self) -> bool:
        """A pool's thread goes on to its next item after an exception, so it counts even while it sleeps."""
        helpers = self._helpers()
        in_pools = any(frame.f_globals.get("__name__") == _POOL for thread in helpers for frame in _frames(thread))
        return in_pools or any(map(_is_working, [self._thread, *helpers]))

    def abandon(self) -> None:
        """Its thread may wake much later, and must not put anything back then."""
        if self._ti and self._ti in runtime.in_flight:
            runtime.in_flight.pop(self._ti, None)
            self._ti.guard.restore()
            redirects.end_try(self._ti)
            project.leave(self._ti)
            inject(self._thread, AirflowTaskTerminated)


def stop(job: Job, thread: threading.Thread) -> None:
    """Begin to end a job that runs on `thread`. `wait_until_stopped` sees it through."""
    tries: list[Any] = list(runtime.in_flight)
    stopped = _Stopped(thread, next((ti for ti in tries if ti.job is job), None))
    job.run.cache.setdefault("stopped", []).append(stopped)
    stopped.interrupt()


def wait_until_stopped(run: RunInfo, seconds: float = float("inf")) -> bool:
    """Whether the work of a run's stopped tries has ended by then."""
    stopped: list[_Stopped] = run.cache.get("stopped", [])
    deadline, pause = time.monotonic() + seconds, 0.002
    while working := [each for each in stopped if each.is_working()]:
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.25)
        # A statement may have begun just after it was cancelled, and a task may catch the exception and go on.
        for each in working if pause > 0.05 else ():
            each.interrupt()
    while stopped:
        stopped.pop().abandon()
    return True


def inject(thread: threading.Thread, error: type[BaseException]) -> None:
    """Raise `error` in another thread, as soon as it next runs Python code."""
    import ctypes

    if thread.is_alive() and thread.ident:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(error))


def end_work(threads: Iterable[threading.Thread], started: Iterable[Any]) -> None:
    """`started` has the task's `Popen`s, its commands for `os.system`, and the ids of its SQLite connections."""
    started = list(started)
    ids = {each for each in started if isinstance(each, int)}
    values = (
        [each for each in gc.get_objects() if issubclass(type(each), Connection) and id(each) in ids] if ids else []
    )
    values += [value for thread in threads for frame in _frames(thread) for value in _values_in(frame)]
    for value in values:
        _cancel(value)
    pids = [each.pid for each in (*started, *values) if _is_running_program(each)]
    commands = [each for each in started if isinstance(each, str)]
    if pids or commands:
        _kill(pids, commands)


def _is_work(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__")
    is_pool_item = module == _POOL and frame.f_code.co_name == "run"
    return is_pool_item or library_version(module) is None or frame.f_code.co_filename.startswith(PACKAGE_FOLDER)


def _is_unwinding(thread: threading.Thread) -> bool:
    """Whether it has had its exception, and is in a `finally` block or the like."""
    handled: Any = sys._current_exceptions().get(thread.ident or 0)
    error = handled[1] if isinstance(handled, tuple) else handled
    while error is not None and not isinstance(error, AirflowTaskTerminated):
        error = error.__context__
    return error is not None


def _is_working(thread: threading.Thread) -> bool:
    """False once it has ended, or only sleeps or waits for another thread: it will then wake to its exception."""
    frame = next(_frames(thread), None)
    if frame is None:
        return False
    is_waiting = frame.f_globals.get("__name__") in ("threading", "queue") or _called_name(frame) == "sleep"
    return not is_waiting or _is_unwinding(thread)


def _frames(thread: threading.Thread) -> Iterator[FrameType]:
    """From the innermost."""
    frame = sys._current_frames().get(thread.ident or 0) if thread.is_alive() else None
    while frame:
        yield frame
        frame = frame.f_back


def _called_name(frame: FrameType) -> str | None:
    """The name of the function that a frame is calling: the last that is loaded where the call starts."""
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti and step.positions]
    if not steps or "CALL" not in steps[-1].opname:
        return None
    starts = [step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps]
    names = [step.argval for step, start in zip(steps, starts, strict=True) if start == starts[-1]]
    return next((name for name in reversed(names) if isinstance(name, str)), None)


def _values_in(frame: FrameType) -> Iterator[Any]:
    """What a frame's code can name, and the attributes of those."""
    if frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        return
    named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
    for value in [*(frame.f_locals.values() if frame.f_locals is not frame.f_globals else ()), *named]:
        yield value
        if not isinstance(value, type | type(sys)):
            with suppress(Exception):
                yield from list(vars(value).values())


def _cancel(value: Any) -> None:
    name = value.__name__ if type(value) is type(sys) else type(value).__module__
    if method := _CANCELS.get(str(name).partition(".")[0]):
        with suppress(Exception):  # It is closed, or neither a connection nor a cursor.
            getattr(value if hasattr(value, method) else value.connection, method)()


def _is_running_program(value: Any) -> bool:
    names = {(cls.__module__, cls.__name__) for cls in type(value).__mro__}
    if ("subprocess", "Popen") in names:
        return getattr(value, "pid", None) is not None and value.returncode is None
    return ("multiprocessing.process", "BaseProcess") in names and value._popen and value._popen.returncode is None


def _kill(pids: list[int], commands: list[str]) -> None:
    """These children of ours, and the shells that run these commands, with all that they started."""
    import psutil

    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.pid in pids or _runs_one_of(child.cmdline(), commands):
                for process in [child, *child.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()


def _runs_one_of(arguments: list[str], commands: list[str]) -> bool:
    """Some shells become the program when the command is a simple one."""
    import shlex

    with suppress(ValueError):
        return any(arguments[-1:] == [command] or arguments == shlex.split(command) for command in commands)
    return False

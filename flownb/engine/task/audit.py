"""Hears what a running task does to its process and reads from outside it, through Python's audit events.

The hook can't be removed, so it is added only when the first task runs, and it does nothing between tasks.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, cast

from flownb.engine.isolation import variables
from flownb.engine.task import exported
from flownb.model import runtime
from flownb.model.code_location import PACKAGE_FOLDER
from flownb.operators.bash import context_variables

if TYPE_CHECKING:
    from flownb.engine.task.instance import RuntimeTaskInstance

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
#: They open source files to show lines of them.
_SOURCE_READERS = frozenset({"linecache", "tokenize"})
#: Their frames stand between a task and the call that it made.
_WRAPPERS = (__file__, os.path.join(os.path.dirname(__file__), "programs.py"))

Caller = Literal["task", "flownb", "import"]


def _tries() -> list[RuntimeTaskInstance]:
    return cast("list[RuntimeTaskInstance]", list(runtime.in_flight))


def _current_try() -> RuntimeTaskInstance | None:
    return cast("RuntimeTaskInstance | None", runtime.in_this_thread())


def _own_try() -> RuntimeTaskInstance | None:
    """Unlike `_current_try`, never a guess."""
    ti = _current_try()
    return ti if ti and (runtime.current.get() is ti or threading.current_thread() in ti.threads) else None


def _caller() -> Caller:
    """On whose behalf the event happens. What an import does is done once for the process, so it is not the task's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_filename in _WRAPPERS or _is_standard(frame)):
        if _module_of(frame) in _SOURCE_READERS or "importlib._bootstrap" in frame.f_code.co_filename:
            return "import"
        frame = frame.f_back
    if frame and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        return "flownb"
    while frame and frame.f_code.co_name != "run_task":
        if "importlib._bootstrap" in frame.f_code.co_filename:
            return "import"
        frame = frame.f_back
    return "task"


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_standard(frame: FrameType) -> bool:
    return _module_of(frame) in sys.stdlib_module_names


# Changes to the process


def _chdir(*_: object) -> None:
    own = _own_try() if _caller() == "task" else None
    for ti in [own] if own else [] if _own_try() else _tries():
        ti.guard.before_chdir(by_task=ti is own)


def _putenv(name: str | bytes, *_: object) -> None:
    if type(name) is bytes and name.startswith(exported.PREFIX):
        exported.notice(name)
    elif _caller() == "task":
        own = _own_try()
        for ti in [own] if own else _tries():
            ti.guard.before_putenv(os.fsencode(name), by_task=ti is own)
        if own:
            own.reads.sets_variable(os.fsdecode(name))


def _exec(code: Any) -> None:
    if sys._getframe(2).f_globals.get("__name__") == "IPython.core.interactiveshell" and not runtime.current.get():
        variables.notice_statement(code)


def _noting_thread(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    """Not every Python raises an audit event when a thread starts."""

    @functools.wraps(start)
    def noting(thread: threading.Thread) -> None:
        if runtime.in_flight and not thread.name.startswith("flownb") and (ti := _own_try()):
            ti.threads = (*(each for each in ti.threads if each.is_alive() or not each.ident), thread)
        start(thread)

    return noting


# Work that a stop must end


def _popen(_: object, args: Any, folder: Any, environment: Any) -> None:
    if ti := _own_try():
        # flownb's operators end their own programs, and give them time to tidy up.
        if _caller() == "task":
            ti.started = (*ti.started, sys._getframe(2).f_locals.get("self"))
        ti.reads.runs_command([args] if isinstance(args, str | bytes | os.PathLike) else args, folder, environment)


def _system(command: str | bytes) -> None:
    if ti := _own_try():
        ti.started = (*ti.started, os.fsdecode(command))
        ti.reads.runs_command([command], None, None)


def _sqlite_connected(connection: object) -> None:
    if (ti := _own_try()) and _caller() == "task":
        ti.started = (*ti.started, id(connection))  # Holding it would keep it open, with its locks.


# Reading and writing


def _for_task(report: Callable[..., None]) -> Callable[..., None]:
    """Pass on an event whose first argument is a path, if the task itself caused it."""

    def handle(path: Any, *args: Any) -> None:
        if not isinstance(path, int) and (ti := _current_try()) and _caller() == "task":
            report(ti, os.fsdecode(path or "."), *args)

    return handle


def _open(ti: RuntimeTaskInstance, path: str, mode: object, flags: int) -> None:
    ti.reads.writes_file(path) if flags & _WRITING else ti.reads.opens_file(path)


def _remove(ti: RuntimeTaskInstance, path: str, *_: object) -> None:
    ti.reads.writes_file(path)


def _rename(ti: RuntimeTaskInstance, path: str, target: Any, *_: object) -> None:
    ti.reads.writes_file(path)
    ti.reads.writes_file(os.fsdecode(target))


def _list(ti: RuntimeTaskInstance, path: str) -> None:
    if _module_of(sys._getframe(3)) not in ("glob", "shutil") or sys.version_info >= (3, 13):
        ti.reads.lists_folder(path)


_HANDLERS: dict[str, Callable[..., None]] = {
    "os.chdir": _chdir,
    "os.putenv": _putenv,
    "os.unsetenv": _putenv,
    "exec": _exec,
    "subprocess.Popen": _popen,
    "os.system": _system,
    "sqlite3.connect/handle": _sqlite_connected,
    "sqlite3.connect": _for_task(lambda ti, path: ti.reads.may_read(path.removeprefix("file:").partition("?")[0])),
    "open": _for_task(_open),
    "os.remove": _for_task(_remove),
    "os.truncate": _for_task(_remove),
    "os.rename": _for_task(_rename),
    "os.listdir": _for_task(_list),
    "os.scandir": _for_task(_list),
    "glob.glob": _for_task(lambda ti, pattern, _: ti.reads.matches_pattern(pattern)),
}


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event in _HANDLERS and runtime.in_flight:
        # An argument that is not a path, say, is for the call itself to refuse.
        try:  # noqa: SIM105 - this runs for every task
            _HANDLERS[event](*args)
        except (OSError, TypeError, ValueError):
            pass


class _Environment(os._Environ):  # type: ignore[type-arg]
    """The class of `os.environ`, since reading a variable raises no audit event."""

    def __getitem__(self, name: str) -> str:
        if runtime.in_flight and isinstance(name, str) and (ti := _current_try()):
            if name.startswith("AIRFLOW_CTX_"):
                # Tasks on threads share the environment, which can hold only one's.
                if len(runtime.in_flight) > 1 and (value := context_variables(ti).get(name)):
                    return value
            elif _is_read_by_task():
                ti.reads.reads_variable(name)
        return cast("str", super().__getitem__(name))

    def __iter__(self) -> Iterator[str]:
        if runtime.in_flight and (ti := _current_try()) and _is_read_by_task():
            ti.reads.lists_variables()
        return super().__iter__()


def _is_read_by_task() -> bool:
    """The standard library goes through all the variables to find a few, such as the proxies. That does not count."""
    frame = sys._getframe(2)
    if frame.f_code.co_name == "__iter__" and frame.f_back and _is_standard(frame.f_back):
        return False
    return frame.f_code.co_name != "getproxies_environment" and _caller() == "task"


@functools.cache
def listen() -> None:
    """Start hearing events, for the rest of this process's life."""
    sys.addaudithook(_hook)
    threading.Thread.start = _noting_thread(threading.Thread.start)  # type: ignore[method-assign, assignment]
    if type(os.environ) is os._Environ:
        os.environ.__class__ = _Environment
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        from flownb.engine.task import displays

        displays.mask_for_tasks(shell)


@functools.cache
def capture_programs() -> None:
    """Apart from `listen`, since it imports `subprocess`, which a task that names nothing outside itself can't need."""
    from flownb.engine.task import programs

    programs.redirect()

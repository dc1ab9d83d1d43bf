"""Post mortems of failed tasks."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection
from types import TracebackType
from typing import Any

from flownb.engine import events
from flownb.engine.task.tracebacks import is_ours
from flownb.fingerprint.modules import library_version
from flownb.model import runtime
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, State
from flownb.source import kernel


class Failures(events.Listener):
    """Holds the failed tasks of the latest run that had any, and so their frames."""

    def __init__(self) -> None:
        self.run: RunRecord | None = None
        self.tasks: list[TaskRecord] = []

    def run_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        if run.state is not DagRunState.RUNNING and (failed := [task for task in tasks if task.state is State.FAILED]):
            self.run, self.tasks = run, sorted(failed, key=lambda task: task.end or 0)


def own_frames(traceback: TracebackType | None, libraries: bool = True) -> TracebackType | None:
    """A traceback without flownb's frames. Without `libraries`, it ends in the user's own code."""
    steps = []
    while traceback:
        if not is_ours(traceback.tb_frame.f_code.co_filename):
            steps.append(traceback)
        traceback = traceback.tb_next
    while not libraries and steps and library_version(steps[-1].tb_frame.f_globals.get("__name__")) is not None:
        steps.pop()
    trimmed = None
    for step in reversed(steps):
        trimmed = TracebackType(trimmed, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return trimmed


def post_mortem(task: TaskRecord) -> None:
    """Open IPython's debugger, or else pdb, where the user's code raised."""
    raised = task.exception.__traceback__ if task.exception else None
    frames = own_frames(raised, libraries=False) or own_frames(raised)
    if frames is None:
        raise FlownbError(f"{task.task_id} failed outside any Python of yours, so there is no frame: {task.error}")
    print(f"{task.task_id} failed with {task.error}")
    debugger = _debugger()
    debugger.reset()
    debugger.interaction(None, frames)


def stop_at_breakpoints() -> None:
    """Make `breakpoint()` stop a task. Jupyter hands it to an editor's debugger, which as a rule isn't listening."""
    usual = sys.breakpointhook

    def hook(*args: Any, **kwargs: Any) -> Any:
        running = runtime.current.get()
        if running is None or os.environ.get("PYTHONBREAKPOINT") == "0":
            return usual(*args, **kwargs)
        if threading.current_thread() is not threading.main_thread():
            return running.note("It passed a breakpoint(), which stops only a task that runs in the foreground.")
        return _debugger().set_trace(sys._getframe(1))

    sys.breakpointhook = hook


def _debugger() -> Any:
    if shell := kernel.shell():
        return shell.InteractiveTB.debugger_cls()
    import pdb

    return pdb.Pdb()

"""A progress bar for a run that keeps its cell busy for more than a moment."""

from __future__ import annotations

import contextvars
import sys
import threading
import time
from collections.abc import Collection
from html import escape
from types import FrameType
from typing import Any

from flownb.api.runs import launch
from flownb.engine import events
from flownb.engine.task import capture
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, State

_SHOWN_AFTER = 1.0
_TICK = 0.5
_TERMINAL_TICKS = 10


class Progress(events.Listener):
    """One thread draws for all runs, so a quick run pays only for announcing itself."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._run: RunRecord | None = None
        self._cell = contextvars.Context()
        self._since = 0.0
        self._drawn = 0
        self._lock = threading.Lock()
        self._wanted = threading.Event()
        self._cells_thread = threading.current_thread()
        threading.Thread(target=self._tick, name="flownb progress", daemon=True).start()

    def run_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        with self._lock:
            if run.state is DagRunState.RUNNING and threading.current_thread() is self._cells_thread:
                if self._run is None or not self._in_foreground():
                    self._run, self._cell, self._since, self._drawn = run, contextvars.copy_context(), time.time(), 0
                    self._wanted.set()
            elif run is self._run:
                if self._drawn and self._can_update:
                    self._publish({"text/plain": ""}, update=True)
                self._run = None

    @property
    def _can_update(self) -> bool:
        return hasattr(self._shell, "kernel")

    def _in_foreground(self) -> Any:
        """The run's runner, unless it has gone to a thread of its own."""
        runners = [runner for runner in list(launch.active.values()) if runner.run is self._run]
        return runners[0] if runners and runners[0].options.echo else None

    def _tick(self) -> None:
        while self._wanted.wait():
            time.sleep(_TICK)
            with self._lock:
                if self._run is None:
                    self._wanted.clear()
                elif time.time() - self._since >= _SHOWN_AFTER and not _debugging(self._cells_thread):
                    self._cell.run(self._draw)

    def _draw(self) -> None:
        runner = self._in_foreground()
        if runner is None:
            self._run = None
            return
        # Publishing flushes stdout, which must not touch the output of the task that is running.
        capture.current.set(capture.Output(lambda text, stream: None))
        only = runner.options.only
        nodes = (node for task_id, node in runner.plan.nodes.items() if only is None or task_id in only)
        records = [record for node in nodes for record in list(node.instances.values())]
        done = sum(record.state in State.finished for record in records)
        running = list(dict.fromkeys(record.task_id for record in records if record.state is State.RUNNING))[:3]
        text = f"{done} of {len(records)} done, {time.time() - self._since:.0f} s" + f": {', '.join(running)}" * bool(
            running
        )
        if self._can_update:
            bar = f'<progress value="{done}" max="{len(records)}"></progress> {escape(text)}'
            self._publish({"text/plain": text, "text/html": bar}, update=bool(self._drawn))
        elif self._drawn % _TERMINAL_TICKS == 0:
            filled = 20 * done // max(len(records), 1)
            capture.echo(f"[{'#' * filled:<20}] {text}\n", "err")
        self._drawn += 1

    def _publish(self, data: dict[str, str], update: bool) -> None:
        self._shell.display_pub.publish(data, transient={"display_id": f"flownb-{self._since}"}, update=update)


def _debugging(thread: threading.Thread) -> bool:
    """Whether a task has stopped at a breakpoint."""
    frame: FrameType | None = sys._current_frames().get(thread.ident or 0)
    while frame and frame.f_globals.get("__name__") != "pdb":
        frame = frame.f_back
    return frame is not None

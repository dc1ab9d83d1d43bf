"""How views learn of every run in this process. Listeners are called from the run's threads, so must be quick."""

from __future__ import annotations

from collections.abc import Collection

from flownb.model.records import RunRecord, TaskRecord


class Listener:
    """Override what you need. The records are the live ones: read them, and don't change them."""

    def run_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        """A run started or ended. `tasks` are all its instances."""

    def tasks_changed(self, run: RunRecord, tasks: Collection[TaskRecord]) -> None:
        """Instances were stored with a new state. One with a map index replaces its task's instance at -1."""

    def logged(self, run: RunRecord, task: TaskRecord, text: str) -> None:
        """A running task's log grew by `text`."""


#: Replaced, never changed in place, so that a run can go through it while a view comes or goes.
listeners: tuple[Listener, ...] = ()


def subscribe(listener: Listener) -> None:
    global listeners
    if listener not in listeners:
        listeners = (*listeners, listener)

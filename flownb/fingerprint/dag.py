"""The fingerprints of all a DAG's tasks."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from flownb.fingerprint import task
from flownb.fingerprint.cache import Remembering
from flownb.fingerprint.values import Incomparable, Unrunnable
from flownb.model.workflow import Workflow


class Fingerprints:
    """The fingerprints of a DAG's tasks as they are now."""

    def __init__(self, dag: Workflow, taker: Remembering | None = None, wanted: Iterable[str] = ()) -> None:
        """Of the `wanted` ones, those that `taker` remembers are not taken again."""
        self.dag = dag
        self._taker = taker or task.Fingerprinter(dag)
        self._taken: dict[str, str | Exception] = {**taker.unchanged(wanted)} if taker else {}

    def current(self, task_id: str) -> str | Exception:
        """A task's fingerprint, or why it has none."""
        if task_id not in self._taken:
            try:
                self._taken[task_id] = self._taker.of(self.dag.task_dict[task_id])
            except (Incomparable, Unrunnable) as error:
                self._taken[task_id] = error
        return self._taken[task_id]

    def fingerprints_for(self, task_ids: Iterable[str], unreal: Collection[str]) -> dict[str, str | None]:
        """For tasks that are about to run."""
        tainted = self.dag.reach(unreal).union(unreal)
        found: dict[str, str | None] = {}
        for task_id in task_ids:
            taken = self._taken.get(task_id) or self.current(task_id)
            if isinstance(taken, Unrunnable) and task_id not in unreal:
                raise taken
            found[task_id] = taken if isinstance(taken, str) and task_id not in tainted else None
        return found

    def globals_read(self) -> set[tuple[str | None, str]]:
        """(module, name) of each global that some task reads."""
        for task_id in self.dag.task_dict:
            self.current(task_id)
        return self._taker.globals_read

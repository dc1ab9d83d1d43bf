"""`%%task --run`. In a task of several cells, each one goes on from the variables of the cell before it."""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

from IPython.utils.capture import capture_output

from flownb import syntax_tree
from flownb.compat.loader.import_rewriter import rewrite
from flownb.model import scope
from flownb.model.graph import Graph
from flownb.model.workflow import Workflow
from flownb.notebook.cell import is_task_cell
from flownb.notebook.tracking.dag_state import DagState
from flownb.source.scopes import Names, analyse
from flownb.source.task_cells import operator
from flownb.source.task_cells.cell import TaskCell, joined
from flownb.source.task_cells.compiling import SHOWN, compile_cell
from flownb.source.task_cells.operator import CellTask, Step, Tested
from flownb.source.task_cells.task import Wiring
from flownb.staleness import known

#: What a task does with these is undone when it ends, so the next cell would not find it.
_CHANGES_PROCESS = re.compile(r"\b(chdir|environ|putenv)\b")


class _Latest(NamedTuple):
    """The test that has just run, of these cells of one task."""

    parts: tuple[TaskCell, ...]
    tested: Tested
    #: The ids of the notebook's values that those cells read.
    outside: dict[str, int]


class CellTests:
    """Tests task cells, and keeps the latest test for as long as nothing has happened that could change it."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._latest: _Latest | None = None
        self._tested: dict[DagState, set[str]] = {}
        self._known: known.Known | None = None
        #: How often the kernel has begun to run any code since the latest test, a widget's callback included.
        #: A cell that has only `replaced` tasks is taken off again.
        self.executions = 0

    def replaced(self, state: DagState) -> None:
        """The running cell has only put new operators in the place of some of this DAG's."""
        if self._known and self._known.dag is state.dag:
            self.executions = max(self.executions - 1, 0)

    def known_of(self, dag: Workflow) -> known.Known | None:
        """What the latest test found out about this DAG, if no other code has run since."""
        return self._known if self._known and not self.executions and self._known.follow(dag) else None

    def run(self, state: DagState, task_cell: TaskCell) -> tuple[Any, dict[str, Any]]:
        """Test a task as far as this cell of it. Gives the task instance and the task's variables."""
        dag: Any = state.dag
        task, wiring = dag.task_dict[task_cell.task_id], state.wirings[task_cell.task_id]
        parts = wiring.cell.parts or (task_cell,)
        done = parts[: parts.index(task_cell) + 1]
        if len(parts) > 1:
            task.handover.step = self._step(task, wiring, done)
        if len(done) < len(parts):
            task.stops_after = len(done)
        self.forget()
        # They were tested by their own cells, and only this cell has made that result stale.
        again = state.to_test_again & self._tested.get(state, set())
        again &= dag.reach([task_cell.task_id], upstream=True) if again else set()
        state.to_test_again -= again | {task_cell.task_id}
        self._tested.setdefault(state, set()).add(task_cell.task_id)
        if not (self._known and self._known.follow(dag)):
            self._known = known.Known(dag)
        elif self.executions:
            self._known.doubt()
        self.executions = 0
        try:
            with operator.testing() as tested, scope.holding(known.offered, self._known):
                ti = dag.test_task(task_cell.task_id, refresh=sorted(again))
        finally:
            if len(parts) > 1:
                task.handover.step = None
                vars(task).pop("stops_after", None)
        if len(done) < len(parts) and not ti.failed:
            ti.run.record.notes.append(f"Ran {len(done)} of its {len(parts)} cells. Run the others to finish it.")
        result = tested.get(task_cell.task_id)
        if result is None:
            return ti, {}
        variables = dict(result.variables)
        result.variables.pop(SHOWN, None)
        outside = {name: id(self._namespace.get(name)) for name in wiring.outside - variables.keys()}
        self._latest = _Latest(done, result, outside)
        return ti, variables

    def _step(self, task: CellTask, wiring: Wiring, done: tuple[TaskCell, ...]) -> Step:
        variables, latest = task.python_callable.__globals__, self._latest
        if latest and latest.parts == done[:-1] and self._can_continue(latest, done[-1]):
            function = compile_cell(wiring, variables, rewrite, done[-1], latest.tested.variables)
            return Step(function, latest.tested, 0, capture_output)
        return Step(compile_cell(wiring, variables, rewrite, joined(done)), None, len(done) - 1, capture_output)

    def _can_continue(self, latest: _Latest, part: TaskCell) -> bool:
        if any(id(self._namespace.get(name)) != was for name, was in latest.outside.items()):
            return False
        return not any(
            _CHANGES_PROCESS.search(earlier.body)
            or not earlier.names.changed.isdisjoint(latest.outside)
            or not part.names.bound.isdisjoint(_read_by_definitions(earlier))
            for earlier in latest.parts
        )

    def note_cell(self, source: str, names: Names) -> None:
        """Another cell has run. It may have changed the test's variables in place, or run the DAG."""
        if self._latest and not is_task_cell(source):
            held = self._latest.tested.variables
            uses_dag = "%flow" in source or any(isinstance(self._namespace.get(name), Graph) for name in names.reads)
            if uses_dag or not names.immediate.isdisjoint(held) or not names.changed.isdisjoint(self._latest.outside):
                self.forget()

    def forget(self) -> None:
        self._latest = None


def _read_by_definitions(part: TaskCell) -> set[str]:
    """The variables that a cell's functions read. They would not see what a later step assigns."""
    return analyse(
        node
        for node in syntax_tree.walk(part.tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        or (isinstance(node, ast.Assign) and not isinstance(node.value, ast.Call) and "Lambda" in ast.dump(node))
    ).reads

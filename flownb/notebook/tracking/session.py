"""The notebook's cells and DAGs, kept in step as cells are run, edited and deleted."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import Any

from flownb.fingerprint import scratch_variables
from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.tasks.links import Linkable
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell
from flownb.notebook.tracking import task_cells
from flownb.notebook.tracking.cell_tests import CellTests
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.plain_cells import PlainCells
from flownb.notebook.tracking.transaction import Edit
from flownb.notebook.tracking.variables import Dependencies
from flownb.source.scopes import Names
from flownb.source.task_cells.plain_code import CONSOLE

_WIRES = re.compile(r"\bdag\s*=|>>|<<|\bchain\(|\bwith \w+ ?[:,]")


class Session:
    """Each run of a cell is `begin`, then `keep` or `undo`. What the user should be told gathers in `notes`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        #: In the order of their latest declarations.
        self.states: list[DagState] = []
        self.cells: list[Cell] = []
        self.notes: list[str] = []
        #: The notes that name cells to run again. Each look at the notebook replaces them.
        self._advice: list[str] = []
        self.edit: Edit | None = None
        self.plain = PlainCells(namespace)
        self.tests = CellTests(namespace)
        self._by_id: dict[str, Cell] = {}
        self._dependencies = Dependencies(namespace)
        self._orders = count()
        #: Cells that are written to add to a DAG, though a flag or an empty list may have kept them from it.
        self._wiring: set[Cell] = set()
        #: The id of each variable's value when the cell began. Holding the values would keep `del` from freeing them.
        self._before: dict[str, int] = {}
        #: The DAGs, tasks and groups that cells have bound, by variable.
        self._definitions: dict[str, Any] = {}

    def new_cell(self, cell_id: str | None) -> Cell:
        return Cell(cell_id, next(self._orders))

    def begin(self, cell_id: str | None, source: str) -> Edit:
        cell = self._by_id.get(cell_id or "")
        if cell is None:
            self.cells.append(cell := self.new_cell(cell_id))
            if cell_id:
                self._by_id[cell_id] = cell
        self._before = dict(zip(list(self.namespace), map(id, list(self.namespace.values())), strict=False))
        self.edit = Edit(self.states, cell, source)
        self.edit.begin()
        return self.edit

    def before_running(self, statements: list[ast.stmt]) -> None:
        """The open cell is about to run these statements."""

        def task_positions() -> list[int]:
            return [position for state in self.states for _, _, position in state.task_positions()]

        if self.edit and not self.edit.source.lstrip().startswith("%%task"):
            self.plain.before_running(statements, self._position(self.edit.cell), cache(task_positions))

    def _position(self, cell: Cell) -> int:
        """An input without an id, in a kernel whose cells have them, comes from a console."""
        return cell.order if cell.id or not self._by_id else CONSOLE

    def _rewire(self, names: set[str], edit: Edit | None) -> None:
        """Link again the task cells that a run of a cell bears on."""
        for state in self.states:
            if (edit and state in edit.opened) or not state.consulted.isdisjoint(names):
                try:
                    rebuild = edit is not None and state in edit.new_defaults
                    self.notes += task_cells.rewire(state, self.plain, rebuild=rebuild, names=names)
                except FlownbError as error:
                    self.notes.append(str(error))

    def keep(self, names: Names, number: int) -> None:
        """The cell has defined all that it will."""
        edit, self.edit = self.edit, None
        if edit is None:
            return
        cell = edit.cell
        cell.source, cell.number = edit.source, number
        edit.keep()
        self.tests.note_cell(cell.source, names)
        self.notes += edit.notes
        self._unbind_retired()
        for name in names.bound:
            scratch_variables.LEFT.pop(name, None)
            self._definitions.pop(name, None)
            if _is_definition(self.namespace.get(name)):
                self._definitions[name] = self.namespace[name]
        self._rewire(self.plain.keep(cell, self._position(cell)), edit)
        self._wiring.discard(cell)
        if cell.id and _wires(cell.source, map(self.namespace.get, names.immediate)):
            self._wiring.add(cell)
        changed = self._dependencies.record(cell, names, self._before)
        if changed or edit.opened or any(isinstance(self.namespace.get(name), Graph) for name in names.immediate):
            self.advise()

    def undo(self) -> None:
        """The cell raised. Its DAGs, and the variables that name their parts, go back to what they were."""
        edit, self.edit = self.edit, None
        if edit is None:
            return
        edit.undo()
        self.tests.forget()
        self.notes += edit.notes
        if edit.opened:
            for name, value in list(self.namespace.items()):
                if self._before.get(name) != id(value) and _is_definition(value):
                    if name in self._definitions:
                        self.namespace[name] = self._definitions[name]
                    elif name not in self._before:
                        del self.namespace[name]
        self._rewire(self.plain.undo(), None)
        self._dependencies.record_failure(edit.cell, self._before)

    def delete(self, cell_ids: Iterable[str]) -> None:
        """A deleted cell is one that now defines nothing. It keeps its place, in case the deletion is undone."""
        for cell_id in cell_ids:
            if cell_id in self._by_id and self._by_id[cell_id].source:
                self.begin(cell_id, "")
                self.keep(Names(), self._by_id[cell_id].number)

    def forget(self, dag: Workflow, node_id: str | None) -> None:
        """Remove a task, a group or the whole DAG, for good: its edges don't wait for it."""
        state = next((state for state in self.states if state.dag is dag), None)
        if state is None:
            self.states.append(state := DagState(dag))
        if node_id is None:
            state.retired = True
            for cell in state.contributors():
                state.retract(cell)
            self._unbind_retired()
            return
        owner = state.owners.get(node_id)
        state.remove_node(node_id)
        state.places.pop(node_id, None)
        state.remove_orphaned_members()
        if owner and owner not in state.owners.values():
            state.remove_edges(owner)
        for task_id in list(state.waiting):
            for edge in state.waiting.pop(task_id):
                state.edges.pop(edge, None)
        self.notes += task_cells.rewire(state, self.plain)

    def _unbind_retired(self) -> None:
        for state in self.states:
            if state.retired and state.variable and self.namespace.get(state.variable) is state.dag:
                del self.namespace[state.variable]

    def declared(self) -> list[DagState]:
        return [state for state in self.states if (state.declarer or state.variable) and not state.retired]

    def dags(self) -> dict[str, Workflow]:
        """The DAGs that cells declare or variables hold, by id, the one last declared last."""
        known = {id(state.dag) for state in self.states if state.declarer or state.variable or state.retired}
        held = [value for name, value in self.namespace.items() if name[0] != "_" and isinstance(value, Workflow)]
        found: dict[str, Workflow] = {}
        for dag in [*(dag for dag in held if id(dag) not in known), *(state.dag for state in self.declared())]:
            found.pop(dag.dag_id, None)
            found[dag.dag_id] = dag
        return found

    def outdated(self) -> dict[Cell, str]:
        """The cells to run again for the DAGs to be what Restart and Run All would give, in order, with reasons."""
        reasons: dict[Cell, str] = {}
        defining = set(self._wiring)
        for state in self.states:
            cells = state.contributors()
            if state.retired:
                reasons |= dict.fromkeys(cells - {state.declarer}, f"the DAG {state.dag.dag_id} is gone")
            else:
                defining |= cells | ({state.declarer} if state.declarer and state.declarer.id else set())
                reasons |= {
                    cell: f"it links {task_id}, which is gone" for cell, task_id in state.missing_tasks().items()
                }
        marked = {cell: cell.rerun_reason for cell in self.cells if cell.rerun_reason and (cell.id or cell in defining)}
        reasons = self._dependencies.with_providers(self._dependencies.outdated(defining) | marked | reasons)
        return {cell: reasons[cell] for cell in sorted(reasons, key=lambda cell: cell.order)}

    def advise(self) -> None:
        self._advice = [f"Rerun {cell}: {reason}." for cell, reason in self.outdated().items()]

    def take_notes(self) -> list[str]:
        notes, self.notes, self._advice = list(dict.fromkeys([*self.notes, *self._advice])), [], []
        return notes


def _wires(source: str, values_read: Iterable[Any]) -> bool:
    return source.startswith("%%dag") or (any(map(_is_definition, values_read)) and bool(_WIRES.search(source)))


def _is_definition(value: Any) -> bool:
    first = next(iter(value.values() if type(value) is dict else value), None) if type(value) in (list, dict) else value
    return isinstance(first, Graph | Linkable)

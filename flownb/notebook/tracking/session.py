"""The notebook's cells and DAGs, kept in step as cells are run, edited and deleted."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from flownb.fingerprint import scratch_variables
from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.tasks.links import Linkable
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell, is_task_cell
from flownb.notebook.tracking import order, task_cells
from flownb.notebook.tracking.cell_tests import CellTests
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.plain_cells import PlainCells
from flownb.notebook.tracking.transaction import Edit
from flownb.notebook.tracking.variables import Dependencies
from flownb.source.scopes import Names, analyse
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.plain_code import CONSOLE

_WIRES = re.compile(r"\bdag\s*=|>>|<<|\bchain\(|\.set_\w+stream\(|\bwith \w+ ?[:,]")


class Session:
    """Each run of a cell is `begin`, then `keep` or `undo`. What the user should be told gathers in `notes`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        #: In the order of their latest declarations.
        self.states: list[DagState] = []
        #: From the top. Those of the document that have not run are here too, with no `source`.
        self.cells: list[Cell] = []
        #: Every cell that `is_unrun` is among these.
        self._maybe_unrun: set[Cell] = set()
        self.notes: list[str] = []
        #: The notes that name cells to run again. Each look at the notebook replaces them.
        self._advice: list[str] = []
        #: What the running cell has printed of both.
        self.told: set[str] = set()
        self.edit: Edit | None = None
        self.plain = PlainCells(namespace)
        self.tests = CellTests(namespace)
        self._by_id: dict[str, Cell] = {}
        self.variables = Dependencies(namespace)
        #: Cells that are written to add to a DAG, though a flag or an empty list may have kept them from it.
        self._wiring: set[Cell] = set()
        #: The newest variable when the cell began. Those after it in the namespace are the cell's.
        self._last_name: str | None = None
        #: The id of each value that cells had bound then. Holding the values would keep `del` from freeing them.
        self._before: dict[str, int] = {}
        #: Whether a cell may have a `rerun_reason`.
        self._has_marked = False
        #: The DAGs, tasks and groups that cells have bound, by variable.
        self._definitions: dict[str, Any] = {}

    def cell_with(self, cell_id: str | None) -> Cell | None:
        return self._by_id.get(cell_id or "")

    def add_cell(self, cell_id: str | None) -> Cell:
        """A new cell below the others."""
        self.cells.append(cell := Cell(None, (self.cells[-1].order if self.cells else 0) + order.GAP))
        if cell_id:
            self.rename(cell, cell_id)
        return cell

    def rename(self, cell: Cell, cell_id: str) -> None:
        self._by_id.pop(cell.id or "", None)
        cell.id, self._by_id[cell_id] = cell_id, cell

    def write(self, cell: Cell, text: str) -> None:
        """The document has this text in the cell."""
        cell.written = text
        self._maybe_unrun.add(cell)

    def unrun_cells(self) -> list[Cell]:
        """From the top."""
        self._maybe_unrun = {cell for cell in self._maybe_unrun if cell.is_unrun}
        return sorted(self._maybe_unrun, key=lambda cell: cell.order)

    def add_earlier_input(self, source: str, number: int, statements: list[ast.stmt]) -> Cell:
        """One that ran before flownb was loaded."""
        cell = self.add_cell(None)
        cell.source, cell.number, cell.names = source, number, analyse(statements)
        cell.shows_number = True
        self.plain.before_running(statements, cell.order, list)
        self.plain.keep(cell, cell.order)
        self.variables.record(cell, cell.names, {})
        return cell

    def arrange(self, cells: list[Cell]) -> None:
        """These are the cells now, in this order. The others are deleted."""
        staying = set(cells)
        for cell in reversed([cell for cell in self.cells if cell not in staying]):
            cell.place = 0
            self.delete(cell)
        self.cells, self._by_id = cells, {cell.id: cell for cell in cells if cell.id}
        self._maybe_unrun = staying
        if order.renumber(cells):
            self.plain.follow_moves()
            self.variables.suspect(cells)
            for state in self.declared():
                state.follow_moves()
                self._mark_moved(state)
                self._link(state, is_moved=True)
            self.advise()

    def _mark_moved(self, state: DagState) -> None:
        """Mark the cells that would define something else in their new places."""
        self._has_marked = True
        for cell, task_id in state.misnumbered().items():
            cell.rerun_reason = f"{task_id} would get another number"
        for cell in state.contributors():
            if cell.dag_id and (above := self.declared_above(cell)) and above[-1] is not state:
                cell.rerun_reason = f"it is now below the DAG {above[-1].dag.dag_id}"

    def declared_above(self, cell: Cell) -> list[DagState]:
        """From the top."""
        above = {state: state.declarer.order for state in self.declared() if state.declarer}
        return sorted((state for state in above if above[state] < cell.order), key=above.__getitem__)

    def begin(self, cell: Cell, source: str) -> Edit:
        followed = [*self.variables.names(), *self._definitions]
        self._last_name = next(reversed(self.namespace), None)
        self._before = {name: id(self.namespace[name]) for name in followed if name in self.namespace}
        self.edit = Edit(self.states, cell, source)
        if not is_task_cell(source):
            self.edit.retract()
        return self.edit

    def before_running(self, statements: list[ast.stmt]) -> None:
        """The open cell is about to run these statements."""

        def task_positions() -> list[int]:
            return [position for state in self.states for _, _, position in state.task_positions()]

        if self.edit:
            self.plain.before_running(statements, self._position(self.edit.cell), cache(task_positions))

    def define_task(self, dag: Workflow, task_cell: TaskCell) -> tuple[DagState, list[str]]:
        """Make the open cell a task. Gives what its arrival means for the others too."""
        edit, state = self.edit, next((state for state in self.states if state.dag is dag), None)
        assert edit
        if state and not edit.opened:
            notes = task_cells.replace_code(state, edit.cell, task_cell, self.plain)
            if notes is not None:
                edit.is_in_place = True
                self.tests.replaced(state)
                return state, notes
        edit.retract()
        state = edit.state_of(dag)
        return state, task_cells.add(state, edit.cell, task_cell, self.plain)

    def _position(self, cell: Cell) -> int:
        """An input without an id, in a kernel whose cells have them, comes from a console."""
        return cell.order if cell.id or not self._by_id else CONSOLE

    def _rewire(self, names: set[str], edit: Edit | None) -> None:
        """Link again the task cells that a run of a cell bears on."""
        for state in self.states:
            if (edit and state in edit.opened) or not state.consulted.isdisjoint(names):
                self._link(state, names=names, rebuild=edit is not None and state in edit.new_defaults)

    def _link(self, state: DagState, **changes: Any) -> None:
        try:
            self.notes += task_cells.rewire(state, self.plain, **changes)
        except FlownbError as error:
            self.notes.append(str(error))

    def keep(self, names: Names, number: int) -> None:
        """The cell has defined all that it will."""
        edit, self.edit = self.edit, None
        if edit is None:
            return
        cell = edit.cell
        cell.source, cell.number, cell.names = edit.source, number, names
        cell.shows_number = True
        self._maybe_unrun.add(cell)
        edit.keep()
        self._has_marked |= bool(edit.to_rerun)
        self.tests.note_cell(cell.source, names)
        self.notes += edit.notes
        self._unbind_retired()
        for name in names.bound:
            scratch_variables.LEFT.pop(name, None)
            self._definitions.pop(name, None)
            if is_definition(self.namespace.get(name)):
                self._definitions[name] = self.namespace[name]
        self._rewire(self.plain.keep(cell, self._position(cell)), edit)
        self._wiring.discard(cell)
        if cell.id and wires(cell.source, map(self.namespace.get, names.immediate)):
            self._wiring.add(cell)
        changed = self.variables.record(cell, names, self._before)
        if changed or cell.has_defined or any(isinstance(self.namespace.get(name), Graph) for name in names.immediate):
            self.advise()

    def undo(self) -> None:
        """The cell raised. Its DAGs, and the variables that name their parts, go back to what they were."""
        edit, self.edit = self.edit, None
        if edit is None:
            return
        edit.undo()
        edit.cell.shows_number = False
        self.tests.forget()
        self.notes += edit.notes
        if edit.opened:
            names = list(self.namespace)
            new = set(names[names.index(self._last_name) + 1 :]) if self._last_name in self.namespace else set()
            for name, value in list(self.namespace.items()):
                if self._before.get(name) != id(value) and is_definition(value):
                    if name in self._definitions:
                        self.namespace[name] = self._definitions[name]
                    elif name in new:
                        del self.namespace[name]
        self._rewire(self.plain.undo(), None)
        self.variables.record_failure(edit.cell, self._before)

    def delete(self, cell: Cell) -> None:
        """A deleted cell is one that now defines nothing."""
        if cell.source:
            self.begin(cell, "")
            self.keep(Names(), cell.number)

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

    def outdated(self, known: Mapping[Cell, str] = {}) -> dict[Cell, str]:
        """The cells to run again for the DAGs to be what Restart and Run All would give, in order, with reasons."""
        reasons: dict[Cell, str] = {}
        is_amiss = any(state.retired or state.missing_tasks() for state in self.states) or self.variables.has_suspects
        self._has_marked = self._has_marked and any(cell.rerun_reason for cell in self.cells)
        if not (known or is_amiss or self._has_marked):
            return reasons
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
        reasons = self.variables.with_providers({**known} | self.variables.outdated(defining) | marked | reasons)
        return {cell: reasons[cell] for cell in sorted(reasons, key=lambda cell: cell.order)}

    def advise(self) -> None:
        self._advice = advice(self.outdated())

    def tell(self) -> None:
        """Print what the running cell has not been told yet."""
        notes, self.notes, self._advice = dict.fromkeys([*self.notes, *self._advice]), [], []
        for note in notes:
            if note not in self.told:
                print(note)
        self.told.update(notes)


def advice(reasons: Mapping[Cell, str]) -> list[str]:
    return [f"{'Rerun' if cell.source else 'Run'} {cell}: {reason}." for cell, reason in reasons.items()]


def wires(source: str, values_read: Iterable[Any]) -> bool:
    return source.startswith("%%dag") or (any(map(is_definition, values_read)) and bool(_WIRES.search(source)))


def is_definition(value: Any) -> bool:
    first = next(iter(value.values() if type(value) is dict else value), None) if type(value) in (list, dict) else value
    return isinstance(first, Graph | Linkable)

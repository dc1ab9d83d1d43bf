"""The cells that a DAG depends on and that are not as Restart and Run All would leave them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import inf
from types import ModuleType

from flownb.model.errors import listed
from flownb.notebook.cell import Cell
from flownb.notebook.document.summary import Summary, summary
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import Session, is_definition, wires
from flownb.source.task_cells.settings import plain_settings

_Reads = list[tuple[str, float]]


class Needs:
    """What one DAG takes from the notebook's cells. Each part is worked out only if something may be amiss."""

    def __init__(self, session: Session, state: DagState) -> None:
        self._session, self._state = session, state

    def unrun(self, cells: list[Cell]) -> dict[Cell, str]:
        """Those of these edited or new cells that bear on the DAG, with reasons."""
        found = {}
        for cell in reversed(cells):
            what = self._bearing(cell, cell.written) or (cell.source and self._bearing(cell, cell.source))
            if what or (cell.source and cell in self._defining):
                happened = "was edited and not run" if cell.source else "has not been run"
                found[cell] = f"it {what or f'adds to {self._state.dag.dag_id}'}, and {happened}"
                if cell is not cells[0]:  # What it reads matters only to those above it.
                    self._follow(self._read_until, _reads(cell.written, cell.order, inf))
        return dict(reversed(found.items()))

    def outdated(self) -> dict[Cell, str]:
        """The cells that ran as they are written, but on values or in an order that have changed since."""
        variables, found = self._session.variables, {}
        for name, giver in variables.overwritten().items():
            if self._read_until.get(name) == inf:
                found[giver] = f"its {name} has been overwritten"
        for wiring in map(self._state.wirings.__getitem__, self._sensitive):
            for name, statement in wiring.pinned.items() if wiring.refusal else ():
                if name not in statement.saved and (cell := self._session.plain.cell_of(statement)):
                    found[cell] = f"its {name} has been overwritten"
        if variables.has_suspects:
            found |= variables.outdated(self._defining | self._giving)
        return found

    def lost(self) -> Iterator[str]:
        """The variables that are still in the kernel, though no cell would make them again."""
        for name, cell in sorted(self._session.variables.orphans().items()):
            if name in self._read_until:
                what = "no longer sets it" if cell.source else "was deleted"
                yield f"{self._state.dag.dag_id} reads {name}, which no cell defines: cell [{cell.number}] {what}."

    def misplaced(self) -> Iterator[str]:
        """Task cells that were moved to where Run All would fail on them."""
        state, declarer = self._state, self._state.declarer
        for task_id in state.task_cells:
            if not (declarer and declarer.place) or state.owners[task_id].place > declarer.place:
                break  # They are in order.
            if state.owners[task_id].place:
                yield f"The cell of {task_id} is above the one that declares {state.dag.dag_id}. Move it below."
        for task_id in self._sensitive:
            cell = state.owners[task_id]
            for name in state.task_cells[task_id].line.after:
                if 0 < cell.place < state.owners.get(name, cell).place:
                    yield f"{task_id} is --after {name}, but its cell is above that one. Move it below."
        for cell, part in state.appended.items():
            heads = [owner for name in state.task_cells if 0 < (owner := state.owners[name]).place < cell.place]
            head = state.owners.get(part.task_id)
            if cell.place and head and head.place and head is not max(heads, key=lambda each: each.place, default=None):
                yield f"{str(cell).capitalize()} appends to {part.task_id}. Move it right below that task's cells."

    @cached_property
    def _sensitive(self) -> list[str]:
        state = self._state
        found = (name for name in state.sensitive if name in state.task_cells and name in state.wirings)
        return sorted(found, key=state.places.__getitem__)

    def _bearing(self, cell: Cell, text: str) -> str | None:
        """What this text would do for the DAG, in the cell's place."""
        written, dag_id = summary(text), self._state.dag.dag_id
        if written.task:
            own = written.task.dag_id or self._dag_above(cell)
            return f"is the task {written.task.task_id}" if own in (dag_id, self._state.variable) else None
        if dag_id in written.dag_ids or self._adds_tasks(text, written):
            return f"adds to {dag_id}"
        if names := {name for name in written.gives if cell.order < self._read_until.get(name, -1)}:
            return f"sets {listed(sorted(names), 8)}"
        return "sets up a library" if self._sets_up(written) else None

    def _dag_above(self, cell: Cell) -> str | None:
        return next((dag_id for order, dag_id in reversed(self._declarations) if order < cell.order), None)

    @cached_property
    def _declarations(self) -> list[tuple[int, str]]:
        declarers = {state.dag.dag_id: state.declarer for state in self._session.declared()}
        for cell in self._session.cells:
            if cell.place and not cell.source:
                declarers = dict.fromkeys(summary(cell.written).dag_ids, cell) | declarers
        return sorted((cell.order if cell else 0, dag_id) for dag_id, cell in declarers.items())

    def _adds_tasks(self, text: str, written: Summary) -> bool:
        namespace, dag = self._session.namespace, self._state.dag
        ours = {
            name: value
            for name in written.names.immediate
            if is_definition(value := namespace.get(name)) and getattr(value, "dag", dag) in (dag, None)
            if getattr(value, "dag_id", dag.dag_id) == dag.dag_id
        }
        return bool(ours) and (wires(text, ours.values()) or not written.names.changed.isdisjoint(ours))

    def _sets_up(self, written: Summary) -> bool:
        values = ((name, self._session.namespace.get(name)) for name in written.names.immediate)
        imports = {name: value.__name__ for name, value in values if isinstance(value, ModuleType)}
        return any(plain_settings(node, imports) for node in written.statements)

    @cached_property
    def _defining(self) -> set[Cell]:
        return self._state.contributors() | ({self._state.declarer} if self._state.declarer else set())

    @cached_property
    def _giving(self) -> set[Cell]:
        until = self._read_until
        return {cell for cell in self._session.cells if any(cell.order < until.get(name, -1) for name in cell.gave)}

    @cached_property
    def _read_until(self) -> dict[str, float]:
        """Each variable that the DAG reads, with the lowest position at which it does. A `@task` reads at the end."""
        state, until = self._state, dict[str, float]()
        positions = {part.task_id: position for _, part, position in state.task_positions()}
        reads: _Reads = []
        for task_id, wiring in state.wirings.items():
            reads += ((name, positions[task_id]) for name in wiring.consulted | wiring.outside)
        for cell in self._defining.difference(map(state.owners.get, state.wirings), state.appended):
            reads += _reads(cell.source, cell.order, inf)
            reads += ((name, inf) for name in cell.names.immediate if callable(self._session.namespace.get(name)))
        self._follow(until, reads)
        return until

    def _follow(self, until: dict[str, float], reads: _Reads) -> None:
        """Add these reads, and those of the cells that give the variables."""
        while reads:
            name, position = reads.pop()
            if position > until.get(name, -1):
                until[name] = position
                for cell in self._session.variables.givers(name):
                    if cell.order < position:
                        reads += _reads(cell.source, cell.order, position)


def _reads(source: str, position: float, called_at: float) -> _Reads:
    """A cell's functions read their globals when they are called."""
    found = summary(source)
    return [*((name, position) for name in found.names.reads), *((name, called_at) for name in found.read_later)]

"""Cells that have run and are not in the saved file. They are taken to be at the end, unless that would be a guess."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from flownb.model.tasks.arguments import split_number
from flownb.notebook.cell import Cell
from flownb.notebook.document.summary import task_line
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.session import Session


def is_unsaved(cell: Cell) -> bool:
    return bool(cell.id and cell.source) and not cell.place


def with_those_it_follows(session: Session, cell: Cell, source: str) -> list[Cell] | None:
    """The cells in a new order, if this one says `--after` an unsaved task that was taken to be below it."""
    line = task_line(source)
    moved: set[Cell] = set()
    for state in session.declared() if line else ():
        todo = list(line.after if line else ())
        for task_id in todo:
            owner = state.owners.get(task_id)
            if owner and is_unsaved(owner) and owner.order > cell.order and owner not in moved:
                moved.add(owner)
                todo += state.dag.upstream.get(task_id, ())
    if not moved:
        return None
    staying = [each for each in session.cells if each not in moved]
    at = staying.index(cell)
    return [*staying[:at], *(each for each in session.cells if each in moved), *staying[at:]]


class _Uses(NamedTuple):
    task_id: str | None
    gives: set[str]
    reads: set[str]
    #: The reads whose source depends on the order, since no task of `--after` gives them.
    by_order: set[str]
    after: list[Cell]


def open_question(session: Session, state: DagState) -> str | None:
    """What to ask the user, if the DAG would be another with some unsaved cell in another place."""
    unsaved = [cell for cell in session.cells if is_unsaved(cell)]
    if not unsaved:
        return None
    uses = _uses(session, state)
    order = _KnownOrder(uses)
    for cell in reversed(unsaved):
        for name, other in order.rivals(cell) if cell in uses else ():
            if other not in order.settled_with(cell):
                return _question(name, cell, other, uses)
    return next(_numbering(state), None)


def _uses(session: Session, state: DagState) -> dict[Cell, _Uses]:
    found = {}
    for task_id, wiring in state.wirings.items():
        after = [name for name in wiring.cell.line.after if name in state.owners]
        given = {name for each in after if each in state.wirings for name in state.wirings[each].produced}
        reads = wiring.inputs.keys() | wiring.outside
        gives = wiring.produced - wiring.cell.imports.keys()
        found[state.owners[task_id]] = _Uses(task_id, gives, reads, reads - given, [state.owners[n] for n in after])
    of_tasks = {name for each in found.values() for name in each.gives}
    plain = [cell for cell in session.cells if cell.id and cell not in found]
    values: dict[str, set[object]] = {}
    for cell in plain:
        for name in cell.gave.keys() & state.consulted:
            values.setdefault(name, set()).add(cell.gave[name])
    # Two cells that give a name the same value, as two imports do, may be in either order.
    contested = {name for name, tokens in values.items() if len(tokens) > 1 or name in of_tasks}
    for cell in plain:
        if gives := cell.gave.keys() & contested:
            found[cell] = _Uses(None, gives, cell.names.immediate, set(), [])
    return found


class _KnownOrder:
    """What is sure to be above what: by the file, by `--after`, and because a variable is made before it is read."""

    def __init__(self, uses: dict[Cell, _Uses]) -> None:
        self._uses = uses
        self._givers: dict[str, list[Cell]] = {}
        self._readers: dict[str, list[Cell]] = {}
        for cell, used in uses.items():
            for names, table in ((used.gives, self._givers), (used.by_order, self._readers)):
                for name in names:
                    table.setdefault(name, []).append(cell)
        pairs = list(pairwise(sorted((cell for cell in uses if cell.place), key=lambda cell: cell.place)))
        pairs += [(above, cell) for cell, used in uses.items() for above in used.after]
        origins = {name: [c for c in cells if name not in uses[c].reads] for name, cells in self._givers.items()}
        for cell, used in uses.items():
            pairs += [(origins[name][0], cell) for name in used.reads if len(origins.get(name, ())) == 1]
        self._below: dict[Cell, list[Cell]] = {}
        self._above: dict[Cell, list[Cell]] = {}
        for above, below in pairs:
            self._below.setdefault(above, []).append(below)
            self._above.setdefault(below, []).append(above)
        self._settled: dict[Cell, set[Cell]] = {}

    def rivals(self, cell: Cell) -> Iterator[tuple[str, Cell]]:
        """The cells on whose other side this one would give or take another value, each with the variable."""
        used = self._uses[cell]
        for name in sorted(used.gives | used.by_order):
            givers, readers = self._givers.get(name, []), self._readers.get(name, [])
            if len(givers) > 1 and readers:
                others = [*readers, *givers] if name in used.gives else givers
                yield from ((name, other) for other in others if other is not cell)

    def settled_with(self, cell: Cell) -> set[Cell]:
        if cell not in self._settled:
            self._settled[cell] = _reached(cell, self._above) | _reached(cell, self._below)
        return self._settled[cell]


def _reached(start: Cell, edges: dict[Cell, list[Cell]]) -> set[Cell]:
    seen, todo = {start}, [start]
    for cell in todo:
        new = set(edges.get(cell, ())) - seen
        seen |= new
        todo += new
    return seen


def _question(name: str, cell: Cell, other: Cell, uses: dict[Cell, _Uses]) -> str:
    own, theirs = uses[cell].task_id, uses[other].task_id
    subject = f"The cell of {own}" if own else str(cell).capitalize()
    question = (
        f"{subject} is not in the saved notebook, so flownb can't tell whether it is above or below "
        f"{theirs or other}, and that decides which {name} a task gets. Save the notebook"
    )
    if own and theirs:
        return f"{question}, or give the lower one --after: `{theirs} --after {own}` or `{own} --after {theirs}`."
    return f"{question}."


def _numbering(state: DagState) -> Iterator[str]:
    """An unsaved cell that repeats another's task may be half of a split cell, or two that were merged."""
    for task_id, owner in state.owners.items():
        stem, number = split_number(task_id)
        if number and (first := state.owners.get(stem, owner)) is not owner:
            for cell in filter(is_unsaved, (owner, first)):
                yield (
                    f"{str(cell).capitalize()} is not in the saved notebook, so flownb can't tell which cell makes "
                    f"{stem} and which {task_id}, or whether both are still there. Save the notebook."
                )

"""The cells that make up the notebook as it now stands, for export."""

from __future__ import annotations

from flownb.notebook.cell import Cell
from flownb.notebook.tracking.session import Session
from flownb.source import cells


def executed_cells(session: Session) -> list[cells.Cell]:
    """The latest version of each cell that ran, in an order in which they would run again."""
    places: dict[Cell, tuple[int, ...]] = {}
    sources: dict[Cell, str] = {}
    for state in session.declared():
        for number, (cell, _, position) in enumerate(state.task_positions()):
            places[cell] = (max(position, state.declarer.order if state.declarer else 0), number + 1)
            sources[cell] = cell.source.replace("%%task", f"%%task --dag {state.dag.dag_id}", 1)
    for cell in _standing(session):
        places[cell], sources[cell] = (cell.order, 0), cell.source
    ordered: dict[Cell, None] = {}
    entered: set[Cell] = set()

    def enter(cell: Cell) -> None:
        """A cell that was inserted above its readers ran after them the first time."""
        if cell in places and cell not in entered:
            entered.add(cell)
            for provider, _ in cell.took.values():
                enter(provider)
            ordered[cell] = None

    for cell in sorted(places, key=places.__getitem__):
        enter(cell)
    return [cells.Cell(sources[cell], cell.number, id=cell.id) for cell in ordered]


def _standing(session: Session) -> list[Cell]:
    """The cells that are not tasks. An input with no id stands until later ones have replaced all that it made."""
    defining = {cell for state in session.declared() for cell in (*state.contributors(), state.declarer)}
    standing: list[Cell] = []
    rebound: set[str] = set()
    for cell in reversed(session.cells):
        superseded = not cell.id and cell.has_defined and cell not in defining and cell.gave.keys() <= rebound
        if cell.source and not superseded and not cell.source.lstrip().startswith("%%task"):
            standing.append(cell)
            rebound |= cell.gave.keys()
    return standing

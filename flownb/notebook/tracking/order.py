"""Numbers cells from the top. The numbers lie far apart, so that inserting a cell changes no other's."""

from __future__ import annotations

from collections.abc import Sequence

from flownb.notebook.cell import Cell

GAP = 1 << 20


def renumber(cells: Sequence[Cell]) -> bool:
    """Give the cells rising orders. Says whether any that has run got another."""
    above = 0
    between: list[Cell] = []
    for cell in cells:
        if not cell.source:
            between.append(cell)
        elif step := max(cell.order - above, 0) // (len(between) + 1):
            _spread(between, above, step)
            above, between = cell.order, []
        else:
            _spread(cells, 0, GAP)
            return True
    _spread(between, above, GAP)
    return False


def _spread(cells: Sequence[Cell], above: int, step: int) -> None:
    for number, cell in enumerate(cells, 1):
        cell.order = above + number * step

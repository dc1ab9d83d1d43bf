"""Which of a document's cells are the ones that the kernel ran.

Ids don't settle it. Splitting, merging and pasting give code another id, VS Code tells the kernel ids that are not its
file's, and a text notebook has none.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence

from flownb.notebook.cell import Cell
from flownb.source import cells

_MAGIC = re.compile(r"%%?(task|dag)\s+([\w.-]+)")


def match(written: Sequence[cells.Cell], ran: Sequence[Cell]) -> dict[cells.Cell, Cell]:
    """Each rule pairs what the surer ones before it have left."""
    found: dict[cells.Cell, Cell] = {}

    def pair(of_written: Callable[[cells.Cell], Hashable], of_ran: Callable[[Cell], Hashable]) -> None:
        taken = set(found.values())
        free: dict[Hashable, list[Cell]] = {}
        for cell in reversed(ran):
            if cell not in taken and (key := of_ran(cell)):
                free.setdefault(key, []).append(cell)
        for each in written:
            if free and each not in found and (same := free.get(of_written(each))):
                found[each] = same.pop()

    pair(lambda each: (each.id, _top(each.source)), lambda cell: _id(cell) and (_id(cell), _top(cell.source)))
    pair(lambda each: each.source.strip(), lambda cell: cell.source.strip())
    pair(lambda each: _top(each.source), lambda cell: cell.id and _top(cell.source))
    pair(lambda each: heading(each.source), lambda cell: cell.id and heading(cell.source))
    pair(lambda each: each.id, _id)
    return found


def heading(source: str) -> str:
    """What most edits keep: the cell's task or DAG, or else its first line."""
    line = _top(source)
    named = _MAGIC.match(line)
    return f"%{named[1]} {named[2]}" if named and "--append" not in line else line


def _top(source: str) -> str:
    """The first line, which the top half of a split cell keeps."""
    return source.lstrip().partition("\n")[0].strip()


def _id(cell: Cell) -> str | None:
    return cell.document_id or cell.id

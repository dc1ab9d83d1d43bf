"""What a task cell finds above it when it is linked: the other tasks, and the variables that they give."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.linking.tables import Table, Tables
from flownb.source.task_cells.plain_code import PlainCode, PlainStatement


class Producer(NamedTuple):
    """The task that gives a variable, with all that a reader's wiring depends on. Most edits change none of it."""

    task_id: str
    position: int
    #: The import that the reader repeats, or the cell whose definition it does.
    code: str | TaskCell | None

    @classmethod
    def of(cls, cell: TaskCell, name: str, position: int) -> Producer:
        return cls(cell.task_id, position, cell.imports.get(name, cell) if name in cell.code else None)


class Above:
    """The notebook as the task cell that is being linked finds it."""

    def __init__(
        self, plain: PlainCode, names: Container[str], has_lookups: bool, positions: dict[TaskCell, int]
    ) -> None:
        self.plain = plain
        #: The names that the other cells bind.
        self.names = names
        #: Whether any code may look variables up by a name in a string.
        self.has_lookups = has_lookups
        #: The tasks in order, and the cell and the index of each.
        self.task_ids: list[str] = []
        self.cells: dict[str, TaskCell] = {}
        self.order: dict[str, int] = {}
        #: Where each cell of a task is among the plain ones, and where the last is.
        self.positions = positions
        self.last_position = 0
        #: The dotted path of each name that a plain cell or an earlier task imports.
        self.imports: dict[str, str] = {}
        self.tables = Tables()
        #: By variable. None once a task has deleted it.
        self.producers = Table[Producer | None](self.tables, None)
        #: By task: the strings that it may have put in its variables.
        self.strings = Table[set[str] | None](self.tables, None)
        #: The plain cells' variables that a task has deleted: the statement that had set each, and that task.
        self.deleted = Table[tuple[PlainStatement, str] | None](self.tables, None)

    def put(self, cell: TaskCell) -> None:
        if cell.task_id not in self.cells:
            self.order[cell.task_id] = len(self.task_ids)
            self.task_ids.append(cell.task_id)
        self.cells[cell.task_id] = cell

    def cells_from(self, index: int) -> Iterator[TaskCell]:
        return (self.cells[self.task_ids[each]] for each in range(index, len(self.task_ids)))

    def position(self, cell: TaskCell) -> int:
        """For a task of several cells, that of the last."""
        return self.positions.get(cell.all_parts[-1], 0)

"""What the kernel knows of one cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from flownb.source.marks import code_of
from flownb.source.scopes import Names


@dataclass(eq=False)
class Cell:
    """A cell with an `id` lasts over its reruns. Without one, as in a terminal, each input is a cell of its own."""

    id: str | None
    #: Higher for a lower cell. Where the document does not place a cell, the order of first runs does.
    order: int
    #: Its latest version that ran to the end, and the execution count of that run. Empty once it is deleted.
    source: str = ""
    number: int = 0
    #: False once that count is not the one beside it: its code has gone to another cell, or a later run has failed.
    shows_number: bool = False
    names: Names = field(default_factory=Names)
    #: Its place in the document, from 1, and its id and its text there. 0 for a cell that no document has.
    place: int = 0
    document_id: str | None = None
    written: str = ""
    #: For each notebook name that it read, the cell that had bound it and a token for the value.
    took: dict[str, tuple[Cell, Any]] = field(default_factory=dict)
    #: A token for the value of each name that it bound.
    gave: dict[str, Any] = field(default_factory=dict)
    #: Why it has to be run again, after another cell's change.
    rerun_reason: str = ""
    #: The DAG that it joined as a task cell without `--dag`.
    dag_id: str | None = None
    has_defined: bool = False

    @property
    def is_unrun(self) -> bool:
        """Whether the document has other code in it than what last ran, if anything did."""
        return bool(self.place) and self.written != self.source and not is_same_code(self.written, self.source)

    def __str__(self) -> str:
        return (
            f"cell {self.place}" if self.place and not (self.source and self.shows_number) else f"cell [{self.number}]"
        )


def is_task_cell(source: str) -> bool:
    return source.lstrip().startswith("%%task")


@lru_cache(maxsize=4096)
def is_same_code(one: str, other: str) -> bool:
    """Comments, marks and layout aside."""
    try:
        return code_of(one) == code_of(other)
    except (RecursionError, ValueError):
        return False

"""What the kernel knows of one cell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Cell:
    """A cell with an `id` lasts over its reruns. Without one, as in a terminal, each input is a cell of its own."""

    id: str | None
    #: No front end tells where a cell is, so the order of first runs stands for the notebook's.
    order: int
    #: Its latest version that ran to the end, and the execution count of that run. Empty once it is deleted.
    source: str = ""
    number: int = 0
    #: For each notebook name that it read, the cell that had bound it and a token for the value.
    took: dict[str, tuple[Cell, Any]] = field(default_factory=dict)
    #: A token for the value of each name that it bound.
    gave: dict[str, Any] = field(default_factory=dict)
    #: Why it has to be run again, after another cell's change.
    rerun_reason: str = ""
    #: The DAG that it joined as a task cell without `--dag`.
    dag_id: str | None = None
    has_defined: bool = False

    def __str__(self) -> str:
        return f"cell [{self.number}]"

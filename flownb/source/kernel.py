"""The notebook that the running kernel serves, for running, exporting and checking a live DAG."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from flownb.model.errors import FlownbError
from flownb.model.workflow import Workflow
from flownb.source.cells import Cell, read_cells

if TYPE_CHECKING:
    from flownb.staleness.known import Known


class Notebook(Protocol):
    """What `%load_ext flownb` knows of the cells."""

    def executed_cells(self) -> list[Cell]:
        """The latest version of each cell that ran, in an order in which they would run again."""

    def written_cells(self) -> list[Cell]:
        """Those on screen, or else in the saved file. Empty if neither is known."""

    def before_run(self, dag: Workflow) -> list[str]:
        """Name the cells that the DAG depends on and that were edited or deleted, and give notes for the run."""

    def export_refusal(self, dag: Workflow) -> str | None:
        """The same cells, as the reason not to export it."""

    def known_of(self, dag: Workflow) -> "Known | None":
        """What the latest test of a task cell found out about the DAG, if that still holds."""


_notebook: Notebook | None = None


def provide(notebook: Notebook) -> None:
    global _notebook
    _notebook = notebook


def before_run(dag: Workflow) -> list[str]:
    """Notes for a run. Raises if the DAG depends on where a cell is, and that is not known."""
    return _notebook.before_run(dag) if _notebook else []


def export_refusal(dag: Workflow) -> str | None:
    """Why the live DAG is not the one that the notebook's cells would give."""
    return _notebook.export_refusal(dag) if _notebook else None


def known_of(dag: Workflow) -> "Known | None":
    return _notebook.known_of(dag) if _notebook else None


def shell() -> Any:
    """The running IPython, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def executed_cells() -> list[Cell]:
    """What the kernel ran. Without the extension, that is IPython's history."""
    if _notebook:
        return _notebook.executed_cells()
    history = shell().history_manager.input_hist_raw if shell() else []
    latest = {source: number for number, source in enumerate(history) if source}
    return [Cell(source, number) for source, number in sorted(latest.items(), key=lambda pair: pair[1])]


def saved_notebook() -> Path | None:
    """The file of the notebook that this kernel serves, when the front end tells."""
    names = shell().user_ns if shell() else {}
    told = names.get("__vsc_ipynb_file__") or names.get("__session__") or (names and os.environ.get("JPY_SESSION_NAME"))
    # Some servers give the path from their own root, and start the kernel in the notebook's folder.
    return (
        next((path.resolve() for path in (Path(told), Path(Path(told).name)) if path.is_file()), None) if told else None
    )


def written_cells() -> list[Cell]:
    """The notebook's cells as they are written, run or not."""
    if known := _notebook and _notebook.written_cells():
        return known
    try:
        return read_cells(path) if (path := saved_notebook()) else []
    except FlownbError:
        return []


def live_cells() -> list[Cell]:
    """The executed cells, in the notebook's order and with its markdown."""
    executed, saved = executed_cells(), written_cells()
    by_id = {cell.id: cell for cell in saved if cell.id}
    by_source = {cell.source.strip(): cell for cell in saved if cell.kind == "code"}
    placed = {(cell.number, 0): cell for cell in saved if cell.kind == "markdown"}
    placed |= {(cell.number, 0): replace(cell, source="") for cell in saved if cell.kind == "code"}
    number = 0
    for position, cell in enumerate(executed, 1):
        if in_file := by_id.get(cell.id or "") or by_source.get(cell.source.strip()):
            number = in_file.number
            placed[number, 0] = replace(in_file, source=cell.source)
        else:  # Not saved yet: it follows the cell that ran before it.
            placed[number, position] = cell
    return [placed[place] for place in sorted(placed)]

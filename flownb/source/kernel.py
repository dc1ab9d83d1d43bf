"""The cells that the running kernel has executed, for exporting and checking a live DAG."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError
from flownb.source.cells import Cell, read_cells

_provider: Callable[[], list[Cell]] | None = None


def provide(cells: Callable[[], list[Cell]] | None) -> None:
    """Name the function that gives the latest version of each cell that ran, in the order of their last runs."""
    global _provider
    _provider = cells


def shell() -> Any:
    """The running IPython, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def executed_cells() -> list[Cell]:
    """What the kernel ran. Without the extension, that is IPython's history."""
    if _provider:
        return _provider()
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


def live_cells() -> list[Cell]:
    """The executed cells, in the saved notebook's order and with its markdown, since a kernel knows neither."""
    executed, path = executed_cells(), saved_notebook()
    try:
        saved = read_cells(path) if path else []
    except FlownbError:
        saved = []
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

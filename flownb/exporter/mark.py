"""`flownb.mark`: lists a notebook's lines of unknown effect, and marks them `skip`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flownb.exporter import files
from flownb.model.errors import FlownbError
from flownb.source import kernel, live
from flownb.source.cells import read_cells
from flownb.source.notebook_file import with_sources
from flownb.source.program.program import Source, skipping
from flownb.source.program.unknown import HOW_TO_MARK


@dataclass(repr=False)
class Marked:
    """The lines that were marked `skip`, and those that still wait for a mark."""

    skipped: list[str]
    waiting: list[str]
    changed: Path | None = None

    @property
    def failed(self) -> bool:
        return bool(self.waiting)

    def as_json(self) -> dict[str, Any]:
        return vars(self)

    def __repr__(self) -> str:
        lines = []
        if self.skipped:
            lines += ["Marked as skip:", *(f"- {line}" for line in self.skipped)]
        if self.changed:
            lines.append(f"If {self.changed.name} is open, reload it from disk.")
        if self.waiting:
            lines += ["Of unknown effect, and not marked:", *(f"- {line}" for line in self.waiting), HOW_TO_MARK]
        return "\n".join(lines) or "No line is of unknown effect."


def mark(notebook: str | os.PathLike[str] | None = None, *, skip: bool = False) -> Marked:
    """List the lines outside any task whose effect is unknown. With `skip`, end each with `# flownb: skip`.

    A line whose result the DAG needs is only listed. Nothing is executed, and outputs and metadata are kept.
    In a kernel, `notebook` can be left out: the cells that have run are marked, and so is their saved file.

    >>> flownb.mark("dags/sales.py", skip=True)
    No line is of unknown effect.
    """
    if notebook is not None:
        return _in_file(Path(notebook).expanduser().absolute(), skip)
    if not kernel.shell():
        raise FlownbError("Say which notebook to mark.")
    source = live.kernel_source()
    chosen = [line for line in source.unknown if skip and not line.is_needed]
    live.remember_marks(skipping(source.cells, chosen))
    saved = kernel.saved_notebook()
    changed = _in_file(saved, skip).changed if saved and chosen else None
    return Marked(list(map(str, chosen)), list(map(str, live.kernel_source().unknown)), changed)


def _in_file(path: Path, skip: bool) -> Marked:
    source = Source(cells := read_cells(path), path)
    chosen = [line for line in source.unknown if skip and not line.is_needed]
    if not chosen:
        return Marked([], list(map(str, source.unknown)))
    marked = skipping(cells, chosen)
    waiting = Source(marked, path).unknown
    files.write(path, with_sources(path, {cell.number: cell.source for cell in set(marked) - set(cells)}))
    return Marked(list(map(str, chosen)), list(map(str, waiting)), path)

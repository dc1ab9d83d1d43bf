"""Finds the code that defines a live DAG."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.model.errors import FlownbError
from flownb.source import kernel
from flownb.source.cells import Cell, read_cells
from flownb.source.marks import code_of, has_marks
from flownb.source.program.program import Source

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def source_of(dags: Sequence[Workflow]) -> Source:
    """The file they were loaded from, the kernel's cells, or the script that is running."""
    ids, fallback = [dag.dag_id for dag in dags], None
    if len({dag.fileloc if getattr(dag, "origin", None) else None for dag in dags}) > 1:
        raise FlownbError(f"The DAGs {', '.join(ids)} come from different files. Export each file's by themselves.")
    for cells, path in candidates(dags[0]):
        source = Source(cells, path, ids)
        if source.dag_ids() >= set(ids):
            return source
        fallback = fallback or (source if source.roots else None)
    if fallback is None:
        raise FlownbError(
            f"No code that defines {ids[0]} was found. If its cell failed or was deleted, run it again; "
            "a DAG must be defined at the top level of a notebook or a file, or by a function called there."
        )
    return fallback


def candidates(dag: Workflow) -> Iterator[tuple[list[Cell], Path]]:
    """The cells that may define the DAG, each time with their file, the likeliest first."""
    files = [dag.fileloc]
    if not getattr(dag, "origin", None):
        if kernel.shell():
            yield _kernel_cells()
        else:
            files.append(getattr(sys.modules["__main__"], "__file__", ""))
    for file in map(Path, dict.fromkeys(files)):
        if file.is_file():
            yield read_cells(file), file


def kernel_source() -> Source:
    """Of all the DAGs that the kernel's cells define."""
    return Source(*_kernel_cells())


def remember_marks(cells: Sequence[Cell]) -> None:
    """Have the kernel's cells count as marked like these, until it is restarted."""
    kernel.shell().meta.setdefault("flownb_marked", []).extend(cell.source for cell in cells if has_marks(cell.source))


def _kernel_cells() -> tuple[list[Cell], Path]:
    """A mark counts once it is written. Running its cell again would repeat the very thing that it is to leave out."""
    cells, path = kernel.live_cells(), kernel.saved_notebook()
    versions = [*(cell.source for cell in cells), *kernel.shell().meta.get("flownb_marked", ())]
    versions += [cell.source for cell in kernel.written_cells() if cell.kind == "code"]
    if marked := {code_of(source): source for source in versions if has_marks(source)}:
        cells = [
            replace(cell, source=marked.get(code_of(cell.source), cell.source)) if cell.kind == "code" else cell
            for cell in cells
        ]
    return cells, path or Path.cwd() / "notebook.ipynb"

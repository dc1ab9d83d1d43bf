"""Finds the code that defines a live DAG."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flownb.model.errors import FlownbError
from flownb.source import kernel
from flownb.source.cells import read_cells
from flownb.source.program.program import Source

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def source_of(dags: Sequence[Workflow]) -> Source:
    """The file they were loaded from, the kernel's cells, or the script that is running."""
    ids, fallback = [dag.dag_id for dag in dags], None
    if len({dag.fileloc if getattr(dag, "origin", None) else None for dag in dags}) > 1:
        raise FlownbError(f"The DAGs {', '.join(ids)} come from different files. Export each file's by themselves.")
    for source in _candidates(dags[0], ids):
        if source.dag_ids() >= set(ids):
            return source
        fallback = fallback or (source if source.roots else None)
    if fallback is None:
        raise FlownbError(
            f"No code that defines {ids[0]} was found. If its cell failed or was deleted, run it again; "
            "a DAG must be defined at the top level of a notebook or a file, or by a function called there."
        )
    return fallback


def _candidates(dag: Workflow, ids: list[str]) -> Iterator[Source]:
    files = [dag.fileloc]
    if not getattr(dag, "origin", None):
        if kernel.shell():
            yield Source(kernel.live_cells(), kernel.saved_notebook() or Path.cwd() / "notebook.ipynb", ids)
        else:
            files.append(getattr(sys.modules["__main__"], "__file__", ""))
    for file in map(Path, dict.fromkeys(files)):
        if file.is_file():
            yield Source(read_cells(file), file, ids)

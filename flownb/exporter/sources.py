"""What is to be exported: the code, and the DAGs that it has to give."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flownb.api import registry
from flownb.compat.loader.load import load_source
from flownb.exporter import files
from flownb.exporter.errors import Refused
from flownb.model import unsaved
from flownb.model.errors import FlownbError, suggest
from flownb.model.tasks import foreign
from flownb.model.workflow import Workflow
from flownb.source import kernel, live
from flownb.source.cells import Cell, read_cells
from flownb.source.program.program import Source

Exportable = str | os.PathLike[str] | Workflow | Iterable[Workflow] | Mapping[str, Workflow]


class NoDag(FlownbError):
    """The source defines none."""


def find(
    given: Exportable, dag_ids: Collection[str] | None, cells: Sequence[Cell] | None = None
) -> tuple[Source, dict[str, Workflow]]:
    """The code, and the live DAGs if those are what was given. Nothing is executed."""
    if unsaved.changes:
        names = ", ".join(map(os.path.basename, unsaved.changes))
        raise Refused(f"This reads the files on disk, and {names} has unsaved edits. Run %flow save first.")
    if isinstance(given, str | os.PathLike):
        path = Path(os.path.abspath(Path(given).expanduser()))
        cells = [
            replace(cell, source=files.unstamped(cell.source)) if cell.kind == "file" else cell
            for cell in cells or read_cells(path)
        ]
        source, dags = Source(cells, path, dag_ids), {}
    else:
        dags = _live(given, dag_ids)
        for refusal in filter(None, map(kernel.export_refusal, dags.values())):
            raise Refused(refusal)
        source = live.source_of(list(dags.values()))
    _require_live_order(source)
    return source, dags


def _live(given: object, dag_ids: Collection[str] | None) -> dict[str, Workflow]:
    listed: list[Any] = list(
        given.values() if isinstance(given, Mapping) else given if isinstance(given, Iterable) else [given]
    )
    listed = foreign.converted(listed)
    if not listed or not all(isinstance(dag, Workflow) for dag in listed):
        hint = " Call the @dag function to get its DAG." if callable(given) else ""
        raise FlownbError(
            f"Export takes a DAG, several, or the path of a notebook or a DAG file, not {given!r:.80}.{hint}"
        )
    for dag in listed:
        if origin := getattr(dag, "origin", None):
            origin.refresh()
    dags = {dag.dag_id: dag for dag in listed}
    _require_present(dag_ids or (), dags, "What was given")
    return {dag_id: dag for dag_id, dag in dags.items() if not dag_ids or dag_id in dag_ids}


def _require_live_order(source: Source) -> None:
    """A task cell that is run again keeps its place in the kernel, wherever it has been moved to in the file."""
    if not (source.task_inputs and kernel.shell()):
        return
    try:
        running = Source(kernel.executed_cells(), source.path).task_inputs
    except FlownbError:
        return
    for dag_id, saved in source.task_inputs.items():
        ran = running.get(dag_id, {})
        if ran.keys() == saved.keys() and list(ran) != list(saved):
            for task_id, (cell, inputs) in saved.items():
                for name in sorted(inputs.keys() | ran[task_id][1].keys()):
                    if (there := inputs.get(name, "no task")) != (here := ran[task_id][1].get(name, "no task")):
                        raise Refused(
                            f"{cell.where()}: in the file's order, task {task_id} takes {name} from {there}; in the "
                            f"live DAG, from {here}. Move the cells into the order {', '.join(ran)} and save, or "
                            "restart the kernel and run all cells to take the file's order."
                        )


def defined_by(
    source: Source, live_dags: Mapping[str, Workflow], dag_ids: Collection[str] | None, airflow: int | None
) -> dict[str, Workflow]:
    """Execute the definitions, unless the live DAGs are all that they would give."""
    makes = [made for each in source.roots for made in each.effects.makes]
    dags = dict(live_dags)
    if not dags or any(made.dag_id not in dags for made in makes):
        program, before = source.program(), registry.snapshot()
        try:
            dags = {**load_source(program.text, source.path, airflow=airflow, where=program.where), **dags}
        finally:
            registry.dags.update(before)
    if not dags and not dag_ids:
        raise NoDag(f"{source.path.name} defines no DAG at its top level. Declare one with %%dag, DAG(...) or @dag.")
    _require_present(
        dag_ids or (), [*dags, *(source.dag_ids(source.statements) - set(dag_ids or ()))], source.path.name
    )
    for each in source.roots:
        for made in each.effects.makes:
            if made.dag_id and made.dag_id not in dags and not made.registers and not hasattr(each.node, "body"):
                raise Refused(
                    f"{each.where}: Airflow would not find the DAG {made.dag_id}, since no variable holds it at the "
                    "end of the file. Give it a variable of its own, or use it in a `with`."
                )
    return dags


def _require_present(wanted: Iterable[str], dags: Collection[str], place: str) -> None:
    for dag_id in wanted:
        if dag_id not in dags:
            raise FlownbError(f"{place} has no DAG {dag_id!r}.{suggest(dag_id, dags)}")


def is_deployed(source: Source) -> bool:
    """Whether Airflow gets this source as it is, and not its export."""
    return [cell.kind for cell in source.cells] == ["file"]

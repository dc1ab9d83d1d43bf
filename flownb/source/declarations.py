"""What `%dag`, `%%dag` and `%%task` lines mean for a notebook's DAGs. A kernel and a file both go by these rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flownb.model.errors import FlownbError, suggest
from flownb.source.magic_lines import DagLine, TaskLine


class Declaration(NamedTuple):
    """Where a DAG is declared, for messages. `line` is None if plain Python declares it."""

    dag_id: str
    where: str
    line: DagLine | None = None


def declares(line: DagLine, earlier: Declaration | None, replaceable: bool = False) -> bool:
    """Whether a `%dag` or `%%dag` line declares its DAG, rather than only opens the `earlier` one to add to it.

    `replaceable` is for a terminal, where entering the line again is the only way to edit it.
    """
    if earlier is None:
        return True
    if not line.options:
        return False
    if replaceable or (earlier.line and not earlier.line.options):
        return True
    if earlier.line and line.options == earlier.line.options:
        return False
    raise FlownbError(
        f"{line.dag_id} is declared with other options in {earlier.where}. Keep them in one cell, and start the other "
        f"with a bare `%%dag {line.dag_id}`. If that cell is gone: %flow forget {line.dag_id}"
    )


def dag_of(line: TaskLine, where: str, above: Sequence[Declaration], others: Sequence[Declaration] = ()) -> str:
    """The id of a task cell's DAG: the one that `--dag` names, or else the one declared last `above` the cell."""
    if line.dag_id is None:
        if not above:
            raise FlownbError(f"{where} adds to a DAG, and none is declared above it. Declare it first: %dag NAME")
        return above[-1].dag_id
    known = {each.line.variable: each.dag_id for each in (*others, *above) if each.line}
    known |= {each.dag_id: each.dag_id for each in (*others, *above)}
    if line.dag_id not in known:
        hint = suggest(line.dag_id, known) or f" Declare it first: %dag {line.dag_id}"
        raise FlownbError(f"{where} adds to the DAG {line.dag_id}, which no cell declares.{hint}")
    return known[line.dag_id]

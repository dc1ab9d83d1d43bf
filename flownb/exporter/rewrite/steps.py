"""The steps that rewrite a program for one Airflow, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from flownb.exporter.rewrite.arguments import rewrite_arguments
from flownb.exporter.rewrite.base import Rewrite
from flownb.exporter.rewrite.behaviour import carry_behaviour
from flownb.exporter.rewrite.context import rewrite_context
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.doc_md import add_documentation
from flownb.exporter.rewrite.imports import rewrite_imports

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow
    from flownb.source.cells import Cell
    from flownb.source.program.program import Program


class Rewritten(NamedTuple):
    text: str
    notes: list[str]
    #: How templates were rewritten. None if no DAG changes dialect.
    values: ContextValues | None


def rewrite_program(program: Program, dags: Mapping[str, Workflow], target: int, cells: Sequence[Cell]) -> Rewritten:
    """An export's text, before ruff formats it. Raises Refused for what can't be carried."""
    rewrite = Rewrite(program, dags, target)
    values = ContextValues(rewrite.converted, target) if rewrite.converted else None
    rewrite_imports(rewrite)
    rewrite_arguments(rewrite)
    if values:
        rewrite_context(rewrite, values)
        carry_behaviour(rewrite)
    add_documentation(rewrite, cells)
    return Rewritten(rewrite.result(), rewrite.notes, values)

"""The steps that rewrite a program, or a file of a project, for one Airflow."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from flownb.exporter.errors import Refused
from flownb.exporter.rewrite.arguments import rewrite_arguments
from flownb.exporter.rewrite.base import InPlace, Rewrite
from flownb.exporter.rewrite.behaviour import carry_behaviour
from flownb.exporter.rewrite.context import rewrite_context
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.exporter.rewrite.dags import rewrite_dags
from flownb.exporter.rewrite.imports import Imports
from flownb.exporter.rewrite.provider_changes import carry_provider_changes
from flownb.exporter.rewrite.slas import carry_slas
from flownb.model.releases import Target

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow
    from flownb.source.cells import Cell
    from flownb.source.program.program import Program


class Rewritten(NamedTuple):
    text: str
    notes: list[str]
    #: How templates were rewritten. None if no DAG changes dialect.
    values: ContextValues | None


def rewrite_program(program: Program, dags: Mapping[str, Workflow], target: Target, cells: Sequence[Cell]) -> Rewritten:
    """An export's text, before ruff formats it. Raises Refused for what can't be carried."""
    from flownb.exporter.rewrite.doc_md import add_documentation

    rewrite = Rewrite(program.text, program.tree, list(dags.values()), target)
    _edit(rewrite)
    if rewrite.problems:
        found = dict.fromkeys(f"{program.where(each.line or 1)}: {each.text}" for each in sorted(rewrite.problems))
        raise Refused("\n".join(found))
    add_documentation(rewrite, program, cells)
    notes = [f"{program.where(each.line)}: {each.text}" if each.line else each.text for each in rewrite.notes]
    notes += [
        f"flownb doesn't know whether Airflow {target} has {path}. Use --verify-with."
        for path in rewrite.unknown_imports
        if rewrite.changes_dialect
    ]
    return Rewritten(rewrite.edits.result(), notes, rewrite.values if rewrite.changes_dialect else None)


def rewrite_file(text: str, tree: ast.Module, dags: Collection[Workflow], target: Target, file: InPlace) -> Rewrite:
    """The edits for one file of a project, with the problems that they leave."""
    rewrite = Rewrite(text, tree, dags, target, file)
    _edit(rewrite)
    return rewrite


def _edit(rewrite: Rewrite) -> None:
    """Edits to small expressions come first, since later steps may copy the code that holds them."""
    imports = Imports(rewrite)
    imports.rewrite_uses()
    # A file that an earlier upgrade changed may still hold what that one listed.
    if rewrite.changes_dialect or rewrite.in_place:
        rewrite_context(rewrite)
        carry_behaviour(rewrite)
        carry_slas(rewrite)
    rewrite_dags(rewrite)
    rewrite_arguments(rewrite)
    if rewrite.in_place:
        carry_provider_changes(rewrite)
    imports.rewrite_statements()

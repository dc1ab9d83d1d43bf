"""The markdown cell above a DAG or a task becomes its `doc_md`."""

import ast
from collections.abc import Sequence
from itertools import pairwise

from flownb.airflow_names.authoring import OPERATOR
from flownb.airflow_names.import_paths import is_ours
from flownb.exporter.rewrite.base import Rewrite, is_dag, keywords_of
from flownb.source.cells import Cell
from flownb.source.literals import text_literal
from flownb.source.magic_lines import identifier
from flownb.source.program.program import Program

_INLINE = 60  # Characters. Longer text gets a constant of its own.


def add_documentation(rewrite: Rewrite, program: Program, cells: Sequence[Cell]) -> None:
    """A cell takes the text if it declares just one DAG or, declaring none, defines just one task."""
    above = {cell: text.source.strip() for text, cell in pairwise(cells) if text.kind == "markdown"}
    dags: dict[Cell, list[tuple[ast.expr, str]]] = {}
    tasks: dict[Cell, list[tuple[ast.expr, str]]] = {}
    for path, site, function in rewrite.sites if above else ():
        cell = program.statement_at(site.lineno).cell
        given = [
            *getattr(site, "args", ()),
            *(each.value for name, each in keywords_of(site).items() if name in ("dag_id", "task_id")),
        ]
        name = (
            str(given[0].value) if given and isinstance(given[0], ast.Constant) else function.name if function else ""
        )
        if is_dag(path):
            has_own = function and ast.get_docstring(function)
            dags.setdefault(cell, []).extend([(site, name)] * (2 if has_own else 1))
        elif (function and is_ours(path) and "task" in path.split(".")[1:] and not path.endswith("_if")) or (
            OPERATOR.search(path) and "task_id" in keywords_of(site)
        ):
            tasks.setdefault(cell, []).append((site, name))
    for cell, sites in (tasks | dags).items():
        (site, name), text = sites[0], above.get(cell)
        takes_more = all(each.arg not in (None, "doc_md") for each in getattr(site, "keywords", ()))
        if text and len(sites) == 1 and takes_more:
            rewrite.add_arguments(site, [f"doc_md={_spelled(rewrite, site, name, text)}"])


def _spelled(rewrite: Rewrite, site: ast.expr, name: str, text: str) -> str:
    # Airflow takes a doc_md that ends in .md for the name of a file.
    literal = text_literal(f"{text}\n" if "\n" in text or text.endswith(".md") else text)
    if len(text) <= _INLINE and "\n" not in text:
        return literal
    constant = rewrite.writer.fresh(identifier(f"{name}_doc").strip("_").upper().lstrip("0123456789_"))
    holder = next(each for each in rewrite.tree.body if (each.end_lineno or 0) >= site.lineno)
    rewrite.edits.insert_before(holder, f"{constant} = {literal}\n\n")
    return constant

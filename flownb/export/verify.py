"""Shows that an export means what its source does, or says where it does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from flownb.cells.program import Program, Source
from flownb.checks import code, tasks
from flownb.export.compare import Comparison, Difference, rewritten_functions
from flownb.export.context_values import CannotCarry, ContextValues
from flownb.export.errors import Refused
from flownb.export.facts import Describer
from flownb.export.needs import Needs

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_SHOWN = 8


def facts_here(dags: Mapping[str, Workflow], source: Source, values: ContextValues | None) -> dict[str, Any]:
    def carried(text: str) -> str:
        try:
            return values.template(text) if values else text
        except CannotCarry:
            return text  # Not in the source as a template, or it would have been refused: documentation, say.

    describer = Describer(str(source.path), carried)
    return {dag_id: describer.dag(dag) for dag_id, dag in dags.items()}


def require_same(
    here: Mapping[str, Any],
    there: Mapping[str, Any],
    dags: Mapping[str, Workflow],
    source: Source,
    tree: ast.Module,
    is_live: bool,
) -> None:
    """`tree` is the export's."""
    if here == there:
        return
    program = source.program(portable=True)
    works = [work for dag in dags.values() for work in tasks.work_of(dag, source)]
    comparison = Comparison(
        rewritten=rewritten_functions(program.tree, tree) | source.printing,
        task_cells={task_id for cells in source.task_inputs.values() for task_id in cells},
        unsettled={name for work in works for name in work.effects.changes},
        reads_clock=code.reads_clock(program),
    )
    if found := list(islice(comparison.differences(dict(here), dict(there)), _SHOWN)):
        lines = "".join(f"\n- {each}{_place(each, program)}" for each in found)
        fix = (
            "A cell was edited or run again since the cells that use it, a value was changed in a way that export can't "
            "follow, or it differs each time it is computed. Run the cells again in order, or restart and run all."
            if is_live
            else "The value differs each time it is computed, or comes from code that export can't rewrite, such as a "
            "module or a dict of arguments. Compute it inside a task, or write it out where the DAG or the task is made."
        )
        raise Refused(f"The file would not give the same DAG:{lines}\n{fix}")


def _place(difference: Difference, program: Program) -> str:
    """The statement that gives the value, or else the one that names the task or the DAG."""
    path = difference.path
    used = [path[at + 1] for at in range(len(path) - 1) if path[at] == "uses"]
    binders = (each for name in used[-1:] for each in reversed(program.statements) if name in each.effects.binds)
    name = path[2] if len(path) > 2 and path[1] == "task" else path[0]
    namers = (each for each in program.statements if not each.is_import and name.rpartition(".")[2] in each.text)
    statement = next(binders, None) or next(namers, None)
    return f" ({statement.where})" if statement else ""


def require_carried(needs: Needs, values: ContextValues) -> None:
    """Template files are not rewritten, so they must work on the target as they are."""
    for name, path in needs.templates.items():
        for number, line in _numbered(path.read_text(errors="replace")):
            try:
                if (carried := values.template(line)) != line:
                    raise CannotCarry(
                        f"this uses a value that the other Airflow lacks. In both, write: {carried.strip()}"
                    )
            except CannotCarry as error:
                raise Refused(f"{name}, line {number}: {error}") from None


def _numbered(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(text.split("\n"), 1)

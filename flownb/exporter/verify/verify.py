"""Shows that an export means what its source does, or says where it does not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from flownb.checks import code, tasks
from flownb.compat.names import export_paths
from flownb.exporter.errors import Refused
from flownb.exporter.requirements import Needs
from flownb.exporter.rewrite.context_values import CannotCarry, ContextValues
from flownb.exporter.rewrite.imports import INLINED
from flownb.exporter.verify.compare import Comparison, Difference, rewritten_functions
from flownb.exporter.verify.snapshot import Describer
from flownb.source.program.program import Program, Source
from flownb.source.tracer.values import name_of

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_SHOWN = 8
_LIVE_FIX = (
    "A cell was edited or run again since the cells that use it, a value was changed in a way that export can't "
    "follow, or it differs each time it is computed. Run the cells again in order, or restart and run all."
)
_FILE_FIX = (
    "The value differs each time it is computed, or comes from code that export can't rewrite, such as a module or "
    "a dict of arguments. Compute it inside a task, or write it out where the DAG or the task is made."
)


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
        unsettled={name_of(key) for work in works for key in work.effects.changes},
        reads_clock=code.reads_clock(program),
    )
    if found := list(islice(comparison.differences(dict(here), dict(there)), _SHOWN)):
        lines = "".join(f"\n- {each}{_place(each, program)}" for each in found)
        raise Refused(f"The file would not give the same DAG:{lines}\n{_LIVE_FIX if is_live else _FILE_FIX}")


def _place(difference: Difference, program: Program) -> str:
    """The statement that gives the value, or else the one that names the task or the DAG."""
    path = difference.path
    used = [path[at + 1] for at in range(len(path) - 1) if path[at] == "uses"]
    binders = (each for name in used[-1:] for each in reversed(program.statements) if name in each.effects.binds)
    name = path[2] if len(path) > 2 and path[1] == "task" else path[0]
    if statement := next(binders, None):
        return f" ({statement.where})"
    naming = re.compile(rf"""(["']|def ){re.escape(name.rpartition(".")[2])}["'(]""")
    lines = (number for number, line in enumerate(program.text.split("\n"), 1) if naming.search(line))
    return f" ({program.where(line)})" if (line := next(lines, 0)) else ""


def require_importable(needs: Needs, target: int) -> None:
    """Modules are not rewritten, so the target must have what they import from it."""
    for file, path in needs.modules.items():
        for node in _unguarded_imports(ast.parse(path.read_bytes())):
            module = node.module or ""
            for name in (alias.name for alias in node.names if export_paths.is_gone(module, alias.name, target)):
                found = None if name in INLINED else export_paths.home(module, name, target)
                fix = "Write: from {} import {}".format(*found) if found and found != (module, name) else "Remove it."
                raise Refused(f"{file}, line {node.lineno}: Airflow {target} has no {module}.{name}. {fix}")


def _unguarded_imports(tree: ast.AST) -> Iterator[ast.ImportFrom]:
    """A module that serves both versions chooses its imports with `try` or `if`."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield node
        elif not isinstance(node, ast.Try | ast.If | ast.expr):
            yield from _unguarded_imports(node)


def require_carried(needs: Needs, values: ContextValues) -> None:
    """Template files and modules are not rewritten, so they must work on the target as they are."""
    lost = "|".join(sorted(values.lost))
    from_context = re.compile(rf"""\b(?:context|ctx|kwargs)(?:\[|\.get\()["']({lost})["']""")
    for name, path in (needs.templates | needs.modules).items():
        for number, line in enumerate(path.read_text(errors="replace").split("\n"), 1):
            try:
                if (carried := values.template(line)) != line:
                    raise CannotCarry(f"the other Airflow lacks a value that this uses. For both: {carried.strip()}")
                if found := from_context.search(line):
                    source, steps = values.recipe(found[1])
                    raise CannotCarry(f"the other Airflow has no {found[1]}. For both, use {source}{steps}.")
            except CannotCarry as error:
                raise Refused(f"{name}, line {number}: {error}") from None

"""A wired task cell as the function that a kernel runs, compiled in the cell's own lines."""

from __future__ import annotations
import __future__

import ast
import linecache
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from flownb import syntax_tree
from flownb.source.edits import first_line
from flownb.source.magic_lines import identifier
from flownb.source.task_cells.cell import NEXT_CELL, Definition, TaskCell
from flownb.source.task_cells.function import opening_lines, with_text_variables
from flownb.source.task_cells.task import Wiring

#: The local that takes the value of a cell's last expression.
SHOWN = "_last_expression"


def compile_cell(
    wiring: Wiring,
    namespace: dict[str, Any],
    rewrite: Callable[[ast.Module], ast.Module],
    part: TaskCell | None = None,
    carried: Iterable[str] = (),
    notebook: dict[str, Any] | None = None,
) -> FunctionType:
    """A function of the cell's inputs that returns all its variables. Its globals are `namespace`, of the `notebook`.

    With `part` it runs only that much of the task, and also takes the `carried` variables of the cells before it.
    """
    cell = part or wiring.cell
    if cell.parts:
        linecache.cache[cell.filename] = (len(cell.body), None, cell.body.splitlines(True), cell.filename)
    # A borrowed name that the notebook lacks starts unbound, as it would in a cell.
    borrowed = sorted(wiring.borrowed)
    given = {*wiring.inputs, *wiring.context, *carried, *([NEXT_CELL] if wiring.cell.parts else [])}
    parameters = [*sorted(given.difference(borrowed)), *(f"{name}=..." for name in borrowed)]
    opening = [*opening_lines(wiring), *(f"if {name} is ...: del {name}" for name in borrowed)]
    opening += ["__name__ = '__main__'"] if "__name__" in cell.names.reads else []
    lines = [f"def {identifier(cell.task_id)}({', '.join(parameters)}):", *opening, "return locals()"]
    body = [with_text_variables(each, wiring) for each in (*(each.node for each in wiring.repeated), *cell.tree.body)]
    if cell.tree.body and isinstance(body[-1], ast.Expr) and not cell.body.rstrip().endswith(";"):
        target = ast.copy_location(ast.Name(SHOWN, ast.Store()), body[-1])
        body[-1] = ast.copy_location(ast.Assign([target], body[-1].value), body[-1])
    frame = _on_first_line("\n ".join(lines))
    definition = ast.FunctionDef(**vars(frame) | {"body": [*frame.body[:-1], *body, frame.body[-1]]})
    module = ast.Module([definition], [])
    flags = __future__.annotations.compiler_flag if wiring.lazy_annotations else 0
    constants = compile(rewrite(module), cell.filename, "exec", flags, dont_inherit=True).co_consts
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    if files := dict(_files_of_definitions(wiring, notebook or namespace)):
        code = code.replace(co_consts=tuple(_in_own_file(each, files) for each in code.co_consts))
    # Tracebacks and debuggers look for a `def` in the source of any code but a module's.
    return FunctionType(code.replace(co_name="<module>"), namespace, code.co_name, argdefs=(...,) * len(borrowed))


@lru_cache(maxsize=64)
def _on_first_line(text: str) -> Any:
    """A statement that is not the user's own. Most edits leave it as it was."""
    statement = ast.parse(text).body[0]
    for node in syntax_tree.walk(statement):
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    return statement


def _files_of_definitions(wiring: Wiring, namespace: dict[str, Any]) -> Iterator[tuple[tuple[str, int], str]]:
    """For the name and first line of each repeated definition, the file under which its own cell is known."""
    for node, source in wiring.repeated:
        if isinstance(node, Definition):
            defined = namespace.get(node.name)
            members = (
                vars(defined).values() if isinstance(defined, type) else [getattr(defined, "__wrapped__", defined)]
            )
            files = (each.__code__.co_filename for each in members if isinstance(each, FunctionType))
            if file := source.filename if isinstance(source, TaskCell) else next(files, None):
                yield (node.name, first_line(node)), file


def _in_own_file(constant: Any, files: dict[tuple[str, int], str], file: str | None = None) -> Any:
    if not isinstance(constant, CodeType):
        return constant
    if (file := file or files.get((constant.co_name, constant.co_firstlineno))) is None:
        return constant
    inner = tuple(_in_own_file(each, files, file) for each in constant.co_consts)
    return constant.replace(co_filename=file, co_consts=inner)

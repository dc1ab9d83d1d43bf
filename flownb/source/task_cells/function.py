"""A wired task cell as a Python function: its source, and the parts that `compiling` shares."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Container, Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any

from flownb import syntax_tree
from flownb.model.dialect import DIALECTS
from flownb.source.edits import Edits, first_line, indented
from flownb.source.scopes import analyse
from flownb.source.task_cells.cell import Definition, TaskCell
from flownb.source.task_cells.task import Repeated, Wiring
from flownb.source.text_names import lookups_of
from flownb.store.xcom.cell_values import to_xcom

_CONTEXT_KEYS = frozenset().union(*(dialect.context_keys for dialect in DIALECTS.values()))
#: Not as a logger's name, nor in the test for a main block, which is rewritten with those of the plain cells.
_USES_NAME = re.compile(r"(?<![.\w])(?<!getLogger\()(?<!== )__name__\b(?!\s*[=!]=)")
_FINDS_BY_NAME = re.compile(
    r"\b(multiprocessing|Pool|Process|ProcessPoolExecutor|pickle|shelve|process_map|get_type_hints)\b|joblib\.dump"
)
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@lru_cache(maxsize=4096)
def is_plain(cell: TaskCell, name: str, containers: bool = True) -> bool:
    """Whether a variable is sure to be text, a count or a simple literal, which needs no conversion to be stored."""
    later: list[ast.AST] = []
    for statement in reversed(cell.tree.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                if not containers and isinstance(value, ast.List | ast.Dict | ast.Set):
                    return False
                may_change = isinstance(value, ast.List | ast.Dict) and any(type(each) is ast.Call for each in later)
                return _is_plain(value) and not may_change
            case ast.Expr(ast.Name()):
                continue
        later += (nodes := list(syntax_tree.walk(statement)))
        if any(getattr(node, "id", None) == name for node in nodes):
            break
    return False


def _is_plain(value: ast.expr) -> bool:
    match value:
        case ast.Call(func=ast.Name(id="len" | "str" | "bool")) | ast.JoinedStr():
            return True
    try:
        literal = ast.literal_eval(value)
    except (ValueError, TypeError):
        return False
    return bool(to_xcom(literal) == literal)


def is_exact(name: str, value: object, handed_on: Container[str], out: Container[str]) -> bool:
    """`to_xcom`'s `exact` for an output. Templates may pull one of `--out`, so a number there stays a number."""
    return name in handed_on and not (name in out and isinstance(value, float))


def global_definitions(wiring: Wiring) -> list[str]:
    """The task's functions and classes that must be globals, as they are in a cell.

    Pickle finds them there by name, and a local dataclass would show the task's name before its own.
    """
    if not (wiring.repeated or wiring.cell.code):
        return []
    statements = [*(each.node for each in wiring.repeated), *wiring.cell.tree.body]
    blocks = [each.body if isinstance(each, ast.If) else [each] for each in statements]
    found = [node for block in blocks for node in block if isinstance(node, Definition)]
    if found and not _FINDS_BY_NAME.search("\n".join(map(ast.unparse, statements))):
        found = [node for node in found if any("dataclass" in ast.unparse(each) for each in node.decorator_list)]
    names = {node.name for node in found}
    return sorted(names - wiring.inputs.keys() - wiring.context - wiring.borrowed - wiring.outputs)


def with_text_variables(statement: ast.stmt, wiring: Wiring) -> ast.stmt:
    """A library looks for a name in text among its caller's variables, and an inner function has only those it names.

    So each inner function that makes such a call is made to name them. Gives the same node if there is none.
    """
    local = {*wiring.inputs, *wiring.context, *wiring.borrowed, *wiring.cell.names.bound}
    names = sorted(wiring.in_text & local - set(global_definitions(wiring))) if wiring.in_text else []
    if not names or not any(_has_lookup(each) for each in syntax_tree.walk(statement) if _is_scope(each)):
        return statement
    changed: ast.stmt = _Naming(names).visit(deepcopy(statement))
    return ast.fix_missing_locations(changed)


def _is_scope(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | _Comprehension)


def _has_lookup(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Call) and lookups_of(each) for each in syntax_tree.walk(node))


class _Naming(ast.NodeTransformer):
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self.generic_visit(node)
        own = analyse(node.body).bound | {each.arg for each in syntax_tree.walk(node.args) if isinstance(each, ast.arg)}
        if _has_lookup(node) and (names := [name for name in self._names if name not in own]):
            node.body.insert(ast.get_docstring(node) is not None, ast.Nonlocal(names))
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: Any) -> Any:
        self.generic_visit(node)
        if _has_lookup(node):
            # A lambda names them without reading them, since one may have no value yet.
            naming = ast.copy_location(ast.parse(f"lambda: [{', '.join(self._names)}]", mode="eval").body, node)
            if isinstance(node, ast.Lambda):
                node.body = ast.BoolOp(ast.And(), [naming, node.body])
            else:
                node.generators[-1].ifs.insert(0, naming)
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_Lambda


def opening_lines(wiring: Wiring) -> list[str]:
    names = global_definitions(wiring)
    return [*([f"global {', '.join(names)}"] if names else []), *sorted(wiring.imports)]


def function_source(
    wiring: Wiring,
    name: str,
    notebook_names: Container[str] = (),
    helper: Callable[[str], str] = str,
    copied: Container[str] = (),
) -> str:
    """The cell as `def name(...)`, comments kept. It wants `@task`, with `multiple_outputs=True` if it has outputs.

    `helper` gives the file's name for a function such as `to_xcom`. Of the `copied` variables it takes a copy.
    """
    # Airflow gives a default to each parameter that is named like a context value, so those follow the others.
    parameters = [*sorted(wiring.inputs, key=lambda each: (each in _CONTEXT_KEYS, each)), *sorted(wiring.context)]
    lines = opening_lines(wiring)
    for each in sorted(wiring.borrowed | (wiring.outside & wiring.pinned.keys())):
        if each in notebook_names:
            parameter = f"{each}_" if each in _CONTEXT_KEYS else each  # Airflow would fill in the other.
            parameters.append(f"{parameter}={helper('deepcopy')}({each})" if each in copied else f"{parameter}={each}")
            lines += [f"{each} = {parameter}"] if parameter != each else []
    lines += [f"{each} = {helper('from_xcom')}({each})" for each in sorted(wiring.converted_inputs)]
    watched = sorted(wiring.read_later.keys() - wiring.unchangeable_inputs)
    lines += [f"{each}_has_changed = {helper('watch')}({each})" for each in watched]
    if "__name__" in wiring.outside and _USES_NAME.search(wiring.cell.body):
        lines.append('__name__ = "__main__"')
    lines += [_repeated_source(each, wiring) for each in wiring.repeated]
    lines.append(_body_source(wiring))
    for each in watched:
        message = f"{wiring.cell.task_id} changed {each} in place, and {wiring.read_later[each]} would not see that."
        lines.append(f"if {each}_has_changed():\n    raise RuntimeError({message!r})")
    for pair in wiring.separate:
        if pair.changed == pair.read:
            test = f"{helper('holds_twice')}({pair.read})"
        else:
            test = f"{helper('overlaps')}({pair.changed}, {pair.read}, {pair.is_deep})"
        lines.append(f"if {test}:\n    raise RuntimeError({str(pair)!r})")
    if wiring.cell.returned:
        lines.append(f"return {wiring.cell.returned}")
    elif wiring.outputs:
        entries = ", ".join(f'"{each}": {_stored(wiring, each, helper)}' for each in sorted(wiring.outputs))
        lines.append(f"return {{{entries}}}")
    elif not wiring.cell.tree.body:
        lines.append("pass")
    return f"def {name}({', '.join(parameters)}):\n" + indented("\n".join(filter(None, lines))) + "\n"


def _repeated_source(repeated: Repeated, wiring: Wiring) -> str:
    node, source = repeated
    if (changed := with_text_variables(node, wiring)) is not node:
        return ast.unparse(changed)
    if not isinstance(source, TaskCell):
        return source.text or ast.unparse(node)
    if node.col_offset or not hasattr(node, "body"):
        return Edits(source.body, source.first_line).source(node)
    start, end = first_line(node) - source.first_line, (node.end_lineno or 0) - source.first_line
    return "\n".join(source.body.split("\n")[start : end + 1]) + "\n"


def _body_source(wiring: Wiring) -> str:
    body = wiring.cell.body.strip("\n")
    if not wiring.in_text:
        return body
    edits = Edits(body)
    for statement in ast.parse(body).body:
        if (changed := with_text_variables(statement, wiring)) is not statement:
            if isinstance(changed, Definition):  # Its decorators are outside the stretch that is replaced.
                changed.decorator_list = []
            edits.replace(statement, ast.unparse(changed))
    return edits.result()


def _stored(wiring: Wiring, name: str, helper: Callable[[str], str]) -> str:
    if is_plain(wiring.cell, name):
        return name
    if is_exact(name, 0.0, wiring.handed_on, wiring.cell.line.out):
        return f"{helper('to_xcom')}({name})"
    exact = f"not isinstance({name}, float)" if name in wiring.handed_on else "False"
    return f"{helper('to_xcom')}({name}, exact={exact})"


def call_source(wiring: Wiring, name: str, results: Mapping[str, str]) -> str:
    """The call that adds the task. `results` names the variable that holds each earlier task's call."""
    arguments = (
        f"{each}={results[producer]}" + ("" if each in wiring.returned_inputs else f'["{each}"]')
        for each, producer in sorted(wiring.inputs.items())
    )
    return f"{name}({', '.join(arguments)})"

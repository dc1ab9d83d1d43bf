"""Lines of unknown effect, and the messages about them."""

from __future__ import annotations

import ast
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from flownb import syntax_tree
from flownb.model.errors import FlownbError
from flownb.source.cells import Cell
from flownb.source.edits import first_line
from flownb.source.ipython_syntax import magic_of
from flownb.source.statements import Statement
from flownb.source.tracer.values import Action

HOW_TO_MARK = (
    "End a line with `# flownb: skip` to leave it out, or with `# flownb: keep` if it is set-up that the tasks need, "
    "which Airflow would then run each time it reads the file."
)


class UnknownLine(NamedTuple):
    """A line outside any task that flownb neither executes nor leaves out until it is marked."""

    cell: Cell
    text: str
    statement: Statement  # The top-level one that runs it.
    action: Action
    is_needed: bool  # The DAG takes a value or a task from it, so it can't simply be skipped.

    @property
    def node(self) -> ast.stmt:
        return self.action.line

    @property
    def where(self) -> str:
        return self.cell.where(first_line(self.node))

    def __str__(self) -> str:
        advice = ". The DAG needs its result: keep it, or move it into a task" if self.is_needed else ""
        return f"{self.where}: {self.text}{advice}"


class UnmarkedLines(FlownbError):
    """A notebook has lines of unknown effect, and what was asked for must wait until they are marked."""


def unmarked(lines: Sequence[UnknownLine], stopped: str) -> UnmarkedLines:
    """`stopped` says what was not done, as in "Nothing was exported"."""
    these = "this line, which is" if len(lines) == 1 else f"these {len(lines)} lines, which are"
    listing = "".join(f"\n- {line}" for line in lines)
    file = lines[0].cell.file
    command = f"flownb mark {shlex.quote(file)} --skip" if file else "%flow mark --skip"
    shortcut = "" if all(line.is_needed for line in lines) else f" To skip them all: {command}"
    problem = f"flownb can't tell whether the DAG needs {these} outside any task:{listing}"
    return UnmarkedLines(f"{stopped}. {problem}\n{HOW_TO_MARK}{shortcut}")


def passed_over(lines: Sequence[UnknownLine]) -> str:
    count = "1 line" if len(lines) == 1 else f"{len(lines)} lines"
    listing = "; ".join(f"{line.where}: {line.text}" for line in lines[:5]) + "; …" * (len(lines) > 5)
    return (
        f"Passed over {count} of unknown effect ({listing}). "
        "Export and runs wait until each has `# flownb: keep` or `# flownb: skip`."
    )


def action_text(action: Action) -> str:
    """As a message shows it: without arguments or values, which may be secrets."""
    if action.on_import:
        return f"`{_outline(action.line)}`, which calls `{action.origin}`"
    inner = f"`{_outline(action.node)}`"
    if action.node in syntax_tree.walk(action.line):
        return inner
    return f"`{_outline(action.line)}`, which runs {inner}"


def _outline(node: ast.AST) -> str:
    if command := magic_of(node):
        words = command.split()
        return words[0] + " …" * (len(words) > 1)
    match node:
        case ast.Call():
            return f"{_outline(node.func)}({'…' * bool(node.args or node.keywords)})"
        case ast.Attribute():
            return f"{_outline(node.value)}.{node.attr}"
        case ast.Subscript(slice=ast.Constant() as key):
            return f"{_outline(node.value)}[{ast.unparse(key)}]"
        case ast.Subscript():
            return f"{_outline(node.value)}[…]"
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return f"{_outline(target)} = {_outline(node.value) if isinstance(node.value, ast.Call) else '…'}"
        case ast.Expr(value=value) | ast.Await(value=value):
            return _outline(value)
        case ast.Delete(targets=[target, *_]):
            return f"del {_outline(target)}"
        case ast.Name() | ast.Import() | ast.ImportFrom():
            return ast.unparse(node)
        case ast.stmt():
            return f"{ast.unparse(node).split()[0].partition('(')[0]} …"
    return "…"


def statement_text(node: ast.stmt) -> str:
    return f"`{_outline(node)}`"

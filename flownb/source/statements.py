"""A cell as its top-level statements, each with the comments that belong to it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from flownb import syntax_tree
from flownb.source.cells import Cell
from flownb.source.edits import Edits, first_line
from flownb.source.tracer.values import Effects

_ANNOTATED = re.compile(r"""\w: *["'\w]|->""")


@dataclass(eq=False)
class Statement:
    """`text` starts on `line` of the cell, and `node` counts its lines from there too."""

    text: str
    node: ast.stmt
    cell: Cell
    line: int
    within: str | None = None  # The variable of the DAG that is open round it, in a `%%dag` or `%%task` cell.
    ends_cell: bool = False
    spaced: bool = True  # A blank line, or the top of the cell, is above it.
    declares: str | None = None  # For the `name = DAG(...)` that stands for a `%%dag` line: the name.
    task_id: str | None = None  # For the function that a `%%task` cell becomes.
    effects: Effects = field(default_factory=Effects)

    @classmethod
    def written(cls, text: str, cell: Cell, line: int = 1, within: str | None = None) -> Statement:
        """One that flownb writes on behalf of a cell."""
        return cls(text.rstrip("\n"), _parsed(text, line), cell, line, within, spaced=False)

    def edited(self, text: str) -> Statement:
        return replace(self, text=text, node=_parsed(text, self.line))

    def edits(self) -> Edits:
        return Edits(self.text, self.line)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def is_docstring(self) -> bool:
        return isinstance(self.node, ast.Expr) and isinstance(getattr(self.node.value, "value", None), str)

    @property
    def where(self) -> str:
        return self.cell.where(first_line(self.node))


def _parsed(text: str, line: int) -> ast.stmt:
    return ast.parse("\n" * (line - 1) + text).body[0]


def split(text: str, tree: ast.Module, cell: Cell, within: str | None = None) -> Iterator[Statement]:
    """In a notebook, an import of several names becomes one for each, so that only the needed ones are executed."""
    lines, done, body = text.split("\n"), 0, tree.body
    for index, node in enumerate(body):
        start, end = first_line(node), node.end_lineno or node.lineno
        top = next((number for number in range(done + 1, start) if lines[number - 1].strip()), start)
        spaced = not done or top > done + 1
        statement = Statement("\n".join(lines[top - 1 : end]), node, cell, top, within, node is body[-1], spaced)
        if node.col_offset or (index + 1 < len(body) and body[index + 1].lineno == end):  # Joined by semicolons.
            statement = statement.edited("\n".join([*lines[top - 1 : start - 1], Edits(text).source(node)]))
        done = end
        if isinstance(node, ast.Import | ast.ImportFrom) and len(node.names) > 1 and cell.kind != "file":
            yield from _one_by_one(statement, node, lines[top - 1 : start - 1])
        else:
            yield statement


def _one_by_one(statement: Statement, node: ast.Import | ast.ImportFrom, comments: list[str]) -> Iterator[Statement]:
    start = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        yield statement.edited("\n".join([*comments, f"{start}import {ast.unparse(alias)}"]))
        statement, comments = replace(statement, line=node.lineno), []


def executed_lines(node: ast.AST) -> Iterator[ast.stmt]:
    """A statement and those inside it, but for the bodies of functions."""
    if isinstance(node, ast.stmt):
        yield node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from executed_lines(child)


def annotation_names(statement: Statement) -> Iterator[str]:
    """Python does not evaluate those in quotes or on a function's variables, but a reader and a linter look them up."""
    for node in syntax_tree.walk(statement.node) if _ANNOTATED.search(statement.text) else ():
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from re.findall(
                r"(?<![\w.])[A-Za-z_]\w*", re.sub(r"Literal\[.*?\]", "Literal", ast.unparse(annotation))
            )


def has_own_display(text: str) -> bool:
    """Whether the code gives `display` another meaning than IPython's."""
    pattern = r"(?m)^\s*((def|class) display\b|display =|from (?!IPython)\S+ import .*\bdisplay\b)"
    return "display" in text and re.search(pattern, text) is not None


def without_display(text: str, tree: ast.Module) -> str:
    """`display` is IPython's, so elsewhere a task prints."""
    edits = Edits(text)
    for node in syntax_tree.walk(tree):
        if isinstance(node, ast.Call) and re.fullmatch(r"(IPython\.display\.)?display", edits.source(node.func)):
            edits.replace(node.func, "print")
            for argument in node.keywords:
                edits.remove_argument(argument)
    return edits.result()


def without_runs(statement: Statement) -> Statement:
    """A statement that both defines a DAG and runs it, left with the defining."""
    edits, cut = statement.edits(), {node for node, kept in statement.effects.cuts if kept is None}
    emptied = {
        block[0]
        for node in syntax_tree.walk(statement.node)
        for block in (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
        if isinstance(block, list) and block and cut.issuperset(block)
    }
    for node, kept in statement.effects.cuts:
        if kept:
            edits.replace(node, edits.source(kept))
        else:
            edits.remove(node, alone=node in emptied)
    return statement.edited(edits.result().rstrip())

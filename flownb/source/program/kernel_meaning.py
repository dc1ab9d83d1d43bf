"""Rewrites the few things that would mean something else in a file than they do in a kernel."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flownb import syntax_tree
from flownb.source.edits import first_line
from flownb.source.scopes import analyse
from flownb.source.statements import Statement, split
from flownb.source.tracer.modules import is_main_block, is_main_test


def as_in_kernel(statements: Sequence[Statement]) -> Iterator[Statement]:
    """`__name__` is `"__main__"`, and `%env` expands Python's variables."""
    for index, statement in enumerate(statements):
        if statement.cell.kind == "file":
            yield statement
        elif "__main__" in statement.text:
            yield from _as_main(statement)
        elif "os.environ[" in statement.text and "%" in statement.cell.source:
            yield _with_variables_expanded(statement, statements[:index])
        else:
            yield statement


def _as_main(statement: Statement) -> Iterator[Statement]:
    """The statements of a main block stand by themselves, so that each is kept or left out on its own account."""
    node = statement.node
    if isinstance(node, ast.If) and is_main_block(node) and first_line(node.body[0]) > (node.test.end_lineno or 0):
        text = _body_text(statement, node)
        for each in split(text, ast.parse(text), statement.cell, statement.within):
            yield from _as_main(replace(each, ends_cell=False))
        return
    edits = statement.edits()
    for test in filter(is_main_test, syntax_tree.walk(node)):
        edits.replace(test, str(isinstance(test.ops[0], ast.Eq)))
    yield statement.edited(edits.result())


def _body_text(statement: Statement, node: ast.If) -> str:
    """Without its indentation, on the lines that it had. The inside of a string stays as it is."""
    strings = (each for each in syntax_tree.walk(node) if isinstance(each, ast.Constant | ast.JoinedStr))
    in_string = {number for each in strings for number in range(each.lineno + 1, (each.end_lineno or 0) + 1)}
    start, indent = node.test.end_lineno or 0, statement.edits().indentation(node.body[0])
    lines = [
        line if number in in_string else line.removeprefix(indent)
        for number, line in enumerate(statement.text.split("\n"), statement.line)
        if start < number <= (node.body[-1].end_lineno or 0)
    ]
    return "\n" * start + "\n".join(lines)


def _with_variables_expanded(statement: Statement, above: Sequence[Statement]) -> Statement:
    edits, lines = statement.edits(), statement.cell.source.split("\n")
    for node in syntax_tree.walk(statement.node):
        match node:
            case ast.Assign(value=ast.Constant(value=str(text)) as value) if "$" in text or "{" in text:
                is_magic = "".join(lines[node.lineno - 1 : node.lineno]).lstrip().startswith(("%env", "%set_env"))
                if is_magic and not statement.task_id:
                    defined = analyse(each.node for each in (*above, statement)).bound
                    edits.replace(value, _expanded(text, defined) or edits.source(value))
    return statement.edited(edits.result())


def _expanded(text: str, defined: set[str]) -> str | None:
    """The expression for a text with `$name` or `{expression}`. IPython leaves a text alone if any part of it fails."""
    from IPython.utils.text import DollarFormatter

    parts = []
    try:
        for literal, field, format_spec, conversion in DollarFormatter().parse(text):
            parts += [repr(literal)] if literal else []
            if field is not None:
                expression = ast.parse(f"{field}:{format_spec}" if format_spec else field.strip(), mode="eval")
                if analyse([expression.body]).reads - defined - vars(builtins).keys():
                    return None
                parts.append(f"{'repr' if conversion == 'r' else 'str'}({ast.unparse(expression)})")
    except (SyntaxError, ValueError):
        return None
    return " + ".join(parts)

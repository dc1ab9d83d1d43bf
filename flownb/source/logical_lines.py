"""Python as a list of logical lines that compare equal whatever their layout: for telling what someone changed."""

from __future__ import annotations

import ast
import io
import tokenize
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from flownb import collector

# What must stand before and after a logical line for it to parse alone.
_FRAMES = (
    ("", ""),
    ("", " pass"),
    ("", "\ndef f(): pass"),
    ("if 0: pass\n", " pass"),
    ("try: pass\n", " pass"),
    ("", " pass\nfinally: pass"),
)
_LAYOUT = (tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


class Line(NamedTuple):
    """A simple statement, the heading of a compound one, a decorator, or a comment with a line of its own."""

    #: The same for lines that differ only in spaces, quotes, brackets and line breaks.
    key: str
    #: How many blocks it is in. A comment counts as in none.
    depth: int
    #: Its physical lines, counted as in a slice.
    start: int
    end: int
    #: The line parsed alone, with `pass` for its body. None for a comment, or for what is not Python.
    tree: ast.Module | None


@collector.paused()
def logical_lines(text: str) -> list[Line]:
    """They end where the text can't be split into tokens."""
    physical, depth = text.split("\n"), 0
    found: list[Line] = []
    tokens: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            depth += (token.type == tokenize.INDENT) - (token.type == tokenize.DEDENT)
            if token.type == tokenize.COMMENT and not tokens:
                found.append(Line(_comment(token.string), 0, token.start[0] - 1, token.start[0], None))
            elif token.type not in _LAYOUT:
                tokens.append(token)
            elif token.type == tokenize.NEWLINE and tokens:
                found.append(_line(tokens, depth, physical))
                tokens = []
    return found


def _line(tokens: list[tokenize.TokenInfo], depth: int, physical: list[str]) -> Line:
    code = [token for token in tokens if token.type != tokenize.COMMENT]
    (first, column), (last, last_column) = code[0].start, code[-1].end
    source = "\n".join([*physical[first - 1 : last - 1], physical[last - 1][:last_column]])[column:]
    key, tree = _understood(source)
    comments = [_comment(token.string) for token in tokens if token.type == tokenize.COMMENT]
    return Line("  ".join([key or " ".join(token.string for token in code), *comments]), depth, first - 1, last, tree)


@lru_cache(maxsize=16384)
def _understood(source: str) -> tuple[str | None, ast.Module | None]:
    """A line's key and its tree, which must not be changed. The texts that are compared share most of their lines."""
    tree = _parsed(source)
    match tree and tree.body:
        case [ast.Expr(value=ast.Constant(value=str() as prose))]:  # A formatter indents a docstring.
            return repr([line.strip() for line in prose.strip().split("\n")]), tree
        case [ast.With(items=[ast.withitem(context_expr=call)]) | ast.FunctionDef(decorator_list=[call])]:
            _sort_keywords(call)
    return ast.unparse(tree) if tree else None, tree


def _sort_keywords(call: ast.expr) -> None:
    """Export chooses the order of the options that it writes into `with DAG(…)` and `@task(…)`."""
    for keyword in call.keywords if isinstance(call, ast.Call) else ():
        if keyword.arg == "default_args" and isinstance(items := keyword.value, ast.Dict) and all(items.keys):
            pairs = sorted(zip(items.keys, items.values, strict=True), key=lambda pair: ast.dump(pair[0] or items))
            items.keys, items.values = [key for key, _ in pairs], [value for _, value in pairs]
    if isinstance(call, ast.Call):
        call.keywords.sort(key=lambda keyword: keyword.arg or "~")


def _parsed(source: str) -> ast.Module | None:
    for before, after in _FRAMES:
        with suppress(SyntaxError, ValueError):
            return ast.parse(before + source + after)
    return None


def _comment(text: str) -> str:
    return f"# {text[1:].strip()}"

"""`# flownb: keep` and `# flownb: skip`, which say whether a line outside any task belongs to the DAG.

A mark at the end of a line, or on a line of its own above it, covers that statement. On a cell's first line it covers
the cell. A mark nearer to a statement wins over one further out.
"""

from __future__ import annotations

import ast
import io
import re
import tokenize
from collections.abc import Collection, Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

from flownb import syntax_tree
from flownb.model.errors import FlownbError
from flownb.source import ipython_syntax
from flownb.source.cells import Cell
from flownb.source.edits import Edits, first_line

KEEP, SKIP = "keep", "skip"
_MARK = re.compile(r"(?i)(?:^|\s+)#\s*flownb\s*:\s*(?!ignore\b)(\w+)(.*)")  # `ignore` is for `check`.
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Marks(NamedTuple):
    """`cell` is the cell with `pass` in the place of what is skipped, line for line."""

    cell: Cell
    kept: set[int]  # The first line of each statement that is kept.
    skipped: list[ast.stmt]


def read_marks(cell: Cell) -> Marks:
    if cell.kind == "markdown" or not _MARK.search(cell.source):
        return Marks(cell, set(), [])
    whole = _cell_mark(cell)
    magic, body = ipython_syntax.split_cell_magic(cell.source)
    if magic.startswith("%%task"):
        _refuse_skip_in_task(cell)
    if magic and not magic.startswith("%%dag"):
        return Marks(cell, set(), [])
    try:
        text, tree = ipython_syntax.parse(body)
    except SyntaxError:
        return Marks(replace(cell, source="") if whole == SKIP else cell, set(), [])
    marks = dict(_marked(cell, tree.body, _marks_by_line(cell, text, tree, bool(whole)), whole))
    skipped = [node for node, mark in marks.items() if mark == SKIP]
    kept = {first_line(node) for node, mark in marks.items() if mark == KEEP}
    return Marks(replace(cell, source=_blanked(cell.source, text, skipped)), kept, skipped)


def has_marks(source: str) -> bool:
    return _MARK.search(source) is not None


def code_of(source: str) -> str:
    """A text that is equal for two versions of a cell if they differ only in marks, comments and layout."""
    magic, body = ipython_syntax.split_cell_magic("\n".join(_MARK.sub("", line) for line in source.split("\n")))
    try:
        return magic + ast.dump(ipython_syntax.parse(body)[1])
    except SyntaxError:
        return magic + body.strip()


def with_skips(cell: Cell, statements: Collection[ast.stmt]) -> Cell:
    """The cell with a `skip` mark for each of these statements of it, and no other."""
    text, tree = ipython_syntax.parse(ipython_syntax.split_cell_magic(cell.source)[1])
    lines, parsed, ends = cell.source.split("\n"), text.split("\n"), _logical_line_ends(text)
    for start in sorted({first_line(node) for node in statements}, reverse=True):
        line = lines[start - 1]
        indent = line[: len(line) - len(line.lstrip())]
        joined = [node for node in syntax_tree.walk(tree) if isinstance(node, ast.stmt) and node.lineno == start]
        wanted = {ast.dump(node) for node in statements if node.lineno == start}
        if _is_magic(line, parsed[start - 1]):  # IPython would hand a comment to the magic.
            covers_cell = not "".join(lines[: start - 1]).strip() and len(tree.body) > 1
            lines[start - 1] = "# Not part of the DAG:\n" * covers_cell + f"{indent}# flownb: skip\n{line}"
        elif len(joined) > 1 and all(node.end_lineno == start and not hasattr(node, "body") for node in joined):
            comment = parsed[start - 1].encode()[joined[-1].end_col_offset :].decode().lstrip("; ")
            is_known = wanted <= set(map(ast.dump, joined))
            parts = [
                indent + Edits(text).source(node) + "  # flownb: skip" * (ast.dump(node) in wanted or not is_known)
                for node in joined
            ]
            lines[start - 1] = "\n".join([*[indent + comment] * bool(comment), *parts])
        else:
            lines[ends[start] - 1] = f"{lines[ends[start] - 1].rstrip()}  # flownb: skip"
    return replace(cell, source="\n".join(lines))


def _mark_in(comment: str, cell: Cell, line: int) -> str | None:
    if not (found := _MARK.search(comment)):
        return None
    word = found[1].lower()
    if word in (KEEP, SKIP):
        return word
    if get_close_matches(word, (KEEP, SKIP)) or not found[2].strip():
        raise FlownbError(f"{cell.where(line)}: `{word}` is no mark. Write `# flownb: keep` or `# flownb: skip`.")
    return None


def _cell_mark(cell: Cell) -> str | None:
    """Below `%%time` and the like, the first line of Python counts as the cell's first."""
    magic, body = ipython_syntax.split_cell_magic(cell.source)
    first = body.lstrip().partition("\n")[0]
    if magic or cell.kind == "file" or not first.startswith("#"):
        return None
    return _mark_in(first, cell, body[: body.index(first)].count("\n") + 1)


def _refuse_skip_in_task(cell: Cell) -> None:
    for number, line in enumerate(cell.source.split("\n"), 1):
        if (found := _MARK.search(line)) and found[1].lower() == SKIP:
            raise FlownbError(
                f"{cell.where(number)}: a task runs all of its lines, so none can be skipped. "
                "Move the line to a plain cell, or remove the mark."
            )


def _tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    return tokenize.generate_tokens(io.StringIO(text).readline)


def _logical_line_ends(text: str) -> dict[int, int]:
    """For each line of code, the line on which its brackets and strings are all closed."""
    ends, start = dict[int, int](), 0
    for token in _tokens(text):
        if token.type == tokenize.NEWLINE:
            ends |= dict.fromkeys(range(start, token.start[0] + 1), token.start[0])
            start = 0
        elif token.string.strip() and token.type != tokenize.COMMENT:
            start = start or token.start[0]
    return ends


def _is_magic(line: str, parsed: str) -> bool:
    return line.strip() != parsed.strip() and not line.lstrip().startswith("%time ")


def _marks_by_line(cell: Cell, text: str, tree: ast.Module, has_cell_mark: bool) -> dict[int, str]:
    """The mark for each line on which a marked statement starts."""
    ends, parsed = _logical_line_ends(text), text.split("\n")
    comments = {token.start[0]: token.string for token in _tokens(text) if token.type == tokenize.COMMENT}
    for number, line in enumerate(cell.source.split("\n"), 1):
        if number in ends and _is_magic(line, parsed[number - 1]):
            comments[number] = line
    starts: dict[int, set[int]] = {}  # By the end of the logical line.
    for node in syntax_tree.walk(tree):
        for line_number in (first_line(node), node.lineno) if isinstance(node, ast.stmt) else ():
            starts.setdefault(ends[line_number], set()).add(first_line(node))  # type: ignore[arg-type]
    found: dict[int, str] = {}
    for number in sorted(comments)[has_cell_mark:]:
        if mark := _mark_in(comments[number], cell, number):
            end = ends.get(number) or min((end for line, end in ends.items() if line > number), default=0)
            if end not in starts:
                raise FlownbError(f"{cell.where(number)}: this mark is on no statement. Put it at the end of one.")
            found |= dict.fromkeys(starts[end], mark)
    return found


def _marked(
    cell: Cell, block: list[ast.stmt], by_line: dict[int, str], outer: str | None, function: str = ""
) -> Iterator[tuple[ast.stmt, str]]:
    """Each statement that a mark covers. `outer` is the mark round the block, and `function` the helper it is in."""
    for node in block:
        inner = [each for each in syntax_tree.walk(node) if isinstance(each, ast.stmt) and each is not node]
        own = by_line.get(first_line(node))
        if inner and inner[0].lineno == node.lineno and inner[-1].lineno > node.lineno:
            own = None  # In `if a: b()  # mark` with an `else` below, the mark is for `b()`.
        mark = own or outer
        if own == SKIP and function:
            raise FlownbError(
                f"{cell.where(node.lineno)}: a line of the function {function} can't be skipped, since a task may "
                "call it. Mark the line that calls it."
            )
        if mark == SKIP and not any(by_line.get(first_line(each)) == KEEP for each in inner):
            yield node, SKIP
            continue
        if mark == KEEP:
            yield node, KEEP
        is_helper = isinstance(node, _Function) and not _defines_dag(node)
        for child in _blocks(node):
            if isinstance(node, _Function) and is_helper:
                yield from _marked(cell, child, by_line, own if own == KEEP else None, node.name)
            else:
                yield from _marked(cell, child, by_line, mark, function)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in ("body", "orelse", "finalbody"):
        yield getattr(node, name, [])
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def _defines_dag(function: _Function) -> bool:
    names = (ast.unparse(getattr(each, "func", each)) for each in function.decorator_list)
    return any(name.rpartition(".")[2] in ("dag", "task_group") for name in names)


def _blanked(source: str, text: str, skipped: list[ast.stmt]) -> str:
    """`text` is `source` as it was parsed, which may have lost its indentation."""
    lines, parsed = source.split("\n"), text.split("\n")
    for node in sorted(skipped, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start, end = first_line(node), node.end_lineno or node.lineno
        line = lines[start - 1]
        before = parsed[start - 1].encode()[: node.col_offset].decode().lstrip()
        filler = "else: pass" if isinstance(node, ast.If) and line.lstrip().startswith("elif") else "pass"
        lines[start - 1 : end] = [line[: len(line) - len(line.lstrip())] + before + filler, *[""] * (end - start)]
    return "\n".join(lines)

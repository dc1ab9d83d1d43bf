"""Which statement of the source each statement of an exported file comes from.

Rewriting and formatting change a statement's text, add a few statements and sort the imports, but keep the order of
the rest. So the two files are lined up by their syntax trees.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from flownb.line_diff import LineMatcher
from flownb.source.edits import first_line
from flownb.source.program.program import Program
from flownb.source.statements import Statement
from flownb.syntax_tree import imported_names


class Origin(NamedTuple):
    """A statement of the file, on the lines `first` to `last`. For a top-level `with`, those of its heading alone.

    `statement` has the cell and the line. It is None for what export added, such as an import or a `doc_md` text.
    Those in the body of a `with` that the user wrote all have that `with` as their statement.
    """

    node: ast.stmt
    first: int
    last: int
    statement: Statement | None


def origins_of(text: str, program: Program) -> list[Origin]:
    """In the order of `text`, which was exported from `program`."""
    exported = list(_flattened(ast.parse(text)))
    importers = {name: each for each in program.statements for name, _ in imported_names(each.node)}
    pairs = dict(_paired(_without_imports(exported), _without_imports(list(_flattened(program.tree)))))
    found = []
    for node in exported:
        if node in pairs:
            statement: Statement | None = program.statement_at(pairs[node].lineno)
        else:
            statement = next((importers[name] for name, _ in imported_names(node) if name in importers), None)
        found.append(Origin(node, first_line(node), _last_line(node, text), statement))
    return found


def _flattened(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in tree.body:
        yield node
        if isinstance(node, ast.With):
            yield from node.body


def _without_imports(nodes: list[ast.stmt]) -> list[ast.stmt]:
    return [node for node in nodes if not isinstance(node, ast.Import | ast.ImportFrom)]


def _last_line(node: ast.stmt, text: str) -> int:
    if not _is_top_level_with(node):
        return node.end_lineno or node.lineno
    assert isinstance(node, ast.With)
    last = node.items[-1].optional_vars or node.items[-1].context_expr
    line = last.end_lineno or node.lineno
    return line + text.split("\n", line + 1)[line].startswith("):")


def _is_top_level_with(node: ast.stmt) -> bool:
    return isinstance(node, ast.With) and not node.col_offset


def _content(node: ast.stmt) -> Hashable:
    return ast.dump(ast.Tuple(node.items) if _is_top_level_with(node) else node)  # type: ignore[attr-defined]


def _outline(node: ast.stmt) -> Hashable:
    """What rewriting leaves alone: the kind of statement, and what it defines."""
    return type(node).__name__, getattr(node, "name", ""), *map(ast.dump, getattr(node, "targets", ()))


def _paired(
    new: list[ast.stmt], old: list[ast.stmt], keys: Sequence[Callable[[ast.stmt], Hashable]] = (_content, _outline)
) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    """Those that are equal by the first key, and between them those that are by the next."""
    key, *looser = keys
    matcher = LineMatcher(list(map(key, new)), list(map(key, old)))
    for change, new_start, new_end, old_start, old_end in matcher.get_opcodes():
        if change == "equal":
            yield from zip(new[new_start:new_end], old[old_start:old_end], strict=True)
        elif change == "replace" and looser:
            yield from _paired(new[new_start:new_end], old[old_start:old_end], looser)

"""Puts chosen statements together as one Python program."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours, meaning
from flownb.source.edits import indented
from flownb.source.statements import Statement
from flownb.source.tracer.known_calls import is_standard, library_of
from flownb.source.tracer.values import Does
from flownb.syntax_tree import imported_names


@dataclass
class Program:
    """`text`, and for each of its lines the statement and the line of the cell that it comes from."""

    text: str
    statements: list[Statement]
    origins: list[tuple[Statement, int]]

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    def imported_packages(self) -> set[str]:
        return {path.partition(".")[0] for each in self.statements for _, path in imported_names(each.node)}

    def statement_at(self, line: int) -> Statement:
        return self.origins[min(line, len(self.origins)) - 1][0]

    def where(self, line: int) -> str:
        """How a message names a line of `text`: "sales.ipynb, cell 3, line 2"."""
        statement, number = self.origins[min(line, len(self.origins)) - 1]
        return (
            f"{statement.cell.where()} (task {statement.task_id})"
            if statement.task_id
            else statement.cell.where(number)
        )


def as_written(statements: list[Statement]) -> Program:
    return _joined(_as_written(statements))


def laid_out(statements: list[Statement], wanted: Collection[Statement]) -> Program:
    """`wanted` stay even if no code uses their names, so the imports among them are hidden from linters."""
    importing = [each for each in wanted if "import" in each.text]
    nodes = (node for each in statements for node in syntax_tree.walk(each.node)) if importing else ()
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    for_effect = {each for each in importing if names.isdisjoint(each.effects.binds)}
    chunks = _laid_out(statements)
    return _joined(
        (_IMPORT_LINE.sub(r"\g<0>  # noqa: F401", text) if each in for_effect else text, each) for text, each in chunks
    )


_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(from [\w.]+ )?import [\w., ]+?(?=[ \t]*(#.*)?$)")
_Chunk = tuple[str, Statement]


def _as_written(statements: list[Statement]) -> Iterator[_Chunk]:
    for statement in statements:
        if statement.spaced:
            yield "", statement
        yield statement.text, statement
    if statements:
        last = statements[-1]
        rest = last.cell.source.split("\n")[last.node.end_lineno :]
        if last.ends_cell and "".join(rest).strip():
            yield "\n".join(rest).rstrip(), last


def _laid_out(statements: list[Statement]) -> Iterator[_Chunk]:
    """The docstring, the imports, then the rest, with each DAG's statements in one block where they can be."""
    docstrings = [each for each in statements if each.is_docstring]
    imports = _liftable_imports(statements)
    for statement in [*docstrings[-1:], *imports]:
        yield statement.text, statement
    block: list[Statement] = []
    written, read = set[str](), set[str]()
    lifted, cell = {*docstrings, *imports}, None
    for statement in statements:
        if statement in lifted:
            continue
        effects = statement.effects
        writes, reads = effects.binds | effects.changes, effects.reads | effects.may_read
        variable = statement.declares or statement.within
        defines = bool(effects.touches)
        acts = any(action.does > Does.SETS_UP and not action.gives_value for action in effects.actions)
        free = not (defines or acts) and not (reads & written or writes & written or writes & read)
        if block and not free and (statement.declares or variable != (block[0].declares or block[0].within)):
            yield from _block(block)
            block, written, read, cell = [], set(), set(), None
        if variable and not free and (block or defines):
            block.append(statement)
            written |= writes
            read |= reads
            continue
        if statement.spaced or statement.cell is not cell:
            yield "", statement
        cell = statement.cell
        yield statement.text, statement
    yield from _block(block)


def _block(statements: list[Statement]) -> Iterator[_Chunk]:
    if not statements:
        return
    first = statements[0]
    yield "", first
    if first.declares:
        statements = statements[1:]
        yield (f"with {first.text.partition(' = ')[2]} as {first.declares}:" if statements else first.text), first
    else:
        yield f"with {first.within}:", first
    for index, statement in enumerate(statements):
        if index and statement.spaced:
            yield "", statement
        yield indented(statement.text), statement


def _liftable_imports(statements: list[Statement]) -> list[Statement]:
    """Imports can go to the top, unless their name has meant something else by then, or the path is still to be set.

    A library may read the environment as it is imported, so it stays below a statement that sets that.
    """
    environment_is_set = False
    meanings: dict[str, str | None] = {}
    found = [each for each in statements if _is_future(each)]
    for statement in statements:
        if any(origin.startswith("sys.path") or origin == "os.chdir" for origin, _ in statement.effects.settings):
            break
        names = {name: meaning(path) for name, path in imported_names(statement.node)}
        environment_is_set |= any(
            origin.startswith("os.") or origin.endswith("dotenv") for origin, _ in statement.effects.settings
        )
        stays = environment_is_set and not all(
            is_ours(path) or is_standard(library_of(path)) for path in names.values()
        )
        if (
            names
            and not stays
            and all(meanings.setdefault(name, path) == path for name, path in names.items() if name != "*")
        ):
            found.append(statement)
        else:
            meanings |= dict.fromkeys(
                statement.effects.binds | {name for name in statement.effects.changes if name not in meanings}
            )
    return list(dict.fromkeys(found))


def _is_future(statement: Statement) -> bool:
    return isinstance(statement.node, ast.ImportFrom) and statement.node.module == "__future__"


def _joined(chunks: Iterator[_Chunk]) -> Program:
    texts: list[str] = []
    origins = []
    for text, statement in chunks:
        if text or texts:
            texts.append(text)
            origins += [(statement, statement.line + offset) for offset in range(text.count("\n") + 1)]
    return Program("\n".join(texts) + "\n", list(dict.fromkeys(statement for statement, _ in origins)), origins)

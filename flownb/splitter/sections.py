"""A notebook as sections, each under a heading, and their code as blocks."""

from __future__ import annotations

import ast
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import unescape

from flownb import collector
from flownb.model.errors import FlownbError
from flownb.source import ipython_syntax
from flownb.source.cells import Cell
from flownb.source.edits import Edits, first_line
from flownb.source.marks import read_marks
from flownb.source.program.desugar import syntax_message
from flownb.source.scopes import Names, analyse
from flownb.splitter import magics
from flownb.splitter.inference.values import Facts

_HTML_HEADING = re.compile(r"<h([1-6])\b[^>]*>(.*?)</h\1>", re.IGNORECASE | re.DOTALL)
_NUMBERING = re.compile(r"^\W*((step|part|section|chapter)\s*)?\d+(\.\d+)*[.):]*\s+(?=.*\w)", re.IGNORECASE)
_LONGEST_NAME = 40
_DEEPEST = 100
SKIP_HINT = "If the pipeline doesn't need it, mark it `# flownb: skip`."


@dataclass(eq=False)
class Block:
    """One top-level statement, or several that share a line, with the comments above it.

    `python` is `written` with its magics and shell lines as Python. A block with no `nodes` is never part of a task.
    """

    cell: Cell
    line: int
    written: str
    python: str = ""
    nodes: list[ast.stmt] = field(default_factory=list)
    is_kept: bool = False
    facts: Facts = field(default_factory=Facts)
    in_task: bool = False

    @cached_property
    def names(self) -> Names:
        return analyse(self.nodes)

    @property
    def reads(self) -> set[str]:
        """With the variables that its helpers read, and those that it names in a text."""
        return self.names.reads | (self.facts.reads - self.names.bound)

    @property
    def where(self) -> str:
        return self.cell.where(self.line)


@dataclass(eq=False)
class Section:
    """`heading` is empty for the code above the first one."""

    number: int
    heading: str
    blocks: list[Block] = field(default_factory=list)

    @property
    def reads(self) -> set[str]:
        """What its task blocks may read before they have set it."""
        found, certain = analyse(node for block in self.task_blocks for node in block.nodes).reads, set[str]()
        for block in self.task_blocks:
            found |= (block.facts.reads - block.names.bound) - certain
            certain |= block.names.certain
        return found

    @property
    def task_blocks(self) -> list[Block]:
        return [block for block in self.blocks if block.in_task]


@collector.paused()
def read_sections(cells: Sequence[Cell]) -> list[Section]:
    """Those that have code. Of several headings in a row, the last one counts."""
    sections: list[Section] = []
    heading: str | None = ""
    for cell in cells:
        if cell.kind == "markdown":
            heading = [heading, *_headings(cell.source)][-1]
        elif blocks := _read_blocks(cell):
            if heading is not None:
                sections.append(Section(len(sections), heading))
            sections[-1].blocks += blocks
            heading = None
    return sections


def name_for(heading: str) -> str:
    """The id nearest to a heading, in any script; empty if it has no letter or digit.

    >>> name_for("2. Größe & Gewicht")
    'größe_gewicht'
    """
    name = ""
    for word in re.findall(
        r"[^\W_]+", unicodedata.normalize("NFKC", _NUMBERING.sub("", heading)).lower().replace("'", "")
    ):
        if name and len(name) + len(word) >= _LONGEST_NAME:
            break
        name += f"_{word}" if name else word[:_LONGEST_NAME]
    return name


def _headings(markdown: str) -> Iterator[str]:
    from markdown_it import MarkdownIt

    # Early versions of Jupyter took `#Title`, with no space, for a heading.
    tokens = MarkdownIt().parse(re.sub(r"(?m)^(#{1,6})(?=[^\W\d])", r"\1 ", markdown))
    for before, token in zip([None, *tokens], tokens, strict=False):
        if before and before.type == "heading_open":
            words = (part.content for part in token.children or () if part.type in ("text", "code_inline"))
            yield " ".join("".join(words).split()) or "(untitled)"
        elif token.type in ("html_block", "inline"):
            for _, inner in _HTML_HEADING.findall(token.content):
                yield " ".join(unescape(re.sub(r"<[^>]*>", "", inner)).split()) or "(untitled)"


def _read_blocks(cell: Cell) -> list[Block]:
    try:
        blocks = list(_blocks(cell))
        depth = max((_depth(node) for block in blocks for node in block.nodes), default=0)
    except (ValueError, RecursionError) as error:
        raise FlownbError(f"{cell.where()} can't be read as Python: {error}") from None
    if depth > _DEEPEST:
        raise FlownbError(f"{cell.where()} nests or chains more than {_DEEPEST} steps. Break the statement up.")
    return blocks


def _depth(node: ast.AST) -> int:
    """Chains of one operator don't count, since they are followed in a loop."""
    deepest, waiting = 0, [(node, 0)]
    while waiting:
        parent, depth = waiting.pop()
        deepest, step = max(deepest, depth), not isinstance(parent, ast.Attribute)
        for child in ast.iter_child_nodes(parent):
            is_chain = isinstance(parent, ast.BinOp) and type(getattr(child, "op", None)) is type(parent.op)
            waiting.append((child, depth + (step and not is_chain)))
    return deepest


def _blocks(cell: Cell) -> Iterator[Block]:
    marks = read_marks(cell)
    magic, body = ipython_syntax.split_cell_magic(cell.source)
    if magic and not magics.only_shows(magic):
        raise magics.refusal(cell.where(), magic, "If the pipeline doesn't need it, make it a raw cell.")
    if magic or not marks.cell.source:
        yield from [Block(cell, 1, cell.source)] if cell.source else []
        return
    try:
        text, tree = ipython_syntax.parse(body)
    except SyntaxError as error:
        hint = "Fix it, or start the cell with `# flownb: skip`."
        raise FlownbError(f"{syntax_message(cell, error)}\n{hint}") from None
    written, python = (body if text == body else textwrap.dedent(body)).split("\n"), text.split("\n")
    skipped, groups, done = {first_line(node) for node in marks.skipped}, _by_line(tree.body), 0
    for nodes in groups:
        end = len(python) if nodes is groups[-1] else nodes[-1].end_lineno or 0
        while end < len(python) and written[end - 1].endswith("\\"):  # A magic that goes on.
            end += 1
        line = first_line(nodes[0])
        block = Block(cell, line, "\n".join(written[done:end]), is_kept=line in marks.kept)
        if line not in skipped and not magics.only_shows(ipython_syntax.magic_of(nodes[0]) or ""):
            if inner := skipped.intersection(range(line, end + 1)):
                raise FlownbError(
                    f"{cell.where(min(inner))} is marked skip, but a task runs all its lines. "
                    "Delete the line, or mark the whole statement."
                )
            edits = Edits("\n".join(python[done:end]), done + 1)
            block.python = magics.as_python(edits, nodes, block.where, SKIP_HINT)
            block.nodes = ast.parse(block.python).body
        yield block
        done = end


def _by_line(statements: list[ast.stmt]) -> list[list[ast.stmt]]:
    groups: list[list[ast.stmt]] = []
    for statement in statements:
        if groups and groups[-1][-1].end_lineno == statement.lineno:
            groups[-1].append(statement)
        else:
            groups.append([statement])
    return groups

"""The changes to a notebook's cells that might give one hand edit of its export. Exporting again tells which does."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from flownb import syntax_tree
from flownb.editing import magic_options
from flownb.exporter.draft import Draft
from flownb.exporter.hand_edits import Edit, HandEdits, Version, is_alike
from flownb.line_diff import LineMatcher
from flownb.source.cells import Cell
from flownb.source.edits import indentation, lines_in_strings
from flownb.source.logical_lines import Line, logical_lines

_MAGIC = re.compile(r"(?m)^([ \t]*)(\w+ *= *)?[%!].*")


class Splice(NamedTuple):
    """The lines `start` to `end` of a cell, counted as in a slice, become `lines`."""

    cell: Cell
    start: int
    end: int
    lines: list[str]


class _Source(NamedTuple):
    """The line of a cell that a line of the export is a copy of."""

    cell: Cell
    line: Line


class CellChanges:
    def __init__(self, draft: Draft, export: Version, edits: HandEdits) -> None:
        self._edits, self._export = edits, export
        self._cells = list(draft.source.cells)
        self._markdown = [cell for cell in self._cells if cell.kind == "markdown"]
        #: From a line of the base to the same line of today's export.
        self._today = edits.places_in(export)
        self._origins = self._cells_by_line(draft)
        self._sources = dict(self._copied_lines())
        self._taken = {(cell, line.start) for cell, line in self._sources.values()}
        self._in_strings = lines_in_strings(edits.edited.text)

    def _cells_by_line(self, draft: Draft) -> dict[int, tuple[Cell, ...]]:
        """The cell that each logical line of the export stems from. A task may have several."""
        found, origins, by_number = {}, iter(draft.origins()), {cell.number: cell for cell in self._cells}
        origin, previous = next(origins, None), None
        for at, line in enumerate(self._export.lines):
            while origin and origin.last <= line.start:
                origin, previous = next(origins, None), origin
            # A comment belongs to the statement below it, unless it is indented to end the one above.
            is_trailing = previous and (not origin or self._column(self._export, line) > origin.node.col_offset)
            owner = previous if is_trailing and (not origin or line.start + 1 < origin.first) else origin
            if owner and (statement := owner.statement):
                first = statement.cell.number
                numbers = draft.source.task_cells[first] if statement.task_id else [first]
                found[at] = tuple(by_number[number] for number in numbers)
        return found

    def _copied_lines(self) -> Iterator[tuple[int, _Source]]:
        groups: dict[tuple[Cell, ...], list[int]] = defaultdict(list)
        for at, cells in self._origins.items():
            groups[cells].append(at)
        for cells, places in groups.items():
            own = [_Source(cell, line) for cell in cells for line in _lines_of(cell)]
            keys = [self._export.lines[at].key for at in places]
            for exported, written in LineMatcher(keys, [each.line.key for each in own]).places().items():
                yield places[exported], own[written]

    def is_conflict(self, edit: Edit) -> bool:
        """Whether the notebook has changed the same lines since the export."""
        return any(at not in self._today for at in edit.old)

    def candidates(self, edit: Edit) -> list[list[Splice]]:
        """The likeliest first."""
        if self.is_conflict(edit):
            return []
        if edit.added_import:
            return [[splice] for splice in self._at_the_top([edit.added_import], among_imports=True)]
        old = [self._today[at] for at in edit.old]
        found = list(self._replacements(edit, old) if old else self._insertions(edit))
        if len(old) == len(edit.new) == 1 and old[0] not in self._sources:
            found += self._in_written_line(old[0], edit)
        return found

    def _replacements(self, edit: Edit, old: list[int]) -> Iterator[list[Splice]]:
        """The first of the lines that cells have gives way to the new lines, and the others go."""
        if copied := [at for at in old if at in self._sources]:
            splices = [Splice(cell, line.start, line.end, []) for cell, line in map(self._sources.__getitem__, copied)]
            yield _with_blank_lines([splices[0]._replace(lines=self._indented(edit, copied[0])), *splices[1:]])

    def _insertions(self, edit: Edit) -> Iterator[list[Splice]]:
        edited, at = self._edits.edited, edit.old.start
        # The neighbour may have been edited too, in the file or in the notebook.
        above = next((self._today[each] for each in range(at - 1, -1, -1) if each in self._today), None)
        below = next(
            (self._today[each] for each in range(at, len(self._edits.base.lines)) if each in self._today), None
        )
        gap_above = [""] * min(_gap(edited, edit.new.start), 2)
        gap_below = [""] * min(_gap(edited, edit.new.stop), 2)
        found = []
        if above is not None and above in self._sources:
            cell, line = self._sources[above]
            found.append([Splice(cell, line.end, line.end, gap_above + self._indented(edit, above))])
        if below is not None and below in self._sources:
            cell, line = self._sources[below]
            found.append([Splice(cell, line.start, line.start, self._indented(edit, below) + gap_below)])
        is_top_level = not self._column(edited, edited.lines[edit.new.start])
        in_task = above is not None and above in self._sources and self._sources[above].cell.source.startswith("%%")
        yield from reversed(found) if (gap_above and not gap_below) or (is_top_level and in_task) else found
        if is_top_level:
            yield from ([splice] for splice in self._at_the_top(self._indented(edit, ""), among_imports=False))

    def _at_the_top(self, lines: list[str], among_imports: bool) -> Iterator[Splice]:
        for cell, at in self._tops:
            yield Splice(cell, at, at, lines if among_imports or not at else ["", *lines])

    @cached_property
    def _tops(self) -> list[tuple[Cell, int]]:
        """Places in the first cell of Python that imports anything, and in the first that the export draws on."""
        used = {cell for cells in self._origins.values() for cell in cells}
        first_used = min((cell.number for cell in used), default=0)
        early = [
            cell
            for cell in self._cells
            if cell.number <= first_used and cell.kind != "markdown" and not re.match(r"\s*%%(?!dag\b)", cell.source)
        ]
        last_imports = {
            cell: line.end
            for cell in early
            for line in _lines_of(cell)
            if not line.depth and line.key.startswith(("import ", "from "))
        }
        found = []
        for cell in sorted(early, key=lambda cell: (cell not in last_imports, cell not in used))[:2]:
            is_magic = cell.source.lstrip().startswith(("%%", "%load_ext"))
            top = cell.source.count("\n", 0, len(cell.source) - len(cell.source.lstrip())) + 1 if is_magic else 0
            found.append((cell, last_imports.get(cell, top)))
        return found

    def _indented(self, edit: Edit, beside: int | str) -> list[str]:
        """The new lines, indented as they would be beside a line that a cell has, or by a margin."""
        edited = self._edits.edited
        if not edit.new:
            return []
        first = edited.lines[edit.new[0]]
        column = min(self._column(edited, edited.lines[at]) for at in edit.new)
        margin = beside if isinstance(beside, str) else self._margin(column, beside)
        lines = enumerate(edited.physical[first.start : edited.lines[edit.new[-1]].end], first.start + 1)
        return [
            line if number in self._in_strings else line.strip() and margin + re.sub(rf"^[ \t]{{0,{column}}}", "", line)
            for number, line in lines
        ]

    def _margin(self, column: int, neighbour: int) -> str:
        """The indentation that a column of the export has in the neighbour's cell."""
        cell = self._sources[neighbour].cell
        physical = cell.source.split("\n")
        above = (at for at in range(neighbour, -1, -1) if at in self._sources and self._sources[at].cell is cell)
        below = [at for at in [neighbour + 1] if at in self._sources and self._sources[at].cell is cell]
        for at in chain(below, above):
            deeper = column - self._column(self._export, self._export.lines[at])
            if deeper == 0 or (deeper > 0 and at <= neighbour):
                return indentation(physical[self._sources[at].line.start]) + " " * deeper
        return ""

    @staticmethod
    def _column(version: Version, line: Line) -> int:
        return len(indentation(version.physical[line.start]))

    def _in_written_line(self, at: int, edit: Edit) -> Iterator[list[Splice]]:
        """A line that export wrote or rewrote: from a magic's options, a shell or SQL cell, markdown or a dialect."""
        old, new = self._export.lines[at], self._edits.edited.lines[edit.new[0]]
        if not (old.tree and new.tree):
            return
        cells = self._origins.get(at, ())
        for cell in cells[:1]:
            physical = cell.source.split("\n")
            for number, text in enumerate(physical):
                if changed := magic_options.changed_line(text, old.tree, new.tree):
                    yield [Splice(cell, number, number + 1, [changed])]
        if (literals := _changed_literals(old.tree, new.tree)) is not None:
            yield from _with_literals([*cells, *self._markdown], literals)
        for cell in cells:
            for line in _lines_of(cell):
                if (cell, line.start) not in self._taken and line.tree and is_alike(old, line):
                    margin = indentation(cell.source.split("\n")[line.start])
                    yield [Splice(cell, line.start, line.end, self._indented(edit, margin))]


def _lines_of(cell: Cell) -> list[Line]:
    """IPython's own lines count as `pass`, with a comment that no export has."""
    if re.match(r"\s*%%task\b.*--(bash|sql)\b", cell.source) or cell.kind == "markdown":
        return []
    source = re.sub(r"\A(\s*)%%.*", r"\1", cell.source)
    try:
        ast.parse(source)
    except SyntaxError:
        source = _MAGIC.sub(r"\1pass  # IPython", source)
    return logical_lines(source)


def _gap(version: Version, at: int) -> int:
    """How many blank lines are above a logical line."""
    if not 0 < at < len(version.lines):
        return 0
    between = version.physical[version.lines[at - 1].end : version.lines[at].start]
    return sum(not line.strip() for line in between)


def _with_blank_lines(splices: list[Splice]) -> list[Splice]:
    """Blank lines between two lines that go, go with them."""
    joined = splices[:1]
    for splice in splices[1:]:
        last = joined[-1]
        if last.cell is splice.cell and not "".join(splice.cell.source.split("\n")[last.end : splice.start]).strip():
            joined[-1] = last._replace(end=splice.end)
        else:
            joined.append(splice)
    return joined


def _changed_literals(old: ast.AST, new: ast.AST) -> list[tuple[str, str]] | None:
    """The old and new text of each literal that differs. None if anything else does."""
    before, after = list(syntax_tree.walk(old)), list(syntax_tree.walk(new))
    if list(map(type, before)) != list(map(type, after)):
        return None
    return [
        (str(one.value).strip(), str(other.value).strip())
        for one, other in zip(before, after, strict=True)
        if isinstance(one, ast.Constant) and isinstance(other, ast.Constant) and repr(one.value) != repr(other.value)
    ]


def _with_literals(cells: list[Cell], literals: list[tuple[str, str]]) -> Iterator[list[Splice]]:
    """For each cell that has every old literal just once, the change that gives it the new ones."""
    for cell in cells if literals else ():
        source = cell.source
        for old, new in literals:
            found = list(re.finditer(rf"(?<![\w.]){re.escape(old)}(?!\w)", source)) if old else []
            if len(found) != 1:
                break
            source = source[: found[0].start()] + new + source[found[0].end() :]
        else:
            lines = source.split("\n")
            changes = LineMatcher(cell.source.split("\n"), lines).get_opcodes()
            yield [Splice(cell, start, end, lines[at:to]) for kind, start, end, at, to in changes if kind != "equal"]


def applied(splices: list[Splice]) -> dict[int, str] | None:
    """The new source of each cell that changes, by its number. None if two of the changes overlap."""
    by_cell: dict[Cell, list[Splice]] = defaultdict(list)
    for splice in splices:
        by_cell[splice.cell].append(splice)
    sources = {}
    for cell, own in by_cell.items():
        old, new, done = cell.source.split("\n"), list[str](), 0
        for splice in sorted(own, key=lambda each: (each.start, each.end)):
            if splice.start < done:
                return None
            new += [*old[done : splice.start], *splice.lines]
            done = splice.end
        sources[cell.number] = "\n".join([*new, *old[done:]])
    return sources

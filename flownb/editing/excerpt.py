"""`Excerpt`: the lines of one statement of a file, as a cell shows them and as they are written back."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from flownb import syntax_tree
from flownb.line_diff import LineMatcher
from flownb.source.edits import first_line, indentation, lines_in_strings


@dataclass(frozen=True)
class Excerpt:
    """The lines `start` to `end` of `text`, counted as in a slice."""

    text: str
    start: int
    end: int

    @classmethod
    def around(cls, text: str, line: int) -> Excerpt:
        """The innermost statement that has a line and shares none of its lines with another."""
        lines, found = text.split("\n"), (0, 0)
        statements = [node for node in syntax_tree.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
        for node in statements:  # The outer ones come first.
            encoded = lines[node.lineno - 1].encode()
            stands_alone = not (encoded[: node.col_offset].strip() or encoded.lstrip().startswith(b"elif"))
            end = node.end_lineno or 0
            for other in statements if ";" in lines[end - 1] else ():
                end = max(end, other.end_lineno or 0) if other.lineno == end else end
            if stands_alone and first_line(node) <= line <= end:
                found = first_line(node) - 1, end
        return cls(text, *found)

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")[self.start : self.end]

    @property
    def code(self) -> str:
        """Without the indentation that it has in the file."""
        return "\n".join(line for line, _ in self._shown())

    def _shown(self) -> list[tuple[str, bool]]:
        """Each line, and whether it begins inside a string."""
        lines, margin = self.lines, indentation(self.lines[0])
        inside = lines_in_strings("\n".join(lines))
        return [
            (line, True)
            if number in inside
            else (line.removeprefix(margin if line.startswith(margin) else indentation(line)), False)
            for number, line in enumerate(lines, 1)
        ]

    def lines_for(self, code: str) -> list[str]:
        """The file's lines for other code in its place. Those that did not change are as they were, to the byte."""
        inside, margin, old = lines_in_strings(code), indentation(self.lines[0]), self.lines
        new = [(line, number in inside) for number, line in enumerate(code.split("\n"), 1)]
        plain = [line if is_inside or not line.strip() else margin + line for line, is_inside in new]
        kept = list(plain)
        shown = self._shown()
        for kind, start, end, at, to in LineMatcher(shown, new).get_opcodes():
            for before, after in zip(range(start, end), range(at, to), strict=False):
                line, is_inside = new[after]
                if kind == "equal":
                    kept[after] = old[before]
                elif line.strip() and end - start == to - at and not (is_inside or shown[before][1]):
                    is_level = indentation(line) == indentation(shown[before][0]) and old[before].strip()
                    kept[after] = indentation(old[before]) + line.lstrip() if is_level else plain[after]
        # A line that was left of the margin, as one in brackets may be, can't stay there if it now opens a statement.
        return kept if not margin or _tree(kept) == _tree(plain) else plain

    def in_text(self, text: str) -> Excerpt | None:
        """The same lines in another version of the file. None if they were changed there, or added to."""
        if text == self.text:
            return self
        matcher = LineMatcher(self.text.split("\n"), text.split("\n"))
        for before, after, size in matcher.get_matching_blocks():
            if before <= self.start and self.end <= before + size:
                moved = Excerpt(text, self.start + after - before, self.end + after - before)
                return moved if moved._is_whole() else None
        return None

    def _is_whole(self) -> bool:
        """Whether no statement that starts in it goes on outside it, as a new decorator or last line makes one."""
        try:
            nodes = [node for node in syntax_tree.walk(ast.parse(self.text)) if isinstance(node, ast.stmt)]
        except SyntaxError:
            return False
        own = (node for node in nodes if self.start < node.lineno <= self.end)
        return all(first_line(node) > self.start and (node.end_lineno or 0) <= self.end for node in own)


def _tree(lines: list[str]) -> str | None:
    code = "\n".join(lines)
    try:
        return ast.dump(ast.parse(f"if True:\n{code}"))
    except SyntaxError:
        return None

"""Changes to source text, placed by syntax tree nodes, that leave the rest (comments too) as it was written."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from itertools import accumulate

Located = ast.stmt | ast.expr | ast.keyword | ast.arg | ast.alias
_COMMA = re.compile(rb"\s*,")
_SPACES = re.compile(rb"[ \t]*")
_Change = tuple[int, int, str]


class Edits:
    """Collects changes to one text; `result()` applies them all. A change inside a replaced stretch is dropped."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self._data = text.encode()  # The tree's columns count bytes.
        self._starts = [0, *accumulate(len(line) + 1 for line in self._data.split(b"\n"))]
        self._first_line = first_line
        self._changes: list[_Change] = []
        self._added: dict[ast.Call, list[str]] = {}
        self._removed: dict[Located, tuple[int, int]] = {}

    def span(self, node: Located) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self._line(node.lineno) + node.col_offset, self._line(node.end_lineno) + node.end_col_offset

    def source(self, node: Located) -> str:
        start, end = self.span(node)
        return self._data[start:end].decode()

    def edited_source(self, node: Located) -> str:
        """The source of a node with the changes made inside it so far, for code that is about to be moved."""
        start, end = self.span(node)
        return self._applied([each for each in self._changes if start <= each[0] < end and each[1] <= end], start, end)

    def indentation(self, node: Located) -> str:
        return indentation(self._text_of(node.lineno))

    def replace(self, node: Located, text: str) -> None:
        self._changes.append((*self.span(node), text))

    def wrap(self, node: Located, before: str = "", after: str = "") -> None:
        start, end = self.span(node)
        self._changes += [(start, start, before), (end, end, after)]

    def rename(self, node: ast.keyword | ast.arg, name: str) -> None:
        """Change the name of an argument or a parameter."""
        start = self.span(node)[0]
        self._changes.append((start, start + len((node.arg or "").encode()), name))

    def rename_attribute(self, node: ast.Attribute, name: str) -> None:
        end = self.span(node)[1]
        self._changes.append((end - len(node.attr.encode()), end, name))

    def replace_module(self, statement: ast.ImportFrom, module: str) -> None:
        """Change what follows `from`."""
        start, end = self.span(statement)
        found = re.compile(rb"from[\s\\]+(.+?)[\s\\]+import\b", re.DOTALL).match(self._data, start, end)
        assert found
        self._changes.append((*found.span(1), module))

    def comments(self, node: Located) -> list[str]:
        """Those between the first and last character of a node that holds no strings."""
        return re.findall(r"#.*", self.source(node))

    def starts_line(self, node: Located) -> bool:
        return not self._data[self._line(node.lineno) : self.span(node)[0]].strip()

    def insert_after(self, statement: ast.stmt, text: str) -> None:
        """Put whole lines below a statement."""
        at = self._line((statement.end_lineno or 0) + 1)
        self._changes.append((at, at, text) if at <= len(self._data) else (at - 1, at - 1, f"\n{text}"))

    def insert_before(self, statement: ast.stmt, text: str, comments: bool = True) -> None:
        """Put whole lines above a statement and, with `comments`, above the comments that introduce it."""
        line = first_line(statement)
        while comments and line > self._first_line and self._text_of(line - 1).lstrip().startswith("#"):
            line -= 1
        self._changes.append((self._line(line), self._line(line), text))

    def remove_lines(self, node: Located) -> None:
        self._changes.append((self._line(node.lineno), self._line((node.end_lineno or 0) + 1), ""))

    def remove(self, statement: ast.stmt, *, alone: bool) -> None:
        """Take a statement out, keeping the count of lines. `alone` says that its block would be left empty."""
        start, end = self.span(statement)
        before, after = (
            self._data[self._line(statement.lineno) : start],
            self._data[end : self._line((statement.end_lineno or 0) + 1)],
        )
        filler = "pass" if alone or before.strip() or after.lstrip().startswith(b";") else ""
        self._changes.append((start, end, filler + "\n" * self._data.count(b"\n", start, end)))

    def add_argument(self, call: ast.Call, text: str) -> None:
        """Give a call one more keyword argument."""
        self._added.setdefault(call, []).append(text)

    def remove_argument(self, first: Located, last: Located | None = None) -> None:
        """Take out an argument, a parameter or an imported name. `last` is the value of a dict's key, or a default."""
        self._removed[first] = self.span(first)[0], self.span(last or first)[1]

    def _removals(self) -> Iterator[_Change]:
        """Each goes with its comma, and with its line if nothing else is on it."""
        stretches: list[tuple[int, int]] = []
        for start, end in sorted(self._removed.values()):
            end = self._past(_SPACES, self._past(_COMMA, end))
            stretches.append((stretches.pop()[0] if stretches and stretches[-1][1] == start else start, end))
        refilled = {self.span(call)[1] - 1 for call in self._added}
        for start, end in stretches:
            before = self._data[self._data.rfind(b"\n", 0, start) + 1 : start]
            following, had_comma = self._data[end : end + 1], self._data[start:end].rstrip().endswith(b",")
            if not before.strip():
                start, end = (start - len(before), end + 1) if following == b"\n" else (start, end)
            elif following in b")]}\n" and end not in refilled:
                start -= len(before) - len(before.rstrip() if had_comma else before.rstrip().removesuffix(b","))
            yield start, end, ""

    def _past(self, pattern: re.Pattern[bytes], start: int) -> int:
        found = pattern.match(self._data, start)
        return found.end() if found else start

    def _additions(self) -> Iterator[_Change]:
        """New arguments get lines of their own where the last argument has one."""
        for call, texts in self._added.items():
            bracket = self.span(call)[1] - 1
            last = max(list[Located]([*call.args, *call.keywords]), key=self.span, default=None)
            if last is None:
                yield bracket, bracket, ", ".join(texts)
                continue
            end, indent = self.span(last)[1], self.indentation(last)
            tail = re.sub(rb"#.*", b"", self._data[end:bracket])
            has_comma, is_kept = b"," in tail, last not in self._removed
            if b"\n" in tail and b")" not in tail:
                line = self._line(call.end_lineno or 0)
                yield end, end, "," * (is_kept and not has_comma)
                yield line, line, "".join(f"{indent}{text},\n" for text in texts)
            else:
                gap = f"\n{indent}" if self.starts_line(last) else " "
                yield bracket, bracket, ("," * (not has_comma) + gap) * is_kept + f",{gap}".join(texts)

    def result(self) -> str:
        return self._applied([*self._changes, *self._removals(), *self._additions()], 0, len(self._data))

    def _applied(self, changes: list[_Change], done: int, stop: int) -> str:
        pieces = []
        for start, end, text in sorted(changes, key=lambda change: (change[0], change[1] > change[0], -change[1])):
            if start >= done:
                pieces += [self._data[done:start], text.encode()]
                done = end
        return b"".join([*pieces, self._data[done:stop]]).decode()

    def _text_of(self, line: int) -> str:
        return self._data[self._line(line) : self._line(line + 1)].decode()

    def _line(self, number: int) -> int:
        return self._starts[number - self._first_line]


def first_line(statement: ast.stmt) -> int:
    """The line a statement starts on, its decorators included."""
    decorators: Sequence[ast.expr] = getattr(statement, "decorator_list", ())
    return decorators[0].lineno if decorators else statement.lineno


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def indented(text: str) -> str:
    """Source moved one level in, with the inside of its multi-line strings untouched."""
    inside, lines = lines_in_strings(text), enumerate(text.split("\n"), 1)
    return "\n".join(line if number in inside or not line.strip() else f"    {line}" for number, line in lines)


def lines_in_strings(text: str) -> set[int]:
    """The numbers of the lines that begin inside a string, where indentation is part of the value."""
    inside: set[int] = set()
    if '"""' in text or "'''" in text or "\\\n" in text:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if tokenize.tok_name[token.type] in ("STRING", "FSTRING_MIDDLE", "TSTRING_MIDDLE"):
                inside.update(range(token.start[0] + 1, token.end[0] + 1))
    return inside

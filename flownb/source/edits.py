"""Changes to source text, placed by syntax tree nodes, that leave the rest (comments too) as it was written."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

Located = ast.stmt | ast.expr | ast.keyword | ast.arg | ast.alias
_COMMA = re.compile(rb"\s*,")


class Edits:
    """Collects changes to one text; `result()` applies them all. A change inside a replaced stretch is dropped."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self._data = text.encode()  # The tree's columns count bytes.
        self._starts = [0, *accumulate(len(line) + 1 for line in self._data.split(b"\n"))]
        self._first_line = first_line
        self._changes: list[tuple[int, int, str]] = []
        self._added: dict[ast.Call, list[str]] = {}
        self._removed: set[ast.keyword] = set()

    def span(self, node: Located) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self._line(node.lineno) + node.col_offset, self._line(node.end_lineno) + node.end_col_offset

    def source(self, node: Located) -> str:
        start, end = self.span(node)
        return self._data[start:end].decode()

    def indentation(self, node: Located) -> str:
        line = self._text_of(node.lineno)
        return line[: len(line) - len(line.lstrip())]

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

    def replace_parameters(self, function: ast.FunctionDef | ast.AsyncFunctionDef, text: str) -> None:
        parts = (each for each in ast.iter_child_nodes(function.args) if isinstance(each, ast.arg | ast.expr))
        start, end = self._data.index(b"(", self.span(function)[0]) + 1, max(self.span(part)[1] for part in parts)
        self._changes.append((start, self._past_comma(end), text))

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

    def remove_argument(self, argument: ast.keyword) -> None:
        start, end = self.span(argument)
        self._removed.add(argument)
        self._changes.append((start, self._past_comma(end), ""))

    def _past_comma(self, end: int) -> int:
        comma = _COMMA.match(self._data, end)
        return comma.end() if comma else end

    def _additions(self) -> Iterator[tuple[int, int, str]]:
        for call, texts in self._added.items():
            end, text = self.span(call)[1] - 1, ", ".join(texts)
            if given := sorted(list[Located]([*call.args, *call.keywords]), key=self.span):
                tail = self._data[self.span(given[-1])[1] : end].split(b"\n")
                if b"," in b"".join(line.split(b"#")[0] for line in tail):
                    text = f"{text},"
                elif given[-1] not in self._removed:
                    text = f", {text}"
            yield end, end, text

    def result(self) -> str:
        pieces, done, changes = [], 0, [*self._changes, *self._additions()]
        for start, end, text in sorted(changes, key=lambda change: (change[0], change[1] > change[0])):
            if start >= done:
                pieces += [self._data[done:start], text.encode()]
                done = end
        return b"".join([*pieces, self._data[done:]]).decode()

    def _text_of(self, line: int) -> str:
        return self._data[self._line(line) : self._line(line + 1)].decode()

    def _line(self, number: int) -> int:
        return self._starts[number - self._first_line]


def first_line(statement: ast.stmt) -> int:
    """The line a statement starts on, its decorators included."""
    decorators: Sequence[ast.expr] = getattr(statement, "decorator_list", ())
    return decorators[0].lineno if decorators else statement.lineno


def indented(text: str) -> str:
    """Source moved one level in, with the inside of its multi-line strings untouched."""
    inside: set[int] = set()
    if '"""' in text or "'''" in text or "\\\n" in text:
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                inside.update(range(node.lineno + 1, (node.end_lineno or 0) + 1))
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(line if number in inside or not line.strip() else f"    {line}" for number, line in lines)

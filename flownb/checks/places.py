"""Where in its source a finding is, and the comment that silences it there."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from flownb.checks.findings import IGNORABLE, Finding, require_ignorable
from flownb.model.errors import FlownbError
from flownb.source.cells import Cell

_COMMENT = re.compile(r"(?i)#\s*flownb\s*:\s*ignore\b(?:\s*\[([^]]*)\])?")
_ABOUT = re.compile(r"(task|DAG) (\S+)")


def place_of(finding: Finding, cells: Sequence[Cell]) -> tuple[Cell | None, int]:
    """Its cell and its line there, or 0. One about a task or a DAG is at the line that gives it its id."""
    if about := _ABOUT.fullmatch(finding.where):
        name = re.escape(about[2])
        short = re.escape(re.sub(r"__\d+$", "", about[2].rpartition(".")[2]))
        ways = (
            (rf"""task_id\s*=\s*["']{short}["']""", rf"(def|%%task) +{short}\b", rf"""["']{short}["']""")
            if about[1] == "task"
            else (rf"""(dag_id\s*=|DAG\(|dag\()\s*["']{name}["']""", rf"(def|%dag) +{name}\b", rf"""["']{name}["']""")
        )
        for way in ways:
            for cell in (cell for cell in cells if cell.kind != "markdown"):
                if found := re.search(way, cell.source):
                    return cell, cell.source.count("\n", 0, found.end()) + 1
        return None, 0
    start, _, line = finding.where.partition(", line ")
    return next((cell for cell in cells if cell.where() == start), None), int(line) if line.isdecimal() else 0


def unsilenced(findings: Iterable[Finding], cells: Sequence[Cell]) -> Iterator[Finding]:
    """Without those whose line ends in `# flownb: ignore`, or in `# flownb: ignore[rule]` for their rule."""
    comments = {cell: silenced_lines(cell) for cell in cells if _COMMENT.search(cell.source)}
    for finding in findings:
        cell, line = place_of(finding, cells) if comments else (None, 0)
        if not (cell and finding.rule in comments.get(cell, {}).get(line, ())):
            yield finding


def silenced_lines(cell: Cell) -> dict[int, Sequence[str]]:
    """The rules that each line silences. A string of several lines takes its comment at its end."""
    found, starts = dict[int, Sequence[str]](), dict[int, int]()
    with suppress(tokenize.TokenError, SyntaxError):  # The rest of the cell is not Python.
        for token in tokenize.generate_tokens(io.StringIO(cell.source).readline):
            first, last = token.start[0], token.end[0]
            starts.setdefault(last, first)
            if token.type == tokenize.COMMENT and (comment := _COMMENT.search(token.string)):
                rules = (comment[1] or "").replace(",", " ").split()
                try:
                    require_ignorable(rules)
                except FlownbError as error:
                    raise FlownbError(f"{cell.where(first)}: {error}") from None
                found |= dict.fromkeys(range(starts[last], last + 1), rules or IGNORABLE)
    return found

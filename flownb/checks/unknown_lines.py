"""A notebook's lines of unknown effect, as findings."""

import ast
from collections.abc import Iterator

from flownb.checks import calls
from flownb.checks.findings import Finding
from flownb.source.program.program import Source
from flownb.source.program.unknown import HOW_TO_MARK
from flownb.source.tracer.values import Call


def unknown_lines(source: Source) -> Iterator[Finding]:
    for line in source.unknown:
        action = line.action
        verb = isinstance(action.node, ast.Call) and calls.outside_work(Call(action.origin, action.node, action.texts))
        if line.is_needed and verb:  # A mark would not be enough.
            problem = f"{line.text} {verb} outside any task, and was passed over."
            yield Finding("top-level-read", line.where, problem, "Move it into a task, and pass its result on.", True)
        else:
            problem = f"{line.text} is of unknown effect, and was passed over."
            yield Finding("unknown-line", line.where, problem, HOW_TO_MARK, blocks=True)

"""The lines that do something here and are not in an exported file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from flownb.source.cells import Cell
from flownb.source.edits import first_line
from flownb.source.ipython_syntax import magic_of, split_cell_magic
from flownb.source.program.program import Source
from flownb.source.program.unknown import action_text, statement_text
from flownb.source.statements import Statement
from flownb.source.tracer.values import Does

#: Magics that only show something, or belong to flownb.
_HARMLESS = re.compile(
    r"%%?(flow|dag|task|(re)?load_ext|autoreload|matplotlib|config|who\w*|pwd|ls|cat|history|lsmagic|markdown|html|latex)\b"
    r"|%env *\w*$|\?|.*\?$"
)
_DOES = {
    Does.SETS_UP: "a setting of this process",
    Does.MAKES_FOLDER: "makes a folder",
    Does.WRITES_FILE: "writes a file",
    Does.UNCLEAR: "its effect is unknown, and no task uses what it calls",
    Does.ACTS: "acts outside the notebook",
}


def left_out(source: Source) -> list[str]:
    """In the notebook's order, each with its place and why it is listed."""
    written = set(source.program(portable=True).statements)
    found = [(cell, first_line(node), f"{statement_text(node)} (marked skip)") for cell, node in source.skipped]
    for statement in source.statements:
        if statement not in written:
            found += [(statement.cell, line, text) for line, text in _what_it_does(statement)]
    for cell in source.cells:
        magic = split_cell_magic(cell.source)[0] if cell.kind == "code" else ""
        if magic and not _HARMLESS.match(magic):
            found.append((cell, 1, f"`{magic.split()[0]}` (only IPython runs it)"))
    places: dict[Cell, int] = {cell: index for index, cell in enumerate(source.cells)}
    found.sort(key=lambda each: (places.get(each[0], 0), each[1]))
    return list(dict.fromkeys(f"{cell.where(line)}: {text}" for cell, line, text in found))


def _what_it_does(statement: Statement) -> Iterator[tuple[int, str]]:
    if (command := magic_of(statement.node)) and not _HARMLESS.match(command):
        yield statement.node.lineno, f"{statement_text(statement.node)} (only IPython runs it)"
    first_of_line = {action.line: action for action in reversed(statement.effects.actions)}
    for line, action in first_of_line.items():
        if not (action.gives_value and action.does is Does.UNCLEAR):
            yield line.lineno, f"{action_text(action)} ({_DOES[action.does]})"

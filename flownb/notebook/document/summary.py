"""What a cell's text would define, found without running it."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from flownb.model.errors import FlownbError
from flownb.notebook.tracking.plain_cells import skipped_statements
from flownb.source import ipython_syntax, magic_lines
from flownb.source.scopes import Names, analyse
from flownb.source.task_cells.changes import changes_of

_DAG_LINE = re.compile(r"^\s*%%?dag\s+([\w.-]+)", re.MULTILINE)
_DAG_CALL = re.compile(r"""(?:\bDAG|@dag)\(\s*(?:dag_id\s*=\s*)?["']([\w.-]+)""")


class Summary(NamedTuple):
    #: The first line of a task cell.
    task: magic_lines.TaskLine | None
    #: The DAGs that it declares or opens by their ids.
    dag_ids: list[str]
    #: Those of a plain cell, without the ones that are marked `skip`.
    statements: list[ast.stmt]
    names: Names
    #: The variables that it binds or changes in place.
    gives: set[str]
    #: The globals that its functions read when they are called.
    read_later: set[str]


@lru_cache(maxsize=4096)
def summary(source: str) -> Summary:
    nodes = _statements(source)
    names = analyse(nodes)
    if line := task_line(source):
        return Summary(line, [], [], names, set(), set())
    dag_ids = [*_DAG_LINE.findall(source), *_DAG_CALL.findall(source)]
    gives = names.bound | changes_of(nodes, lambda name: None).certain
    read_later = {name for each in (analyse([node]) for node in nodes) for name in each.reads - each.immediate}
    return Summary(None, dag_ids, nodes, names, gives, read_later)


def _statements(source: str) -> list[ast.stmt]:
    magic, body = ipython_syntax.split_cell_magic(source)
    with suppress(SyntaxError, ValueError, RecursionError):
        if not magic or magic.startswith(("%%dag", "%%task")):
            skipped = skipped_statements(source)
            return [node for node in ipython_syntax.parse(body)[1].body if not skipped or ast.dump(node) not in skipped]
    return []


def task_line(source: str) -> magic_lines.TaskLine | None:
    """The options of a task cell. If they can't be read, only its id."""
    magic, _, line = source.lstrip().partition("\n")[0].partition(" ")
    if magic != "%%task":
        return None
    try:
        return magic_lines.parse_task(line.strip())
    except FlownbError:
        return magic_lines.TaskLine(next(iter(line.split()), "with no name"))

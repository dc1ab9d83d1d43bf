"""Brings a run's redirects to the connections that its DAG's code looked up outside any task, or refuses the run."""

from __future__ import annotations

import functools
import os
import re
from typing import TYPE_CHECKING, Any, cast

from flownb.model.errors import FlownbError
from flownb.model.runtime import Access
from flownb.providers import held_connections
from flownb.providers.held_connections import TopLevelLookup

if TYPE_CHECKING:
    from types import ModuleType

    from flownb.model.workflow import Workflow


def apply_access(dag: Workflow, access: Access) -> None:
    """A DAG from a file is loaded again with `access`. Cells and scripts can't be, so they are refused."""
    if not held_connections.any_at_top_level():
        return
    if dag.origin and _outdated(dag.origin.modules(), access):
        cast("Any", dag.origin).reload(access)
    outdated = _outdated(dag.origin.modules() if dag.origin else None, access)
    for module, lookup in outdated:
        if dag.origin or _is_part_of(dag, module, lookup):
            raise FlownbError(_refusal(lookup, access))


def _outdated(modules: list[ModuleType] | None, access: Access) -> list[tuple[ModuleType, TopLevelLookup]]:
    from flownb.secrets.connections import get_connection

    resolve = functools.partial(get_connection, access=access)
    lookups = held_connections.top_level_lookups(modules)
    return [pair for pair in lookups if held_connections.is_outdated(pair[1].conn_id, pair[1].fields, resolve)]


def _is_part_of(dag: Workflow, module: ModuleType, lookup: TopLevelLookup) -> bool:
    """A cell that only explores a database is no part of the DAG."""
    from flownb.source.live import source_of

    try:
        source = source_of([dag])
        statements = source.program().statements
    except FlownbError:
        return module.__name__ == "__main__" and (lookup.file == dag.fileloc or not os.path.isfile(dag.fileloc))
    if module.__name__ == "__main__":
        return any(lookup.line in each.text for each in statements)
    imported = rf"\b(import|from)\b.*\b{re.escape(module.__name__.rpartition('.')[2])}\b"
    return any(re.search(imported, each.text) for each in statements)


def _refusal(lookup: TopLevelLookup, access: Access) -> str:
    place = os.path.basename(lookup.file) if os.path.isfile(lookup.file) else "a cell"
    arguments = [
        *map(repr, sorted(access.allow)),
        *([f"connections={dict(access.redirect)}"] if access.redirect else []),
    ]
    again = f"run that line again inside `with flownb.using({', '.join(arguments)}):`" if arguments else "run it again"
    return (
        f"The connection {lookup.conn_id} was looked up outside any task, in {place}: `{lookup.line}`. "
        "This run would get another, or is not allowed it, and its tasks would go on with the old one. "
        f"Look it up inside the task, or {again}."
    )

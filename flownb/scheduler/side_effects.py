"""Whether loading a DAG file may have changed its process, which must then load no other.

A new process for each file would take ten times as long as the loading. The project's own modules need no watching,
since each file imports them anew.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType

from flownb.compat.loader.project_modules import Project
from flownb.engine.isolation.settings import SETTERS
from flownb.fingerprint.bytecode import facts
from flownb.model.tasks import foreign

_CHANGING = SETTERS | {"setattr", "delattr", "patch", "modules", "exec", "eval", "__dict__", "set_local_timezone"}


def process_state() -> object:
    """Equal before and after a file that has left these alone."""
    environment = os.environb._data.copy()  # type: ignore[attr-defined]
    return environment, os.getcwd(), sys.path[:], sys.meta_path[:], threading.active_count(), len(foreign.converters)


def may_change_libraries(path: str, project: Project) -> bool:
    """Whether the file, or a module of the project that it imported, has code that could patch or set up a library."""
    if not path.endswith(".py"):
        return True
    for file in (path, *project.files()):
        code = project.source(file)[1].code
        assigned = {name for name in facts(code).assigned_attributes if not name.startswith("doc")}
        if not _CHANGING.isdisjoint(facts(code).names) or (assigned and assigned.difference(_set_by_methods(code))):
            return True
    return False


def _set_by_methods(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_method = inner.co_varnames[:1] == ("self",)
            yield from facts(inner).assigned_attributes if is_method else _set_by_methods(inner)

"""Whether a task has been edited since it succeeded, which decides whether `resume` runs it again.

Staleness asks whether anything at all may have changed, and errs towards yes. Here a wrong yes repeats a task's side
effects, so a difference between fingerprints counts only if an edit can explain it and nothing else would.
"""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import NamedTuple

from flownb import __version__
from flownb.engine.task.instance import digest
from flownb.fingerprint.bytecode import facts
from flownb.fingerprint.dag import Fingerprints
from flownb.fingerprint.modules import library_version
from flownb.fingerprint.task import changes
from flownb.model.records import FORM, NOT_REUSABLE, PULLED, TaskRecord
from flownb.model.states import State
from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow
from flownb.source import history

#: Starts the digest of a task that uses a value that can't be compared. It covers the task's own function alone.
_OWN_CODE = "code:"
#: A file's time stamp can lag behind the clock by this many seconds.
_CLOCK_GRAIN = 0.02
#: A fingerprint shorter than this names every part that it covers.
_ALL_PARTS_NAMED = 240


class Edits(NamedTuple):
    """Tasks that have succeeded, by id."""

    certain: set[str]
    #: These ran from another form of the code, or with another version of flownb, Python or a library.
    possible: set[str]


def form_of(dag: Workflow) -> str:
    """What ends its stored fingerprints. Those of the same task differ in a kernel, a notebook and a DAG file."""
    kind = "kernel" if history.is_in_kernel(dag) else "file" if dag.fileloc.endswith(".py") else "notebook"
    return f"{FORM}{kind}-{__version__}-{sys.version_info.minor}"


def not_reusable(taken: Fingerprints, task_id: str) -> str | None:
    """A fingerprint that no later run will take for a fresh result's, but that still shows an edit."""
    if isinstance(found := taken.current(task_id), str):
        return NOT_REUSABLE + found
    code = getattr(_function_of(taken.dag.task_dict[task_id]), "__code__", None)
    return f"{NOT_REUSABLE}{_OWN_CODE}{facts(code).digest.hex()}" if code else None


def pulled(taken: Fingerprints, task_id: str) -> str:
    """The fingerprint of a result that a server made, and that is being copied now."""
    return f"{PULLED}{time.time()}{not_reusable(taken, task_id) or NOT_REUSABLE}{form_of(taken.dag)}"


def since(dag: Workflow, records: Iterable[TaskRecord], made_here: bool) -> Edits:
    """The edits to code, arguments and template files.

    `made_here` is whether this process made the run. A program can declare a DAG again with no edit to any file.
    """
    last_edit = math.inf if made_here and dag.origin is None else _last_edit(dag)
    taken, form, found = Fingerprints(dag), form_of(dag), Edits(set(), set())
    for record in records:
        if record.state is not State.SUCCESS or record.origin == "mocked" or record.task_id not in dag.task_dict:
            continue
        if _has_new_template(record):
            found.certain.add(record.task_id)
        # Untouched files can still give other values, as `datetime.now()` does. That is no edit.
        if last_edit <= _taken_at(record) - _CLOCK_GRAIN:
            continue
        before, now = _bare(record.fingerprint), _bare(not_reusable(taken, record.task_id))
        if before and now and before != now:
            is_same_form = (record.fingerprint or "").endswith(form)
            is_comparable = is_same_form and before.startswith(_OWN_CODE) == now.startswith(_OWN_CODE)
            is_certain = is_comparable and _is_own_change(dag.task_dict[record.task_id], before, now)
            (found.certain if is_certain else found.possible).add(record.task_id)
    return found


def _taken_at(record: TaskRecord) -> float:
    fingerprint = record.fingerprint or ""
    return float(fingerprint[1:].partition(NOT_REUSABLE)[0]) if fingerprint.startswith(PULLED) else record.start or 0


def _bare(fingerprint: str | None) -> str:
    """Without what this module adds at each end."""
    return (fingerprint or "").partition(FORM)[0].rpartition(NOT_REUSABLE)[2]


def _is_own_change(task: BaseOperator, before: str, now: str) -> bool:
    """False if all that changed is a library, as after an upgrade."""
    if now.startswith(_OWN_CODE) or len(now) >= _ALL_PARTS_NAMED:
        return True
    namespace = getattr(_function_of(task), "__globals__", {})
    values = (namespace.get(name) for name in changes(before, now))
    return not all(map(_is_from_library, values))


def _is_from_library(value: object) -> bool:
    if isinstance(value, ModuleType):
        return library_version(value.__name__) is not None
    return isinstance(value, FunctionType | type) and bool(library_version(value.__module__))


def _function_of(task: BaseOperator) -> object:
    return getattr(task, "partial_kwargs", vars(task)).get("python_callable")


def _last_edit(dag: Workflow) -> float:
    """When one of the DAG's files last changed. A DAG in a kernel may have changed at any time."""
    if history.is_in_kernel(dag) or not os.path.exists(dag.fileloc):
        return math.inf
    own = (module for name, module in list(sys.modules.items()) if library_version(name) is None)
    modules = dag.origin.modules() if dag.origin else own
    files = filter(os.path.exists, (getattr(module, "__file__", None) or "" for module in modules))
    return max(os.stat(file).st_ctime for file in (dag.fileloc, *files))


def _has_new_template(record: TaskRecord) -> bool:
    read = {name.removeprefix("file:"): then for name, then in (record.uses or {}).items() if name.startswith("file:")}
    return any(
        os.path.isfile(path) and digest(Path(path).read_text(encoding="utf-8")) != then for path, then in read.items()
    )

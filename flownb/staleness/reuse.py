"""What a run stores so that its results can be reused, and what it reuses of earlier ones."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from pathlib import Path

from flownb.engine.protocols import RunOptions
from flownb.engine.task.instance import digest
from flownb.fingerprint.bytecode import facts
from flownb.fingerprint.dag import Fingerprints
from flownb.fingerprint.modules import library_version
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import State
from flownb.model.workflow import Workflow
from flownb.store.database import Store
from flownb.store.results import NOT_REUSABLE, PULLED

#: Starts the mark of a task that uses a value that can't be compared. It covers the task's own function alone.
_OWN_CODE = "code:"
#: A file's time stamp can lag behind the clock by this many seconds.
_CLOCK_GRAIN = 0.02


def prepare(
    dag: Workflow, run: RunRecord, store: Store, options: RunOptions, changed: bool = False, refresh: Iterable[str] = ()
) -> None:
    """Fill in a run's fingerprints and, for `changed` or `refresh`, the results that it keeps."""
    again, mocked = task_ids_in(dag, refresh), set(options.mock)
    if not (changed or again):
        options.fingerprints = fingerprints(dag, mocked)
    else:
        from flownb.staleness.report import StalenessReport

        report = StalenessReport(dag, run, store, options.access, dag.task_dict, again, mocked)
        fresh = [task_id for task_id in dag.task_dict if task_id not in report.stale]
        options.fingerprints = _with_marks(report, report.fingerprints_for(report.stale, mocked))
        options.kept = list(map(copy, report.records(fresh)))
        run.notes += report.reuse_note(fresh)


def fingerprints(dag: Workflow, unreal: Collection[str] = ()) -> dict[str, str | None]:
    """What to store with each result. That of a task in `unreal`, after one, or beyond comparing is not reused."""
    taken = Fingerprints(dag)
    return _with_marks(taken, taken.fingerprints_for(dag.task_dict, unreal))


def fingerprints_for_pull(dag: Workflow) -> dict[str, str]:
    """What to store with results that a server made. Tests then accept them, and `resume` can tell a later edit."""
    marks = fingerprints(dag, unreal=dag.task_dict)
    return {task_id: f"{PULLED}{_digest_in(mark)} {time.time()}" for task_id, mark in marks.items()}


def _with_marks(taken: Fingerprints, reusable: Mapping[str, str | None]) -> dict[str, str | None]:
    """A result that can't be reused still gets a mark of its code, so that `resume` can tell an edit."""
    return {task_id: found or _mark(taken, task_id) for task_id, found in reusable.items()}


def _mark(taken: Fingerprints, task_id: str) -> str | None:
    if isinstance(found := taken.current(task_id), str):
        return NOT_REUSABLE + found
    task = taken.dag.task_dict[task_id]
    code = getattr(getattr(task, "partial_kwargs", vars(task)).get("python_callable"), "__code__", None)
    return f"{NOT_REUSABLE}{_OWN_CODE}{facts(code).digest.hex()}" if code else None


def edited(dag: Workflow, records: Iterable[TaskRecord], now: Mapping[str, str | None], made_here: bool) -> set[str]:
    """The tasks that succeeded, and whose code, arguments or template files have been edited since.

    `made_here` is whether this process made the run. A program can declare a DAG again with no edit to any file.
    """
    last_edit = math.inf if made_here and dag.origin is None else _last_edit(dag)
    found = set()
    for record in records:
        if record.state is State.SUCCESS and record.origin != "mocked" and record.task_id in dag.task_dict:
            # Untouched files can still give other values, as `datetime.now()` does. That is no edit.
            may_be_edited = last_edit > _known_since(record) - _CLOCK_GRAIN
            if (may_be_edited and _differs(record.fingerprint, now[record.task_id])) or _has_new_template(record):
                found.add(record.task_id)
    return found


def _known_since(record: TaskRecord) -> float:
    """When the code was as the record's fingerprint has it."""
    fingerprint = record.fingerprint or ""
    return float(fingerprint.rpartition(" ")[2]) if fingerprint.startswith(PULLED) else record.start or 0


def _digest_in(fingerprint: str | None) -> str:
    return (fingerprint or "").lstrip(NOT_REUSABLE + PULLED).partition(" ")[0]


def _differs(before: str | None, now: str | None) -> bool:
    one, other = _digest_in(before), _digest_in(now)
    return bool(one and other) and one != other and one.startswith(_OWN_CODE) == other.startswith(_OWN_CODE)


def _last_edit(dag: Workflow) -> float:
    """When one of the DAG's files last changed. A DAG in a kernel has no file, and may have changed at any time."""
    own = (module for name, module in list(sys.modules.items()) if library_version(name) is None)
    modules = dag.origin.modules() if dag.origin else own
    files = filter(os.path.exists, (getattr(module, "__file__", None) or "" for module in modules))
    return max(os.stat(file).st_ctime for file in (dag.fileloc, *files)) if os.path.exists(dag.fileloc) else math.inf


def _has_new_template(record: TaskRecord) -> bool:
    read = {name.removeprefix("file:"): then for name, then in (record.uses or {}).items() if name.startswith("file:")}
    return any(
        os.path.isfile(path) and digest(Path(path).read_text(encoding="utf-8")) != then for path, then in read.items()
    )


def incomplete(dag: Workflow, records: Iterable[TaskRecord]) -> list[TaskRecord]:
    """Results that a resumed run can't keep: of task cells that ran before another task read one of their variables."""
    from flownb.staleness.report import not_stored

    return [each for each in records if each.task_id in dag.task_dict and not_stored(each, dag.task_dict[each.task_id])]


def task_ids_in(dag: Workflow, names: Iterable[str]) -> set[str]:
    """The tasks that one or several ids name. A group stands for its tasks."""
    found: set[str] = set()
    for name in [names] if isinstance(names, str) else names:
        group = dag.task_group_dict.get(name)
        found.update(task.task_id for task in (group or [dag.get_task(name)]))
    return found

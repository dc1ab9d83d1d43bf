"""Checks of what tasks do when they run: on Airflow they share neither a process nor a disk."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from flownb.checks import calls
from flownb.checks.findings import Finding
from flownb.model.tasks.given import argument_of, callable_of
from flownb.source.program.program import Source
from flownb.source.tracer import known_names as words
from flownb.source.tracer.values import DATA, Effects, Kind, Value, name_of
from flownb.store.xcom.cell_values import is_conversion

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

# Libraries whose objects hold data, unlike clients and loggers, whose methods act on the world.
_HOLDS_DATA = re.compile(r"(builtins|collections|queue|types|copy|pandas|numpy|polars|sklearn|scipy)\.")
_REDIRECT = re.compile(r"""(?:>>?|\s-[oO])\s*["']?(/(?!dev/)[^\s"';|&]+)""")


class Work(NamedTuple):
    """A task, and what its function would do."""

    task: BaseOperator
    effects: Effects
    where: str
    names: frozenset[str] = frozenset()  # Those that its own body uses, its helpers aside.


def work_of(dag: Workflow, source: Source) -> list[Work]:
    tracer, traced = source.tracer, dict[Value, Effects]()
    functions = (each.node for each in tracer.functions.values() if isinstance(each.node, ast.FunctionDef))
    tracer.not_followed = {node for node in functions if is_conversion(node.name, ast.get_docstring(node, clean=False))}
    cells = {each.task_id: each for each in source.statements if each.task_id}
    found = []
    for task in dag.tasks:
        name = (
            getattr(cells[task.task_id].node, "name", "")
            if task.task_id in cells
            else getattr(callable_of(task), "__name__", "")
        )
        methods = (tracer.functions.get(f"{task.task_type}.{method}") for method in ("execute", "poke"))
        function = tracer.functions.get(name) or next(filter(None, methods), None)
        if function and function.node:
            if function not in traced:
                traced[function] = tracer.trace_call(function)
            holder = source.statement_of(function.node)
            where = (
                holder.cell.where(None if holder.task_id else function.node.lineno)
                if holder
                else f"task {task.task_id}"
            )
            found.append(Work(task, traced[function], where, tracer.free_names(function.node)))
        else:
            found.append(Work(task, Effects(), f"task {task.task_id}"))
    return found


def _holds_data(key: str, source: Source) -> bool:
    value = source.tracer.top.names.get(name_of(key), DATA)
    if key.endswith("#0") or words.is_library(value):
        return False
    return value.kind is not Kind.IMPORTED or value.boxed or _HOLDS_DATA.match(value.origin) is not None


def shared_globals(works: list[Work], source: Source) -> Iterator[Finding]:
    """A cache that a shared helper fills for whichever task calls it is no channel between them."""
    reported = set[str]()
    cells = {task_id for tasks in source.task_inputs.values() for task_id in tasks}
    for writer in works:
        for key in sorted(writer.effects.changes - reported):
            for reader in works if _holds_data(key, source) else ():
                own_cache = key in reader.effects.changes and name_of(key) not in writer.names
                if (
                    reader is not writer
                    and (key in reader.effects.reads or key in reader.effects.may_read)
                    and not own_cache
                ):
                    reported.add(key)
                    yield _talking(writer, reader, name_of(key))
                    break
        for key in {key for origin, key in writer.effects.settings if origin == "os.environ" and key} - reported:
            for reader in works:
                if cells.issuperset((writer.task.task_id, reader.task.task_id)):
                    continue  # Later task cells repeat the setting, and earlier ones are not meant to see it.
                if key in reader.effects.environment and ("os.environ", key) not in reader.effects.settings:
                    reported.add(key)
                    yield _talking(writer, reader, f"os.environ[{key!r}]")
                    break


def _talking(writer: Work, reader: Work, name: str) -> Finding:
    first, second = writer.task.task_id, reader.task.task_id
    return Finding(
        "shared-global",
        writer.where,
        f"task {first} changes the global {name}, and task {second} reads it. On Airflow each task has a process of "
        f"its own, so {second} would not see the change.",
        f"Return the value from {first}, and pass it to {second}.",
        blocks=True,
    )


def local_files(works: list[Work]) -> Iterator[Finding]:
    by_id = {work.task.task_id: work for work in works}
    for writer in works:
        written = _written(writer)
        for task_id in sorted(writer.task.get_flat_relative_ids()) if written else ():
            if path := _read_by(by_id[task_id], written, writer.task):
                yield Finding(
                    "local-file",
                    writer.where,
                    f"task {writer.task.task_id} writes {path} and task {task_id} reads it. On Airflow they may run on "
                    "different machines, and two runs may share the name.",
                    "Return the data, or keep it in storage that every worker reaches.",
                )
                break


def _written(work: Work) -> set[str]:
    paths = {
        calls.path_of(call) or "{}"
        for call in work.effects.calls
        if (calls.writes_file(call) or calls.is_database_file(call)) and ".ObjectStoragePath(" not in call.origin
    }
    return {path for path in paths | set(_REDIRECT.findall(_script(work))) if "://" not in path}


def _read_by(reader: Work, written: set[str], writer: BaseOperator) -> str | None:
    read = {
        calls.path_of(call) or "{}"
        for call in reader.effects.calls
        if calls.reads_file(call) or calls.is_database_file(call)
    }
    for path in sorted(written):
        handed_over = "{}" in read and reader.task.task_id in writer.downstream_task_ids
        if handed_over or (path != "{}" and (path in read or path in _script(reader))):
            return "a local file" if path == "{}" else f"the local file {path.replace('{}', '…')}"
    return None


def _script(work: Work) -> str:
    return command if isinstance(command := argument_of(work.task, "bash_command"), str) else ""

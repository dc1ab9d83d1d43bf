"""Tasks that read the logical date, in a DAG that has runs without one."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from flownb import syntax_tree
from flownb.checks import tasks
from flownb.checks.findings import Finding
from flownb.checks.templates import names_read
from flownb.model.dialect import DATED_KEYS
from flownb.model.tasks.given import callable_of, supplied_arguments
from flownb.source.program.program import Source
from flownb.source.task_cells.operator import CellTask

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def undated_reads(dag: Workflow, works: list[tasks.Work], source: Source) -> Iterator[Finding]:
    if dag.dialect.always_dated:
        return
    if dag.timetable.asset_condition is not None:
        run, fix = "that assets trigger", "Use dag_run.run_after, or the timestamps of triggering_asset_events."
    elif not dag.timetable.can_be_scheduled:
        run, fix = "from `airflow dags trigger`", "Use dag_run.run_after, or give the DAG a schedule."
    else:
        return
    for work in works:
        in_templates = names_read(dag, work.task, DATED_KEYS)
        if names := sorted(in_templates | (DATED_KEYS & _context_reads(work, source))):
            problem = f"it reads {', '.join(names)}, and on Airflow 3 a run {run} has no logical date."
            yield Finding("no-date", f"task {work.task.task_id}", problem, f"{fix} To try it, run with --no-date.")


def _context_reads(work: tasks.Work, source: Source) -> set[str]:
    """The context's keys that a task can't do without. A parameter with a default, or `get`, allows for a gap."""
    task = work.task
    if isinstance(task, CellTask):
        return set(task.context_names)
    functions, called = source.tracer.functions, getattr(callable_of(task), "__name__", "")
    found: set[str] = set()
    for name in (called, f"{task.task_type}.execute", f"{task.task_type}.poke", *work.names):
        node = functions[name].node if name in functions else None
        if isinstance(node, _Function):
            keys = _keys_looked_up(node)
            found |= (keys | _required(node)) - supplied_arguments(task) if name == called else keys
    return found


def _required(function: _Function) -> set[str]:
    arguments = function.args
    positional = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    named = [each for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    return {each.arg for each in (*positional, *named)}


@lru_cache(maxsize=1024)
def _keys_looked_up(function: _Function) -> frozenset[str]:
    """Many tasks call the same helpers."""
    return frozenset(_subscripts(function))


def _subscripts(function: _Function) -> Iterator[str]:
    """The keys that it looks up in the context, under whichever name it holds that."""
    nodes = list(syntax_tree.walk(function))
    holders = {"context", *([function.args.kwarg.arg] if function.args.kwarg else [])}

    def is_context(node: ast.expr) -> bool:
        text = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call) else ""
        return text in holders or text.endswith("get_current_context()")

    for node in nodes:
        if isinstance(node, ast.Assign) and is_context(node.value):
            holders.update(map(ast.unparse, node.targets))
    for node in nodes:
        match node:
            case ast.Subscript(value, ast.Constant(str(key)), ast.Load()) if is_context(value):
                yield key

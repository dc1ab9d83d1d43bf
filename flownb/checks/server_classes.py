"""Timetables and triggers of the user's own. Airflow's scheduler and triggerer import them, and read no DAG file."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from flownb import syntax_tree
from flownb.checks.findings import Finding
from flownb.source.program.program import Source
from flownb.source.tracer.modules import find_module
from flownb.syntax_tree import imported_names

if TYPE_CHECKING:
    from flownb.model.timetables.base import Timetable
    from flownb.model.workflow import Workflow

RULE = "needs-plugin"


def own_timetables(dags: Iterable[Workflow]) -> list[Timetable]:
    """One may be inside an `AssetOrTimeSchedule`."""
    found = (each for dag in dags for each in (dag.timetable, vars(dag.timetable).get("timetable")) if each)
    return [each for each in found if type(each).__module__.partition(".")[0] != "flownb"]


def trigger_classes(tree: ast.Module) -> list[ast.ClassDef]:
    """Those that extend an imported class called `…Trigger`, at any remove."""
    nodes = list(syntax_tree.walk(tree))
    triggers = {name for node in nodes for name, path in imported_names(node) if _is_trigger(path)}
    modules = {name: path for node in nodes for name, path in imported_names(node)}
    found = []
    for node in sorted((each for each in nodes if isinstance(each, ast.ClassDef)), key=lambda each: each.lineno):
        for first, dot, rest in (ast.unparse(base).partition(".") for base in node.bases):
            if _is_trigger(f"{modules.get(first)}.{rest}") if dot else first in triggers:
                triggers.add(node.name)
                found.append(node)
                break
    return found


def _is_trigger(path: str) -> bool:
    return path.endswith("Trigger")


def registrations(timetable: type, source: Source) -> set[str]:
    """The modules of the project's plugins folder that list a class among their `timetables`."""
    listing = re.compile(rf"\btimetables\b[^=\n]*=\s*[\[(][^\])]*\b{timetable.__name__}\b")
    files = (file for folder in _plugin_folders(source) for file in folder.rglob("*.py"))
    return {file.stem for file in files if listing.search(file.read_text(errors="replace"))}


def _plugin_folders(source: Source) -> set[Path]:
    beside_dags = (folder.parent for folder in source.path.absolute().parents if folder.name == "dags")
    return {folder / "plugins" for folder in (*source.folders, *beside_dags)}


def in_dag_file(dag: Workflow, source: Source) -> Iterator[Finding]:
    """For a file that Airflow would read as it is."""
    if not source.is_dag_file:
        return
    tree = ast.Module([each.node for each in source.statements], [])
    defined = {node.name for node in syntax_tree.walk(tree) if isinstance(node, ast.ClassDef)}
    fix = "Export the file, which writes the plugin, or put the class in a module of the plugins folder."
    for kind in map(type, own_timetables([dag])):
        is_projects = find_module(kind.__module__, [*source.folders, *_plugin_folders(source)])
        if kind.__name__ in defined or (is_projects and not registrations(kind, source)):
            problem = f"Airflow takes its timetable {kind.__name__} only from a plugin that lists it in `timetables`."
            yield Finding(RULE, f"DAG {dag.dag_id}", problem, fix)
    for node in trigger_classes(tree):
        problem = f"the trigger {node.name} is defined in the DAG file, which Airflow's triggerer can't import."
        yield Finding(RULE, f"DAG {dag.dag_id}", problem, fix)

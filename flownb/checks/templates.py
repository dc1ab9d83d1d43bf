"""Templates that would fail on Airflow: a file that is not there, or a name that the context does not have."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from flownb.checks.findings import Finding
from flownb.model.dialect import DIALECTS
from flownb.source.needs import template_files, template_folders, template_texts

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

#: What the context lacks in a run with no logical date.
_DATED = frozenset(
    {
        "logical_date",
        "ds",
        "ds_nodash",
        "ts",
        "ts_nodash",
        "ts_nodash_with_tz",
        "data_interval_start",
        "data_interval_end",
    }
)


def check_templates(dag: Workflow) -> Iterator[Finding]:
    files, folders = template_files(dag), template_folders(dag)
    for task in dag.tasks:
        for text, is_file in template_texts(task):
            if is_file and text in files and not text.endswith(".ipynb"):
                yield from _names(dag, task.task_id, files[text].read_text(errors="replace"))
            elif "{" in text:
                yield from _names(dag, task.task_id, text)
            # Only a provider knows which of its arguments name a file, and a folder that is not here may be Airflow's.
            elif is_file and not _may_be_elsewhere(task, text, folders):
                problem = f"{text!r} ends like a template file, and there is none in {', '.join(folders)}."
                fix = "Add its folder to template_searchpath. If it is a command, end it with a space."
                yield Finding("missing-template", f"task {task.task_id}", problem, fix)


def _may_be_elsewhere(task: object, name: str, folders: list[str]) -> bool:
    is_providers = hasattr(vars(task).get("operator_class", type(task)), "provider")
    is_found = any(os.path.isfile(f"{folder}/{name}") or not os.path.isdir(folder) for folder in folders)
    return is_providers or is_found or name.endswith(".ipynb")


def _names(dag: Workflow, task_id: str, text: str) -> Iterator[Finding]:
    lacking = {name for dialect in DIALECTS.values() for name in dialect.context_keys} - dag.dialect.context_keys
    timetable = dag.timetable
    is_undated = timetable.asset_condition is not None and not timetable.periodic and not dag.dialect.always_dated
    suspects = {name for name in (lacking | _DATED if is_undated else lacking) if name in text}
    for name in sorted(suspects and (suspects & _variables(text)) - (dag.user_defined_macros or {}).keys()):
        if name in lacking:
            problem = f"its template reads {name}, which Airflow {dag.dialect.version} does not have."
            fix = "Use logical_date or the data interval, or write the DAG for the other Airflow."
        else:
            problem = f"its template reads {name}, and a run that assets trigger has no logical date."
            fix = "Use dag_run.run_after, or the timestamps of triggering_asset_events."
        yield Finding("template-name", f"task {task_id}", problem, fix)


def _variables(text: str) -> set[str]:
    """The names that a template needs. It may do without one that it tests, or gives a default."""
    import jinja2
    from jinja2 import nodes

    try:
        tree = jinja2.Environment(extensions=["jinja2.ext.do"]).parse(text)
    except jinja2.TemplateSyntaxError:  # The DAG may have a syntax of its own.
        return set()
    guards = [
        *tree.find_all(nodes.Test),
        *(each for each in tree.find_all(nodes.Filter) if each.name in ("default", "d")),
    ]
    optional = {each.node.name for each in guards if isinstance(each.node, nodes.Name)}
    names = list(tree.find_all(nodes.Name))
    return {each.name for each in names} - {each.name for each in names if each.ctx != "load"} - optional

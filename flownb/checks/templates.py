"""Templates that would fail on Airflow: a file that is not there, or a name that the context does not have."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from flownb.checks.findings import Finding
from flownb.model.dialect import DIALECTS
from flownb.source.needs import template_file, template_files, template_folders, template_texts

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow


def check_templates(dag: Workflow) -> Iterator[Finding]:
    files, folders = template_files(dag), template_folders(dag)
    lacking = {name for dialect in DIALECTS.values() for name in dialect.context_keys} - dag.dialect.context_keys
    for task in dag.tasks:
        for name in sorted(names_read(dag, task, lacking)):
            problem = f"its template reads {name}, which Airflow {dag.dialect.version} does not have."
            fix = "Use logical_date or the data interval, or write the DAG for the other Airflow."
            yield Finding("template-name", f"task {task.task_id}", problem, fix)
        for text, is_file in template_texts(task):
            # Only a provider knows which of its arguments name a file, and a folder that is not here may be Airflow's.
            if is_file and text not in files and "{" not in text and not _may_be_elsewhere(task, text, folders):
                problem = f"{text!r} ends like a template file, and there is none in {', '.join(folders)}."
                fix = "Add its folder to template_searchpath. If it is a command, end it with a space."
                yield Finding("missing-template", f"task {task.task_id}", problem, fix)


def _may_be_elsewhere(task: object, name: str, folders: list[str]) -> bool:
    is_providers = hasattr(vars(task).get("operator_class", type(task)), "provider")
    is_found = any(os.path.isfile(f"{folder}/{name}") or not os.path.isdir(folder) for folder in folders)
    return is_providers or is_found or name.endswith(".ipynb")


def names_read(dag: Workflow, task: BaseOperator, among: Collection[str]) -> set[str]:
    """Those of these context keys that the task's templates, and the files that they name, can't do without."""
    found: set[str] = set()
    for text, is_file in template_texts(task):
        if is_file and not text.endswith(".ipynb") and (path := template_file(dag, text)):
            text = path.read_text(errors="replace")
        if "{" in text and any(name in text for name in among):
            found |= _variables(text).intersection(among)
    return found - (dag.user_defined_macros or {}).keys()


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

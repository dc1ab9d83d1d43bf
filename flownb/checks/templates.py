"""Templates that would fail on Airflow: a file that is not there, or a name that the context does not have."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from flownb.checks.findings import Finding
from flownb.checks.tasks import argument_of
from flownb.model.dialect import DIALECTS
from flownb.source.needs import template_file, template_folders, template_texts

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow


def check_templates(dag: Workflow) -> Iterator[Finding]:
    lacking = {name for dialect in DIALECTS.values() for name in dialect.context_keys} - dag.dialect.context_keys
    for task in dag.tasks:
        for name in sorted(names_read(dag, task, lacking)):
            problem = f"its template reads {name}, which Airflow {dag.dialect.version} does not have."
            fix = "Use logical_date or the data interval, or write the DAG for the other Airflow."
            yield Finding("template-name", f"task {task.task_id}", problem, fix)
        kind = vars(task).get("operator_class", type(task))
        if not hasattr(kind, "provider"):
            named = [text for text, is_file in template_texts(task) if is_file]
            yield from missing_files(dag, task, named, tuple(kind.template_ext))
        else:  # Only the provider knows which of its other arguments name a file.
            yield from missing_files(dag, task, argument_of(task, "sql"), (".sql",))


def missing_files(dag: Workflow, task: BaseOperator, value: object, endings: tuple[str, ...]) -> Iterator[Finding]:
    """`value` is a templated argument. A folder of the search path that is not here may be on Airflow's machine."""
    folders = template_folders(dag)
    for text in value if isinstance(value, list | tuple) else [value]:
        if not (isinstance(text, str) and text.endswith(endings)) or "{" in text or text.endswith(".ipynb"):
            continue
        if not any(os.path.isfile(f"{folder}/{text}") or not os.path.isdir(folder) for folder in folders):
            problem = f"{text!r} ends like a template file, and there is none in {', '.join(folders)}."
            fix = "Add its folder to template_searchpath. If it is a command, end it with a space."
            yield Finding("missing-template", f"task {task.task_id}", problem, fix)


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

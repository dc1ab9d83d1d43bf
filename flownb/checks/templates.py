"""Templates that would fail on Airflow: a file that is not there, or a name that the context does not have."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from flownb.checks.findings import Finding
from flownb.model.dialect import DIALECTS
from flownb.model.errors import suggest
from flownb.model.releases import releases_with
from flownb.model.tasks.given import argument_of
from flownb.model.tasks.mapping import operator_class_of
from flownb.source.needs import template_file, template_folders, template_texts

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

_EVERY_KEY = {name for dialect in DIALECTS.values() for name in dialect.context_keys}
#: What Jinja itself defines inside loops, macros and blocks.
_IN_BLOCKS = ("loop", "caller", "varargs", "kwargs", "self", "super")
_IF_NOT_JINJA = "If the braces are not meant for Airflow, wrap the text in literal()."


def check_templates(dag: Workflow) -> Iterator[Finding]:
    lacking = _EVERY_KEY - dag.dialect.context_keys
    for task in dag.tasks:
        for name in sorted(names_read(dag, task, lacking)):
            problem = f"its template reads {name}, which Airflow {dag.dialect.version} does not have."
            fix = "Use logical_date or the data interval, or write the DAG for the other Airflow."
            yield Finding("template-name", f"task {task.task_id}", problem, fix)
        kind = operator_class_of(task)
        if not hasattr(kind, "provider"):
            named = [text for text, is_file in template_texts(task) if is_file]
            yield from missing_files(dag, task, named, tuple(kind.template_ext))
        else:  # Only the provider knows which of its other arguments name a file.
            yield from missing_files(dag, task, argument_of(task, "sql"), (".sql",))
        # Another class may render its templates in a way of its own, and so may a DAG with these settings.
        is_ours = kind.__module__.startswith("flownb.") and not hasattr(kind, "provider")
        if is_ours and not (dag.jinja_environment_kwargs or "template_undefined" in dag.settings):
            yield from (each for text in _templates(dag, task) for each in _mistakes(dag, task, text))


def _mistakes(dag: Workflow, task: BaseOperator, text: str) -> Iterator[Finding]:
    """Bad syntax, a name that no Airflow gives, and an included file that is not there."""
    import jinja2
    from jinja2 import nodes

    environment, where = jinja2.Environment(extensions=["jinja2.ext.do"]), f"task {task.task_id}"
    try:
        tree = environment.parse(text)
    except jinja2.TemplateSyntaxError as error:
        yield Finding("template-name", where, f"its template is not valid Jinja: {error.message}", _IF_NOT_JINJA)
        return
    known = {*_EVERY_KEY, *environment.globals, *(dag.user_defined_macros or ()), *_IN_BLOCKS}
    known |= {each.name for each in tree.find_all(nodes.Macro)} | {each.target for each in tree.find_all(nodes.Import)}
    imported = (name for each in tree.find_all(nodes.FromImport) for name in each.names)
    known |= {name if isinstance(name, str) else name[1] for name in imported}
    for name in sorted(_variables(text) - known):
        if not releases_with(f"context.{name}"):
            problem = (
                f"its template reads {name}, which is not in the context.{suggest(name, dag.dialect.context_keys)}"
            )
            yield Finding("template-name", where, problem, _IF_NOT_JINJA)
    included = (each.template for each in tree.find_all(nodes.Include) if not each.ignore_missing)
    yield from missing_files(dag, task, [each.value for each in included if isinstance(each, nodes.Const)], ("",))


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
    texts = (text for text in _templates(dag, task) if any(name in text for name in among))
    found = {name for text in texts for name in _variables(text) if name in among}
    return found - (dag.user_defined_macros or {}).keys()


def _templates(dag: Workflow, task: BaseOperator) -> Iterator[str]:
    """The task's texts that have Jinja in them. One that names a file stands for the file's content."""
    for text, is_file in template_texts(task):
        if is_file and not text.endswith(".ipynb") and (path := template_file(dag, text)):
            text = path.read_text(errors="replace")
        if "{{" in text or "{%" in text:
            yield text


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

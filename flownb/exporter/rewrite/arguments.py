"""Rewrites the arguments of operators and of Airflow's other classes, so that the target takes them."""

from __future__ import annotations

import ast
from contextlib import suppress
from datetime import UTC
from typing import Any

from flownb.airflow_names import retired
from flownb.airflow_names.authoring import OPERATOR
from flownb.airflow_names.import_paths import is_ours
from flownb.exporter.rewrite.base import Argument, Rewrite, keywords_of
from flownb.exporter.rewrite.context_values import CannotCarry
from flownb.exporter.rewrite.dags import rewrite_dates
from flownb.model.dialect import DIALECTS
from flownb.model.errors import Unsupported

_OLDER = DIALECTS[2].renamed
# Of the standard operators, with the names that both Airflows take.
_RETIRED = {
    "skip_exit_code": "skip_on_exit_code",
    "use_task_execution_date": "use_task_logical_date",
    "use_task_execution_day": "use_task_logical_date",
}
# By the end of a callable's path: its arguments as Airflow 2 and Airflow 3 call them.
_RENAMED = {
    ".Variable.get": {"default_var": "default"},
    "TriggerDagRunOperator": {"execution_date": "logical_date"},
    "ExternalTaskMarker": {"execution_date": "logical_date"},
    "OrTimeSchedule": {"datasets": "assets"},
    ".DAG": {"fail_stop": "fail_fast"},
    ".dag": {"fail_stop": "fail_fast"},
}


def rewrite_arguments(rewrite: Rewrite) -> None:
    for path, site, _ in rewrite.sites:
        if isinstance(site, ast.Call) and is_ours(path):
            _renamed(rewrite, path, site)
            _section(rewrite, path, site)
    for call in rewrite.nodes(ast.Call):
        if {"task_id", "python_callable"} & keywords_of(call).keys() or is_ours(rewrite.path(call.func)):
            _task(rewrite, call)
    if rewrite.in_place or any(dag.dialect.renamed for dag in rewrite.dags):
        _older_words(rewrite)
    _retired_bases(rewrite)


def _retired_bases(rewrite: Rewrite) -> None:
    """A subclass hands its arguments on where they can't be rewritten."""
    for base in (base for each in rewrite.nodes(ast.ClassDef) for base in each.bases):
        module, _, name = rewrite.path(base).rpartition(".")
        if retired.is_provider_module(module) and (successor := retired.successor(module, name)).reshape:
            renamed = "".join(f" {old} is now {new}." for old, new in successor.renamed.items())
            rewrite.problem(
                base, f"{successor.name} replaces {name}, and takes other arguments.{renamed} Adapt this subclass."
            )


def _renamed(rewrite: Rewrite, path: str, call: ast.Call) -> None:
    path, is_sdk = path.removesuffix(".partial"), rewrite.target.task_sdk
    names = next((names for end, names in _RENAMED.items() if path.endswith(end)), {})
    names = names if is_sdk else {new: old for old, new in names.items() if new != "logical_date"}
    module, _, name = path.rpartition(".")
    given = keywords_of(call)
    if is_sdk and module.endswith(".Variable") and name in ("update", "setdefault"):
        rewrite.problem(call, f"Airflow 3 has no Variable.{name}. Use get and set.")
    if retired.is_provider_module(module):
        successor = retired.successor(module, name)
        if successor.reshape or len({successor.renamed.get(each, each) for each in given}) < len(given):
            return _reshaped(rewrite, call, successor)
        names = dict(successor.renamed)
    if name in ("CronTriggerTimetable", "CronDataIntervalTimetable"):
        in_sdk = (rewrite.import_for(module, name) or ("",))[0] == "airflow.sdk"
        names = {"cron": "expression"} if in_sdk else {"expression": "cron"}
    if name == "Asset" and rewrite.target.datasets and (len(call.args) > 1 or given.keys() - {"uri", "extra"}):
        rewrite.problem(call, "a Dataset of Airflow 2 has only a uri and extra. Give the Asset just those.")
    for old in names.keys() & given.keys():
        rewrite.edits.rename(given[old], names[old])
    return None


def _section(rewrite: Rewrite, path: str, call: ast.Call) -> None:
    """Only Airflow 2 answers `conf.get("kubernetes", …)`. Both know that section's later name."""
    later = DIALECTS[2].renamed_sections
    if path.rpartition(".")[0].endswith((".conf", ".configuration")) and not rewrite.target.renamed_sections:
        match call.args:
            case [ast.Constant(str(name)) as section, *_] if name in later:
                rewrite.edits.replace(section, rewrite.quoted(later[name], like=section))


def _reshaped(rewrite: Rewrite, call: ast.Call, successor: retired.Successor) -> None:
    """A retired provider class whose successor takes its arguments in another shape, or one for several."""
    given = keywords_of(call)
    defaults = {name for dag in rewrite.dags for name in dag.default_args} - given.keys()
    if len(given) < len(call.keywords) or defaults & {*successor.renamed, *successor.moved}:
        rewrite.problem(
            call, f"{successor.name} replaces this class, with other arguments. Write them out in the call."
        )
        return
    alike: dict[str, ast.expr] = {}  # Expressions that are spelt the same count as equal.
    values = {
        name: each.value.value
        if isinstance(each.value, ast.Constant)
        else alike.setdefault(ast.dump(each.value), each.value)
        for name, each in given.items()
    }
    try:
        wanted = successor.arguments(values)
    except (Unsupported, TypeError, AttributeError) as error:
        rewrite.problem(call, f"{successor.name} replaces this class, and its arguments can't be converted: {error}")
        return

    def spelled(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{spelled(key)}: {spelled(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(spelled, value))}]"
        if isinstance(value, str) and rewrite.changes_dialect:
            with suppress(CannotCarry):  # It has been reported where the string is.
                value = rewrite.values.template(value)
        return rewrite.edits.edited_source(value) if isinstance(value, ast.expr) else rewrite.writer.value(value)

    for name, keyword in given.items():
        new = successor.renamed.get(name, name)
        if new in wanted and wanted[new] == values[name]:
            rewrite.edits.rename(keyword, new)
            del wanted[new]
        else:
            rewrite.edits.remove_argument(keyword)
    rewrite.add_arguments(call, [f"{name}={spelled(value)}" for name, value in wanted.items()])


def _task(rewrite: Rewrite, call: ast.Call) -> None:
    given = keywords_of(call)
    if "provide_context" in given:
        rewrite.edits.remove_argument(given["provide_context"])
    path = rewrite.path(call.func).removesuffix(".partial")
    if is_ours(path) and (OPERATOR.search(path) or ".task" in path):
        if not retired.is_provider_module(path.rpartition(".")[0]):
            rewrite_dates(rewrite, {name: Argument(each, each.value) for name, each in given.items()}, UTC)
            for old in _RETIRED.keys() & given.keys():
                rewrite.edits.rename(given[old], _RETIRED[old])
        for old in ("task_concurrency", "xcom_push"):
            if old in given and old not in retired.successor(*path.rpartition(".")[::2]).renamed:
                rewrite.edits.rename(given[old], _OLDER[old])
    elif "task_concurrency" in given and OPERATOR.search(path or ast.unparse(call.func)):
        # The operator of a project or a library hands it on to BaseOperator.
        rewrite.edits.rename(given["task_concurrency"], _OLDER["task_concurrency"])


def _older_words(rewrite: Rewrite) -> None:
    """Trigger rules and default arguments that have been renamed."""
    rules = [each.value for each in rewrite.nodes(ast.keyword) if each.arg == "trigger_rule"]
    for node in rewrite.nodes(ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            name = getattr(key, "value", None)
            if key and name == "task_concurrency":
                rewrite.edits.replace(key, rewrite.quoted(_OLDER["task_concurrency"], like=key))
            elif name == "trigger_rule":
                rules.append(value)
    for rule in rules:
        if isinstance(rule, ast.Constant) and rule.value in ("dummy", "none_failed_or_skipped"):
            rewrite.edits.replace(rule, rewrite.quoted(_OLDER[str(rule.value)], like=rule))
    for attribute in rewrite.nodes(ast.Attribute):
        if attribute.attr in ("DUMMY", "NONE_FAILED_OR_SKIPPED") and rewrite.path(attribute.value).endswith(
            ".TriggerRule"
        ):
            rewrite.edits.rename_attribute(attribute, _OLDER[attribute.attr.lower()].upper())

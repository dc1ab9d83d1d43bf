"""Code that both Airflows accept and run differently. When a DAG changes dialect, it is carried, refused or noted."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING

from flownb import syntax_tree
from flownb.exporter.rewrite.base import Problem, Rewrite, keywords_of
from flownb.exporter.rewrite.context_values import CannotCarry
from flownb.model.tasks.xcom_arg import RETURN_KEY, references
from flownb.operators.branching import BranchMixIn

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator

_DEFAULTS = {"default", "default_var"}
_EARLY_RULES = ("one_success", "one_failed", "one_done")
_DATABASE = re.compile(r"airflow\.(.*\.)?(provide_session|create_session|settings\.Session|DagRun\.find)")
_DATABASE_MODEL = re.compile(r"airflow\.models\.(\w+\.)?(DagBag|DagModel|DagRun|TaskInstance|XCom|Pool)(\.\w+)?")


def carry_behaviour(rewrite: Rewrite) -> None:
    _pulls(rewrite)
    _operator_xcoms(rewrite)
    _branch_results(rewrite)
    _post_execute(rewrite)
    _every_rule(rewrite)
    _rules_in_mapped_groups(rewrite)
    _empty_maps(rewrite)
    _database(rewrite)
    _missing_variables(rewrite)


def _tasks(rewrite: Rewrite) -> Iterator[BaseOperator]:
    return (task for dag in rewrite.converted for task in dag.tasks)


def _is_expanded(task: BaseOperator) -> bool:
    return task.is_mapped or task.get_closest_mapped_task_group() is not None


def _line(rewrite: Rewrite, *patterns: str) -> int:
    """That of the first pattern that the text has, or 0."""
    found = next(filter(None, (re.search(pattern, rewrite.text) for pattern in patterns)), None)
    return rewrite.text.count("\n", 0, found.start()) + 1 if found else 0


def _naming(task_id: str) -> tuple[str, str]:
    name = re.escape(re.sub(r".*\.|__\d+$", "", task_id))
    return rf"""task_id ?= ?["']{name}["']|def {name}\(""", rf"\b{name}\b"


def _pulls(rewrite: Rewrite) -> None:
    mapped = {task.task_id for task in _tasks(rewrite) if _is_expanded(task)}
    always_all = {task.task_id for task in _tasks(rewrite) if task.is_mapped}
    loop_name = cache(lambda: rewrite.writer.fresh("task_id", "pulled_id"))
    for call in rewrite.nodes(ast.Call):
        if not (isinstance(call.func, ast.Attribute) and call.func.attr == "xcom_pull"):
            continue
        given = keywords_of(call)
        positional = call.args[1:] if getattr(call.func.value, "id", "") == "self" else call.args
        task_ids = given["task_ids"].value if "task_ids" in given else next(iter(positional), None)
        if len(given) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args):
            rewrite.problem(
                call,
                "Airflow 2 and 3 read some arguments of xcom_pull differently, and these are not in sight. "
                "Write them out in the call.",
            )
            continue
        if task_ids is None or (isinstance(task_ids, ast.Constant) and task_ids.value is None):
            _name_the_source(rewrite, call, task_ids)
        if "map_indexes" in given:
            continue
        if "default" in given and getattr(given["default"].value, "value", "") is not None:
            rewrite.problem(
                call,
                "Airflow 3 ignores the default= of xcom_pull here, and Airflow 2 uses it. "
                "Test the result for None instead.",
            )
        if not rewrite.changes_dialect:
            continue
        if isinstance(task_ids, ast.Constant) and task_ids.value in always_all and not rewrite.target.query_style_pulls:
            # Airflow 3 would give a lone instance's value bare. Asked for a list of tasks, it always gives a list.
            rewrite.edits.wrap(task_ids, "[", "]")
        elif isinstance(task_ids, ast.List | ast.Tuple | ast.ListComp) and rewrite.target.query_style_pulls:
            # Airflow 2 gives a lazy sequence, which a task can't return, and leaves out the values that are missing.
            if _may_name(task_ids, mapped) or "include_prior_dates" in given:
                rewrite.edits.wrap(call, "list(", ")")
            else:
                rewrite.edits.wrap(call, "[", f" for {loop_name()} in {rewrite.edits.source(task_ids)}]")
                rewrite.edits.replace(task_ids, loop_name())


def _name_the_source(rewrite: Rewrite, call: ast.Call, written_none: ast.expr | None) -> None:
    given = keywords_of(call)
    key = getattr(rewrite.resolved(given["key"].value), "value", None) if "key" in given else RETURN_KEY
    is_plain = isinstance(key, str) and rewrite.changes_dialect and "dag_id" not in given and len(call.args) < 2
    try:
        task_id = rewrite.values.pusher(str(key) if is_plain else None)
    except CannotCarry as error:
        rewrite.problem(call, str(error))
        return
    is_text = "key" in given and isinstance(given["key"].value, ast.Constant)
    in_braces = any(call in syntax_tree.walk(each) for each in rewrite.nodes(ast.JoinedStr))
    if in_braces and not is_text:
        rewrite.problem(call, f"xcom_pull without task_ids looks at other tasks only in Airflow 2. Name {task_id}.")
        return
    literal = rewrite.quoted(task_id, like=given["key"].value) if is_text else f'"{task_id}"'
    if written_none:
        rewrite.edits.replace(written_none, literal)
    else:
        rewrite.edits.add_argument(call, f"task_ids={literal}")


def _may_name(task_ids: ast.expr, names: Collection[str]) -> bool:
    items = getattr(task_ids, "elts", [task_ids])
    return bool(names) and any(not isinstance(each, ast.Constant) or each.value in names for each in items)


def _operator_xcoms(rewrite: Rewrite) -> None:
    """Only Airflow 2's operators have `xcom_push` and `xcom_pull`, which hand on to the context's task instance."""
    methods = {"xcom_push", "xcom_pull"} - {each.name for each in rewrite.functions}
    for call in rewrite.nodes(ast.Call) if rewrite.target.task_sdk else ():
        match call.func:
            case ast.Attribute(value=ast.Name("self") as owner, attr=method) if method in methods:
                given = call.args[0] if call.args else keywords_of(call).get("context")
                context = given.value if isinstance(given, ast.keyword) else given
                if not (given and isinstance(context, ast.Name)):
                    rewrite.problem(call, f'an operator of Airflow 3 has no {method}. Use context["ti"].{method}.')
                    continue
                string = next((each for each in rewrite.nodes(ast.JoinedStr) if call in syntax_tree.walk(each)), None)
                quote = "'" if string and rewrite.edits.source(string).endswith('"') else '"'
                rewrite.edits.replace(owner, f"{context.id}[{quote}ti{quote}]")
                rewrite.edits.remove_argument(given)


def _branch_results(rewrite: Rewrite) -> None:
    """In Airflow 3, a task that skips others pushes no return value."""
    for dag in rewrite.converted:
        if not (branches := [task.task_id for task in dag.tasks if isinstance(task, BranchMixIn)]):
            continue
        used = {task.task_id for each in dag.tasks for task, key in references(vars(each)) if key == RETURN_KEY}
        for branch in branches:
            pull = rf"""xcom_pull\((task_ids ?= ?)?\\?["']{re.escape(branch)}\\?["']\s*\)"""
            if branch in used or re.search(pull, rewrite.text):
                text = (
                    f"a task reads what the branch {branch} returns, which Airflow 2 keeps and Airflow 3 does not. "
                    "Have the branch push its choice with ti.xcom_push, and pull that key."
                )
                rewrite.problems.append(Problem(_line(rewrite, pull, *_naming(branch)), text))


def _post_execute(rewrite: Rewrite) -> None:
    """Airflow 2 calls the method with `result=`, and Airflow 3 without."""
    for method in (each for owner in rewrite.nodes(ast.ClassDef) for each in owner.body):
        if not (isinstance(method, ast.FunctionDef) and method.name == "post_execute"):
            continue
        nodes, arguments = list(syntax_tree.walk(method)), method.args
        handed_on = {
            each.value if isinstance(each, ast.keyword) else each
            for call in nodes
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "post_execute"
            for each in (*call.args, *call.keywords)
        }
        reads = any(getattr(each, "id", "") == "result" and each not in handed_on for each in nodes)
        if reads and _takes_result(method):
            rewrite.problem(
                method,
                "Airflow 2 gives a post_execute method the result, and Airflow 3 gives it None. Keep the result on "
                "self in execute, or pass a function as post_execute=, which gets it in both.",
            )
        required = arguments.args[: len(arguments.args) - len(arguments.defaults)]
        if len(required) > 2 or not (arguments.kwarg or arguments.vararg or _takes_result(method)):
            rewrite.problem(method, "for both Airflows, this must be post_execute(self, context, result=None).")


def _takes_result(method: ast.FunctionDef) -> bool:
    return any(each.arg == "result" for each in (*method.args.args, *method.args.kwonlyargs))


def _every_rule(rewrite: Rewrite) -> None:
    loops = [each.iter for each in rewrite.nodes(ast.For)] + [each.iter for each in rewrite.nodes(ast.comprehension)]
    calls = (each for each in rewrite.nodes(ast.Call) if getattr(each.func, "id", "") != "isinstance")
    for node in (*loops, *(each.args[0] for each in calls if len(each.args) == 1)):
        if rewrite.path(node).endswith(".TriggerRule"):
            rewrite.problem(node, "TriggerRule has other members in Airflow 2 than in 3. List the rules that you mean.")


def _rules_in_mapped_groups(rewrite: Rewrite) -> None:
    for task in _tasks(rewrite) if rewrite.target.rules_span_mapped_group else ():
        group = task.get_closest_mapped_task_group()
        if (
            group is not None
            and group is task.task_group
            and task.trigger_rule in _EARLY_RULES
            and any(each.get_closest_mapped_task_group() is group for each in task.upstream_list)
        ):
            text = (
                f"in a mapped group, Airflow 2 applies {task.trigger_rule} to every index at once, so {task.task_id} "
                "would run where it does not here. Give it all_done, and have it look at what the tasks before it "
                "returned."
            )
            rewrite.problems.append(Problem(_line(rewrite, f"(?i){task.trigger_rule}", *_naming(task.task_id)), text))


def _empty_maps(rewrite: Rewrite) -> None:
    """A task whose rule lets it run although the mapped task that it reads has no results."""
    readers = (task for task in _tasks(rewrite) if task.trigger_rule != "all_success" and not _is_expanded(task))
    read = ((each, task) for task in readers for each, _ in references(vars(task)))
    pairs = {(each.task_id, task.task_id) for each, task in read if _is_expanded(each)}
    for source, reader in sorted(pairs):
        text = (
            f"when {source} has no results, {reader} gets None on Airflow 2 and an empty sequence on 3. "
            "`values or []` suits both."
        )
        rewrite.notes.append(Problem(_line(rewrite, *_naming(reader)), text))


def _database(rewrite: Rewrite) -> None:
    for path, site, _ in () if rewrite.target.database_models else rewrite.sites:
        if _DATABASE.fullmatch(path) or _DATABASE_MODEL.fullmatch(path):
            rewrite.problem(site, "Airflow 3 lets no DAG's code reach its database. Use the context, or its REST API.")


def _missing_variables(rewrite: Rewrite) -> None:
    for block in () if rewrite.target.missing_variable_is_key_error else rewrite.nodes(ast.Try):
        caught = {
            getattr(node, "id", "") for each in block.handlers if each.type for node in syntax_tree.walk(each.type)
        }
        for call in (node for each in block.body if "KeyError" in caught for node in syntax_tree.walk(each)):
            is_get = isinstance(call, ast.Call) and rewrite.path(call.func).endswith(".Variable.get")
            if (
                isinstance(call, ast.Call)
                and is_get
                and len(call.args) < 2
                and not _DEFAULTS & keywords_of(call).keys()
            ):
                rewrite.problem(call, "a missing Variable is no KeyError in Airflow 3. Give the call a default.")

"""Rewrites what tasks take from their context, in templates and in Python, when a DAG changes dialect."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager

from flownb.checks.tasks import callable_of, supplied_arguments
from flownb.exporter.rewrite.base import Rewrite
from flownb.exporter.rewrite.behaviour import WHICH_TASK
from flownb.exporter.rewrite.context_values import CannotCarry, ContextValues
from flownb.model.dialect import ONLY_IN_2, lacking_in_3
from flownb.source.edits import Located

Function = ast.FunctionDef | ast.AsyncFunctionDef
_CONTEXT_NAMES = {"context", "ctx"}
_TASK_INSTANCE = re.compile(r"""\b(ti|task_instance)\b["']?[\])]?$""")
_DAG_RUN = re.compile(r"""\bdag_run\b["']?[\])]?$""")
_PULL_IN_TEMPLATE = re.compile(r"xcom_pull\(\s*key\s*=(?![^)]*task_ids)")


def rewrite_context(rewrite: Rewrite, values: ContextValues) -> None:
    _templates(rewrite, values)
    supplied = _supplied(rewrite)
    _lookups(rewrite, values, supplied, _parameters(rewrite, values, supplied))
    if rewrite.target == 3:
        _attributes(rewrite)
    if values.neighbours_used:
        rewrite.notes.append(
            "next_* and prev_* dates now follow the data interval. In a run triggered by hand, Airflow 2 gave the "
            "logical date for both."
        )


@contextmanager
def _at(rewrite: Rewrite, node: Located) -> Iterator[None]:
    try:
        yield
    except CannotCarry as error:
        rewrite.refuse(node, str(error))


def _templates(rewrite: Rewrite, values: ContextValues) -> None:
    formatted = rewrite.nodes(ast.JoinedStr)
    inner = {part for node in formatted for part in ast.walk(node) if part is not node}
    prose = {each.value for each in rewrite.nodes(ast.Expr)}
    prose |= {each.value for each in rewrite.nodes(ast.keyword) if (each.arg or "").startswith("doc")}
    for node in (*formatted, *(each for each in rewrite.nodes(ast.Constant) if isinstance(each.value, str))):
        if node in inner or node in prose or "{" not in (source := rewrite.edits.source(node)):
            continue
        if isinstance(node, ast.JoinedStr) and "{{{{" not in source and "{{%" not in source:
            continue
        if _PULL_IN_TEMPLATE.search(source):
            rewrite.refuse(node, WHICH_TASK)
        with _at(rewrite, node):
            if (carried := values.template(source)) != source:
                rewrite.edits.replace(node, carried)


def _supplied(rewrite: Rewrite) -> dict[str, set[str]]:
    """For each task's function, by name, the arguments that the DAG passes it."""
    supplied: dict[str, set[str]] = {}
    for task in (task for dag in rewrite.converted for task in dag.tasks):
        if function := callable_of(task):
            supplied.setdefault(getattr(function, "__name__", ""), set()).update(supplied_arguments(task))
    return supplied


def _parameters(rewrite: Rewrite, values: ContextValues, supplied: dict[str, set[str]]) -> dict[Function, set[str]]:
    """`def load(execution_date)` becomes `def load(logical_date)`. Returns each function's new parameters."""
    result = {}
    for function in rewrite.functions:
        named = [*function.args.args, *function.args.kwonlyargs]
        result[function] = {each.arg for each in named}
        from_context = values.lost - supplied.get(function.name, values.lost)
        if lost := [each for each in named if each.arg in from_context]:
            with _at(rewrite, lost[0]):
                result[function] = _replace_parameters(rewrite, function, lost, values)
    return result


def _replace_parameters(rewrite: Rewrite, function: Function, lost: list[ast.arg], values: ContextValues) -> set[str]:
    """A value that the target lacks is worked out on the function's first line."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    taken = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    arguments, lines = copy.deepcopy(function.args), []
    for parameter in lost:
        if not any(node.id == parameter.arg for node in names):
            _drop(arguments, parameter.arg)
            continue
        source, steps = values.recipe(parameter.arg)
        if source in taken:
            _drop(arguments, parameter.arg)
        elif any(node.id == source for node in names):
            rewrite.refuse(
                parameter,
                f"{parameter.arg} is {source} in Airflow 3, a name that {function.name} has for something else.",
            )
        else:
            twin = next(each for each in (*arguments.args, *arguments.kwonlyargs) if each.arg == parameter.arg)
            twin.arg, twin.annotation = source, None if steps else twin.annotation
        if steps or source in taken or len(lost) > 1:
            lines.append(f"{parameter.arg} = {source}{steps}")
        else:
            for node in names:
                if node.id == parameter.arg:
                    rewrite.edits.replace(node, source)
        taken.add(source)
    rewrite.edits.replace_parameters(function, ast.unparse(arguments))
    first = function.body[bool(ast.get_docstring(function)) and len(function.body) > 1]
    if first.lineno == function.lineno:
        rewrite.edits.wrap(first, "".join(f"{line}; " for line in lines))
    else:
        rewrite.edits.insert_before(first, "".join(f"{rewrite.edits.indentation(first)}{line}\n" for line in lines))
    return {each.arg for each in (*arguments.args, *arguments.kwonlyargs)}


def _drop(arguments: ast.arguments, name: str) -> None:
    for at, each in enumerate(arguments.kwonlyargs):
        if each.arg == name:
            del arguments.kwonlyargs[at], arguments.kw_defaults[at]
    for at, each in enumerate(arguments.args):
        if each.arg == name:
            if (from_end := len(arguments.args) - at) <= len(arguments.defaults):
                del arguments.defaults[-from_end]
            del arguments.args[at]


def _lookups(
    rewrite: Rewrite, values: ContextValues, supplied: dict[str, set[str]], named: dict[Function, set[str]]
) -> None:
    """`context["next_ds"]` and `kwargs.get("next_ds")`."""
    holders = set(_CONTEXT_NAMES)
    for assignment in rewrite.nodes(ast.Assign):
        if _is_current_context(rewrite, assignment.value):
            holders |= {getattr(target, "id", "") for target in assignment.targets}
    for node, holder, key in _keyed(rewrite):
        if (name := key.value) not in values.lost:
            continue
        variable = getattr(holder, "id", "")
        function = _taking_keywords(rewrite, variable, node)
        if not (function or variable in holders or _is_current_context(rewrite, holder)):
            continue
        if function and name in supplied.get(function.name, ()):
            continue  # It is an argument of the user's own, by that name.
        with _at(rewrite, node):
            source, steps = values.recipe(str(name))
        # Inside an f-string's braces, only the key's kind of quote is sure to be allowed.
        quote = rewrite.edits.source(key)[-1]
        if function and source in named[function]:  # Then it is not among the other keywords.
            rewrite.edits.replace(node, source)
        else:
            rewrite.edits.replace(key, f"{quote}{source}{quote}")
        rewrite.edits.wrap(node, after=steps.replace("'", quote))


def _keyed(rewrite: Rewrite) -> Iterator[tuple[ast.expr, ast.expr, ast.Constant]]:
    for node in (*rewrite.nodes(ast.Subscript), *rewrite.nodes(ast.Call)):
        match node:
            case (
                ast.Subscript(value=holder, slice=ast.Constant() as key, ctx=ast.Load())
                | ast.Call(func=ast.Attribute(value=holder, attr="get"), args=[ast.Constant() as key, *_])
            ):
                yield node, holder, key


def _taking_keywords(rewrite: Rewrite, variable: str, node: ast.expr) -> Function | None:
    """The innermost function round a node that has `**variable`."""
    around = (each for each in rewrite.functions if each.lineno <= node.lineno <= (each.end_lineno or 0))
    taking = (each for each in around if each.args.kwarg and each.args.kwarg.arg == variable)
    return max(taking, key=lambda each: each.lineno, default=None)


def _is_current_context(rewrite: Rewrite, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and rewrite.path(node.func).endswith(".get_current_context")


def _attributes(rewrite: Rewrite) -> None:
    for node in rewrite.nodes(ast.Attribute):
        for owner, pattern in {"ti": _TASK_INSTANCE, "dag_run": _DAG_RUN}.items():
            if node.attr in ONLY_IN_2[owner] and pattern.search(rewrite.edits.source(node.value)):
                if (owner, node.attr) != ("dag_run", "execution_date"):
                    rewrite.refuse(node, lacking_in_3(owner, node.attr))
                rewrite.edits.rename_attribute(node, "logical_date")

"""Which tasks of a DAG may push an XCom, by reading their code."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from flownb import syntax_tree
from flownb.model.code_location import PACKAGE_FOLDER, is_installed
from flownb.model.tasks.given import callable_of
from flownb.model.tasks.mapping import operator_class_of
from flownb.model.tasks.xcom_arg import RETURN_KEY

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow


def pushers(dag: Workflow, key: str) -> list[BaseOperator]:
    """The tasks that may push `key`. All of them if none is seen to, yet a computed key or a provider's might be it."""
    may, is_seen = [], False
    for task in dag.tasks:
        try:
            nodes = [node for function in _functions(task) for node in syntax_tree.walk(_tree(function))]
        except (OSError, SyntaxError):
            return dag.tasks
        keys = set(_keys(task, nodes))
        is_seen |= key in keys
        if key in keys or None in keys:
            may.append(task)
    is_doubtful = may or any(hasattr(type(task), "provider") for task in dag.tasks)
    return dag.tasks if is_doubtful and not is_seen else may


def _keys(task: BaseOperator, nodes: list[ast.AST]) -> Iterator[Any]:
    """None stands for a key that is computed."""
    for call in nodes:
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "xcom_push":
            positional = call.args[1:] if ast.unparse(call.func) == "self.xcom_push" else call.args
            key = next((each.value for each in call.keywords if each.arg == "key"), next(iter(positional), None))
            yield key.value if isinstance(key, ast.Constant) else None
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    if task.do_xcom_push and task.task_type != "EmptyOperator" and (returned or not callable_of(task)):
        yield RETURN_KEY
    for value in returned if task.multiple_outputs else ():
        yield from (getattr(key, "value", None) for key in getattr(value, "keys", [None]))


def _functions(task: BaseOperator) -> set[FunctionType]:
    """The user's own functions that a task starts from, and those that they name."""
    kind = operator_class_of(task)
    waiting: list[Any] = [callable_of(task), *kind.__mro__]
    waiting += [value for name, value in vars(task).items() if name.endswith(("_callback", "_hook"))]
    found: set[FunctionType] = set()
    while waiting:
        item = waiting.pop()
        item = getattr(item, "func", item) if type(item).__name__ == "partial" else item
        if isinstance(item, type):
            waiting += [each for each in vars(item).values() if isinstance(each, FunctionType)]
        elif isinstance(item, FunctionType) and (item := inspect.unwrap(item)) not in found and _is_users(item):
            found.add(item)
            names = item.__code__.co_names
            named = [item.__globals__[name] for name in names if name in item.__globals__]
            waiting += named
            waiting += [
                vars(each)[name] for each in filter(inspect.ismodule, named) for name in names if name in vars(each)
            ]
    return found


def _is_users(function: Any) -> bool:
    file = function.__code__.co_filename if isinstance(function, FunctionType) else PACKAGE_FOLDER
    return not (is_installed(file) or file.startswith((PACKAGE_FOLDER, "<frozen", "<string")))


def _tree(function: FunctionType) -> ast.Module:
    source = inspect.getsource(function)
    tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    if function.__name__ == "<lambda>":  # Its source is the whole line, and its value is returned.
        tree.body.append(ast.Return(ast.Constant(...)))
    return tree

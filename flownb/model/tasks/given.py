"""What a task was given, whether it is mapped or not."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator


def argument_of(task: BaseOperator, name: str) -> Any:
    state = vars(task)
    return state.get(name, state.get("partial_kwargs", {}).get(name))


def callable_of(task: BaseOperator) -> Any:
    return argument_of(task, "python_callable")


def supplied_arguments(task: BaseOperator) -> set[str]:
    """The parameters of a task's function that the DAG gives values to, so that the context does not."""
    keywords, positional = argument_of(task, "op_kwargs"), argument_of(task, "op_args")
    expanded = getattr(vars(task).get("expansion"), "value", None)
    names = {name for given in (keywords, expanded) if isinstance(given, dict) for name in given}
    if isinstance(positional, list | tuple) and positional and inspect.isfunction(function := callable_of(task)):
        names.update(list(inspect.signature(function).parameters)[: len(positional)])
    return names

"""Where a task of a loaded file is written."""

from __future__ import annotations

import inspect
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from flownb.compat.loader import project_modules
from flownb.model.code_location import is_users_file
from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.tasks.given import callable_of
from flownb.model.tasks.operator import BaseOperator

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


def function_of(task: BaseOperator) -> tuple[str, int] | None:
    """The file and first line of its function, if it has one of the user's own."""
    function = callable_of(task)
    function = inspect.unwrap(getattr(function, "func", function)) if function else None
    if not inspect.isfunction(function) or not is_users_file(function.__code__.co_filename):
        return None
    return function.__code__.co_filename, function.__code__.co_firstlineno


def call_of(dag: Workflow, task_id: str) -> tuple[str, int]:
    """The file and line that make a task. No task keeps that, so its file is loaded again and watched."""
    places: list[tuple[str, int]] = []

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame.f_code is Graph.add_task.__code__:
            task = frame.f_locals["task"]
            if (task.dag_id, task.task_id) == (dag.dag_id, task_id) and (place := _making(frame)):
                places.append(place)

    profiler = sys.getprofile()
    with project_modules.lock:
        dag.refresh()
        project_modules.active().generation += 1
        sys.setprofile(watch)
        try:
            dag.refresh()
        finally:
            sys.setprofile(profiler)
    if not places:
        raise FlownbError(f"No line of the project makes {task_id}: it comes from an installed library.")
    return places[0]


def _making(start: FrameType) -> tuple[str, int] | None:
    """The innermost line of the user's that is not in an operator's own `__init__`."""
    frame: FrameType | None = start
    while frame and frame.f_code is not call_of.__code__:
        is_init = frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), BaseOperator)
        if is_users_file(frame.f_code.co_filename) and not is_init:
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return None

"""Whose outputs a task reads, as far as can be told without running it."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import references


def arguments_from(task: BaseOperator) -> set[tuple[str, str]]:
    """(task id, key) of each XCom that is one of its arguments, or that it is mapped over."""
    group = task.get_closest_mapped_task_group()
    expansions: list[Any] = [getattr(task, "expansion", None), group and group.expansion]
    mapped = [expansion.value for expansion in expansions if expansion]
    return {(source.task_id, key) for source, key in references([*vars(task).values(), *mapped])}


def mentions_a_pull(task: BaseOperator) -> bool:
    """Whether its own code or templates call `xcom_pull`. A pull inside a helper is not seen."""
    return any("xcom_pull" in word for word in _words(task))


def pulled_from(task: BaseOperator) -> set[str]:
    """The earlier tasks that it names beside an `xcom_pull`. If it names none, those directly before it."""
    if not mentions_a_pull(task):
        return set()
    words = set(_words(task))
    text, earlier = " ".join(words), task.get_flat_relative_ids(upstream=True)
    named = {name for name in earlier if name in words or f"'{name}'" in text or f'"{name}"' in text}
    return named or set(task.upstream_task_ids)


def _words(task: BaseOperator) -> Iterator[str]:
    """The text among its arguments, and the names and text in its functions."""
    kind = getattr(task, "operator_class", type(task))
    values = [*getattr(task, "partial_kwargs", vars(task)).values(), kind.execute]
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | tuple | dict):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, FunctionType):
            values.append(value.__code__)
        elif isinstance(value, CodeType):
            values += (value.co_names, value.co_consts)

"""What the inspector says of a task whatever its runs did, as plain data that can be stored."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from textwrap import dedent
from typing import NamedTuple

from flownb.model.tasks.operator import BaseOperator
from flownb.secrets.masking import mask_value
from flownb.source.task_cells.operator import CellTask
from flownb.views.results import values

_MAX_SOURCE = 20_000


class TaskDescription(NamedTuple):
    operator: str = ""
    #: Such as its retries and its pool, by label.
    settings: dict[str, str] = {}
    doc: str = ""
    #: Whether it is a provider's operator, whose arguments are checked only when it runs.
    is_unchecked: bool = False
    #: Its arguments by name, and under "" its code.
    source: dict[str, str] = {}


def describe(task: BaseOperator, read_source: Callable[[Callable[..., object]], str] | None) -> TaskDescription:
    """`read_source` is `source_text` or a cached form of it. With None the source is left out."""
    settings = {
        "Retries": task.retries,
        "Trigger rule": task.trigger_rule,
        "Pool": None if task.pool == "default_pool" else task.pool,
        "Timeout": task.execution_timeout,
    }
    doc = task.doc_md or task.doc or task.doc_rst or task.doc_yaml or task.doc_json
    return TaskDescription(
        task.operator_name,
        {label: str(value) for label, value in settings.items() if value is not None},
        values.clip(inspect.cleandoc(str(doc))) if doc else "",
        hasattr(getattr(task, "operator_class", task), "provider"),
        _source(task, read_source) if read_source else {},
    )


def _source(task: BaseOperator, read_source: Callable[[Callable[..., object]], str]) -> dict[str, str]:
    """The task's function; else its templates as they were written, and its class if that is the user's."""
    if isinstance(task, CellTask):
        return {"": values.clip(task.handover.source, _MAX_SOURCE)}
    kind = getattr(task, "operator_class", type(task))
    if hasattr(kind, "provider"):
        given = getattr(task, "partial_kwargs", None) or getattr(task, "given", {})
        return {name: _argument(name, value) for name, value in given.items()}
    arguments = {**getattr(task, "partial_kwargs", {}), **vars(task)}
    code = arguments.get("python_callable") or (None if kind.__module__.startswith("flownb.") else kind)
    names = [] if "python_callable" in arguments else [name for name in kind.template_fields if arguments.get(name)]
    parts = {name: _argument(name, arguments[name]) for name in names}
    if code is not None and (source := read_source(code)):
        parts[""] = source
    return parts


def _argument(name: str, value: object) -> str:
    value = mask_value(value, name)
    return values.clip(value) if isinstance(value, str) else values.as_text(value)


def source_text(code: Callable[..., object]) -> str:
    # A class that was defined in a cell has no file of its own, though its methods have.
    for candidate in filter(None, (code, getattr(code, "execute", None), getattr(code, "func", None))):
        with suppress(OSError, TypeError):
            return values.clip(dedent(inspect.getsource(candidate)), _MAX_SOURCE)
    return ""

"""Which systems a task would reach, for a dry run."""

import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from flownb.airflow_names.retired import successor
from flownb.model.runtime import Access
from flownb.model.tasks.operator import BaseOperator
from flownb.providers.proxies.operator import ProviderOperator
from flownb.secrets import connections


def connections_of(task: BaseOperator, access: Access) -> list[dict[str, Any]]:
    """A row for each connection that a task names: `conn_id`, `uses`, `host` and `status`.

    Pass the task prepared for execution, so that a provider's defaults and rendered ids are seen. For a Python task,
    it is the defined connections whose ids its function spells out.
    """
    return [_row(conn_id, access) for conn_id in dict.fromkeys([*_in_arguments(task), *_in_code(task, access)])]


def _row(conn_id: str, access: Access) -> dict[str, Any]:
    target = connections.redirected(conn_id, access)
    found = connections.describe(target)
    if found is None:
        return {"conn_id": conn_id, "uses": target, "host": None, "status": "not defined"}
    status = (
        "development"
        if not connections.is_protected(found, access)
        else "allowed"
        if target in access.allow
        else "protected"
    )
    return {"conn_id": conn_id, "uses": target, "host": found["address"], "status": status}


def _in_arguments(task: BaseOperator) -> Iterator[str]:
    state = vars(vars(task).get("_real", task))
    if isinstance(task, ProviderOperator):  # Its provider is not installed.
        state = {**task._defaults, **successor(*task.provider).arguments(state, task._defaults)}
    arguments = {**state, **state.get("partial_kwargs", {}), **(state.get("op_kwargs") or {})}
    return (value for name, value in arguments.items() if name.endswith("conn_id") and isinstance(value, str))


def _in_code(task: BaseOperator, access: Access) -> Iterator[str]:
    function = inspect.unwrap(vars(task).get("python_callable") or type(task).execute)
    codes = [getattr(function, "__code__", None)]
    known = {*connections.connection_ids(), *access.redirect}
    for code in codes:
        if code is not None:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            values = [*code.co_consts, *(function.__globals__.get(name) for name in code.co_names)]
            yield from (value for value in values if isinstance(value, str) and value in known)

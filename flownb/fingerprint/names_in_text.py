"""The globals that a function reads only through a text, as in `df.query("amount > @limit")`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from flownb.fingerprint import scratch_variables
from flownb.fingerprint.bytecode import QUERY_VARIABLE
from flownb.model.tasks.operator import BaseOperator

#: Functions that look up the caller's variables by their names in a text, as pandas's `query` and DuckDB's `sql` do.
READS_TEXT = frozenset({"query", "eval", "sql", "execute", "from_query"})
_LONGEST_SEARCHED = 20_000


def named_in(texts: Iterable[str], function: FunctionType) -> list[str]:
    """The globals that these texts may name: any after an `@`, and tables by their bare names."""
    namespace, code = function.__globals__, function.__code__
    found: set[str] = set()
    for text in texts:
        found.update(QUERY_VARIABLE.findall(text) if "@" in text else ())
        tables = re.findall(r"(?i)(?:\bfrom|\bjoin|,)\s+\"?(\w+)", text[:_LONGEST_SEARCHED])
        found.update(name for name in tables if hasattr(type(namespace.get(name)), "shape"))
    return sorted(name for name in found - {*code.co_varnames, *code.co_cellvars} if _is_own_global(namespace, name))


def _is_own_global(namespace: dict[str, Any], name: str) -> bool:
    return name in namespace and not scratch_variables.find(namespace, name)


def named_in_arguments(task: BaseOperator) -> Iterator[Any]:
    """The values of the globals that a task's text arguments name."""
    state = vars(task)
    function = state.get("python_callable")
    if type(function) is FunctionType and not READS_TEXT.isdisjoint(function.__code__.co_names):
        given = (*(state.get("op_args") or ()), *(state.get("op_kwargs") or {}).values())
        yield from map(function.__globals__.get, named_in([each for each in given if type(each) is str], function))

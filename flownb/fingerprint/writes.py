"""Which variables compiled code visibly changes in place.

The instructions of `ROWS[0]["n"] = 1` or `ROWS.append(x)` all start at the same place in the source as `ROWS`, which
tells whose item or method it is without following the stack. This is slow beside `bytecode.facts`, and rarely needed.
"""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_STORES = frozenset({"STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_ATTR"})
_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CHANGING_METHODS = frozenset(
    {
        "append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault", "pop", "popleft",
        "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate", "subtract", "move_to_end",
        "difference_update", "intersection_update", "symmetric_difference_update", "fill", "put", "resize",
        "partition", "isetitem", "insert_column", "replace_column", "drop_in_place", "fit", "partial_fit",
        "fit_transform", "__setitem__", "__delitem__",
    }
)  # fmt: skip
#: Functions and keywords with which a library changes what it is given.
_CHANGING_CALLS = frozenset(
    {
        "shuffle", "heappush", "heappop", "heapify", "heapreplace", "insort", "setitem", "delitem", "setattr",
        "copyto", "putmask", "place", "fill_diagonal", "inplace", "out", "copy",
    }
)  # fmt: skip
_READING_METHODS = frozenset({"get", "keys", "values", "items", "index", "count"})


class Writes(NamedTuple):
    #: Variables that it changes in place, with the attributes on the way: `config` and `ROWS` for `config.ROWS.pop()`.
    changed: frozenset[str]
    #: Variables that it does more with than to look items up, so that other code may get hold of them.
    passed_on: frozenset[str]
    #: Whether it changes anything at all in place, by whatever name.
    changes_anything: bool


@lru_cache(maxsize=512)
def writes(code: CodeType) -> Writes:
    """Of `code` and the functions inside it."""
    changed: set[str] = set()
    loaded: dict[tuple[object, object], str] = {}
    names_at: dict[tuple[object, object], set[str]] = {}
    only_read: set[tuple[object, object]] = set()
    anything = not _CHANGING_CALLS.isdisjoint(code.co_names) or any(
        isinstance(each, tuple) and not _CHANGING_CALLS.isdisjoint(map(str, each)) for each in code.co_consts
    )
    start: tuple[object, object] = (None, None)
    for step in dis.get_instructions(code):
        before, start = start, (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)
        if step.opname.startswith(_VARIABLES) and isinstance(step.argval, str):
            loaded[start] = step.argval
            names_at.setdefault(start, set()).add(step.argval)
        elif step.opname in _ATTRIBUTES:
            start = before  # An attribute on a line of its own is said to start there.
            names_at.setdefault(start, set()).add(step.argval)
        is_method = step.opname in _ATTRIBUTES
        is_augmented = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        if step.opname in _STORES or is_augmented or (is_method and step.argval in _CHANGING_METHODS):
            changed |= names_at.get(start, set())
            changed |= {step.argval} if step.opname.endswith("_ATTR") else set()
            anything = True
        elif step.opname == "BINARY_SUBSCR" or step.argrepr == "[]" or (is_method and step.argval in _READING_METHODS):
            only_read.add(start)
        elif step.opname in ("CONTAINS_OP", "GET_ITER"):
            only_read.add(before)
    passed_on = {name for place, name in loaded.items() if place not in only_read}
    for inner in (writes(each) for each in code.co_consts if isinstance(each, CodeType)):
        changed, passed_on = changed | inner.changed, passed_on | inner.passed_on
        anything |= inner.changes_anything
    return Writes(frozenset(changed), frozenset(passed_on), anything)

"""The functions that export copies into a DAG file for its task cells to call."""

from __future__ import annotations

import builtins
import inspect
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from flownb.source.literals import Writer
from flownb.store.xcom.cell_values import from_xcom, to_xcom


def close_figures() -> None:
    """End a cell as Jupyter does, so that the next one draws on a new figure."""
    import sys

    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


def watch(value: Any) -> Any:
    """A function that tells whether a value has been changed in place since."""
    import json
    import sys

    def described(other: Any) -> Any:
        if type(other).__name__ != "DataFrame":
            return repr(other)
        rows = sys.modules["pandas"].util.hash_pandas_object(other).to_numpy()
        return [hash(rows.tobytes()), repr(list(other.dtypes.items()))]

    before = json.dumps(to_xcom(value, False), default=described)
    return lambda: json.dumps(to_xcom(value, False), default=described) != before


def overlaps(changed: Any, other: Any, is_deep: Any) -> Any:
    """Whether a change to one value, or with `is_deep` to what it contains, may change the other."""

    def parts(value: Any, is_deep: Any) -> Any:
        found, todo = {}, [value]
        for each in todo:
            if isinstance(each, dict | list | set | tuple) or type(each).__name__ in ("ndarray", "DataFrame", "Series"):
                is_new, found[id(each)] = id(each) not in found, each
                if is_new and is_deep and isinstance(each, dict | list | tuple):
                    todo += each.values() if isinstance(each, dict) else each
        return {key: each for key, each in found.items() if not isinstance(each, tuple)}

    def buffers(values: Any) -> Any:
        arrays = (each for each in values if type(each).__name__ == "ndarray" and each.flags.writeable)
        return {id(each if each.base is None else each.base) for each in arrays}

    ours, theirs = parts(changed, is_deep), parts(other, True)
    return bool(ours.keys() & theirs.keys() or buffers(ours.values()) & buffers(theirs.values()))


def holds_twice(value: Any) -> Any:
    """Whether something that can be changed in place is twice in a value. Stored, it would become two."""
    seen, todo = set(), [value]
    for each in todo:
        if isinstance(each, dict | list | set) or type(each).__name__ in ("ndarray", "DataFrame", "Series"):
            if id(each) in seen:
                return True
            seen.add(id(each))
        if isinstance(each, dict | list | tuple):
            todo += each.values() if isinstance(each, dict) else each
    return False


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (to_xcom, from_xcom, watch, overlaps, holds_twice, close_figures)
}


class Helpers:
    """Names the helpers that one file uses. `notebook_names` are bound at its top level."""

    def __init__(self, writer: Writer, notebook_names: set[str]) -> None:
        self._writer = writer
        self._hidden_builtins = sorted(notebook_names & vars(builtins).keys())
        self._names: dict[str, str] = {}

    def avoid(self, variables: Iterable[str]) -> None:
        """A task's variable would hide a helper of the same name."""
        self._writer.taken.update(_FUNCTIONS.keys() & variables)

    def name(self, helper: str) -> str:
        if helper == "deepcopy":
            return self._writer.name("copy.deepcopy")
        if helper == "watch":
            self.name("to_xcom")
        if helper not in self._names:
            self._names[helper] = self._writer.fresh(helper, f"{helper}_")
        return self._names[helper]

    def sources(self) -> list[str]:
        """The definition of each helper whose name was asked for."""
        return [self._source(helper) for helper in _FUNCTIONS if helper in self._names]

    def _source(self, helper: str) -> str:
        source = re.sub(
            rf"\b({'|'.join(self._names)})\b", lambda found: self._names[found[1]], _without_annotations(helper)
        )
        if hidden := [name for name in self._hidden_builtins if re.search(rf"\b{name}\b", source)]:
            head, end, rest = source.partition('"""\n')  # Below the docstring.
            source = f"{head}{end}    from builtins import {', '.join(hidden)}\n{rest}"
        return source


@cache
def _without_annotations(helper: str) -> str:
    return re.sub(r": Any| -> Any", "", inspect.getsource(_FUNCTIONS[helper]).replace(": Any = ", "="))

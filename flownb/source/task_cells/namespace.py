"""The globals that a task cell runs with in a kernel: only the names that the exported file would give it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from opcode import opmap
from types import FunctionType, ModuleType
from typing import Any

from flownb.fingerprint.bytecode import facts
from flownb.model.params import NOTSET
from flownb.source.text_names import LOOKUP_CALLS

_SEES_GLOBALS = LOOKUP_CALLS | {"_getframe", "currentframe", "stack"}


def reached(
    namespace: dict[str, Any], names: Iterable[str], value_of: Callable[[str], Any]
) -> tuple[dict[str, Any], list[str]]:
    """The values of these names and of the globals of the notebook's functions among them, and which are functions."""
    found: dict[str, Any] = {name: namespace[name] for name in ("__name__", "__builtins__") if name in namespace}
    functions, todo = [], list(names)
    for name in todo:
        if name not in found and (value := value_of(name)) is not NOTSET:
            found[name] = value
            if type(value) is FunctionType and value.__globals__ is namespace:
                functions.append(name)
                todo += facts(value.__code__).globals
    return found, functions


def with_globals(function: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    copy = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(copy, function)
    vars(copy).clear()
    vars(copy).update(vars(function))
    return copy


@contextmanager
def restricted(function: FunctionType, in_text: dict[str, Any], needs_module: bool) -> Iterator[FunctionType]:
    """A copy of a task cell's function, in whose globals `eval` or a library finds nothing that analysis has missed.

    `needs_module` makes those globals a module for the time being, so that pickle can find the task's functions there.
    """
    notebook = function.__globals__
    found, helpers = reached(notebook, facts(function.__code__).globals, lambda name: notebook.get(name, NOTSET))
    own = in_text | found
    if needs_module:
        module = ModuleType(f"flownb_task_{id(own):x}")
        vars(module).update(own, __name__=module.__name__)
        own, sys.modules[module.__name__] = vars(module), module
    if any(map(_uses_its_globals, (found[name] for name in helpers))):
        for name in helpers:
            own[name] = with_globals(found[name], own)
            own[name].__module__ = own.get("__name__")
    try:
        yield with_globals(function, own)
    finally:
        if needs_module:
            del sys.modules[module.__name__]


def _uses_its_globals(helper: FunctionType) -> bool:
    """Whether it may look a name up among them, or set one."""
    code = helper.__code__
    return not _SEES_GLOBALS.isdisjoint(facts(code).names) or opmap["STORE_GLOBAL"] in code.co_code[::2]

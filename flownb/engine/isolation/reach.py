"""The user's functions that a task can call, and the variables outside them that they name."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from flownb.fingerprint.bytecode import Facts, cell_value, facts
from flownb.fingerprint.modules import library_version
from flownb.fingerprint.plain_data import Kind, attributes, is_plain, kind_of
from flownb.fingerprint.writes import writes
from flownb.store.xcom.cell_values import is_conversion

_CACHED = type(functools.cache(int))
#: A longer container is not searched for functions and paths.
_MOST_ITEMS = 100


class Assignment(NamedTuple):
    """A variable or an attribute that some code assigns."""

    #: A namespace, a closure's cell, a module, a class or a function.
    owner: dict[str, Any] | CellType | ModuleType | type | FunctionType
    name: str
    by: CodeType


class Reach:
    """Follows functions through their globals, closures, defaults and imports, and classes through their methods."""

    __slots__ = ("_names", "_owners", "_seen", "assignments", "cached", "data", "functions", "has_client", "texts")

    def __init__(self, roots: Iterable[Any]) -> None:
        self.functions: list[tuple[FunctionType, Facts]] = []
        #: The plain data that they name and could change in place, each with its name.
        self.data: list[tuple[str, Any]] = []
        self.assignments: list[Assignment] = []
        #: The texts and paths among the values, each with its name.
        self.texts: list[tuple[str, str]] = []
        #: The code of functions whose results are cached, so that they won't do their work a second time.
        self.cached: list[CodeType] = []
        #: Whether they name an object of the user's own that keeps a state, such as a fake client.
        self.has_client = False
        self._owners: list[ModuleType | type] = []
        self._seen: set[int] = set()
        self._names: set[str] = set()
        for root in roots:
            self._visit("", root, False)
        if self._owners or any(code.assigned_attributes for _, code in self.functions):
            self._follow_attributes()

    def mentions(self, names: frozenset[str]) -> bool:
        return not names.isdisjoint(self._names)

    def changes(self, name: str) -> bool:
        """Whether its code visibly assigns something of this name, or changes it in place."""
        return any(name in code.assigned or name in writes(each.__code__).changed for each, code in self.functions)

    def _visit(self, name: str, value: Any, is_watched: bool) -> None:
        """`is_watched` is false for what is only searched for code and paths."""
        cls = type(value)
        kind = kind_of(cls)
        if kind is Kind.CONSTANT:
            if cls is str or isinstance(value, PurePath):
                self.texts.append((name, str(value)))
            return
        if is_watched and kind is not Kind.CODE and is_plain(value):
            self.data.append((name, value))
        if (key := id(value)) in self._seen:
            return
        self._seen.add(key)
        if cls is FunctionType:
            self._function(value)
        elif issubclass(cls, type | ModuleType):
            self._owners.append(value)
            if issubclass(cls, type):
                self._class(value)
        else:
            for part in self._parts(value, cls, kind):
                is_held = cls in (MethodType, functools.partial) and (is_watched or kind_of(type(part)) is Kind.RECORD)
                self._visit(name or (value.__name__ if cls is MethodType else ""), part, is_held)

    def _parts(self, value: Any, cls: type, kind: Kind) -> Iterable[Any]:
        if kind in (Kind.FROZEN, Kind.COLLECTION, Kind.MAPPING):
            return () if len(value) > _MOST_ITEMS else list(value.values() if kind is Kind.MAPPING else value)
        if cls is MethodType:
            return value.__func__, value.__self__
        if cls is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if cls is staticmethod or cls is classmethod:
            return (value.__func__,)
        if cls is property:
            return value.fget, value.fset
        if cls is _CACHED and type(value.__wrapped__) is FunctionType:
            self.cached.append(value.__wrapped__.__code__)
            return (value.__wrapped__,)
        if library_version(cls.__module__) is None:
            self.has_client |= not is_plain(value)
            return cls, *(attributes(value).values() if kind is Kind.RECORD else ())
        # A `@task` function that another task calls through `.function`, or a library's decorator.
        return (vars(value).get("__wrapped__"),) if callable(value) and hasattr(value, "__dict__") else ()

    def _function(self, function: FunctionType) -> None:
        namespace = function.__globals__
        if library_version(namespace.get("__name__")) is not None:
            held = (function.__dict__.get("__wrapped__"), *map(cell_value, function.__closure__ or ()))
            for each in held:
                if type(each) is FunctionType:
                    self._visit("", each, False)
            return
        if function.__doc__ and is_conversion(function.__name__, function.__doc__):
            return
        code = facts(function.__code__)
        self.functions.append((function, code))
        self._names |= code.names
        for name in code.globals:
            if name in namespace:
                self._visit(name, namespace[name], not name.startswith("__"))
        cells = self._closure(function, code) if function.__closure__ else ()
        for name in code.assigned:
            if name not in cells and name not in code.free:
                self.assignments.append(Assignment(namespace, name, function.__code__))
        if "globals" in code.globals:
            names = (name for name in {*namespace, *code.texts} if name.isidentifier() and not name.startswith("_"))
            self.assignments += [Assignment(namespace, name, function.__code__) for name in names]
        if function.__defaults__ or function.__kwdefaults__ or function.__dict__:
            self._held_by(function)
        for name in code.imports:
            self._visit("", sys.modules.get(_absolute(name, namespace)), False)

    def _closure(self, function: FunctionType, code: Facts) -> tuple[str, ...]:
        # The local variables of a test are how it watches its tasks, as a mock is.
        is_watched = not _is_test(function)
        names = function.__code__.co_freevars
        for name, cell in zip(names, function.__closure__ or (), strict=True):
            self._visit(name, cell_value(cell), is_watched)
            if is_watched and name in code.assigned:
                self.assignments.append(Assignment(cell, name, function.__code__))
        return names

    def _held_by(self, function: FunctionType) -> None:
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            self._visit(name, value, not _is_test(function))
        if function.__dict__:
            self._visit(function.__name__, function.__dict__, not _is_test(function))

    def _class(self, cls: type) -> None:
        for base in cls.__mro__:
            if library_version(base.__module__) is None:
                is_watched = kind_of(base) is not Kind.OTHER or hasattr(base, "execute")
                for name, value in list(vars(base).items()):
                    if not name.startswith(("__", "_abc_")) or type(value) is FunctionType:
                        self._visit(name, value, is_watched and "<locals>" not in base.__qualname__)

    def _follow_attributes(self) -> None:
        """Of a module, only the attributes that some function mentions count. Those may lead to more functions."""
        done: set[tuple[int, str]] = set()
        count = -1
        while count != len(done):
            count = len(done)
            mentioned = frozenset[str]().union(*(code.names for _, code in self.functions))
            assigns = any(code.assigned_attributes for _, code in self.functions)
            for owner in [each for each in self._owners if isinstance(each, ModuleType)]:
                is_own, members = library_version(owner.__name__) is None, vars(owner)
                for name in members.keys() & mentioned if is_own or assigns else ():
                    is_owner = isinstance(members[name], type | ModuleType)
                    if (is_own or is_owner) and (id(owner), name) not in done:
                        done.add((id(owner), name))
                        self._visit(name, members[name], not name.startswith("__"))
        owners = [*self._owners, *(function for function, _ in self.functions if not _is_test(function))]
        for function, code in self.functions:
            for name in code.assigned_attributes:
                self.assignments += [Assignment(owner, name, function.__code__) for owner in owners]


def _is_test(function: FunctionType) -> bool:
    return "@pytest_ar" in function.__globals__


def _absolute(name: str, namespace: dict[str, Any]) -> str:
    from importlib.util import resolve_name

    try:
        return resolve_name(name, namespace.get("__package__"))
    except ImportError:
        return ""

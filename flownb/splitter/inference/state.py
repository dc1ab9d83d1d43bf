"""The variables at one point of a notebook, and which of them share an object."""

from __future__ import annotations

import builtins
from dataclasses import replace

from flownb.splitter.inference.values import SCALAR, UNKNOWN, UNSHARED, Facts, Kind, Scope, Value, container, either


class State:
    def __init__(self) -> None:
        self.globals: Scope = {"display": Value(Kind.IMPORTED, "IPython.display.display")}
        #: Those of the functions being followed, innermost last.
        self.scopes: tuple[Scope, ...] = ()
        #: Those of the functions that called them.
        self.callers: tuple[Scope, ...] = ()
        #: The modules of `import *`, in order.
        self.star_modules: list[str] = []
        self.section = 0
        self.facts = Facts()
        self._own_object: dict[str, str] = {}

    def look_up(self, name: str) -> Value:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        if name in self.globals:
            self.facts.reads.add(name)
            return self.globals[name]
        if hasattr(builtins, name):
            return Value(Kind.IMPORTED, f"builtins.{name}")
        return Value(Kind.IMPORTED, f"{self.star_modules[0]}.{name}") if len(self.star_modules) == 1 else UNKNOWN

    def bind(self, name: str, value: Value, place: str, scope: Scope | None = None) -> Value:
        """`place` tells this assignment from others. The variable gets an object of its own, and shares the rest."""
        scope = scope if scope is not None else (self.scopes[-1] if self.scopes else self.globals)
        if value.kind not in (Kind.SCALAR, Kind.IMPORTED):
            own = f"{name}@{place}"
            shared = {key: min(since, self.section) for key, since in value.objects.items()}
            value = replace(value, objects={own: UNSHARED} | shared)
            if scope is self.globals:
                self._own_object[name] = own
        scope[name] = value
        return value

    def change(self, target: Value, added: Value = SCALAR) -> None:
        """Note that `target` is changed in place, and so is every variable that shares an object with it."""
        for scope in (self.globals, *self.callers, *self.scopes):
            for name, value in scope.items():
                if not (common := value.objects.keys() & target.objects.keys()):
                    continue
                if scope is self.globals:
                    since = self._shared_since(name, value, target, common)
                    self.facts.changes[name] = min(since, self.facts.changes.get(name, since))
                if added.kind is not Kind.SCALAR:
                    scope[name] = self._holding(value, added)

    def _shared_since(self, name: str, value: Value, target: Value, common: set[str]) -> int:
        """The section from which the variable and the target must be in one process to be the same object."""
        if value is target:
            return UNSHARED
        if (own := self._own_object.get(name)) in common and value.nested_since is None:
            return target.objects[own]
        return min(min(value.objects[key], target.objects[key]) for key in common)

    def _holding(self, value: Value, added: Value) -> Value:
        if value.origin == "pandas" and added.kind <= Kind.HOLDER:
            return value  # A frame copies what it is given.
        shared = {key: min(since, self.section) for key, since in added.objects.items()}
        return either([value, container([replace(added, objects=shared)], self.section)])

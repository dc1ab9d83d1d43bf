"""The tracer's first layer: scopes, and noting what is read, bound, changed and handed on."""

from __future__ import annotations

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from flownb.airflow_names import authoring
from flownb.source.ipython_syntax import MAGIC
from flownb.source.scopes import analyse
from flownb.source.tracer import known_names as words
from flownb.source.tracer.known_calls import is_in_memory
from flownb.source.tracer.values import (
    DATA,
    NONE,
    RESULT,
    Action,
    Definition,
    Does,
    Effects,
    Kind,
    Scope,
    Value,
    either,
)


class NameTracer(ABC):
    def __init__(self) -> None:
        self.top = self.scope = Scope()
        self.effects = Effects()
        self._watched = {self.top}  # The scopes whose names are reported.
        self._free: dict[Definition, frozenset[str]] = {}
        self._locals: dict[Definition, set[str]] = {}
        self._held: dict[str, Value] = {}  # For each object, what has been put inside it.
        self._joined: dict[str, frozenset[str]] = {}  # The DAGs that a task joined after it was made.
        self._current: ast.AST | None = None
        self._objects = 0  # How many the current statement has made.
        self._defaults: dict[Definition, dict[str, Value]] = {}
        self._inside = NONE  # The DAGs of the enclosing `with` blocks.
        self._returned: list[list[Value]] = []  # One list for each call under way.
        self._definitions = self._runs = 0  # How often something has added to a DAG, and run one.
        self._path: list[ast.stmt] = []  # The statements under way.
        self._markable: int | None = None  # How many of them are outside any helper, once a helper is entered.
        self._through = NONE  # The modules and the objects whose functions are under way.
        self._written: list[str] = []  # Each name, object and DAG that the current statement has given a value.
        self._constants: set[str] = set()  # The objects that can't be changed: numbers and texts.
        self._clients: dict[str, str] = {}  # The origin of each object whose calls may reach the world.
        self._module_of: dict[Scope | str, str] = {}  # For the scope and the objects of a project's module, its name.
        self._importing: list[str] = []  # The project's modules that are being read.

    @abstractmethod
    def _block(self, statements: Iterable[ast.stmt]) -> None: ...

    @abstractmethod
    def _evaluate(self, node: ast.expr | None, called: bool = False) -> Value: ...

    @abstractmethod
    def _imported(self, name: str) -> Value: ...

    def free_names(self, node: Definition) -> frozenset[str]:
        """The names that a function's or a class's body takes from outside."""
        if node not in self._free:
            if isinstance(node, ast.ClassDef):
                self._free[node] = frozenset(analyse([node]).reads)
            else:
                body = analyse([node.body] if isinstance(node, ast.Lambda) else node.body)
                local = (body.bound - body.declared_global) | {each.arg for each in parameters(node.args)}
                self._free[node], self._locals[node] = frozenset(body.reads - local), local
        return self._free[node]

    def local_names(self, node: Definition) -> set[str]:
        self.free_names(node)
        return self._locals[node]

    def reach(self, value: Value) -> frozenset[str]:
        """The objects whose changes would show in a value."""
        found = set(value.parts | value.contents)
        waiting = list(found)
        while waiting:
            if inside := self._held.get(waiting.pop(), DATA).contents - found:
                found |= inside
                waiting += inside
        return frozenset(found)

    def _identified(self, value: Value, name: str) -> Value:
        if value.parts:
            return value
        if value.kind is Kind.MODULE or words.is_library(value):  # Importing it again gives the same one.
            return value._replace(parts=frozenset([f"{value.origin.partition('.')[0]}#0"]))
        self._objects += 1
        self._held[key := f"{name}#{id(self._current)}.{self._objects}"] = Value(contents=value.contents)
        if value.is_client and not value.boxed:
            self._clients[key] = value.origin
        elif value.text is not None and value.kind is Kind.DATA:
            self._constants.add(key)
        if self._importing:
            self._module_of[key] = self._importing[-1]
        return value._replace(parts=frozenset([key]))

    def _bind(self, name: str, value: Value) -> None:
        scope = self.scope.holder(name) if name in self.scope.shared else self.scope
        scope.names[name] = self._identified(value, name)
        if scope in self._watched:
            (self.effects.changes if self._returned else self.effects.binds).add(name)
            self._written.append(name)
        elif scope in self._module_of and scope is not self.scope:  # `global`, in a module's function.
            self._set_up(self._module_of[scope], name)

    def _look_up(self, name: str) -> Value:
        scope = self.scope.holder(name)
        value = scope.names.get(name)
        if scope in self._watched and name not in self.effects.binds:
            self.effects.reads.add(name)
        if value is None:
            if hasattr(builtins, name) or name in (MAGIC, "get_ipython"):
                return Value(Kind.IMPORTED, f"builtins.{name}")
            value = either(self._attribute(self._imported(module), name) for module in scope.stars)
        self._runs += value.kind is Kind.RESULT
        self.effects.may_read |= (reached := self.reach(value))
        value = value._replace(contents=reached - value.parts)
        if value.kind is Kind.PIECE and not value.dags:
            return value._replace(dags=NONE.union(*(self._joined.get(key, NONE) for key in reached)))
        return self._with_held(value) if value.boxed or value.kind <= Kind.IMPORTED else value

    def _with_held(self, value: Value) -> Value:
        """A container takes the kind of the functions, DAGs, tasks and clients that have been put in it."""
        inside = (self._held.get(key, DATA) for key in value.parts)
        held = [each for each in inside if each.kind >= Kind.FUNCTION or (each.is_client and value.boxed)]
        return either([value, *held])._replace(boxed=True) if held else value

    def _attribute(self, value: Value, name: str) -> Value:
        path = f"{value.origin}.{name}"[:200]
        match value.kind:
            case Kind.MODULE if value.scope:
                member = value.scope.names.get(name) or self._imported(path)
                self.effects.may_read |= self.reach(member)
                return member
            case Kind.IMPORTED | Kind.TASK_DECORATOR | Kind.DAG_DECORATOR if not value.boxed:
                return words.recognised(value._replace(origin=path, text=None))
            case Kind.PIECE if name in authoring.PLAIN_ATTRIBUTES:
                return DATA
            case Kind.PIECE if name == "runs":
                self._runs += 1
                return RESULT
            case Kind.TASK_FACTORY | Kind.DAG_FACTORY if name in words.UNDERLYING:
                return Value(Kind.FUNCTION, node=value.node, scope=value.scope)
            case Kind.CLASS | Kind.INSTANCE if value.scope and not value.boxed:
                member = value.scope.names.get(name) or self._inherited(value, path)
                member = member._replace(parts=member.parts | value.parts, contents=member.contents | value.contents)
                return self._with_held(member) if member.boxed and member.kind is Kind.DATA else member
        inside = Value(parts=value.parts | value.contents, contents=value.contents)
        return value._replace(text=None) if value.kind >= Kind.PIECE else inside

    def _inherited(self, owner: Value, path: str) -> Value:
        """A member that its class, which is in sight, doesn't define."""
        return Value(Kind.IMPORTED, path, is_client=not is_in_memory(path)) if owner.origin else DATA

    def _note(self, does: Does, origin: str, node: ast.expr | None = None, **details: Any) -> None:
        """Record an action of the statement that is under way."""
        if path := tuple(self._path):
            line = path[: self._markable][-1]
            self.effects.actions.append(
                Action(does, origin, node or path[-1], path, line, through=self._through, **details)
            )

    def _set_up(self, origin: str, key: str | None = None) -> None:
        """A library or a module is changed. What a module does to itself as it is imported is no change."""
        if origin not in self._importing:
            self.effects.settings.append((origin, key))
            self._note(Does.SETS_UP, origin, texts=(key,))

    def _hold(self, value: Value) -> None:
        """A task, or code that isn't in sight, keeps a reference to it, so changes made further down matter too."""
        if value.text is None:
            self.effects.reads_later |= value.parts | value.contents

    def _change(self, target: Value, value: Value = DATA, key: str | None = None) -> None:
        """`target` is changed in place, and may hold `value` from now on."""
        if target.origin == "builtins.globals()":
            self._touch(value.dags)
        elif words.is_shared_state(target):
            self._set_up(target.origin, key)
            if target.origin.startswith(("os.", "sys.")) or "plotting" in f"{target.origin}.{key}":
                return  # Not every use of these libraries depends on it.
        else:
            for module in sorted({self._module_of[key] for key in target.parts if key in self._module_of}):
                self._set_up(module)
        self.effects.changes |= target.parts
        self._written += target.parts
        if target.kind is Kind.PIECE and not target.boxed:
            self._touch(target.dags | value.dags)
        for key in target.parts:
            self._held[key] = either([self._held.get(key, DATA), value.box()])

    def _escape(self, value: Value, now: bool = False) -> None:
        """A function is handed on. It will read its free names later, or perhaps `now`."""
        seen, waiting = set(), [value]
        while waiting:
            value = waiting.pop()
            if value.node and (around := value.surroundings) and value.node not in seen:
                seen.add(value.node)
                self._hold(either(self._defaults.get(value.node, {}).values()))
                for name in self.free_names(value.node):
                    holder = around.holder(name)
                    if holder is self.top:
                        (self.effects.may_read if now else self.effects.reads_later).add(name)
                    if now or holder is not self.top:
                        waiting.append(used := holder.names.get(name, DATA))
                        (self.effects.may_read if now else self.effects.reads_later).update(self.reach(used))

    def _wire(self, values: list[Value]) -> Value:
        joined = either(values)
        dags = joined.dags or self._inside
        self._touch(dags)
        # A task that has no DAG yet joins one through its edges.
        for key in (key for each in values if not each.dags or each.boxed for key in each.parts | each.contents):
            self._joined[key] = dags
            self.effects.changes.add(key)
        return Value(Kind.PIECE, dags=dags, parts=values[-1].parts)

    def _touch(self, dags: frozenset[str]) -> None:
        self.effects.touches |= dags
        self._written += dags
        self._definitions += bool(dags)


def parameters(given: ast.arguments) -> list[ast.arg]:
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]

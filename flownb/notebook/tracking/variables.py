"""Which cells have built on a notebook variable that has changed since, and so would define something else now."""

from __future__ import annotations

from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

from flownb.fingerprint.bytecode import facts
from flownb.fingerprint.scratch_variables import own_value
from flownb.fingerprint.values import small_digest
from flownb.model.graph import Graph
from flownb.model.params import NOTSET
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator
from flownb.notebook.cell import Cell
from flownb.source.scopes import Names

_MOST_ITEMS = 2000


class Dependencies:
    """A *token* stands for a value: equal tokens would give the same DAG."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        #: Who bound each name last, and its token then.
        self._bound: dict[str, tuple[Cell, Any]] = {}
        self._givers: dict[str, set[Cell]] = {}
        self._readers: dict[str, set[Cell]] = {}
        #: Every cell that is outdated is among these.
        self._suspects: set[Cell] = set()

    def record(self, cell: Cell, names: Names, before: dict[str, int]) -> bool:
        """Note what a cell that has just run took and gave. Says whether any of that is new."""
        read = names.immediate | (_read_by_calls(names.called, self.namespace) - names.assigned)
        took = {name: self._bound[name] for name in read if name in self._bound and name in before}
        for name in took.keys() & names.assigned:
            # A variable that a loop carries round only seems to be read from the cell's own last run.
            if took[name][0] is cell and not any(giver.order < cell.order for giver in self._givers[name]):
                del took[name]
        gave: dict[str, Any] = {}
        history = hash((cell.source, repr(sorted((name, hash(source[1])) for name, source in took.items()))))
        for name in (names.assigned | took.keys()) & self.namespace.keys():
            value = self.namespace[name]
            token = _token(value) if name in names.assigned or type(value) in (list, dict, set) else None
            if name in names.assigned or (name in names.changed and not _is_described_alone(value)):
                gave[name] = history if token is None else token
            elif token is not None and token != took[name][1]:
                gave[name] = token
        changed = (gave, took) != (cell.gave, cell.took)
        self._forget(cell)
        cell.took, cell.gave = took, gave
        for name, token in gave.items():
            self._bound[name] = cell, token
            self._givers.setdefault(name, set()).add(cell)
            self._suspects |= self._readers.get(name, set())
        for name in took:
            self._readers.setdefault(name, set()).add(cell)
        self._suspects.add(cell)
        return changed

    def _forget(self, cell: Cell) -> None:
        for name in cell.gave:
            self._givers[name].discard(cell)
            self._suspects |= self._readers.get(name, set())
        for name in cell.took:
            self._readers[name].discard(cell)

    def record_failure(self, cell: Cell, before: dict[str, int]) -> None:
        """A cell failed after it had bound names."""
        for name, value in list(self.namespace.items()):
            if name in self._bound and before.get(name) != id(value):
                self._bound[name] = cell, _token(value)

    def suspect(self, cells: Collection[Cell]) -> None:
        self._suspects.update(cells)

    @property
    def has_suspects(self) -> bool:
        self._suspects = set(filter(self._reason, self._suspects))
        return bool(self._suspects)

    def names(self) -> Collection[str]:
        return self._bound.keys()

    def givers(self, name: str) -> Collection[Cell]:
        return self._givers.get(name, ())

    def orphans(self) -> dict[str, Cell]:
        """The variables that no cell gives any more, each with the cell that did."""
        unmade = (name for name, givers in self._givers.items() if not givers)
        return {name: self._bound[name][0] for name in unmade if own_value(self.namespace, name) is not NOTSET}

    def overwritten(self) -> dict[str, Cell]:
        """The variables that don't hold what Run All would leave in them, each with the cell that would give that."""
        found = {}
        for name, givers in self._givers.items():
            binder, token = self._bound[name]
            if len(givers) > (binder in givers) and (last := max(givers, key=_order)).gave[name] != token:
                found[name] = last
        return {name: cell for name, cell in found.items() if cell.id and self._bound[name][0].id}

    def outdated(self, defining: Collection[Cell]) -> dict[Cell, str]:
        """The cells to run again, with the reasons, among those that define and those that they build on."""
        reasons = {cell: reason for cell in self._suspects if (reason := self._reason(cell))}
        self._suspects = {cell for cell in reasons if cell.id or cell in defining}
        todo = list(defining) if reasons else []
        seen = set(todo)
        for cell in todo:
            for name, (provider, _) in cell.took.items():
                if (giver := self._giver(name, cell, provider)) and giver not in seen:
                    seen.add(giver)
                    todo.append(giver)
        return {cell: reason for cell, reason in reasons.items() if cell in seen}

    def _reason(self, cell: Cell) -> str | None:
        for name, (provider, token) in sorted(cell.took.items()):
            giver = self._giver(name, cell, provider)
            if giver is None:
                return f"no cell above it defines {name} any more"
            if giver.gave[name] != token:
                return f"{name} has changed"
        return None

    def with_providers(self, outdated: dict[Cell, str]) -> dict[Cell, str]:
        """Add the cells that must run first, because a variable of theirs has been overwritten since."""
        found = dict(outdated)
        todo = list(found)
        for cell in todo:
            for name, (provider, _) in cell.took.items():
                giver = self._giver(name, cell, provider)
                if giver and giver not in found and self._bound[name][1] != giver.gave[name]:
                    found[giver] = f"its {name} has been overwritten"
                    todo.append(giver)
        return found

    def _giver(self, name: str, cell: Cell, provider: Cell) -> Cell | None:
        """The cell whose value Run All would give it. One with no known place may be above it."""
        givers = self._givers[name]
        if not cell.id and self._bound[name][0] in givers and callable(self.namespace.get(name)):
            return self._bound[name][0]  # Without ids, defining a function again is how it is edited.
        earlier = [giver for giver in givers if giver.order < cell.order]
        if earlier:
            return max(earlier, key=lambda giver: giver.order)
        if cell.place and all(giver.place for giver in givers):
            return None
        return (
            provider if provider in givers and provider is not cell else min(givers - {cell}, key=_order, default=None)
        )


def _order(cell: Cell) -> int:
    return cell.order


def _read_by_calls(called: set[str], namespace: dict[str, Any]) -> set[str]:
    """The globals of the notebook's functions that a cell calls. Calling a `@task` runs none of its code."""
    found: set[str] = set()
    todo = list(called)
    while todo:
        function = namespace.get(todo.pop())
        while type(function) is FunctionType and function.__globals__ is not namespace:
            function = getattr(function, "__wrapped__", None)
        if type(function) is FunctionType:
            new = _own_globals(function) - found
            found |= new
            todo += new
    return found


def _own_globals(function: FunctionType) -> set[str]:
    """Without those of the functions inside it, which are mostly the tasks of a `@dag`."""
    return facts(function.__code__).globals.keys() & set(function.__code__.co_names)


def _is_described_alone(value: Any) -> bool:
    return isinstance(value, ModuleType | Graph | BaseOperator | TaskGroup)


def _token(value: Any) -> bytes | None:
    """None for a value that is large or of an unknown kind."""
    return small_digest(value, _MOST_ITEMS)

"""Any value as plain data that is equal whenever the value is, in this process or the next."""

from __future__ import annotations

import copyreg
from functools import cached_property
from hashlib import sha256
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.group import TaskGroup
from flownb.model.operator import BaseOperator
from flownb.model.xcom_arg import PlainXComArg

PLAIN = frozenset({str, int, float, bool, bytes, complex, type(None)})
_CODE = (type, ModuleType)
_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Unrunnable(FlownbError):
    """What a task would use here is not what it would use on Airflow, so it is refused."""


class Incomparable(Exception):
    """A value keeps its state to itself, as a connection or an open file does."""


class Description:
    """Describes values. Functions, classes and modules are only listed in `code`, for the caller to follow."""

    __slots__ = ("_seen", "code")

    def __init__(self) -> None:
        self.code: list[Any] = []
        # Holding each value keeps its id from being given to another.
        self._seen: dict[int, tuple[int, Any]] = {}

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return value
        if kind is PlainXComArg:
            return ("output", value.task_id, value.key)
        if kind is FunctionType or issubclass(kind, _CODE):
            self.code.append(value)
            return ("code", len(self.code))
        if kind is tuple or kind is list:
            if PLAIN.issuperset(map(type, value)):
                return (kind is list, value)
            if kind is tuple:
                return (False, [self.of(item) for item in value])
        elif kind is dict and PLAIN.issuperset(map(type, value.values())) and PLAIN.issuperset(map(type, value)):
            return value
        if id(value) in self._seen:
            return ("again", self._seen[id(value)][0])
        self._seen[id(value)] = len(self._seen), value
        if kind is list:
            return (True, [self.of(item) for item in value])
        if kind is dict or kind is MappingProxyType:
            return ("dict", [(self.of(key), self.of(item)) for key, item in value.items()])
        return self._object(value, kind)

    def _object(self, value: Any, kind: type) -> Any:
        if kind is set or kind is frozenset:
            plain = PLAIN.issuperset(map(type, value))
            return value if plain else ("set", [self.of(item) for item in sorted(value, key=repr)])
        if issubclass(kind, BaseOperator | TaskGroup):
            return ("node", value.node_id)
        if issubclass(kind, Graph):
            return ("dag", value.dag_id)
        if kind is property:
            return self.of((value.fget, value.fset, value.fdel))
        if kind is staticmethod or kind is classmethod or kind is cached_property:
            return (kind.__name__, self.of(value.func if kind is cached_property else value.__func__))
        if kind is MemberDescriptorType or kind is GetSetDescriptorType:
            return ("slot", value.__name__)
        if kind in _VIEWS:
            return ("view", self.of(list(value)))
        if kind is memoryview or kind is bytearray:
            return ("buffer", bytes(value))
        if kind.__name__ == "PickleBuffer":
            return ("buffer", sha256(value.raw()).digest())
        if kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas"):
            # Column by column, since merely reading a frame can rearrange its blocks.
            return self.of(
                ("frame", value.columns, value.index, value.attrs, [each.array for _, each in value.items()])
            )
        return self._reduced(value, kind)

    def _reduced(self, value: Any, kind: type) -> Any:
        """What pickle would rebuild it from. Protocol 5 lends an array's memory rather than copy it."""
        try:
            reducer = copyreg.dispatch_table.get(kind)
            parts: Any = reducer(value) if reducer else value.__reduce_ex__(5)
        except Exception as error:
            raise Incomparable(f"a {kind.__name__}") from error
        if isinstance(parts, str):
            return ("named", getattr(value, "__module__", None), parts, self.of(getattr(value, "__wrapped__", None)))
        items = [each and list(each) for each in parts[3:5]]
        return ("object", self.of(parts[0]), self.of(parts[1]), self.of(parts[2:3]), self.of(items))

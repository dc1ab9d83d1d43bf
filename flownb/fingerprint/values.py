"""The one answer to "is this value the same?": any value as plain data that is equal whenever the value is.

`Description` walks a value. `data_digest` and `small_digest` are its two short forms, and `fingerprint.task` goes on
from it into the code that a value holds.
"""

from __future__ import annotations

import copyreg
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from pathlib import PurePath
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from flownb.fingerprint.bytecode import digest, facts
from flownb.fingerprint.modules import library_version
from flownb.model.errors import FlownbError
from flownb.model.graph import Graph
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import PlainXComArg

PLAIN = frozenset({str, int, float, bool, bytes, complex, type(None)})
_LONG = 200
_CODE = (type, ModuleType)
_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Unrunnable(FlownbError):
    """What a task would use here is not what it would use on Airflow, so it is refused."""


class Incomparable(Exception):
    """A value keeps its state to itself, as a connection or an open file does."""


class NoBearing:
    """Base class for an operator's attribute that says nothing about its result, and so is left out of fingerprints."""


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
        if (kind is list or kind is dict) and len(value) > _LONG and (whole := _at_once(value)):
            return whole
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
        if issubclass(kind, NoBearing):
            return ("no bearing",)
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
            import xxhash  # An array may be gigabytes, and this reads it as fast as memory can be read.

            return ("buffer", xxhash.xxh3_128_digest(value.raw()))
        if kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas"):
            # Column by column, since merely reading a frame can rearrange its blocks.
            return self.of(
                ("frame", value.columns, value.index, value.attrs, [each.array for _, each in value.items()])
            )
        if kind.__name__ == "DataFrame" and kind.__module__.startswith("polars"):
            # Its pickle shows how it is split into chunks, which varies with the threads that made it.
            return ("polars", str(value.schema), value.hash_rows().to_list() if value.width else [])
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


def _at_once(long: Any) -> Any:
    """Describe a long list or dict at C's speed, if it holds only built-in data or only dates. Else None."""
    with suppress(ValueError):
        return ("long", digest(long))
    kinds = set(map(type, long)) if type(long) is list else {object}
    if kinds == {date}:
        return ("dates", digest(list(map(date.toordinal, long))))
    if all(kind in PLAIN or kind.__module__ in ("datetime", "decimal", "uuid") for kind in kinds):
        return ("shown", digest(repr(long)))
    return None


def data_digest(value: Any) -> bytes | None:
    """Equal for equal data, in this process or the next. None if the value keeps its state to itself.

    Functions, classes and modules inside the value count by their names alone.
    """
    description = Description()
    try:
        return digest((description.of(value), [each.__name__ for each in description.code]))
    except (Incomparable, RecursionError):
        return None


def small_digest(value: Any, most_items: int) -> bytes | None:
    """A digest that is quick enough to take after every cell, and holds within this process.

    A function counts by its own code, not by its globals. None for a value that is large or of an unknown kind.
    """
    try:
        return digest(_SmallDescription(most_items).of(value))
    except (Incomparable, RecursionError, ValueError):  # The last: a closure's variable is not bound yet.
        return None


class _SmallDescription(Description):
    __slots__ = ("_items_left",)

    def __init__(self, most_items: int) -> None:
        super().__init__()
        self._items_left = most_items

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType or kind is type:
            return self._code(value, kind)
        is_container = kind in (list, tuple, dict, set, frozenset)
        self._items_left -= 1 + len(value) if is_container else 1
        if self._items_left < 0:
            raise Incomparable("a large value")
        if kind is str or kind is bytes:
            return (kind is str, hash(value))
        if is_container or kind in PLAIN:
            return super().of(value)
        if kind is PlainXComArg or issubclass(kind, BaseOperator):
            return ((value.operator if kind is PlainXComArg else value).dag_id, super().of(value))
        if issubclass(kind, Graph):
            return super().of(value)
        if issubclass(kind, date | timedelta | PurePath | range):
            return ("shown", repr(value))
        return self._code(value, kind)

    def _code(self, value: Any, kind: type) -> Any:
        if issubclass(kind, ModuleType):
            return ("module", value.__name__)
        if kind is FunctionType:
            is_own = library_version(value.__module__) is None
            held = value.__defaults__, value.__kwdefaults__, [cell.cell_contents for cell in value.__closure__ or ()]
            return (value.__qualname__, facts(value.__code__).digest, is_own and any(held) and self.of(held))
        if issubclass(kind, type) and library_version(value.__module__) is not None:
            return (value.__module__, value.__qualname__)
        if str(kind.__module__).startswith("flownb.") and callable(value):
            return [(name, self.of(each)) for name, each in vars(value).items() if not name.startswith("__")]
        raise Incomparable(f"a {kind.__name__}")

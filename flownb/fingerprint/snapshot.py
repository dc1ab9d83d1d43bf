"""Plain data as it is at one moment: to see that it was changed in place, to put it back, or to copy it.

Plain data is numbers, text and dates; lists, dicts, sets and their relatives; arrays and DataFrames; and records, such
as dataclasses. Anything else is taken for a client, a cache or a mock, and is not looked into.
"""

from __future__ import annotations

import copy
import dataclasses
import pickle
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, time, timedelta, tzinfo
from enum import Enum, auto
from functools import lru_cache
from itertools import chain, islice
from logging import Logger
from numbers import Number
from operator import is_, methodcaller
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from flownb.fingerprint.modules import library_version
from flownb.model.operator import BaseOperator
from flownb.model.params import literal

_VALUES = methodcaller("values")
_CONSTANTS = (str, bytes, Number, type(None), date, time, timedelta, tzinfo, PurePath, Enum, range, re.Pattern)
#: A class of the user's with such a name is there to keep a state of its own.
_STATEFUL_NAME = re.compile(r"Client|Cache|Connection|Session|Hook|Mock|Fake|Stub|Spy")


class Kind(Enum):
    CONSTANT = auto()
    #: Functions, classes, modules and loggers.
    CODE = auto()
    #: It can't change, but its items can.
    FROZEN = auto()
    COLLECTION = auto()
    MAPPING = auto()
    RECORD = auto()
    ARRAY = auto()
    PANDAS = auto()
    POLARS = auto()
    #: A random generator of numpy's.
    GENERATOR = auto()
    OTHER = auto()


def _kind_of(cls: type) -> Kind:
    package, name = str(cls.__module__).partition(".")[0], cls.__name__
    if issubclass(cls, _CONSTANTS) or (package, name) in (("uuid", "UUID"), ("pandas", "NAType")):
        return Kind.CONSTANT
    if issubclass(cls, FunctionType | BuiltinFunctionType | type | ModuleType | Logger):
        return Kind.CODE
    if issubclass(cls, tuple | frozenset):
        return Kind.FROZEN
    if issubclass(cls, list | set | deque | bytearray):
        return Kind.COLLECTION
    if issubclass(cls, dict):
        is_ordinary = package in ("builtins", "collections") or library_version(cls.__module__) is None
        return Kind.MAPPING if is_ordinary and not _STATEFUL_NAME.search(name) else Kind.OTHER
    if package == "numpy" and name in ("Generator", "RandomState"):
        return Kind.GENERATOR
    if package == "numpy" and hasattr(cls, "dtype") and name != "memmap":
        return Kind.ARRAY if hasattr(cls, "__setitem__") else Kind.CONSTANT
    if name in ("DataFrame", "Series", "GeoDataFrame") and package in ("pandas", "geopandas", "polars"):
        return Kind.POLARS if package == "polars" else Kind.PANDAS
    return Kind.RECORD if _is_record(cls, package) else Kind.OTHER


kind_of: Callable[[type], Kind] = lru_cache(maxsize=2048)(_kind_of)


def _is_record(cls: type, package: str) -> bool:
    if cls in (SimpleNamespace, literal) or (package, cls.__name__) == ("argparse", "Namespace"):
        return True
    if package == "sklearn":
        return hasattr(cls, "get_params")
    is_own = library_version(cls.__module__) is None and not _STATEFUL_NAME.search(cls.__name__)
    bases = {base.__module__.partition(".")[0] for base in cls.__mro__ if library_version(base.__module__) is not None}
    is_simple = bases <= {"builtins", "abc", "typing", "pydantic", "sklearn"} and not issubclass(cls, BaseException)
    return is_own and is_simple and not issubclass(cls, BaseOperator)


def attributes(record: Any) -> dict[str, Any]:
    """Those of an instance, in its slots too."""
    found = dict(getattr(record, "__dict__", ()))
    for cls in type(record).__mro__:
        slots = vars(cls).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(record, name):
                found[name] = getattr(record, name)
    return found


def is_plain(value: Any) -> bool:
    """Whether it is data or code. An object that holds a client is a client, unless it is a dataclass."""
    kind = kind_of(type(value))
    if kind is Kind.RECORD and not (dataclasses.is_dataclass(value) or hasattr(value, "get_params")):
        return all(kind_of(type(each)) is not Kind.OTHER for each in attributes(value).values())
    return kind is not Kind.OTHER


class TooLarge(Exception):
    """A value has more items than a snapshot was allowed."""


class Snapshot:
    """Holds the items of every container in a value, in one flat list, so that a comparison runs at C's speed.

    >>> rows = [{"id": 1}]
    >>> before = Snapshot(rows)
    >>> rows[0]["id"] = 2
    >>> before.changed(), before.restore(), rows
    (True, None, [{'id': 1}])
    """

    def __init__(self, value: Any, most_items: int = sys.maxsize) -> None:
        #: The functions and classes in it, and the objects that were not looked into.
        self.others: list[Any] = []
        self._collections: list[Any] = []
        self._mappings: list[Any] = []
        self._parts: list[_Record | _Generator | _Array | _Pandas | _Polars] = []
        self._items_left = most_items
        seen: set[int] = set()
        level = [value]
        while level:
            level = [item for kind, group in _by_kind(level) for item in self._take(kind, group, seen)]
        self._containers = self._collections + self._mappings
        self._lengths = list(map(len, self._containers))
        self._items = list(self._current_items())

    def _take(self, kind: Kind, group: list[Any], seen: set[int]) -> Iterable[Any]:
        """Note values of one kind, and give their items."""
        by_id = dict(zip(map(id, group), group, strict=True))
        group = [by_id[key] for key in by_id.keys() - seen] if not seen.isdisjoint(by_id) else list(by_id.values())
        seen.update(by_id)
        if kind is Kind.GENERATOR:
            self._parts += [_Generator(each) for each in group if _is_seeded(each)]
            return ()
        if kind in (Kind.CODE, Kind.OTHER, Kind.RECORD):
            records = [_Record(each) for each in group if kind is Kind.RECORD and is_plain(each)]
            self.others += [each for each in group if kind is not Kind.RECORD or not is_plain(each)]
            self.others += {type(each.value) for each in records}
            self._parts += records
            return chain.from_iterable(each.before.values() for each in records)
        self._items_left -= sum(each.size for each in group) if kind is Kind.ARRAY else sum(map(len, group))
        if self._items_left < 0:
            raise TooLarge
        if kind in _TABLES:
            parts = [_TABLES[kind](each) for each in group]
            self._parts += parts
            return chain.from_iterable(each.objects() for each in parts)
        if kind is Kind.MAPPING:
            self._mappings += group
            return chain.from_iterable(map(_VALUES, group))
        if kind is Kind.COLLECTION:
            self._collections += group
        return chain.from_iterable(group)

    def _current_items(self) -> Iterator[Any]:
        return chain(chain.from_iterable(self._containers), chain.from_iterable(map(_VALUES, self._mappings)))

    def changed(self) -> bool:
        if list(map(len, self._containers)) != self._lengths:
            return True
        is_same = all(map(is_, self._current_items(), self._items)) or all(
            map(_same, list(self._current_items()), self._items)
        )
        return not is_same or any(part.changed() for part in self._parts)

    def gained_client(self) -> bool:
        """Whether it now holds something new that is not plain data, as a dict of open connections does."""
        known = set(map(id, self.others))
        now = Snapshot([self._containers, [part.value for part in self._parts if type(part) is _Record]])
        return any(id(each) not in known and not is_plain(each) for each in now.others)

    def restore(self) -> None:
        """Put every container back as it was, in place."""
        items = iter(self._items)
        contents = [list(islice(items, length)) for length in self._lengths]
        for collection, before in zip(self._collections, contents, strict=False):
            if not _all_same(collection, before):
                collection.clear()
                collection.update(before) if isinstance(collection, set) else collection.extend(before)
        for mapping, keys in zip(self._mappings, contents[len(self._collections) :], strict=True):
            values = list(islice(items, len(keys)))
            if not (_all_same(mapping, keys) and _all_same(mapping.values(), values)):
                mapping.clear()
                for key, value in zip(keys, values, strict=True):
                    mapping[key] = value
        for part in self._parts:
            if part.changed():
                part.restore()


def _by_kind(values: list[Any]) -> Iterator[tuple[Kind, list[Any]]]:
    classes = set(map(type, values))
    for cls in classes:
        if (kind := kind_of(cls)) is not Kind.CONSTANT:
            yield kind, values if len(classes) == 1 else [value for value in values if type(value) is cls]


def _same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and type(one) in (str, int, float, bytes) and one == other)


def _all_same(now: Any, before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


class _Record:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, attributes(value)

    def changed(self) -> bool:
        now = attributes(self.value)
        return now.keys() != self.before.keys() or not all(_same(now[name], old) for name, old in self.before.items())

    def restore(self) -> None:
        for name in attributes(self.value).keys() - self.before.keys():
            object.__delattr__(self.value, name)
        _set_attributes(self.value, self.before)


def _set_attributes(record: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if name in getattr(record, "__dict__", ()):
            vars(record)[name] = value
        else:
            object.__setattr__(record, name, value)


def _bits_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or generator._bit_generator


def _is_seeded(generator: Any) -> bool:
    """Every process would start it alike. One that the system seeded, with 128 bits, must go on giving new numbers."""
    entropy = getattr(getattr(_bits_of(generator), "_seed_seq", None), "entropy", 0)
    return not isinstance(entropy, int) or entropy < 2**64


class _Generator:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, self._state(value)

    @staticmethod
    def _state(value: Any) -> bytes:
        return pickle.dumps(value.get_state(legacy=False) if hasattr(value, "get_state") else _bits_of(value).state)

    def changed(self) -> bool:
        return self._state(self.value) != self.before

    def restore(self) -> None:
        if hasattr(self.value, "set_state"):
            self.value.set_state(pickle.loads(self.before))
        else:
            _bits_of(self.value).state = pickle.loads(self.before)


class _Array:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, value.copy()

    def objects(self) -> list[Any]:
        return list(self.before.flat) if self.before.dtype == object else []

    def changed(self) -> bool:
        return bool(self.value.shape != self.before.shape or self.value.tobytes() != self.before.tobytes())

    def restore(self) -> None:
        if self.value.shape != self.before.shape:
            self.value.resize(self.before.shape, refcheck=False)
        if self.value.flags.writeable:
            self.value[...] = self.before


class _Pandas:
    """While a shallow copy exists, pandas 3 writes to new memory, so a column that hasn't moved needs no reading."""

    def __init__(self, value: Any) -> None:
        self.value, self.before = value, _pandas_copy(value)

    def objects(self) -> Iterable[Any]:
        return chain.from_iterable(column.to_list() for column in _columns(self.before) if column.dtype == object)

    def changed(self) -> bool:
        now, before = self.value, self.before
        if not all(new.identical(old) for new, old in zip(now.axes, before.axes, strict=True)):
            return True
        if now.attrs.keys() != before.attrs.keys() or (now.ndim == 1 and now.name != before.name):
            return True
        columns = zip(_columns(before), _columns(now), strict=True)
        return not all(_same_memory(old, new) or old.equals(new) for old, new in columns)

    def restore(self) -> None:
        self.value._update_inplace(_pandas_copy(self.before))  # What pandas itself does for `inplace=True`.
        self.value.attrs = self.before.attrs
        if self.value.ndim == 1:
            self.value.name = self.before.name


def _pandas_copy(table: Any) -> Any:
    copies_on_write = int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3
    return table.copy(deep=not copies_on_write)


def _columns(table: Any) -> list[Any]:
    return [table] if table.ndim == 1 else [column for _, column in table.items()]


def _same_memory(one: Any, other: Any) -> bool:
    if (arrow := getattr(one.array, "_pa_array", None)) is not None:
        return arrow is getattr(other.array, "_pa_array", None)
    place = getattr(one.values, "__array_interface__", None)
    return (
        place is not None and place == getattr(other.values, "__array_interface__", None) and one.dtype == other.dtype
    )


class _Polars:
    def __init__(self, value: Any) -> None:
        self.value, self.before = value, value.clone()

    def objects(self) -> list[Any]:
        return []

    def changed(self) -> bool:
        return not self.value.equals(self.before)

    def restore(self) -> None:
        vars(self.value).update(vars(self.before.clone()))


_TABLES: dict[Kind, type[_Array | _Pandas | _Polars]] = {
    Kind.ARRAY: _Array,
    Kind.PANDAS: _Pandas,
    Kind.POLARS: _Polars,
}
_SHARED = frozenset({Kind.CONSTANT, Kind.CODE, Kind.OTHER})


def private_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A deep copy of the plain data in a value. Clients and mocks in it are shared.

    >>> rows = [[1]]
    >>> private_copy(rows)[0].append(2), rows
    (None, [[1]])
    """
    kind = kind_of(type(value))
    if kind in _SHARED or (kind is Kind.RECORD and not is_plain(value)):
        return value
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if kind is Kind.FROZEN:
        if isinstance(value, frozenset) or _all_shared(value):
            return value
        items = [private_copy(item, copies) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if kind is Kind.GENERATOR:
        return copies.setdefault(id(value), copy.deepcopy(value) if _is_seeded(value) else value)
    if kind in _TABLES:
        return copies.setdefault(id(value), _copy_table(value, kind, copies))
    other = copies[id(value)] = copy.copy(value)
    if kind is Kind.RECORD:
        _set_attributes(other, {name: private_copy(item, copies) for name, item in attributes(value).items()})
    elif not (isinstance(value, set) or _all_shared(value.values() if kind is Kind.MAPPING else value)):
        for key, item in value.items() if kind is Kind.MAPPING else enumerate(value):
            other[key] = private_copy(item, copies)
    return other


def _all_shared(items: Iterable[Any]) -> bool:
    return _SHARED.issuperset(map(kind_of, set(map(type, items))))


def _copy_table(table: Any, kind: Kind, copies: dict[int, Any]) -> Any:
    if kind is Kind.POLARS:
        return table.clone()
    if kind is Kind.ARRAY:
        return copy.deepcopy(table) if table.dtype == object and not _all_shared(table.flat) else table.copy("K")
    other = _pandas_copy(table)
    for position, column in enumerate(_columns(table)):
        if column.dtype == object and not _all_shared(column.to_list()):
            copied = column.map(lambda item: private_copy(item, copies)).astype(object)
            if table.ndim == 1:
                return copied
            other.isetitem(position, copied)
    return other

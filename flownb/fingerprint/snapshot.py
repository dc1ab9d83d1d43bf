"""Plain data as it is at one moment: to see that it was changed in place, to put it back, or to copy it."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import is_, methodcaller
from typing import Any

from flownb.fingerprint.arrays import (
    TABLES,
    ArraySnapshot,
    GeneratorSnapshot,
    PandasSnapshot,
    PolarsSnapshot,
    columns,
    is_seeded,
    pandas_copy,
)
from flownb.fingerprint.plain_data import Kind, attributes, is_plain, kind_of

#: As good as `id`, which is slow once there is an audit hook.
_IDENTITY = object.__hash__
_VALUES = methodcaller("values")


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
        self._parts: list[_Record | GeneratorSnapshot | ArraySnapshot | PandasSnapshot | PolarsSnapshot] = []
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
        by_id = dict(zip(map(_IDENTITY, group), group, strict=True))
        group = [by_id[key] for key in by_id.keys() - seen] if not seen.isdisjoint(by_id) else list(by_id.values())
        seen.update(by_id)
        if kind is Kind.GENERATOR:
            self._parts += [GeneratorSnapshot(each) for each in group if is_seeded(each)]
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
        if kind in TABLES:
            parts = [TABLES[kind](each) for each in group]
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
        return copies.setdefault(id(value), copy.deepcopy(value) if is_seeded(value) else value)
    if kind in TABLES:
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
    other = pandas_copy(table)
    for position, column in enumerate(columns(table)):
        if column.dtype == object and not _all_shared(column.to_list()):
            copied = column.map(lambda item: private_copy(item, copies)).astype(object)
            if table.ndim == 1:
                return copied
            other.isetitem(position, copied)
    return other

"""What each task cell leaves for those below it, kept so that one cell can be linked again without the others.

A `Table` is a dict that answers as of one cell: it has what that cell and those above it wrote. `Tables` notes which
keys each cell read and wrote. If a cell is linked again and leaves other values, only the cells below it that read
those keys need to be linked again too.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Hashable, Iterable, Iterator
from operator import itemgetter
from typing import Any, Generic, TypeVar

V = TypeVar("V")
#: The key in a table that has only one value.
ONLY = "(only)"
_INDEX = itemgetter(0)
#: With a key, it stands for all the values that the key has had.
_EVER = "(ever)"


class Tables:
    """All the tables of one DAG. A cell reads and writes them between `begin` and `end`."""

    def __init__(self) -> None:
        #: The index of the cell that is being linked, and what it has read and written so far.
        self.index = 0
        self.read: set[Hashable] = set()
        self.written: list[tuple[Table[Any], Hashable]] = []
        #: By key and table, the values that the next cell was linked with and would no longer find.
        self.outdated: dict[Hashable, dict[Table[Any], Any]] = {}
        self._uses: dict[int, tuple[set[Hashable], list[tuple[Table[Any], Hashable]]]] = {}
        self._taken_back: list[tuple[Table[Any], Hashable]] = []

    def begin(self, index: int) -> None:
        self.index, self.read, self.written = index, set(), []
        _, self._taken_back = self._uses.get(index, (None, []))
        self._uses[index] = self.read, self.written
        for table, key in dict.fromkeys(self._taken_back):
            self.outdated.setdefault(key, {})[table] = table.get(key)
            table.take_back(key)

    def note_write(self, table: Table[Any], key: Hashable, was: Any) -> None:
        self.written.append((table, key))
        if self.index + 1 < len(self._uses):
            self.outdated.setdefault(key, {}).setdefault(table, was)

    def end(self) -> None:
        if self.index + 1 == len(self._uses):
            self.outdated.clear()
            return
        for table, key in {*self._taken_back, *self.written}:
            if table.get(key) != self.outdated[key][table]:
                self.outdated[key, _EVER] = {}
            elif len(self.outdated[key]) > 1:
                del self.outdated[key][table]
            else:
                del self.outdated[key]

    def is_outdated(self, index: int) -> bool:
        """Whether the next cell has read something that is no longer so."""
        return not self.outdated.keys().isdisjoint(self._uses[index][0])


class Table(Generic[V]):
    """A key that is missing has the value `empty`. A value must never be changed in place."""

    def __init__(self, tables: Tables, empty: V) -> None:
        self._tables, self._empty = tables, empty
        #: For each key, the indexes of the cells that wrote it, in order, with the values.
        self._history: dict[Hashable, list[tuple[int, V]]] = {}

    def get(self, key: Hashable = ONLY) -> V:
        tables = self._tables
        tables.read.add(key)
        if not (history := self._history.get(key)):
            return self._empty
        if history[-1][0] <= tables.index:
            return history[-1][1]
        count = bisect_right(history, tables.index, key=_INDEX)
        return history[count - 1][1] if count else self._empty

    def so_far(self, key: Hashable) -> Iterator[V]:
        """Each value that the key has had, the latest first."""
        self._tables.read.add((key, _EVER))
        history = self._history.get(key, [])
        return (history[each][1] for each in reversed(range(bisect_right(history, self._tables.index, key=_INDEX))))

    def set(self, key: Hashable, value: V) -> None:
        if value != (was := self.get(key)):
            self._tables.note_write(self, key, was)
            self._history.setdefault(key, []).insert(self.take_back(key), (self._tables.index, value))

    def setdefault(self, key: Hashable, value: V) -> V:
        """Set a key that is missing. Gives the value that it has then."""
        if self.get(key) == self._empty:
            self.set(key, value)
        return self.get(key)

    def clear(self, keys: Collection[Hashable]) -> None:
        self._tables.read.update(keys)
        for key in self._history.keys() & keys if self._history else ():
            self.set(key, self._empty)

    def take_back(self, key: Hashable) -> int:
        """Forget what the present cell wrote. Gives the place of that in the key's history."""
        history, index = self._history.get(key, []), self._tables.index
        place = bisect_right(history, index - 1, key=_INDEX)
        if place < len(history) and history[place][0] == index:
            del history[place]
        return place


class Relation:
    """Ordered pairs of variables, which can be looked up from either side."""

    def __init__(self, tables: Tables) -> None:
        self.seconds = Table[frozenset[str]](tables, frozenset())
        self.firsts = Table[frozenset[str]](tables, frozenset())

    def put(self, first: str, seconds: Iterable[str]) -> None:
        """These are now all the pairs that start with `first`."""
        old, new = self.seconds.get(first), frozenset(seconds)
        self.seconds.set(first, new)
        for second in old ^ new:
            self.firsts.set(second, self.firsts.get(second) ^ {first})

    def add(self, first: str, second: str) -> None:
        self.put(first, self.seconds.get(first) | {second})

    def drop(self, names: Iterable[str]) -> None:
        """Take out each pair that has one of these."""
        for name in names:
            if self.seconds.get(name):
                self.put(name, ())
            for first in self.firsts.get(name):
                self.put(first, self.seconds.get(first) - {name})

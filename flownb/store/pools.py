"""Pools, and the slots that running tasks hold in them and under other limits.

A slot is a lock on one byte of a shared file. So a limit holds across all the kernels that use a store, and the system
frees the slots of a process however it ends.
"""

from __future__ import annotations

import fcntl
import os
import threading
import weakref
from typing import NamedTuple

from flownb.model.errors import FlownbError, suggest
from flownb.store.database import Store
from flownb.store.files import open_private

DEFAULT = "default_pool"
#: As on Airflow, a pool of this size has no limit.
UNLIMITED = -1
MAX_SLOTS = 1_000_000


class Pool(NamedTuple):
    name: str
    slots: int
    description: str = ""


def pools(store: Store) -> dict[str, Pool]:
    """Those that were set, by name."""
    return {row[0]: Pool(*row) for row in store.sql("SELECT name, slots, description FROM pools ORDER BY name")}


def set_pool(store: Store, pool: Pool) -> None:
    if not pool.name.strip():
        raise FlownbError("A pool needs a name.")
    if not UNLIMITED <= pool.slots <= MAX_SLOTS:
        raise FlownbError(f"A pool has 0 to {MAX_SLOTS:,} slots, or -1 for no limit, not {pool.slots:,}.")
    store.sql("INSERT OR REPLACE INTO pools VALUES (?, ?, ?)", pool)


def delete_pool(store: Store, name: str) -> None:
    if name not in (known := pools(store)):
        raise FlownbError(f"There is no pool {name!r}.{suggest(name, known)}")
    store.sql("DELETE FROM pools WHERE name = ?", (name,))


class Slots:
    """This process's share of a store's slots. Get it with `slots_of`: closing a second one would drop every lock."""

    def __init__(self, store: Store) -> None:
        self._file = open_private(store.home / "slots.lock", store.home)
        weakref.finalize(self, os.close, self._file)
        self._held: set[int] = set()  # The system does not keep one process's threads from each other.
        self._lock = threading.Lock()

    def take(self, limit: str, size: int, count: int, into: list[int]) -> bool:
        """Add `count` of a limit's `size` slots to `into`. False if there were fewer, which are added all the same."""
        import hashlib

        first = int.from_bytes(hashlib.blake2b(limit.encode(), digest_size=5).digest()) << 20
        with self._lock:
            for slot in range(first, first + min(size, MAX_SLOTS)):
                if slot in self._held:
                    continue
                try:
                    fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, slot)
                except (BlockingIOError, PermissionError):
                    continue
                into.append(slot)
                self._held.add(slot)
                if not (count := count - 1):
                    return True
        return False

    def give_back(self, slots: list[int]) -> None:
        with self._lock:
            while slots:
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, slots[-1])
                self._held.discard(slots.pop())


#: One for each store, since closing a second descriptor of its lock file would free every slot of this process.
_slots: weakref.WeakKeyDictionary[Store, Slots] = weakref.WeakKeyDictionary()
_opening = threading.Lock()


def slots_of(store: Store) -> Slots:
    with _opening:
        if store not in _slots:
            _slots[store] = Slots(store)
        return _slots[store]

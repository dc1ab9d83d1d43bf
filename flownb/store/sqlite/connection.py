"""The connection to a store's database: opening it, bringing it to the present format, and writing safely."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flownb import project
from flownb.model.errors import FlownbError
from flownb.store import files
from flownb.store.sqlite import disks, schema
from flownb.store.sqlite.run_lock import Owner

FILE = "flownb.db"
_BUSY_SECONDS = 60


class StoreError(FlownbError):
    """The store can't be read or written."""


class StoreFull(StoreError):
    """A write failed, as it does on a full disk."""


class Connection:
    """Threads may share one, and processes each have their own.

    A commit reaches the operating system before the call returns, so it outlives a killed process. The disk is
    synced only at checkpoints, so a power cut may lose the last commits, but never the store. On a network disk
    every commit is synced.
    """

    def __init__(self, home: Path) -> None:
        self.home = home
        self._lock = threading.RLock()
        is_shared = disks.is_shared(home)
        try:
            self._db = sqlite3.connect(
                home / FILE, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._db.close)
            # The file is empty so far if it is new, and SQLite gives its mode to the two that it adds beside it.
            for name in (FILE, f"{FILE}-wal", f"{FILE}-shm", "files"):
                files.set_mode(home / name, project.permissions(home))
            self.owner = Owner(home / "owners.lock")
            self._prepare(is_shared)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from None
        files.keep_reserve(home)
        self._identity = (os.getpid(), os.stat(home / FILE).st_ino)

    def _prepare(self, is_shared: bool) -> None:
        if is_shared:
            self._use_rollback_journal()
        version = self._version()
        if not version:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # The file can then shrink without room for a copy.
            if not is_shared:
                self._db.execute("PRAGMA synchronous = OFF")  # There is nothing to lose yet, and a sync is slow.
                self._use_write_ahead_log()
        if version != schema.VERSION:
            with self.transaction():
                self._create_or_migrate()
        self._db.execute(f"PRAGMA synchronous = {'FULL' if is_shared else 'NORMAL'}")

    def _create_or_migrate(self) -> None:
        version = self._version()  # Another process may have done it while this one waited.
        if not version:
            for statement in schema.TABLES:
                self._db.execute(statement)
        elif version < schema.VERSION:
            from flownb.store.sqlite.migrations import migrate

            for dag_id, owner in self._db.execute("SELECT dag_id, owner FROM runs WHERE state = 'running'").fetchall():
                if self.owner.is_alive(owner):
                    raise StoreError(
                        f"The store in {self.home} must be brought to format {schema.VERSION}, but an earlier flownb "
                        f"is running {dag_id} in it. Let that run end, or stop it, and try again."
                    )
            migrate(self._db, version)
        self._db.execute(f"PRAGMA user_version = {schema.VERSION}")

    def _version(self) -> int:
        version = int(self._db.execute("PRAGMA user_version").fetchone()[0])
        if version > schema.VERSION:
            raise StoreError(
                f"The store in {self.home} has format {version}, and this flownb reads up to {schema.VERSION}. "
                "It was left untouched. Upgrade flownb, or set FLOWNB_HOME to another folder."
            )
        return version

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for a busy database here, and two processes may be creating the store at once.
        for _ in range(500):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                time.sleep(0.01)

    def _use_rollback_journal(self) -> None:
        """A store may come with a write-ahead log. In exclusive mode that is read without shared memory, and alone."""
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._version()
        self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.execute("PRAGMA locking_mode = NORMAL")

    def _explain(self, error: Exception) -> StoreError:
        name, kind = getattr(error, "sqlite_errorname", ""), StoreError
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            fix = f"Move {FILE} aside to start a new one."
        elif name.endswith("LOCK") or getattr(error, "errno", None) == errno.ENOLCK:
            fix = "Its disk can't lock files. Set FLOWNB_HOME to a folder on a local disk."
        elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            kind = StoreFull
            fix = "If the disk is full, free some space (`flownb clean` prunes old runs), then resume the run."
        elif name.startswith("SQLITE_BUSY"):
            fix = f"Another program has held it for {_BUSY_SECONDS} s. Close that, and try again."
        else:
            fix = "Make the folder writable, or set FLOWNB_HOME to one that is."
        return kind(f"flownb can't use its store in {self.home}: {error}. {fix}")

    def is_current(self) -> bool:
        """False in a forked process, and once the folder has been deleted or replaced."""
        try:
            return self._identity == (os.getpid(), os.stat(f"{self.home}/{FILE}").st_ino)
        except FileNotFoundError:
            return False

    def sql(self, query: str, args: Sequence[Any] = ()) -> list[Any]:
        """The rows of one statement. Outside `transaction()` it commits at once."""
        with self._lock:
            try:
                return self._db.execute(query, args).fetchall()
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the statements inside one write, all or none, with no other writer between them. It nests."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            try:
                self.sql("BEGIN IMMEDIATE")
                yield
                self.sql("COMMIT")
            finally:
                self._db.rollback()

    def data_version(self) -> int:
        """A number that changes when another process has written."""
        return int(self.sql("PRAGMA data_version")[0][0])

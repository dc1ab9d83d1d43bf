"""The DAGs of a folder, kept up to date as its files change. Child processes load them, a batch at a time."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable
from datetime import datetime
from itertools import islice

from flownb.compat.loader import discovery
from flownb.compat.loader.load import dag_files
from flownb.model.errors import FlownbError
from flownb.scheduler.children import GONE, Child
from flownb.scheduler.parse_child import Entry, Parsed, parse
from flownb.scheduler.settings import Settings

log = logging.getLogger("flownb.scheduler")

#: Looking for edits, and reloading unchanged files, each rest this many times as long as they have worked.
_REST = 200
_LOOK_EVERY = (0.5, 10)
#: A file may build its DAGs from Variables or other files, so even an unchanged one is loaded again now and then.
_RELOAD_AFTER = 30
#: A file that takes longer than this no longer holds up the others.
_SLOW = 1
_HANGING = 3
_MOST_AT_ONCE = 16
_LARGEST_BATCH = 500

Stamp = tuple[int, int, int] | None


class Batch:
    """Files that one child loads in turn. It may end after any of them: see `parse_child.parse`."""

    def __init__(self, paths: list[str], settings: Settings, now: datetime) -> None:
        self.child = Child(parse, paths, settings, now)
        #: Those that it has yet to answer for. It has been at the first since `began`.
        self.paths = paths
        self.began = time.monotonic()
        self.has_answered = self.is_cut_short = False

    @property
    def age(self) -> float:
        return time.monotonic() - self.began


class Folder:
    def __init__(self, settings: Settings, clock: Callable[[], datetime]) -> None:
        self._settings, self._clock = settings, clock
        self.entries: dict[str, Entry] = {}
        #: By file: why it gave no DAGs, or not all of them.
        self.errors: dict[str, str] = {}
        self.batches: list[Batch] = []
        self._loading: dict[str, Batch] = {}
        self._parsed: dict[str, Parsed] = {}
        self._loaded_at: dict[str, float] = {}
        self._offers: dict[str, dict[str, Entry]] = {}
        self._waiting: dict[str, None] = {}
        self._files: list[str] = []
        self._stamps: dict[str, Stamp] = {}
        self._changed: set[str] = set()
        self._next_look = self._next_reload = 0.0

    @property
    def is_settled(self) -> bool:
        return not (self._waiting or self._loading)

    def about_to_load(self) -> set[str]:
        """The files that are waiting, or loading and not yet suspected of hanging."""
        hanging = {batch.paths[0] for batch in self.batches if batch.age >= _HANGING}
        return {*self._waiting, *self._loading} - hanging

    def reload(self, path: str) -> None:
        if path not in self._loading:
            self._waiting[path] = None

    def poll(self) -> set[str]:
        """Do what is due without waiting. Returns the ids of the DAGs that came, went or were loaded again."""
        self._collect()
        if time.monotonic() >= self._next_look:
            self.look()
        self._start()
        changed, self._changed = self._changed, set()
        return changed

    def look(self) -> None:
        """Queue the files that are new or edited, or that import an edited module."""
        began, folder = time.process_time(), self._settings.folder
        try:
            watched = {*discovery.candidates(folder, folder, lambda path: False), *self._files}
            watched.update(module for parsed in self._parsed.values() for module in parsed.imports)
            stamps = {path: _stamp(path) for path in watched}
            spent = time.process_time() - began
            if stamps != self._stamps:
                self._follow({path for path, stamp in stamps.items() if stamp != self._stamps.get(path)})
                self._stamps = stamps
        except (OSError, FlownbError) as error:  # Files may vanish under us, as during a git checkout.
            log.warning("Could not read %s: %s", folder, error)
            spent = 5 / _REST
        now = time.monotonic()
        self._next_look = now + min(max(_REST * spent, _LOOK_EVERY[0]), _LOOK_EVERY[1])
        if self.is_settled and now >= self._next_reload:
            oldest, loaded = next(iter(self._loaded_at.items()), ("", now))
            if now - loaded >= _RELOAD_AFTER:
                self.reload(oldest)

    def _follow(self, edited: set[str]) -> None:
        self._files = dag_files(self._settings.folder, airflow=self._settings.airflow)
        for path in {*self._parsed, *self._waiting, *self._loading} - set(self._files):
            self._abandon(path)
            self._accept(path, None)
        for path in self._files:
            parsed = self._parsed.get(path)
            is_new = parsed is None and path not in self._loading
            # What a broken file lacks may be a module that has only now appeared.
            if is_new or path in edited or (parsed and edited and (parsed.error or edited & set(parsed.imports))):
                self._abandon(path)
                self._waiting[path] = None

    def _abandon(self, path: str) -> None:
        if batch := self._loading.get(path):
            self._end(batch)
        self._waiting.pop(path, None)

    def _start(self) -> None:
        cores = os.cpu_count() or 1
        while self._waiting and len(self.batches) < _MOST_AT_ONCE:
            if sum(batch.age < _SLOW for batch in self.batches) >= cores:
                return
            paths = list(islice(self._waiting, min(_LARGEST_BATCH, math.ceil(len(self._waiting) / cores))))
            self.batches.append(batch := Batch(paths, self._settings, self._clock()))
            for path in paths:
                del self._waiting[path]
                self._loading[path] = batch

    def _collect(self) -> None:
        for batch in list(self.batches):
            while (answer := batch.child.receive()) not in (None, GONE) and batch.paths:
                self._finish_first(batch, answer)
            if not batch.paths:
                self._end(batch, 0 if batch.is_cut_short else 1)
            elif answer is GONE and batch.has_answered:
                self._end(batch, 1)
            elif answer is GONE or batch.age >= self._settings.parse_timeout:
                self._give_up(batch, has_ended=answer is GONE)
            elif batch.age >= _SLOW and len(batch.paths) > 1:
                batch.is_cut_short = True
                self._put_back(batch, 1)

    def _finish_first(self, batch: Batch, parsed: Parsed) -> None:
        path = batch.paths.pop(0)
        del self._loading[path]
        self._next_reload = time.monotonic() + _REST * min(batch.age, _SLOW)
        batch.began, batch.has_answered = time.monotonic(), True
        self._accept(path, parsed)

    def _give_up(self, batch: Batch, has_ended: bool) -> None:
        self._put_back(batch, 1)
        self.batches.remove(batch)
        path, code, timeout = batch.paths[0], batch.child.end(int(has_ended)), self._settings.parse_timeout
        why = f"ended its process (exit code {code})" if has_ended else f"did not load within {timeout:g} s"
        imports = self._parsed[path].imports if path in self._parsed else []
        self._finish_first(batch, Parsed([], f"{path} {why}. Move slow or risky work into tasks.", imports))

    def _end(self, batch: Batch, patience: float = 0) -> None:
        self._put_back(batch, 0)
        self.batches.remove(batch)
        batch.child.end(patience)

    def _put_back(self, batch: Batch, start: int) -> None:
        for path in batch.paths[start:]:
            del self._loading[path]
            self._waiting[path] = None
        del batch.paths[start:]

    def _accept(self, path: str, parsed: Parsed | None) -> None:
        """Put what a file gives now in the place of what it gave."""
        before = self._parsed.pop(path, None)
        self._loaded_at.pop(path, None)
        touched = {entry.dag_id for side in (before, parsed) if side for entry in side.entries}
        for entry in before.entries if before else ():
            del self._offers[entry.dag_id][path]
        if parsed:
            self._parsed[path], self._loaded_at[path] = parsed, time.monotonic()
            for module in parsed.imports:
                self._stamps.setdefault(module, _stamp(module))
            for entry in parsed.entries:
                self._offers.setdefault(entry.dag_id, {})[path] = entry
        for dag_id in touched:
            self.entries.pop(dag_id, None)
            if offers := self._offers[dag_id]:
                # A file that only imports a DAG yields to the one that makes it.
                self.entries[dag_id] = min(offers.values(), key=lambda e: (e.summary["fileloc"] != e.file, e.file))
        self._changed |= touched
        for file in {path, *(other for dag_id in touched for other in self._offers[dag_id])}:
            self._review(file)

    def _review(self, path: str) -> None:
        parsed = self._parsed.get(path) or Parsed([], None, [])
        problems = [parsed.error] if parsed.error else []
        for entry in parsed.entries:
            chosen = self.entries[entry.dag_id]
            if chosen.summary["fileloc"] != entry.summary["fileloc"]:
                problems.append(f"{path}: the id {entry.dag_id!r} is taken by the DAG in {chosen.file}. Rename one.")
        message = "\n".join(problems)
        if message and message != self.errors.get(path):
            log.error("%s", message)
        self.errors.update({path: message}) if message else self.errors.pop(path, None)

    def close(self) -> None:
        for batch in list(self.batches):
            self._end(batch)
        self._waiting.clear()


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino

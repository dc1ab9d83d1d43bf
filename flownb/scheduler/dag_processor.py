"""The DAGs of a folder, kept up to date as its files change. Each file is loaded in a process of its own."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from datetime import datetime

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

Stamp = tuple[int, int, int] | None


class Folder:
    def __init__(self, settings: Settings, clock: Callable[[], datetime]) -> None:
        self._settings, self._clock = settings, clock
        self.entries: dict[str, Entry] = {}
        #: By file: why it gave no DAGs, or not all of them.
        self.errors: dict[str, str] = {}
        self.loading: dict[str, Child] = {}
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
        return not (self._waiting or self.loading)

    def about_to_load(self) -> set[str]:
        """The files that are waiting, or loading and not yet suspected of hanging."""
        return {*self._waiting, *(path for path, child in self.loading.items() if child.age < _HANGING)}

    def reload(self, path: str) -> None:
        if path not in self.loading:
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
        for path in {*self._parsed, *self._waiting, *self.loading} - set(self._files):
            self._abandon(path)
            self._accept(path, None)
        for path in self._files:
            parsed = self._parsed.get(path)
            is_new = parsed is None and path not in self.loading
            # What a broken file lacks may be a module that has only now appeared.
            if is_new or path in edited or (parsed and edited and (parsed.error or edited & set(parsed.imports))):
                self._abandon(path)
                self._waiting[path] = None

    def _abandon(self, path: str) -> None:
        self._waiting.pop(path, None)
        if child := self.loading.pop(path, None):
            child.end()

    def _start(self) -> None:
        while self._waiting and len(self.loading) < _MOST_AT_ONCE:
            if sum(child.age < _SLOW for child in self.loading.values()) >= (os.cpu_count() or 1):
                return
            path = next(iter(self._waiting))
            del self._waiting[path]
            self.loading[path] = Child(parse, path, self._settings, self._clock())

    def _collect(self) -> None:
        timeout = self._settings.parse_timeout
        for path, child in list(self.loading.items()):
            answer = child.receive()
            if answer is None and child.age < timeout:
                continue
            del self.loading[path]
            code = child.end(0 if answer is None else 1)
            if answer is None or answer is GONE:
                why = (
                    f"did not load within {timeout:g} s" if answer is None else f"ended its process (exit code {code})"
                )
                imports = self._parsed[path].imports if path in self._parsed else []
                answer = Parsed([], f"{path} {why}. Move slow or risky work into tasks.", imports)
            self._next_reload = time.monotonic() + _REST * min(child.age, _SLOW)
            self._accept(path, answer)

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
        for path in list(self.loading):
            self._abandon(path)


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino

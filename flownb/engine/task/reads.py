"""The environment variables and local files that one try reads, recorded so that a change makes its result stale."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from flownb.engine.task import outside, paths
from flownb.model.code_location import PACKAGE_FOLDER, is_installed

#: A task that reads more files than this is never reused.
MOST_FILES = 2000
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/bin/", "/usr/bin/", "/usr/lib/", "/usr/share/", PACKAGE_FOLDER)
_SHELL_VARIABLE = r"\$\{?([A-Za-z_]\w*)"


class Reads:
    """`audit` reports to it as the task runs. `finish` puts what is left of that into the outcome's `uses`."""

    def __init__(self, store: str) -> None:
        """`store` is the folder of flownb's own files."""
        self._ignored: tuple[str, ...] = (*_SYSTEM, store + os.sep)
        self._folder = os.getcwd()
        #: Digests from before the task could read them, by the names that `outside.digest_now` takes.
        self._seen: dict[str, str] = {}
        #: Those that it was not seen to read, with their times. If one changes, the task is taken to have written it.
        self._presumed: dict[str, int | None] = {}
        self._written: set[str] = set()
        self._set: set[str] = set()

    def go_on_from(self, earlier: Reads) -> None:
        """For a task that is tested a cell at a time: what its cells so far have read and written counts too."""
        self._seen |= earlier._seen
        self._presumed |= earlier._presumed
        self._written |= earlier._written
        self._set |= earlier._set

    def leave_out(self, folder: str) -> None:
        """For a task that records by itself which files of a folder it depends on, as a dbt model's does."""
        self._ignored = (*self._ignored, folder + os.sep)

    def reads_variable(self, name: str) -> None:
        if name not in self._set and outside.is_lasting_variable(name):
            self._note(f"environment:{name}")

    def lists_variables(self) -> None:
        self._note("environment:")

    def sets_variable(self, name: str) -> None:
        self._set.add(name)

    def opens_file(self, path: str) -> None:
        if name := self._name("path", path):
            self._note(name)
            self._presumed.pop(name, None)

    def writes_file(self, path: str) -> None:
        self._written.add(f"path:{os.path.abspath(path)}")

    def lists_folder(self, path: str) -> None:
        self._presume(self._name("listing", path))

    def matches_pattern(self, pattern: str) -> None:
        self._presume(self._name("matches", pattern))

    def may_read(self, path: str) -> None:
        """A file, a folder of data or a pattern, which a library or a program may read unheard."""
        if path and path != ":memory:":
            self._presume(self._name("path", path))

    def runs_command(self, words: Iterable[Any], folder: Any, environment: Mapping[Any, Any] | None) -> None:
        command = " ".join(map(os.fsdecode, words))
        for name in re.findall(_SHELL_VARIABLE, command):
            if environment is None or environment.get(name) == outside.variable(name):
                self.reads_variable(name)
        for path in paths.in_command(command, os.fsdecode(folder or "")):
            self.may_read(path)

    def _name(self, kind: str, path: str) -> str | None:
        full = os.path.abspath(path)
        if (full + os.sep).startswith(self._ignored) or is_installed(full):
            return None
        if not os.path.isabs(path):
            self._seen.setdefault("folder:", outside.digest(self._folder))
        return f"{kind}:{full}"

    def _presume(self, name: str | None) -> None:
        if name and name not in self._seen:
            self._presumed[name] = _time_of_change(name)
            self._note(name)

    def _note(self, name: str) -> None:
        if name not in self._seen and name not in self._written:
            if len(self._seen) < MOST_FILES:
                self._seen[name] = outside.digest_now(name)
            else:
                self._seen["uncounted:"] = ""

    def finish(self) -> dict[str, str]:
        """Without what the task wrote, moved or deleted."""
        found = {}
        for name, before in list(self._seen.items()):
            if name in self._written:
                continue
            now = outside.digest_now(name) if name in self._presumed else before
            is_rewritten = name in self._presumed and self._presumed[name] != _time_of_change(name)
            if (
                now == before
                and not is_rewritten
                and not (before and name.startswith("path:") and outside.is_gone(name[5:]))
            ):
                found[name] = before
            elif name.startswith("path:") and outside.is_database(name[5:]):
                found[f"wrote:{name[5:]}"] = now
        if not any(name.startswith(("path:", "listing:", "matches:")) for name in found):
            found.pop("folder:", None)
        return found


def _time_of_change(name: str) -> int | None:
    """A file that is written again may have the same content."""
    kind, _, path = name.partition(":")
    return os.stat(path).st_mtime_ns if kind == "path" and os.path.isfile(path) else None

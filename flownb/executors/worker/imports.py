"""Workers import the user's own modules from the kernel.

So they need no copy of the project, `airflow` imports are answered as in the kernel, and an edit is never missed.
"""

from __future__ import annotations

import linecache
import marshal
import sys
import zlib
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from flownb.model import unsaved
from flownb.model.code_location import is_installed


class Found(NamedTuple):
    """One of the user's modules. A package without `__init__.py` has no `file`."""

    file: str | None
    folders: list[str] | None
    source: bytes = b""
    code: bytes = b""

    @property
    def version(self) -> tuple[str | None, int]:
        return self.file, zlib.crc32(self.source)


# In the kernel


def find(name: str, folders: list[str] | None, compiled: bool = True) -> Found | None:
    """What importing `name` would run. None if it is installed, or missing: the worker looks for those itself."""
    specs = (finder.find_spec(name, folders) for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None) or getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return None
    inside = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
    if spec.origin is None:
        return Found(None, inside) if inside and not any(map(is_installed, inside)) else None
    if not spec.origin.endswith(".py") or is_installed(spec.origin):
        return None
    loader: Any = spec.loader if hasattr(spec.loader, "get_code") else SourceFileLoader(name, spec.origin)
    source = unsaved.read(spec.origin)
    if not compiled:
        return Found(spec.origin, inside, source)
    # Python's own loader would trust cached bytecode after an edit that kept the size within the same second.
    code = loader.source_to_code(source, spec.origin) if type(loader) is SourceFileLoader else loader.get_code(name)
    return Found(spec.origin, inside, source, marshal.dumps(code))


def are_current(versions: dict[str, tuple[list[str] | None, Any]]) -> bool:
    """Whether the modules that a worker has imported are still what `find` gives."""
    found = ((find(name, folders, compiled=False), version) for name, (folders, version) in versions.items())
    return all(module and module.version == version for module, version in found)


# In the worker


class Finder:
    """Goes first in `sys.meta_path`. `ask` calls a function of this module in the kernel, or gives None if idle."""

    def __init__(self, ask: Callable[..., Any]) -> None:
        self._ask = ask
        self._versions: dict[str, tuple[list[str] | None, Any]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        if (parent not in self._versions) if parent else (name in sys.stdlib_module_names or name == "flownb"):
            return None
        folders = None if path is None else list(path)
        found: Found | None = self._ask("find_module", name, folders)
        if found is None:
            return None
        self._versions[name] = folders, found.version
        if found.file:
            loader = _Loader(name, found)
            return spec_from_file_location(name, found.file, loader=loader, submodule_search_locations=found.folders)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = found.folders
        return spec

    def refresh(self) -> bool:
        """If one was edited, forget them all, since the others may hold things of it. Says whether it did."""
        if not self._versions or self._ask("modules_are_current", self._versions):
            return False
        while self._versions:
            sys.modules.pop(self._versions.popitem()[0], None)
        return True


class _Loader(SourceFileLoader):
    def __init__(self, name: str, found: Found) -> None:
        super().__init__(name, found.file or "")
        self._found = found

    def get_code(self, fullname: str) -> CodeType:
        code: CodeType = marshal.loads(self._found.code)
        return code

    def exec_module(self, module: ModuleType) -> None:
        text = decode_source(self._found.source)
        linecache.cache[self.path] = (len(text), None, text.splitlines(True), self.path)
        super().exec_module(module)

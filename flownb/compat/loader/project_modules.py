"""A project's own modules: where they are, importing them for flownb, and forgetting them when edited.

One project is active at a time. Its folders are at the end of `sys.path`, as on Airflow, and its modules are in
`sys.modules`; so two projects can each have a `utils`.
"""

from __future__ import annotations

import ast
import importlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from flownb import project as settings
from flownb.compat.loader import plugins
from flownb.compat.loader.compile import Source, compile_file, compile_source
from flownb.model import unsaved
from flownb.model.code_location import is_installed
from flownb.operators.configuration import conf
from flownb.providers.libraries.watch import watch
from flownb.secrets import dotenv

#: Loading changes what the whole process imports, so files are loaded one at a time.
lock = threading.RLock()
_projects: dict[tuple[str, str], Project] = {}
_active: Project | None = None
#: The folders that notebook cells import from, whichever project is active.
_adopted: list[str] = []


class Project:
    """A root, a DAGs folder in it, and the modules imported from them."""

    def __init__(self, root: str, dags_folder: str) -> None:
        self.root = root
        self.dags_folder = dags_folder
        inner = (os.path.join(root, name) for name in ("dags", "config", "plugins", "", "include"))
        self.folders = list(dict.fromkeys(map(os.path.normpath, [dags_folder, *inner, str(settings.root(root))])))
        #: The content of each module's file when it was imported; None for a package without `__init__.py`.
        self.imported: dict[str, tuple[str, bytes | None] | None] = {}
        #: Goes up whenever the modules are forgotten because one was edited.
        self.generation = 0
        #: The file that is being run, last, after those that are importing it.
        self.running: list[str] = []
        self._sources: dict[str, tuple[bytes | None, Source]] = {}
        self._on_path: list[str] = []
        self._put_away: dict[str, ModuleType] = {}

    def activate(self) -> None:
        """Make this the project that imports see, as its files are now."""
        global _active
        watch()
        with lock:
            if is_switching := _active is not self:
                if _active:
                    _active._leave()
                _active = self
                self._enter()
            is_new_environment = dotenv.apply(self.root) and not is_switching
            if is_new_environment or any(
                entry and content_of(entry[0]) != entry[1] for entry in self.imported.values()
            ):
                self.forget_all()

    def _enter(self) -> None:
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
        self._on_path = [folder for folder in self.folders if folder not in sys.path]
        sys.path += self._on_path
        sys.modules.update(self._put_away)
        conf.root, conf.dags_folder = self.root, self.dags_folder
        if os.path.isdir(f"{self.root}/plugins"):
            plugins.offer_macros(self.root)

    def _leave(self) -> None:
        sys.path[:] = [entry for entry in sys.path if entry not in self._on_path]
        self._put_away = {name: sys.modules.pop(name) for name in self.imported if name in sys.modules}

    def forget_all(self) -> None:
        """The project's files are all run again when they are next needed."""
        self.forget(list(self.imported))
        self.generation += 1

    def forget(self, names: Sequence[str]) -> None:
        """The next import of these modules runs them again."""
        for name in names:
            self.imported.pop(name, None)
            parent, _, child = name.rpartition(".")
            module = sys.modules.pop(name, None)
            if module and getattr(sys.modules.get(parent), child, None) is module:
                delattr(sys.modules[parent], child)

    def modules(self) -> list[ModuleType]:
        found = sys.modules if _active is self else self._put_away
        return [found[name] for name in list(self.imported) if name in found]

    def files(self) -> list[str]:
        return [entry[0] for entry in list(self.imported.values()) if entry]

    @contextmanager
    def running_file(self, path: str) -> Iterator[None]:
        """Folders that the file puts on `sys.path` become the project's."""
        before = list(sys.path)
        self.running.append(path)
        try:
            yield
        finally:
            self.running.pop()
            if sys.path != before:
                added = [entry for entry in sys.path if entry not in before]
                self._on_path += added
                self.folders += [folder for folder in map(os.path.abspath, added) if folder not in self.folders]

    def source(self, path: str, content: bytes | None = None) -> tuple[bytes | None, Source]:
        """A file's content and its compiled form, which is kept for as long as the content is the same."""
        content = content_of(path) if content is None else content
        if path not in self._sources or self._sources[path][0] != content:
            self._sources[path] = content, compile_file(content or b"", path)
        return self._sources[path]

    def compile_ahead(self, paths: Iterable[str]) -> None:
        """Compiling one file after another is much quicker than running each in between."""
        for path in paths:
            if path.endswith(".py"):
                with suppress(SyntaxError, ValueError, OSError):
                    self.source(path)

    def compile_parsed(self, path: str, content: bytes, tree: ast.Module) -> None:
        """As `compile_ahead`, for a caller that has read and parsed the file."""
        with suppress(SyntaxError, ValueError):
            self._sources[path] = content, compile_source(content, path, tree)

    def owns(self, name: str, location: str) -> bool:
        """Whether a module found at `location` (a file, or a package's folder) is the user's own."""
        base = os.path.abspath(os.path.join(location, *[".."] * (name.count(".") + 1)))
        if name.partition(".")[0] == "flownb":
            return False
        return base in self.folders or base in _adopted or (bool(self.running) and not is_installed(base))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.root, self.dags_folder, [*self.folders, *_adopted])


def project_of(path: str, root: str | None = None) -> Project:
    """The project of a DAG file or folder. Both paths are absolute."""
    folder = Path(path if os.path.isdir(path) else os.path.dirname(path))
    top = Path(root) if root else settings.root(folder)
    dags_folder = settings.dags_folder(folder, top)
    if not root:
        # A root that is not marked as one may be anywhere above; a marked one is as far up as we look.
        around = [place for place in (folder, *folder.parents) if top == folder or place.is_relative_to(top)]
        near = around[:2] if top == folder else around
        roots = (place for place in near if any((place / name).is_dir() for name in ("dags", "plugins")))
        top = dags_folder.parent if dags_folder else next(roots, top)
    return _project(str(top), str(dags_folder or folder))


def active() -> Project:
    """The project whose file was last loaded or run; before any was, the working directory's."""
    return _active or project_of(os.getcwd())


def adopt(root: str | os.PathLike[str]) -> None:
    """Rewrite the `airflow` imports of the modules that notebook cells import from this project."""
    project = _project(os.path.abspath(root), os.path.abspath(os.path.join(root, "dags")))
    _adopted[:] = [*project.folders, os.getcwd()]
    sys.path += [folder for folder in project.folders if folder not in sys.path and os.path.isdir(folder)]
    project.activate()


def before_importing(paths: Iterable[str]) -> None:
    """If a cell imports any of the project's modules, have it get them as their files are now."""
    watch()
    if _active and any(path.partition(".")[0] in _active.imported for path in paths):
        _active.activate()


def project_attribute(path: str) -> Any:
    """A module of the active project, or something in one, by its dotted path. None if there is none."""
    module, _, name = path.rpartition(".")
    try:
        return (module and getattr(importlib.import_module(module), name, None)) or importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        return None


def content_of(path: str) -> bytes | None:
    """Edits are told by content, since two saves can share a time stamp. None for a file that is gone."""
    try:
        return unsaved.read(path)
    except FileNotFoundError:
        return None


def _project(root: str, dags_folder: str) -> Project:
    return _projects.get((root, dags_folder)) or _projects.setdefault((root, dags_folder), Project(root, dags_folder))


def _restored(root: str, dags_folder: str, folders: list[str]) -> Project:
    project = _project(root, dags_folder)
    project.folders = folders
    return project


class _Finder:
    """Finds what Python's own finder would, and has the active project's modules compiled by `_Loader`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec, project = PathFinder.find_spec(name, path, target), _active
        if spec and project:
            location = next(iter(spec.submodule_search_locations or ()), spec.origin)
            if type(spec.loader) is SourceFileLoader and location and project.owns(name, location):
                spec.loader = _Loader(spec, project)
            elif spec.origin is None and location and project.owns(name, location):
                project.imported[name] = None
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, spec: ModuleSpec, project: Project) -> None:
        super().__init__(spec.name, os.path.abspath(str(spec.origin)))
        self.spec, self.project = spec, project

    def get_code(self, fullname: str) -> CodeType:
        content, source = self.project.source(self.path)
        self.project.imported[fullname] = self.path, content
        self.spec.loader_state = content  # A module that is kept after an edit still knows what it was made from.
        return source.code

    def exec_module(self, module: ModuleType) -> None:
        with self.project.running_file(self.path):
            super().exec_module(module)

"""The files of a project: which are Python, which import which, and which Airflow would load. Nothing is executed."""

from __future__ import annotations

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, KeysView
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from flownb import project, syntax_tree
from flownb.compat.loader.import_rewriter import import_statements
from flownb.compat.loader.load import dag_files
from flownb.model.errors import FlownbError
from flownb.source.text_file import TextFile

_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")
_HIDDEN_SETTINGS = re.compile(r"\.(env.*|airflowignore)")
_CALLED = re.compile(r"\b(?<!def )(\w++)(?:[\s\\)]|#.*)*+\(")
_DECLARES_DAG = re.compile(r"^[^#\n]*(\bDAG\s*\(|@(\w+\.)*dag\b|\bDAG as\b|\bclass \w+\(.*\bDAG\))", re.MULTILINE)


def walk(folder: Path) -> Iterator[Path]:
    """The project's own files. Links are not followed, and hidden folders and environments are passed over."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if is_source_folder(Path(parent, name)))
        for name in sorted(names):
            path = Path(parent, name)
            if (
                (not name.startswith(".") or _HIDDEN_SETTINGS.fullmatch(name))
                and path.is_file()
                and not path.is_symlink()
            ):
                yield path


def is_source_folder(path: Path) -> bool:
    is_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    is_log = path.name.startswith("dag_id=") or (path.name == "scheduler" and path.parent.name == "logs")
    return not (path.name.startswith(".") or path.name in _NOT_SOURCE or is_environment or is_log or path.is_symlink())


@dataclass(eq=False)
class Module:
    file: TextFile
    tree: ast.Module

    @cached_property
    def imports(self) -> list[tuple[int, str, str]]:
        """The number of leading dots, the module and the name of each import. A plain `import` has no name."""
        found: list[tuple[int, str, str]] = []
        for node in import_statements(self.tree):
            if isinstance(node, ast.Import):
                found += [(0, alias.name, "") for alias in node.names]
            else:
                found += [(node.level, node.module or "", alias.name) for alias in node.names]
        return found

    @cached_property
    def imports_airflow(self) -> bool:
        return any(not dots and module.partition(".")[0] == "airflow" for dots, module, _ in self.imports)

    @cached_property
    def declares_dag(self) -> bool:
        return self.imports_airflow and _DECLARES_DAG.search(self.file.text) is not None

    @cached_property
    def keywords_passed(self) -> dict[str, set[str]]:
        """By the name of what is called."""
        found: dict[str, set[str]] = defaultdict(set)
        for node in syntax_tree.walk(self.tree):
            if isinstance(node, ast.Call) and node.keywords:
                name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
                found[name].update(each.arg or "**" for each in node.keywords)
        return found

    @cached_property
    def version(self) -> int:
        """3 if it imports `airflow.sdk`, as every upgraded file that declares a DAG does. Any other may run on 2."""
        modules = (getattr(node, "module", None) or "" for node in self.tree.body)
        return 3 if any(module.startswith("airflow.sdk") for module in modules) else 2


class _Place(NamedTuple):
    """What the files of one folder have in common."""

    #: The nearest folder called `dags` that they are in.
    dags_folder: Path | None
    #: The folder that has their `dags` and `plugins`.
    root: Path
    import_folders: list[str]
    is_for_tests: bool


def _place(parent: Path, folder: Path) -> _Place:
    top = project.root(folder)
    dags = next((each for each in (parent, *parent.parents) if each.name == "dags" and each.is_relative_to(top)), None)
    root = dags.parent if dags else folder
    inner = (root / name for name in ("dags", "config", "plugins", "", "include"))
    # A folder called `tests` inside a `dags` folder may hold DAGs.
    parts = (dags or parent).relative_to(folder).parts if (dags or parent).is_relative_to(folder) else ()
    return _Place(
        dags, root, list(dict.fromkeys(map(str, [*inner, top, parent]))), not {"test", "tests"}.isdisjoint(parts)
    )


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths = list(walk(folder))
        self.modules: dict[Path, Module] = {}
        #: The Python files that can't be read, each with a line and the reason.
        self.broken: dict[Path, tuple[int, str]] = {}
        for path in self.paths:
            if path.suffix == ".py":
                self.read(path)
        self._places: dict[str, _Place] = {}
        self._keywords: dict[str, set[str]] = {}
        self._used: dict[Path, set[Path]] = {}
        #: The names that other files take from each module.
        self.shared_names: dict[Path, set[str]] = defaultdict(set)
        self._imported = {path: set(self._resolve(path)) for path in self.modules}

    def read(self, path: Path) -> None:
        try:
            file = TextFile.read(path)
            self.modules[path] = Module(file, ast.parse(file.text))
        except SyntaxError as error:
            if "airflow" in file.text:
                self.broken[path] = error.lineno or 0, f"this is not valid Python ({error.msg}), and was not changed."
        except (FlownbError, ValueError, RecursionError) as error:
            self.broken[path] = 0, str(error).removeprefix(f"{path} ")

    def _place(self, path: Path) -> _Place:
        parent = os.path.dirname(path)
        return self._places.get(parent) or self._places.setdefault(parent, _place(Path(parent), self.folder))

    def root(self, path: Path) -> Path:
        return self._place(path).root

    def _resolve(self, path: Path) -> Iterator[Path]:
        module, folders = self.modules[path], self._place(path).import_folders
        for dots, name, member in module.imports:
            if not dots and name.partition(".")[0] == "airflow":
                continue
            parts = [part for part in (*name.split("."), member) if part]
            for start in [str(path.parents[dots - 1])] if 0 < dots <= len(path.parents) else folders:
                chain = [self._module_at(os.path.join(start, *parts[:count])) for count in range(1, len(parts) + 1)]
                if found := [each for each in chain if each]:
                    yield from found
                    is_whole = member in ("", "*") or chain[-1]
                    self.shared_names[found[-1]] |= set(re.findall(r"\w+", module.file.text)) if is_whole else {member}
                    break

    def _module_at(self, stem: str) -> Path | None:
        return self._by_name.get(f"{stem}.py") or self._by_name.get(os.path.join(stem, "__init__.py"))

    @cached_property
    def _by_name(self) -> dict[str, Path]:
        return {str(path): path for path in self.modules}

    def used_by(self, path: Path) -> set[Path]:
        """A file, and the project's modules that it imports, directly or not."""
        if path not in self._used:
            found, waiting = {path}, [path]
            while waiting:
                new = self._imported.get(waiting.pop(), set()) - found
                found |= new
                waiting += new
            self._used[path] = found
        return self._used[path]

    def is_test(self, path: Path) -> bool:
        place = self._place(path)
        imported = {module.partition(".")[0] for _, module, _ in self.modules[path].imports}
        is_conftest = path.name == "conftest.py" and not place.dags_folder
        return place.is_for_tests or is_conftest or bool(imported & {"pytest", "unittest"})

    @cached_property
    def dag_files(self) -> KeysView[Path]:
        """Those that Airflow would load from a `dags` folder. Elsewhere, only those that are seen to make a DAG."""
        folders = {self._place(path).dags_folder for path in self.modules}
        searched = [each if each and each.is_relative_to(self.folder) else self.folder for each in folders]
        found = {Path(path) for folder in set(searched) for path in dag_files(folder, airflow=2)}
        return dict.fromkeys(
            path
            for path in self.modules
            if path in found
            and not self.is_test(path)
            and (self._place(path).dags_folder or any(self.modules[each].declares_dag for each in self.used_by(path)))
        ).keys()

    def version(self, dag_file: Path) -> int:
        """The Airflow that its DAGs are written for, which the files that declare them tell."""
        modules = [self.modules[path] for path in self.used_by(dag_file)]
        return min((each.version for each in modules if each.declares_dag), default=self.modules[dag_file].version)

    def keywords_passed(self, function: str) -> set[str]:
        """Those that a function of this name is called with outside tests. "**" stands for a dict of them."""
        if function not in self._keywords:
            callers = (self.modules[path] for path in self._callers.get(function, ()) if not self.is_test(path))
            self._keywords[function] = {
                keyword for each in callers for keyword in each.keywords_passed.get(function, ())
            }
        return self._keywords[function]

    @cached_property
    def _callers(self) -> dict[str, list[Path]]:
        """For each name, the modules whose text may call it."""
        found: dict[str, list[Path]] = defaultdict(list)
        for path in filter(self.modules.__contains__, self.paths):
            for name in set(_CALLED.findall(self.modules[path].file.text)):
                found[name].append(path)
        return found

    def plugin_classes(self, path: Path) -> dict[str, str]:
        """For each class that one of a file's plugins defines, its module."""
        return self._plugin_classes.get(self.root(path), {})

    @cached_property
    def _plugin_classes(self) -> dict[Path, dict[str, str]]:
        found: dict[Path, dict[str, str]] = defaultdict(dict)
        for path, module in self.modules.items():
            if "plugins" in path.parts[:-1]:
                plugins = next(each for each in path.parents if each.name == "plugins")
                name = ".".join(path.relative_to(plugins).with_suffix("").parts).removesuffix(".__init__")
                found[plugins.parent] |= {
                    each.name: name for each in module.tree.body if isinstance(each, ast.ClassDef)
                }
        return found

"""Which modules are the user's own, and what their files say now. Installed libraries count only by version."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder

from flownb.fingerprint.bytecode import Facts, digest, facts
from flownb.model import unsaved
from flownb.model.code_location import PACKAGE_FOLDER, is_installed

#: The notebook extension sets it.
has_cells = False
#: Per process, as imports are: a file's text when its module was imported. Reloading a module gives it a new spec.
_imported_as: dict[str, tuple[ModuleSpec | None, bytes]] = {}


@cache
def library_version(module_name: str | None) -> str | None:
    """The version, perhaps empty, of the library that an imported module is part of. None for the user's own code."""
    package = (module_name or "builtins").partition(".")[0]
    if package in ("flownb", "airflow") or package in sys.builtin_module_names:
        return ""
    module = sys.modules.get(module_name or "") or sys.modules.get(package)
    if module is None or package == "__main__":
        return None
    path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    if path is None:
        return library_version(package) if package != module_name else None
    return str(vars(sys.modules.get(package, module)).get("__version__", "")) if _is_library(path) else None


def _is_library(path: str) -> bool:
    return is_installed(path) or path.startswith(PACKAGE_FOLDER)


def are_left_to_cells() -> bool:
    """Whether only running a cell imports an edited module again: there are cells, and no `%autoreload`."""
    return has_cells and "IPython.extensions.autoreload" not in sys.modules


def unloaded_edit(spec: ModuleSpec) -> bytes | None:
    """The digest of a module's file, if its code has changed since it was imported."""
    if spec.origin is None or not spec.origin.endswith(".py"):
        return None
    text = _read(spec.origin)
    known_spec, before = _imported_as.get(spec.origin, (None, text))
    if type(spec.loader_state) is bytes:  # The project's own loader keeps the text there.
        before = spec.loader_state
    elif known_spec is not spec:
        before = text if known_spec else before
        _imported_as[spec.origin] = spec, before
    if text != before and _compiled(text).digest != _compiled(before).digest:
        return _compiled(text).digest
    return None


def project_files(imports: Iterable[str], package: str) -> dict[str, bytes]:
    """The digest of each project module that these imports lead to, whether or not it has been imported yet."""
    found: dict[str, bytes] = {}
    todo = [(name, package) for name in imports]
    while todo:
        for name, spec in _specs(_absolute(*todo.pop())):
            if name not in found and spec.origin and spec.origin.endswith(".py"):
                text = _read(spec.origin)
                if name not in sys.modules:
                    _imported_as[spec.origin] = None, text
                found[name] = _compiled(text).digest
                parent = name if spec.submodule_search_locations else name.rpartition(".")[0]
                todo += [(each, parent) for each in _compiled(text).imports]
    return found


def imported_by(files: Iterable[str]) -> Iterator[str]:
    """What these project modules import."""
    for name in files:
        for found, spec in _specs(name):
            if found == name and spec.origin:
                yield from _compiled(_read(spec.origin)).imports


def _absolute(name: str, package: str) -> str:
    rest = name.lstrip(".")
    if rest == name:
        return name
    return ".".join(filter(None, [package.rsplit(".", len(name) - len(rest) - 1)[0], rest]))


def _specs(name: str) -> Iterator[tuple[str, ModuleSpec]]:
    """A project module and the packages above it, found without running any of them."""
    parts = name.split(".")
    if parts[0] in sys.stdlib_module_names or parts[0] in ("flownb", "airflow", ""):
        return
    search = None
    for count in range(1, len(parts) + 1):
        dotted = ".".join(parts[:count])
        spec = getattr(sys.modules.get(dotted), "__spec__", None) or _find(parts[count - 1], search)
        if spec is None or _is_library(spec.origin or ""):
            return
        yield dotted, spec
        if not (search := list(spec.submodule_search_locations or ())):
            return


def _find(name: str, search: list[str] | None) -> ModuleSpec | None:
    from importlib.util import find_spec

    return PathFinder.find_spec(name, search) if search else None if name in sys.modules else find_spec(name)


def _read(path: str) -> bytes:
    try:
        return unsaved.read(path)
    except OSError:
        return b""


@lru_cache(maxsize=1024)
def _compiled(text: bytes) -> Facts:
    try:
        return facts(compile(text, "<module>", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return Facts(digest(text), {}, {}, frozenset(), ())

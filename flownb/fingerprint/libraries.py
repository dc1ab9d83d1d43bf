"""What a fingerprint holds of an installed library: its version, and what the user's code has changed in it."""

from __future__ import annotations

import os
import re
import sys
import zlib
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from operator import is_
from types import FunctionType, ModuleType
from typing import Any

from flownb.fingerprint.modules import library_version
from flownb.model.code_location import is_installed

#: Per process, as imports are: the version that each library had on disk before it was imported, or when first seen.
_imported_as: dict[str, str] = {}


def installed_version(package: str) -> str:
    """The same whether or not the package has been imported. Empty for the standard library and the user's own code.

    After an upgrade with no restart it names both versions, since the kernel runs the old one and workers the new.
    """
    if package in sys.stdlib_module_names or package in ("flownb", "airflow", "__main__", ""):
        return ""
    try:
        spec = getattr(sys.modules.get(package), "__spec__", None) or find_spec(package)
        now = _on_disk(package, spec) if spec else ""
    except (ImportError, OSError, ValueError):
        return ""
    if package not in sys.modules or package not in _imported_as:
        _imported_as[package] = now
    return now if now == _imported_as[package] else f"{_imported_as[package]}, then {now}"


def _on_disk(package: str, spec: Any) -> str:
    place = next(iter(spec.submodule_search_locations or ()), None) or spec.origin or ""
    if not is_installed(place):
        return ""
    folder = os.path.dirname(place)
    found = _distributions(package, folder, os.stat(folder).st_mtime_ns)
    # What was copied into place has no distribution, so its first file counts as well.
    if str(spec.origin).endswith(".py"):
        status = os.stat(spec.origin)
        found += f" {_checksum(spec.origin, status.st_size, status.st_ctime_ns)}"
    return found


@lru_cache(maxsize=256)
def _distributions(package: str, folder: str, changed: int) -> str:
    """The names of the `.dist-info` folders that installed it, which hold their versions."""
    names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
    named = [name for name in names if name.partition("-")[0].lower() == package.lower()]
    start = re.compile(rb"^%s[/.]" % re.escape(package.encode()), re.MULTILINE)
    return " ".join(named or (name for name in names if start.search(_record(os.path.join(folder, name)))))


def _record(distribution: str) -> bytes:
    for name in ("top_level.txt", "RECORD"):
        if os.path.isfile(path := os.path.join(distribution, name)):
            with open(path, "rb") as file:
                return file.read() if name == "RECORD" else b"/\n".join([*file.read().split(), b""])
    return b""


@lru_cache(maxsize=256)
def _checksum(path: str, size: int, changed: int) -> int:
    with open(path, "rb") as file:
        return zlib.crc32(file.read())


def patch_of(value: Any) -> Any:
    """The user's code behind a library's attribute, or a word for a mock. None if it is the library's own."""
    cls = type(value)
    if cls in (property, staticmethod, classmethod):
        value = value.fget if cls is property else value.__func__
    elif cls.__name__ in ("Accessor", "CachedAccessor", "NameSpace"):  # pandas's and polars's registered namespaces
        value = vars(value).get("_ns") or vars(value).get("_accessor")
    if type(value) is FunctionType:
        return value if library_version(value.__globals__.get("__name__")) is None else None
    if isinstance(value, type):
        return value if library_version(value.__module__) is None else None
    return "a mock" if any(base.__module__ == "unittest.mock" for base in cls.__mro__) else None


def patches_in(cls: type) -> dict[str, Any]:
    """What the user has added to a library's class, or replaced in it."""
    members, last = vars(cls), _last_search(cls)
    if len(last.values) != len(members) or not all(map(is_, members.values(), last.values)):
        last.found = {name: patch for name, value in members.items() if (patch := patch_of(value)) is not None}
        last.values = tuple(members.values())
    return last.found


class _Search:
    """A class's attributes when it was last searched, and the user's among them."""

    def __init__(self, cls: type) -> None:
        self.values: tuple[Any, ...] = ()
        self.found: dict[str, Any] = {}


_last_search: Callable[[type], _Search] = lru_cache(maxsize=256)(_Search)


def table_patches() -> list[tuple[str, Any]]:
    """Those of DataFrames and Series, which a task may be handed without naming their library."""
    libraries = filter(None, map(sys.modules.get, ("pandas", "polars")))
    classes = (vars(library).get(name) for library in libraries for name in ("DataFrame", "Series", "Expr"))
    return [patch for cls in classes if isinstance(cls, type) for patch in patches_in(cls).items()]


def state_of(module: ModuleType | None) -> str:
    """The settings that bear on a library's results, for those libraries of which that is known."""
    if module is None or module.__name__ != "decimal":
        return ""
    context = module.getcontext()
    return f"{context.prec} {context.rounding}"

"""The user's project: where its root and its state are, and its settings."""

from __future__ import annotations

import functools
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError

_MARKERS = (".flownb", "pyproject.toml", ".git", ".astro")
_PIN_FILES = ("pyproject.toml", "requirements.txt", "Dockerfile", "docker-compose.yaml", "docker-compose.yml")
#: Each pattern's group is Airflow's major version. A bare `>=2` admits both, so it is no pin.
_PINS = (
    r"""(?im)^[^#\n]*\bapache[-_]airflow(?:[-_]core)?(?:\[[^]]*\])?\s*(?:==|~=|=\s*["'][\^~=]*)\s*([123])\b""",
    r"(?im)^[^#\n]*\bapache[-_]airflow(?:\[[^]]*\])?\s*>=?\s*(3|2(?=[\d.]*\s*,\s*<\s*(?:2|3(?![.0]*[1-9]))))",
    r"(?m)^[^#\n]*\bapache/airflow:(?:slim-)?([123])\.",
)


def root(start: str | Path | None = None) -> Path:
    """The nearest folder, from `start` or the working directory up, that looks like a project's; else that one."""
    return _root(os.path.abspath(start) if start else os.getcwd())


@functools.lru_cache(maxsize=256)
def _root(start: str) -> Path:
    first = Path(start)
    marked = (folder for folder in (first, *first.parents) if any((folder / name).exists() for name in _MARKERS))
    return next(marked, first)


def home() -> Path:
    """Where state lives: `FLOWNB_HOME`, else `.flownb/` at the root. It may not exist yet."""
    return Path(os.path.abspath(os.environ.get("FLOWNB_HOME") or root() / ".flownb"))


def make_home() -> Path:
    """`home()`, created if need be, with what keeps it out of git.

    A new one is private, unless the folder that holds it is one that a group shares.
    """
    folder = home()
    if not (folder / ".gitignore").exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                folder.mkdir(mode=0o700)
                if _is_shared(folder.parent):
                    folder.chmod(0o770 | stat.S_ISGID)
            (folder / ".gitignore").write_text("*\n")
            (folder / ".gitignore").chmod(permissions(folder))
        except OSError as error:
            raise FlownbError(
                f"flownb can't keep its state in {folder}: {error.strerror}. Set FLOWNB_HOME to a folder you can write."
            ) from None
    return folder


def permissions(folder: Path) -> int:
    """The mode of a file in the state folder: for its owner alone, unless the group may write to that folder."""
    return 0o660 if _is_shared(folder) else 0o600


def _is_shared(folder: Path) -> bool:
    mode = folder.stat().st_mode
    return bool(mode & stat.S_IWGRP) and not (mode & stat.S_IWOTH and mode & stat.S_ISVTX)  # The latter is like /tmp.


def setting(name: str, default: Any = None, start: str | Path | None = None) -> Any:
    """The environment's `FLOWNB_<NAME>` as text, else `name` in `[tool.flownb]` of the project's pyproject.toml."""
    found = os.environ.get(f"FLOWNB_{name.upper()}")
    return found if found is not None else _settings(_text(root(start), "pyproject.toml")).get(name, default)


def airflow_option(section: str, name: str, default: Any) -> Any:
    """An option of Airflow's that changes results: its `AIRFLOW__SECTION__NAME`, else our setting of that name."""
    return os.environ.get(f"AIRFLOW__{section}__{name}".upper()) or setting(name, default)


def airflow_pin(start: str | Path | None = None) -> int | None:
    """The major version of Airflow that the project's requirements or image pin, if they do."""
    folders = [Path(start), root(start)] if start else [root()]
    return next(filter(None, (_pin(_text(folder, name)) for folder in folders for name in _PIN_FILES)), None)


@functools.lru_cache(maxsize=32)
def _pin(text: str) -> int | None:
    if "airflow" not in text:
        return None
    return next((int(match[1]) for pattern in _PINS if (match := re.search(pattern, text))), None)


@functools.lru_cache(maxsize=32)
def _settings(text: str) -> dict[str, Any]:
    if "tool.flownb" not in text:
        return {}
    import tomllib

    try:
        table = tomllib.loads(text).get("tool", {}).get("flownb", {})
    except tomllib.TOMLDecodeError as error:
        raise FlownbError(f"The project's pyproject.toml can't be read: {error}") from None
    return {name.replace("-", "_"): value for name, value in table.items()}


def _text(folder: Path, name: str) -> str:
    path = f"{folder}/{name}"
    return _read(path, os.stat(path).st_mtime_ns) if os.access(path, os.R_OK) else ""


@functools.lru_cache(maxsize=32)
def _read(path: str, version: int) -> str:
    return Path(path).read_text(encoding="utf-8-sig", errors="replace")

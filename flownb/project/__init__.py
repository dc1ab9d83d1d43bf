"""The user's project: where its root and its state folder are, its settings, and the Airflow that it pins.

Start at `root`, `home` and `setting`, which are here. `pins` reads requirements.
"""

from __future__ import annotations

import functools
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.project.pins import Pin

_MARKERS = (".flownb", "pyproject.toml", ".git", ".astro")
_PIN_FILES = (
    *("pyproject.toml", "requirements.txt", "requirements.in", "constraints.txt", "Pipfile", "environment.yml"),
    *("Dockerfile", "docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml", "requirements-dev.txt"),
)


#: Every run asks for the same few, and making one takes as long as a small task.
_as_path = functools.lru_cache(maxsize=256)(Path)


class _Moved:
    """While tasks run in another folder, flownb itself goes on by the one that the process was in."""

    away_from: str | None = None
    tries: ClassVar[set[object]] = set()
    lock = threading.Lock()


def task_folder(dag_file: str) -> str | None:
    """Where a DAG's tasks start, as in Astro's and Compose's containers. None for wherever the process is."""
    folder = os.path.dirname(dag_file) or "."
    chosen = setting("working_directory", start=folder)
    if chosen not in (None, "root", "current"):
        raise FlownbError(f'The setting working_directory is "root" or "current", not {chosen!r}.')
    dags = dags_folder(_as_path(folder), root(folder))
    found = dags.parent if dags else root(folder) if chosen else None
    return str(found) if found and chosen != "current" and found.is_dir() else None


@functools.lru_cache(maxsize=256)
def dags_folder(folder: Path, top: Path) -> Path | None:
    """The folder called `dags` that `folder` is in. A marked root `top` is as far up as we look."""
    around = (place for place in (folder, *folder.parents) if top == folder or place.is_relative_to(top))
    return next((place for place in around if place.name == "dags"), None)


def enter(ti: object, folder: str) -> None:
    """Change the working directory for a task, until `leave`."""
    if not _Moved.tries and folder == os.getcwd():
        return
    with _Moved.lock:
        _Moved.away_from = _Moved.away_from or os.getcwd()
        _Moved.tries.add(ti)
        os.chdir(folder)


def leave(ti: object) -> None:
    if ti not in _Moved.tries:
        return
    with _Moved.lock:
        _Moved.tries.remove(ti)
        if not _Moved.tries:
            folder, _Moved.away_from = _Moved.away_from, None
            os.chdir(folder or ".")


def root(start: str | Path | None = None) -> Path:
    """The nearest folder, from `start` or the working directory up, that looks like a project's; else that one."""
    return _root(os.path.abspath(start) if start else _Moved.away_from or os.getcwd())


@functools.lru_cache(maxsize=256)
def _root(start: str) -> Path:
    first = Path(start)
    marked = (folder for folder in (first, *first.parents) if any((folder / name).exists() for name in _MARKERS))
    return next(marked, first)


def home() -> Path:
    """Where state lives: `FLOWNB_HOME`, else `.flownb/` at the root. It may not exist yet."""
    chosen = os.environ.get("FLOWNB_HOME")
    if chosen and _Moved.away_from:
        chosen = os.path.join(_Moved.away_from, chosen)
    return _as_path(os.path.abspath(chosen or os.path.join(root(), ".flownb")))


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
    return found if found is not None else _settings(read_text(f"{root(start)}/pyproject.toml")).get(name, default)


def airflow_option(section: str, name: str, default: Any) -> Any:
    """An option of Airflow's that changes results: its `AIRFLOW__SECTION__NAME`, else our setting of that name."""
    return os.environ.get(f"AIRFLOW__{section}__{name}".upper()) or setting(name, default)


def airflow_pin(start: str | Path | None = None) -> int | None:
    """The major version of Airflow that the project's requirements or image pin, if they do."""
    for found in _pins_by_file(start):
        from flownb.project.pins import major_of

        if major := major_of(found):
            return major
    return None


def airflow_pins(start: str | Path | None = None) -> list[Pin]:
    """What each of the project's requirements and images admits."""
    return [pin for found in _pins_by_file(start) for pin in found]


def read_text(path: str) -> str:
    """One of the project's small text files, as it is now. It is empty if there is no such file."""
    if not os.access(path, os.F_OK):
        return ""
    status = os.stat(path)
    return _read(path, status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else ""


def _pins_by_file(start: str | Path | None) -> Iterator[list[Pin]]:
    folders = dict.fromkeys(map(str, [start, root(start)] if start else [root()]))
    return (found for folder in folders for name in _PIN_FILES for found in _pins(f"{folder}/{name}", ()))


def _pins(path: str, including: tuple[str, ...]) -> Iterator[list[Pin]]:
    """Those of a file, then of each file that it includes."""
    if not (text := read_text(path)) or path in including:
        return
    from flownb.project import pins

    try:
        yield pins.pins_in(text, path.endswith((".toml", "Pipfile")))
    except ValueError as error:
        raise FlownbError(f"{path} can't be read: {error}") from None
    for name in pins.included_files(text) if path.endswith((".txt", ".in")) else ():
        yield from _pins(os.path.normpath(os.path.join(os.path.dirname(path), name)), (*including, path))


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


@functools.lru_cache(maxsize=64)
def _read(path: str, *version: int) -> str:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = None
    except OSError as error:
        raise FlownbError(f"{path} can't be read: {error.strerror}.") from None
    if text is None or "\0" in text:
        raise FlownbError(f"{path} can't be read: save it as UTF-8.")
    return text

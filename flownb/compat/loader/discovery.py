"""Which files of a DAG folder are loaded: those that look like DAG files and that no `.airflowignore` excludes."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb import project

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".airflowignore"
_NEVER = ("__pycache__", "node_modules", "site-packages")
_ONLY_REGEXP = re.compile(r"\\[.dw]|[$|(+]|^\^|[^/]\.\*.|^\.\*.")
_ONLY_GLOB = re.compile(r"^[!/]|(?<![.\])])\*")


class Rules(NamedTuple):
    """One ignore file. `syntax` is None when its patterns make sense both as globs and as regular expressions."""

    folder: str
    patterns: list[str]
    syntax: str | None


def candidates(folder: str, dags_folder: str, reads_regexps: Callable[[str], bool]) -> Iterator[str]:
    """The files in `folder` that are not ignored, in order. Ignore files count from `dags_folder` down.

    Airflow 2 reads patterns as regular expressions and Airflow 3 as globs, unless configured otherwise. Where the
    patterns don't tell which is meant and the two readings disagree on a file, that file's dialect decides.
    """
    above = [str(parent) for parent in reversed(Path(folder).parents) if parent.is_relative_to(dags_folder)]
    for path, rules in _walk(folder, [found for parent in above for found in _read(parent)], set()):
        as_glob, as_regexp = (_ignored(path, rules, dags_folder, default) for default in ("glob", "regexp"))
        if not (as_glob if as_glob == as_regexp or not reads_regexps(path) else as_regexp):
            yield path


def might_define_dags(file: Path) -> bool:
    """Airflow's test for a file that is worth running, with our name allowed for its own."""
    text = file.read_bytes().replace(b"\0", b"").lower()  # A file saved as UTF-16 is then loaded, and so refused.
    return (b"airflow" in text or b"flownb" in text) and (b"dag" in text or b"asset" in text)


def _walk(folder: str, rules: list[Rules], seen: set[str]) -> Iterator[tuple[str, list[Rules]]]:
    real = os.path.realpath(folder)
    if real in seen or os.path.exists(f"{folder}/pyvenv.cfg"):
        return
    seen.add(real)
    rules = [*rules, *_read(folder)]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _NEVER:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, rules, seen)
        elif entry.name.endswith((".py", ".ipynb")) and entry.is_file():
            yield entry.path, rules


def _read(folder: str) -> list[Rules]:
    file = Path(folder, IGNORE_FILE)
    if not file.is_file():
        return []
    lines = (line.partition("#")[0].strip() for line in project.read_text(str(file)).splitlines())
    patterns = [line for line in lines if line]
    syntax = project.airflow_option("core", "dag_ignore_file_syntax", None) or _evident_syntax(patterns)
    return [Rules(folder, list(filter(_is_regexp, patterns)) if syntax == "regexp" else patterns, syntax)]


def _evident_syntax(patterns: list[str]) -> str | None:
    if not all(map(_is_regexp, patterns)):
        return "glob"
    if any(map(_ONLY_REGEXP.search, patterns)):
        return "regexp"
    return "glob" if any(map(_ONLY_GLOB.search, patterns)) else None


def _is_regexp(pattern: str) -> bool:
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False


def _ignored(path: str, all_rules: list[Rules], dags_folder: str, default_syntax: str) -> bool:
    """Airflow does not enter a folder that is ignored, so no `!` line brings back a file in it."""
    for step in (path, *(f"{folder}/" for folder in Path(path).parents)) if all_rules else ():
        ignored = False
        for rules in (each for each in all_rules if Path(each.folder) in Path(step).parents):
            if (rules.syntax or default_syntax) == "regexp":
                relative = Path(os.path.relpath(step, dags_folder)).as_posix()
                ignored |= any(re.search(pattern, relative) for pattern in rules.patterns)
            else:
                relative = os.path.relpath(step, rules.folder) + "/" * step.endswith("/")
                last = next((each for each in reversed(rules.patterns) if _glob_matches(each, relative)), None)
                ignored = ignored if last is None else not last.startswith("!")
        if ignored:
            return True
    return False


def _glob_matches(pattern: str, relative: str) -> bool:
    """`relative` ends in a slash if it is a folder. A pattern with no slash inside is for the last name alone."""
    pattern, is_folder = pattern.removeprefix("!"), relative.endswith("/")
    if "/" not in pattern.rstrip("/"):
        relative = os.path.basename(relative.rstrip("/")) + "/" * is_folder
    return (is_folder or not pattern.endswith("/")) and _glob(pattern).match_file(relative)


@functools.lru_cache(maxsize=256)
def _glob(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines([pattern])

"""Which Airflow a piece of source was written for, as far as its spelling tells."""

import ast
import functools
import re
from collections.abc import Iterable
from enum import Flag, auto
from typing import Literal

from flownb import syntax_tree
from flownb.airflow_names.import_paths import PREFIX, is_airflow

Spelled = Literal[2, 3, "open"] | None


class Clue(Flag):
    """What was seen. The clues of a file and of the project modules that it imports add up with `|`."""

    NONE = 0
    ONLY_3 = auto()
    ONLY_2 = auto()
    USUAL_IN_3 = auto()
    USUAL_IN_2 = auto()
    AIRFLOW = auto()


_PATHS = {
    Clue.ONLY_3: re.compile(r"(flownb|airflow\.(sdk|timetables\.assets|partition_mappers))\b"),
    Clue.ONLY_2: re.compile(
        r"airflow\.(contrib|utils\.dates\.days_ago|utils\.decorators\.apply_defaults|timetables\.datasets"
        r"|operators\.(dummy|subdag|sql)|(operators|sensors|hooks)\.\w+_(operator|hook))\b"
    ),
    Clue.USUAL_IN_3: re.compile(r"airflow\.providers\.standard\b"),
    Clue.USUAL_IN_2: re.compile(
        r"airflow\.(decorators|operators|sensors|hooks|models|datasets|Dataset|utils\.(task_group|edgemodifier))\b"
    ),
}
_ONLY_IN_1 = r"(operators|sensors|hooks|operators\.sensors)\.[A-Z]\w+$|conf$|utils\.apply_defaults"
#: More paths that fail on a version. They are too common in files for the other one to tell a dialect.
_FAILING = {
    3: rf"airflow\.({_ONLY_IN_1}|Dataset|datasets|sensors\.(?!time_sensor)\w+_sensor\b"
    r"|utils\.helpers\.(chain|cross_downstream)"
    r"|utils\.(weekday|dag_parsing_context|template|module_loading|log\.secrets_masker))",
    2: rf"airflow\.({_ONLY_IN_1}|Asset|task\.\w+_rule|providers\.standard)",
}
_ONLY_IN_THE_OTHER = {2: Clue.ONLY_3, 3: Clue.ONLY_2}
_RETIRED_ARGUMENTS = ("schedule_interval", "provide_context")


def verdict(found: Clue) -> Spelled:
    """2 or 3; "open" if Airflow is used in a way that fits both; None if it is not mentioned."""
    if Clue.ONLY_3 in found:
        return 3
    if Clue.ONLY_2 in found or (Clue.USUAL_IN_2 in found and Clue.USUAL_IN_3 not in found):
        return 2
    return "open" if found else None


def clues(tree: ast.Module, paths: Iterable[str], text: str | None = None) -> Clue:
    """`paths` are those `imported`. With the `text`, a walk of the whole tree is nearly always saved."""
    found = Clue.NONE
    for clue in set(map(clue_of, paths)):
        found |= clue
    may_tell = Clue.ONLY_2 not in found and (text is None or any(name in text for name in _RETIRED_ARGUMENTS))
    if may_tell and any(
        isinstance(node, ast.keyword) and node.arg in _RETIRED_ARGUMENTS for node in syntax_tree.walk(tree)
    ):
        found |= Clue.ONLY_2
    return found


@functools.lru_cache(maxsize=1024)
def clue_of(path: str) -> Clue:
    """What importing this dotted path tells."""
    fallback = Clue.AIRFLOW if is_airflow(path) else Clue.NONE
    return next((clue for clue, pattern in _PATHS.items() if pattern.match(path)), fallback)


def fails_on(path: str, version: int) -> bool:
    """Whether importing this dotted path is known to fail on that major version of Airflow."""
    return clue_of(path) is _ONLY_IN_THE_OTHER[version] or re.match(_FAILING[version], path) is not None


def imported(statements: list[ast.Import | ast.ImportFrom]) -> list[str]:
    """Dotted paths, each ending in the imported name. A relative one keeps its leading dots."""
    paths = []
    for node in statements:
        start = "" if isinstance(node, ast.Import) else "." * node.level + (f"{node.module}." if node.module else "")
        paths += [(start + alias.name).removeprefix(PREFIX) for alias in node.names]
    return paths

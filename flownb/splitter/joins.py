"""Which sections must run in one process, and why."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flownb.secrets import definition
from flownb.source.task_cells.cell import makes_code
from flownb.splitter import placement
from flownb.splitter.inference.values import FileUse
from flownb.splitter.sections import Block, Section

#: Why a variable can't be handed on to a section, or None if it can.
Obstacle = Callable[[str, Section], str | None]
_KEEP_HINT = "If that is all that it does, mark it `# flownb: keep`"


class Join(NamedTuple):
    """The sections from `first` to `last` are one task."""

    first: int
    last: int
    reason: str


class Change(NamedTuple):
    """A variable that one section changes in place, and that a later one reads."""

    name: str
    section: int
    reader: int


def through_variables(sections: Sequence[Section], obstacle: Obstacle) -> tuple[list[Join], list[Change]]:
    """For values that can't be stored, and for changes that reach one variable through another."""
    joins: list[Join] = []
    changes: list[Change] = []
    # For each variable: the sections whose value it may hold; and those that have changed that value since, each with
    # the section from which the change needs one process.
    makers: dict[str, list[int]] = {}
    changers: dict[str, dict[int, int]] = {}
    surely_set: set[str] = set()
    repeated: set[str] = set()  # Definitions without state, which flownb writes again in each task that uses them.
    for section in sections:
        here = section.number
        for name in sorted((section.reads & makers.keys()) - repeated):
            unset = f"{name} is set only on some paths" if name not in surely_set else None
            if reason := _secret(name) or obstacle(name, section) or unset:
                joins.append(Join(makers[name][0], here, reason))
            else:
                makers[name] = [here]
        for block in section.task_blocks:
            for name, since in block.facts.changes.items():
                changed = changers.setdefault(name, {})
                changed[here] = min(since, changed.get(here, since))
            for name in sorted((block.names.reads | block.facts.reads) & changers.keys()):
                for changer, since in changers[name].items():
                    changes.append(Change(name, changer, here))
                    joins.append(Join(since, changer, f"{name} is changed in place through another variable"))
            repeated -= block.names.bound | block.facts.changes.keys()
            if makes_code(block.nodes[0]) and placement.has_no_effect(block):
                repeated |= block.names.certain
            # A loop that never turns is rare, and fails the task by name.
            surely_set |= (
                block.names.assigned if isinstance(block.nodes[0], ast.For | ast.While) else block.names.certain
            )
            for name in block.names.assigned:
                if name in block.names.certain and name not in block.facts.changes:
                    makers[name], changers[name] = [], {}
                makers.setdefault(name, []).append(here)
    return joins, changes


def _secret(name: str) -> str | None:
    return f"{name} is named like a secret, which must not be stored" if definition.is_secret_name(name) else None


def through_files(sections: Sequence[Section]) -> Iterator[Join]:
    """On Airflow, two tasks may not share a disk."""
    written: dict[str, tuple[int, Block]] = {}
    for section in sections:
        for block in section.task_blocks:
            for use in (use for use in block.facts.files if not re.match(r"(?!file)\w+://", use.path)):
                for path, (writer, writing) in written.items():
                    if _may_overlap(path, use):
                        what = "a local file that {} may write" if "{}" in path else f"the local file {path} of {{}}"
                        yield Join(
                            writer, section.number, f"{_place(block)} may use {what.replace('{}', _place(writing))}"
                        )
                if use.writes:
                    written.setdefault(use.path, (section.number, block))


def _may_overlap(written: str, use: FileUse) -> bool:
    """Whether the paths may be one file, or one of them a folder of the other. Any folder may be any other."""
    one, other = (posixpath.normpath(path.replace("\\", "/")).lower().split("/") for path in (written, use.path))
    if use.writes and not use.adds:  # It needs nothing of an earlier file but the folder.
        return any(_may_equal(one[-1], folder) for folder in other[:-1])
    is_folder = "." in (one[-1], other[-1]) or ".." in (one[-1], other[-1])
    return (
        is_folder
        or any(_may_equal(one[-1], part) for part in other)
        or any(_may_equal(other[-1], part) for part in one)
    )


def _may_equal(one: str, other: str) -> bool:
    """Two names, either of which may have a wildcard or a part that isn't known."""
    first, second = (re.split(r"\{[^}]*\}|\[.*\]|[*?]|%\w", name) for name in (one, other))
    if len(first) == len(second) == 1:
        return one == other or posixpath.splitext(other)[0] == one  # Some writers add the suffix.
    starts = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))


def through_process(sections: Sequence[Section]) -> Iterator[Join]:
    """For what libraries keep in the process: their settings, and anything at all if the library is not known."""
    end = max((section.number for section in sections if section.task_blocks), default=0)
    in_tasks = set().union(*(block.names.bound for section in sections for block in section.task_blocks))
    keeper: tuple[int, str] | None = None
    for section in sections:
        for block in section.task_blocks:
            facts = block.facts
            if facts.settings and not _can_be_repeated(block, in_tasks):
                yield Join(section.number, end, f"{_place(block)} makes a setting that the later sections need")
            if facts.unknown_setting:
                reason = f"{facts.unknown_setting}() in {_place(block)} may set the process up. {_KEEP_HINT}"
                yield Join(section.number, end, reason)
            for call, only_reads in facts.unknown:
                if keeper:
                    yield Join(keeper[0], section.number, f"{keeper[1]} may keep state that later calls need")
                if not (only_reads or keeper):
                    keeper = section.number, call
        if section.task_blocks and all(map(placement.only_seeds, section.task_blocks)):
            following = next((later.number for later in sections[section.number + 1 :] if later.task_blocks), end)
            yield Join(section.number, following, "the first only seeds a random generator")


def _can_be_repeated(setting: Block, in_tasks: set[str]) -> bool:
    """flownb makes it again in the later tasks. Made twice in one process, a step to another folder goes further."""
    return placement.is_setting(setting) and not setting.reads & in_tasks and "os.chdir" not in setting.facts.settings


def _place(block: Block) -> str:
    return f"cell {block.cell.number}"

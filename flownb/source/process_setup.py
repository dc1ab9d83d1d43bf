"""The statements that set up libraries and modules, for a process that is to run a DAG's tasks."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from flownb.airflow_names.import_paths import is_ours
from flownb.model.errors import FlownbError
from flownb.source import live
from flownb.source.cells import Cell
from flownb.source.program.program import Source
from flownb.source.statements import Statement
from flownb.source.tracer.known_calls import RANDOM, is_standard, library_of
from flownb.source.tracer.values import Action, Does

if TYPE_CHECKING:
    from pathlib import Path

    from flownb.model.workflow import Workflow

_SEEDS = re.compile(r"\b(seed|Random)\(")


class ProcessSetup(NamedTuple):
    """`statements` are Python, in order, without the imports and definitions that they use.

    The environment, the import path and the working directory are not among them.
    `unknown` names each unmarked line that may have changed a library which the tasks use.
    """

    statements: list[str]
    unknown: list[str]


def process_setup(dag: Workflow) -> ProcessSetup | None:
    """None if the code that defines the DAG can't be found or read."""
    try:
        for cells, path in live.candidates(dag):
            if found := _setup_in(tuple(cells), path, dag.dag_id, bool(dag.origin)):
                return found
    except FlownbError:
        pass
    return None


def seeded_generators(dag: Workflow) -> set[str]:
    """Those that the code outside the DAG's tasks seeds: `random`, `numpy`, and the variables of a `random.Random`."""
    with suppress(FlownbError):
        for cells, path in live.candidates(dag):
            if any(_SEEDS.search(cell.source) for cell in cells if not cell.source.startswith("%%task")):
                return _seeded_in(tuple(cells), path)
    return set()


@lru_cache(maxsize=8)
def _seeded_in(cells: tuple[Cell, ...], path: Path) -> set[str]:
    found = set()
    for effects in (statement.effects for statement in Source(cells, path).statements):
        found |= {library_of(origin) for origin, _ in effects.settings if RANDOM.match(origin)}
        seeds = (seed for call in effects.calls if call.origin == "random.Random" for seed in call.node.args)
        found |= effects.binds if any(ast.unparse(seed) != "None" for seed in seeds) else set()
    return found


@lru_cache(maxsize=8)
def _setup_in(cells: tuple[Cell, ...], path: Path, dag_id: str, is_loaded: bool) -> ProcessSetup | None:
    source = Source(cells, path, [dag_id])
    if not source.roots:
        return None
    kinds = source.kinds
    unclear = [
        line for line in kinds.unknown if _may_set_up(line.action) and line.statement not in kinds.library_set_up
    ]
    # Every process on Airflow runs a DAG file whole, so nothing in it is in doubt.
    is_run_whole = is_loaded and cells[0].kind == "file"
    actions = {id(line.action) for line in unclear if is_run_whole}
    whole = {*kinds.library_set_up, *(each for each in kinds.kept if _may_matter(each))}

    def repeated(statement: Statement) -> Iterator[str]:
        chosen = [
            each for each in statement.effects.actions if id(each) in actions or kinds.set_up.is_library_setting(each)
        ]
        if statement.effects.touches:  # The DAG itself is not to be made again.
            yield from map(ast.unparse, dict.fromkeys(each.line for each in chosen if _stands_alone(each, statement)))
        elif statement in whole or any(id(each) in actions for each in chosen):
            yield statement.text

    statements = [text for statement in source.statements for text in repeated(statement)]
    return ProcessSetup(statements, [] if is_run_whole else [f"{line.where}: {line.text}" for line in unclear])


def _may_set_up(action: Action) -> bool:
    """Whether it is a call of a library, rather than of an object or of something that only acts on the world."""
    if action.does is Does.SETS_UP:
        return not action.origin.startswith(("os.", "sys.path"))
    library = library_of(action.origin)
    if "()" in action.origin or not library or is_ours(library) or is_standard(library):
        return False
    if library == "duckdb":
        return True  # Its module's functions use a database in this process's memory.
    name = action.origin.rpartition(".")[2]
    return action.does is Does.UNCLEAR or name.startswith(("set", "add", "patch", "update", "reset"))


def _may_matter(kept: Statement) -> bool:
    """A kept line that defines something, or calls an object, has had its effect on the values that tasks get."""
    return kept.is_import or any(_may_set_up(each) or _calls_library(each) for each in kept.effects.actions)


def _calls_library(action: Action) -> bool:
    """The user has said that the tasks need it, whatever its name suggests."""
    library = library_of(action.origin)
    is_in_doubt = action.does in (Does.UNCLEAR, Does.ACTS) and "()" not in action.origin
    return is_in_doubt and bool(library) and not (is_ours(library) or is_standard(library))


def _stands_alone(action: Action, statement: Statement) -> bool:
    return not statement.effects.results.get(action.line, set()) & statement.effects.touches

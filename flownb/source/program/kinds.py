"""Sorts the statements outside any task into three kinds.

- Needed: what the DAGs reach by name, what sets up a library that they use, and what is marked `keep`.
- Unknown: a line that may act on the world or change what a task does, and has no mark. The user must decide.
- Exploration: the rest, which can't change a task's result.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours
from flownb.model.errors import FlownbError
from flownb.source.edits import first_line
from flownb.source.ipython_syntax import magic_of
from flownb.source.program.set_up import SetUp, changes_result, variables_set_by
from flownb.source.program.slicing import Slice, Slicer
from flownb.source.program.unknown import UnknownLine, action_text
from flownb.source.program.usage import Usage
from flownb.source.statements import Statement, executed_lines
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.known_names import knows_no_dags
from flownb.source.tracer.tracer import Tracer
from flownb.source.tracer.values import Action, Does


class Kinds:
    """`roots` are the statements that define the DAGs, and `kept` has each one that is marked `keep`, at any depth."""

    def __init__(
        self,
        statements: Sequence[Statement],
        roots: Sequence[Statement],
        kept: Collection[ast.stmt],
        slicer: Slicer,
        tracer: Tracer,
    ) -> None:
        self._statements, self._roots, self._kept = statements, roots, kept
        self._slicer, self._tracer = slicer, tracer
        self._slices: dict[tuple[Statement, ...], Slice] = {}

    # Needed statements

    def needed(self, portable: bool) -> Slice:
        """`portable` leaves out what only suits this machine: its paths, and secrets in the environment."""
        local = set(filter(self._is_local, self._process_set_up)) if portable else set()
        extra = tuple(each for each in (*self.library_set_up, *self._process_set_up) if each not in local)
        if extra and extra not in self._slices:
            self._slices[extra] = self._slicer.needed([*self._roots, *self.kept, *extra])
        return self._slices[extra] if extra else self.usage.slice

    @cached_property
    def usage(self) -> Usage:
        """What the DAGs reach by name."""
        return Usage(self._slicer.needed([*self._roots, *self.kept]), self._tracer)

    @cached_property
    def kept(self) -> list[Statement]:
        """The top-level statements that are marked `keep`, or run a line that is."""
        return list(filter(self._has_kept_line, self._statements)) if self._kept else []

    @cached_property
    def set_up(self) -> SetUp:
        return SetUp(self._statements, self.usage)

    @property
    def library_set_up(self) -> list[Statement]:
        return [statement for statement, can_repeat in self._library_set_up.items() if can_repeat]

    def local_environment(self) -> set[str]:
        """The environment variables that the notebook sets and a portable program doesn't."""
        return {name for each in self._process_set_up if self._is_local(each) for name in variables_set_by(each)}

    @cached_property
    def _library_set_up(self) -> dict[Statement, bool]:
        """Whether each can be repeated. It can't if it depends on a magic, a run or a name that no cell defines."""
        found = dict.fromkeys(self.set_up.of_libraries(), True)
        for statement in found:
            try:
                self._slicer.needed([statement])
            except FlownbError:
                found[statement] = False
        return found

    @cached_property
    def _process_set_up(self) -> list[Statement]:
        return self.set_up.of_process()

    def _is_local(self, statement: Statement) -> bool:
        return not (statement in self.kept or self.set_up.suits_airflow(statement))

    def _has_kept_line(self, statement: Statement) -> bool:
        if statement.effects.touches or isinstance(statement.node, ast.Pass):
            return False
        lines = executed_lines(statement.node)
        return any(line in self._kept for line in lines) or any(map(self._is_kept, statement.effects.actions))

    def _is_kept(self, action: Action) -> bool:
        return any(node in self._kept for node in action.path[action.path.index(action.line) :])

    # Unknown lines

    @cached_property
    def unknown(self) -> list[UnknownLine]:
        needed = self.needed(portable=False)
        chosen = set(needed.statements)
        found: dict[ast.stmt, UnknownLine] = {}
        for index, statement in enumerate(self._statements):
            late = self._late_settings(index) if statement in chosen and statement.effects.settings else ()
            unclear = ((action, "") for action in self._unclear_actions(statement, statement in chosen))
            for action, why in (*unclear, *late):
                if not self._is_kept(action) and not any(node in found for node in action.path):
                    gives = statement in chosen and not why and _gives_needed_value(statement, action.line, needed)
                    cell = self._holder(action.line, statement).cell
                    found[action.line] = UnknownLine(cell, action_text(action) + why, statement, action, gives)
        return list(found.values())

    def _holder(self, line: ast.stmt, caller: Statement) -> Statement:
        """The statement that has the line, which is not its caller if it is in a `@dag` function."""
        return next(each for each in (caller, *self._statements) if line in syntax_tree.walk(each.node))

    def _unclear_actions(self, statement: Statement, is_needed: bool) -> Iterator[Action]:
        effects = statement.effects
        if (magic := magic_of(statement.node) or "").startswith(("%run ", "%cd ")):
            yield Action(Does.UNCLEAR, magic.split()[0], statement.node, (statement.node,), statement.node)
        for action in effects.actions:
            if action.does is Does.SETS_UP:
                if not self._library_set_up.get(statement, True) and self.set_up.is_library_setting(action):
                    yield action
            elif action.on_import and (statement in self._reached or not is_needed):
                continue  # A module that the DAG uses is run whole, and another is not imported at all.
            elif is_needed:  # Executing the statement would do it.
                if not (action.gives_value and action.does is Does.UNCLEAR) or action.origin in known.RUNS_TEXT:
                    yield action
            elif not effects.runs and _concerns(action, self.usage):
                yield action

    def _late_settings(self, index: int) -> Iterator[tuple[Action, str]]:
        """Settings are made before any task runs, so a task cell would see one that stands below it."""
        above = [each for each in self._statements[:index] if each.task_id and each in self._reached]
        usage = Usage(self._slicer.needed(above), self._tracer)
        for action in self._statements[index].effects.actions if above else ():
            if changes_result(action, usage):
                yield action, f", which the task cells above it would see too (move it above {above[0].task_id})"

    @cached_property
    def _reached(self) -> set[Statement]:
        return set(self.usage.slice.statements)


def _concerns(action: Action, usage: Usage) -> bool:
    """Whether leaving it out may change what a task finds."""
    if action.does is Does.MAKES_FOLDER or (is_ours(action.origin) and known.is_in_memory(action.origin)):
        return False  # The checks and the export's report say what Airflow lacks without these.
    library, keys = known.library_of(action.origin), usage.slice.keys
    if library not in known.PLOTTING and any(each in keys or each in usage.modules for each in action.through):
        return True
    names_same_file = any(usage.mentions(text) for text in action.texts if text)
    uses_same_object = not action.objects.isdisjoint(keys)
    if action.does is Does.WRITES_FILE:
        return names_same_file or (uses_same_object and action.origin.startswith(("pathlib.", "builtins.open")))
    return (
        uses_same_object
        or library in (*usage.libraries, "", "builtins")
        or (action.does is Does.ACTS and names_same_file)
        or known.PATCHES.search(action.origin) is not None
        or (action.in_dag and not knows_no_dags(action.origin))
    )


def _gives_needed_value(statement: Statement, line: ast.stmt, needed: Slice) -> bool:
    """Whether the DAGs would lack a task or a value without this line of a needed statement."""
    nodes = list(syntax_tree.walk(statement.node))
    if line not in nodes and not isinstance(line, ast.Expr):  # It sets a variable of a `@dag` function.
        return True
    own_lines = range(first_line(line), (line.end_lineno or 0) + 1)
    reads = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    read_nearby = {node.id for node in reads if node.lineno not in own_lines}
    results = statement.effects.results.get(line, set())
    return not results.isdisjoint(needed.keys | statement.effects.touches | read_nearby)

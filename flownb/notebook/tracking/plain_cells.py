"""Records the plain cells that a kernel has run, so that a task cell can read variables as they are at its position."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any

from flownb import syntax_tree
from flownb.fingerprint.scratch_variables import own_value
from flownb.model.errors import FlownbError
from flownb.model.params import NOTSET
from flownb.notebook.cell import Cell
from flownb.source import cells, marks
from flownb.source.task_cells.plain_code import CONSOLE, SETTINGS, PlainCode, PlainStatement, has_keep_mark


class PlainCells:
    """Keeps a `PlainCode` in step with the cells. Nothing is analysed until the notebook has a task cell."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self._code = PlainCode(is_kernel=True)
        self._is_needed = False
        #: The position of the lowest cell that has bound or set anything.
        self.last_position = CONSOLE
        #: The runs that are still to be analysed, in order.
        self._waiting: dict[Cell, tuple[int, str, list[ast.stmt]]] = {}
        self._statements: dict[Cell, list[PlainStatement]] = {}
        #: Those of the cell that is running.
        self._nodes: list[ast.stmt] = []
        self._running: list[PlainStatement] = []

    @property
    def code(self) -> PlainCode:
        self._is_needed = True
        for cell, (position, source, nodes) in self._waiting.items():
            self._replace(cell, source, [self._code.read(node, position, str(cell)) for node in nodes])
        self._waiting.clear()
        return self._code

    def before_running(
        self, nodes: list[ast.stmt], position: int, task_positions: Callable[[], Collection[int]]
    ) -> None:
        """Save each value that these statements will replace or change, if a task cell may need it."""
        nodes = [node for node in nodes if not _only_looks(node)]
        self._nodes += nodes
        if not self._is_needed:
            return
        statements = [self._code.read(node, position, "") for node in nodes]
        self._running += statements
        changed = {name for statement in statements for name in statement.changes}
        for name in changed.union(*(statement.names.bound for statement in statements)) if position != CONSOLE else ():
            giver = self._code.current.get(name)
            if giver is None or giver.position in (CONSOLE, position) or name in giver.saved:
                continue
            end = position if position > giver.position else float("inf")
            value = own_value(self.namespace, name)
            if value is not NOTSET and any(giver.position < task < end for task in task_positions()):
                with suppress(Exception):  # A task that needs what can't be copied says so.
                    giver.saved[name] = deepcopy(value) if name in changed else value

    def keep(self, cell: Cell, position: int) -> set[str]:
        """The cell has run to its end. Gives the names that may now mean something else to a task cell."""
        nodes, statements, self._nodes, self._running = self._nodes, self._running, [], []
        if not self._is_needed:
            self._waiting.pop(cell, None)
            self._waiting[cell] = position, cell.source, nodes
            return set()
        return self._replace(cell, cell.source, statements)

    def cell_of(self, statement: PlainStatement) -> Cell | None:
        return next((cell for cell, own in self._statements.items() if statement in own), None)

    def follow_moves(self) -> None:
        """The cells have new positions. Each variable still holds the value that it had."""
        for cell, (position, source, nodes) in self._waiting.items():
            self._waiting[cell] = position if position == CONSOLE else cell.order, source, nodes
        code = self._code
        current, imports = dict(code.current), dict(code.imports)
        moved = [(each, cell) for cell, own in self._statements.items() for each in own if each.position != CONSOLE]
        for statement, _ in moved:
            code.remove(statement)
        for statement, cell in moved:
            statement.position = cell.order
            code.add(statement)
        code.current, code.imports = current, imports
        self.last_position = max((cell.order for cell in self._statements), default=CONSOLE)

    def undo(self) -> set[str]:
        """The cell failed, but may have replaced some variables first."""
        statements, self._nodes, self._running = self._running, [], []
        return {name for statement in statements for name in statement.touches}

    def _replace(self, cell: Cell, source: str, statements: list[PlainStatement]) -> set[str]:
        old, skipped = self._statements.pop(cell, []), skipped_statements(source)
        for statement in old:
            self._code.remove(statement)
        for statement in statements:
            statement.where, statement.is_kept = str(cell), has_keep_mark(source)
            if skipped and ast.dump(statement.node) in skipped:
                self._code.current |= dict.fromkeys(statement.touches, statement)
            else:
                self._code.add(statement)
                self._statements.setdefault(cell, []).append(statement)
        touched = {name for statement in (*old, *statements) for name in statement.touches}
        touched |= {SETTINGS} if any(each.settings or each.random for each in (*old, *statements)) else set()
        if touched:
            self.last_position = max(self.last_position, cell.order)
        return touched | self._code.sharing_with((*old, *statements), touched)


def _only_looks(node: ast.stmt) -> bool:
    """Most cells end in an expression such as `df.shape`, which can't bear on a task."""
    return isinstance(node, ast.Expr) and not any(
        isinstance(each, ast.Call | ast.NamedExpr) for each in syntax_tree.walk(node)
    )


def skipped_statements(source: str) -> set[str]:
    """The statements that `# flownb: skip` covers."""
    with suppress(FlownbError):
        if marks.has_marks(source):
            return set(map(ast.dump, marks.read_marks(cells.Cell(source, 0)).skipped))
    return set()

"""Follows what an IPython shell runs, and tells the ledger."""

from __future__ import annotations

import ast
from typing import Any

from flownb.api.trial import UpstreamNeeded
from flownb.cells.scopes import Names, analyse
from flownb.compat import spelling
from flownb.compat.rewriting import rewrite
from flownb.model import scope
from flownb.model.dialect import DialectChoice
from flownb.notebook.cell import Cell
from flownb.notebook.edit import Edit
from flownb.notebook.errors import RunFailed
from flownb.notebook.ledger import Ledger

# Using these says nothing of which Airflow a DAG is written for.
_NO_CLUE = frozenset({"flownb", "flownb.load", "flownb.export"})


class Watcher:
    """IPython's `pre_run_cell` and `post_run_cell` listener, and one of its AST transformers."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.ledger = Ledger(shell.user_ns)
        #: The execution count of the running cell, and how many runs of cells are open, since they can nest.
        self.number = 0
        self._open: list[Any] = []
        self._statements: list[ast.stmt] = []
        self._clues: dict[Cell, spelling.Clue] = {}

    def join_running_cell(self) -> None:
        """The cell that loads the extension may go on to define things, and the earlier ones to have imported."""
        history = self.shell.history_manager.input_hist_raw
        for number, source in enumerate(history[1:-1], start=1):
            self.ledger.cells.append(cell := self.ledger.new_cell(None))
            cell.source, cell.number = source, number
        for source in history[1:]:
            try:
                self._statements += ast.parse(self.shell.transform_cell(source)).body
            except SyntaxError:
                continue
        found = _clues(ast.Module(self._statements, []), "\n".join(history))
        self._begin(history[-1], len(history) - 1)
        self._clues[self.ledger.new_cell(None)] = found
        self._choose_dialect(spelling.Clue.NONE)
        self._open.append(None)

    def pre_run_cell(self, info: Any) -> None:
        self._open.append(info)
        if len(self._open) == 1:
            self._begin(info.raw_cell, len(self.shell.history_manager.input_hist_raw), info.cell_id)

    def _begin(self, source: str, number: int, cell_id: str | None = None) -> None:
        # Only the request itself has the deletions, in the versions of IPython before 9.
        metadata = getattr(self.shell, "parent_header", {}).get("metadata") or {}
        cell_id = cell_id or metadata.get("cellId")
        self.ledger.undo()
        self.ledger.delete(each for each in metadata.get("deletedCells") or () if each != cell_id)
        self.number, self._statements = number, []
        edit = self.ledger.begin(cell_id, source)
        self._clues = {cell: clue for cell, clue in self._clues.items() if cell is not edit.cell}
        scope.listener.set(edit)

    def visit(self, tree: ast.Module) -> ast.Module:
        """Each piece of the cell's Python passes through here before it runs."""
        if (edit := self.ledger.edit) and isinstance(tree, ast.Module):
            self._statements += tree.body
            own = _clues(tree, edit.source) | self._clues.get(edit.cell, spelling.Clue.NONE)
            if own:
                self._clues[edit.cell] = own
            self._choose_dialect(own)
        return rewrite(tree)

    def _choose_dialect(self, own: spelling.Clue) -> None:
        found = own
        if not own & (spelling.Clue.ONLY_2 | spelling.Clue.ONLY_3):
            for cell, clue in self._clues.items():
                found |= clue if cell.source or not cell.id else spelling.Clue.NONE
        scope.dialect_choice.set(DialectChoice(spelled=spelling.verdict(found)))

    def post_run_cell(self, result: Any) -> None:
        info = result.info if result else None
        if info and not info.raw_cell.strip():  # IPython announces only the end of an empty cell.
            self.pre_run_cell(info)
        if self._open:
            self._open.pop()
        if not self._open:
            self.keep() if result and (result.success or _only_a_run_failed(result)) else self.ledger.undo()
            self.tell()

    def editing(self) -> Edit:
        """The running cell's edit. Code that runs outside any cell, as from a start-up file, gets one of its own."""
        if self.ledger.edit is None:
            scope.listener.set(self.ledger.begin(None, "pass"))
        assert self.ledger.edit
        return self.ledger.edit

    def binds(self, name: str) -> None:
        """A magic of the running cell has bound this variable."""
        self._statements.insert(0, ast.Assign([ast.Name(name, ast.Store())], ast.Constant(None)))

    def keep(self) -> None:
        """What the cell has defined stands, whatever happens in the rest of it."""
        try:
            names = analyse(self._statements)
        except RecursionError:
            names = Names()
        self.ledger.keep(names, self.number)
        self._statements = []

    def tell(self) -> None:
        for note in self.ledger.take_notes():
            print(note)


def _only_a_run_failed(result: Any) -> bool:
    return isinstance(result.error_in_exec, RunFailed | UpstreamNeeded)


def _clues(tree: ast.Module, text: str) -> spelling.Clue:
    return spelling.clues(tree, [path for path in spelling.imported(tree) if path not in _NO_CLUE], text)

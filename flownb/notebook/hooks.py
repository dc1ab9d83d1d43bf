"""Follows what an IPython shell runs, and tells the session."""

from __future__ import annotations

import ast
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from flownb.airflow_names import detect
from flownb.api.runs.single_task import UpstreamNeeded
from flownb.compat.loader import project_modules
from flownb.compat.loader.import_rewriter import import_statements, rewrite
from flownb.model import scope
from flownb.model.dialect import DialectChoice
from flownb.notebook.cell import Cell, is_task_cell
from flownb.notebook.document.document import Document
from flownb.notebook.document.review import Review
from flownb.notebook.errors import RunFailed
from flownb.notebook.tracking.session import Session
from flownb.notebook.tracking.transaction import Edit
from flownb.source.scopes import Names, analyse

# Using these says nothing of which Airflow a DAG is written for.
_NO_CLUE = frozenset({"flownb", "flownb.load", "flownb.export"})


class ShellHooks:
    """IPython's `pre_run_cell` and `post_run_cell` listener, and one of its AST transformers."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.session = Session(shell.user_ns)
        self.document = Document(self.session)
        self.review = Review(self.document)
        #: The execution count of the running cell, and how many runs of cells are open, since they can nest.
        self.number = 0
        self._open: list[Any] = []
        self._statements: list[ast.stmt] = []
        self._clues: dict[Cell, detect.Clue] = {}

    def join_running_cell(self) -> None:
        """Take over from the middle of the cell that loads the extension, which may go on to import and define."""
        *earlier, running = self.shell.history_manager.input_hist_raw
        for number, source in enumerate(earlier):
            tree = ast.Module([], [])
            with suppress(SyntaxError):
                tree = ast.parse(self.shell.transform_cell(source))
            cell = self.session.add_earlier_input(source, number, tree.body)
            self.document.earlier.add(cell)
            self._clues[cell] = _clues(tree, _imported(tree), source)
        if statements := _running_statements():
            self._begin(running, len(earlier))
            self._open.append(None)
            self.visit(ast.Module(statements, []))

    def pre_run_cell(self, info: Any) -> None:
        self._open.append(info)
        if len(self._open) == 1:
            self._begin(info.raw_cell, len(self.shell.history_manager.input_hist_raw), info.cell_id)

    def _begin(self, source: str, number: int, cell_id: str | None = None) -> None:
        # Only the request itself has the deletions, in the versions of IPython before 9.
        request = getattr(self.shell, "parent_header", {})
        metadata = request.get("metadata") or {}
        self.session.undo()
        self.session.told.clear()
        cell = self.document.cell_for(cell_id or metadata.get("cellId"), source, metadata)
        self.number, self._statements = number, []
        edit = self.session.begin(cell, source)
        edit.unattended = request.get("content", {}).get("allow_stdin") is False
        self._clues.pop(edit.cell, None)
        scope.listener.set(edit)

    def visit(self, tree: ast.Module) -> ast.Module:
        """Each piece of the cell's Python passes through here before it runs."""
        if (edit := self.session.edit) and is_task_cell(edit.source):  # It is only the call of the magic.
            self._choose_dialect(detect.Clue.NONE)
        elif edit and isinstance(tree, ast.Module):
            self._statements += tree.body
            with suppress(RecursionError):
                self.session.before_running(tree.body)
            paths = _imported(tree)
            own = _clues(tree, paths, edit.source) | self._clues.get(edit.cell, detect.Clue.NONE)
            if own:
                self._clues[edit.cell] = own
            self._choose_dialect(own)
            project_modules.before_importing(paths)
        return rewrite(tree)

    def _choose_dialect(self, own: detect.Clue) -> None:
        found = own
        if not own & (detect.Clue.ONLY_2 | detect.Clue.ONLY_3):
            for cell, clue in self._clues.items():
                found |= clue if cell.source or not cell.id else detect.Clue.NONE
        scope.dialect_choice.set(DialectChoice(spelled=detect.verdict(found)))

    def post_run_cell(self, result: Any) -> None:
        info = result.info if result else None
        if info and not info.raw_cell.strip():  # IPython announces only the end of an empty cell.
            self.pre_run_cell(info)
        if self._open:
            self._open.pop()
        if not self._open:
            self.keep() if result and (result.success or _only_a_run_failed(result)) else self.session.undo()
            self.session.tell()
            self.document.running = None

    def editing(self) -> Edit:
        """The running cell's edit. Code that runs outside any cell, as from a start-up file, gets one of its own."""
        if self.session.edit is None:
            scope.listener.set(self.session.begin(self.session.add_cell(None), "pass"))
        assert self.session.edit
        return self.session.edit

    def binds(self, name: str) -> None:
        """A magic of the running cell has bound this variable."""
        self._statements.insert(0, ast.Assign([ast.Name(name, ast.Store())], ast.Constant(None)))

    def keep(self) -> None:
        """What the cell has defined stands, whatever happens in the rest of it."""
        if not self.session.edit:
            return
        try:
            names = analyse(self._statements)
        except RecursionError:
            names = Names()
        self.session.keep(names, self.number)
        self._statements = []


def _running_statements() -> list[ast.stmt]:
    """IPython compiles a cell's statements one by one, so those still to come can be rewritten."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "run_ast_nodes":
        frame = frame.f_back
    return list(frame.f_locals.get("nodelist", ())) if frame else []


def _only_a_run_failed(result: Any) -> bool:
    return isinstance(result.error_in_exec, RunFailed | UpstreamNeeded)


def _imported(tree: ast.Module) -> list[str]:
    return detect.imported(import_statements(tree))


def _clues(tree: ast.Module, paths: list[str], text: str) -> detect.Clue:
    return detect.clues(tree, [path for path in paths if path not in _NO_CLUE], text)

"""Keeps the session's cells those of the document, in its order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from flownb.notebook.cell import Cell
from flownb.notebook.document import matching, unsaved
from flownb.notebook.document.live import LiveCells
from flownb.notebook.document.saved import SavedFile
from flownb.notebook.tracking.session import Session
from flownb.source import cells, kernel


class Document:
    """Goes by our extension if it has spoken, else by the saved file. With neither, cells stay in first-run order."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.live = LiveCells()
        self._file = SavedFile()
        #: Whether the cells have their places from a document.
        self.is_known = False
        #: The cell that is running.
        self.running: Cell | None = None
        #: The inputs from before flownb was loaded, whose ids it never heard.
        self.earlier: set[Cell] = set()
        #: The cells that the user was last told to run.
        self.named: list[Cell] = []

    def cell_for(self, cell_id: str | None, source: str, metadata: Mapping[str, Any]) -> Cell:
        """A cell is about to run. Catch up with the document, and find the cell in it."""
        if message := metadata.get("flownb"):
            self.receive(message)
        elif self.live and not self.session.cell_with(cell_id):
            cell_id = None  # It comes from a console.
        if not self.live:
            deleted = [each for each in metadata.get("deletedCells") or () if each != cell_id]
            is_new = bool(cell_id or self.is_known) and self._follow_file()
            self._delete(deleted, may_be_back=is_new)
        cell = self.session.cell_with(cell_id)
        if cell_id and self.is_known and not self.live:
            cell = cell if cell and (cell.place or cell.source) else self._claim(cell_id, source) or cell
            if cell and cell.source == source and cell.place and cell.id != cell.document_id:
                self._try_other_copy(cell)
        cell = self.running = cell or self.session.add_cell(cell_id)
        if cell.place and not (message and self.live):
            self.session.write(cell, source)
        if self.is_known and not self.live and (in_order := unsaved.with_those_it_follows(self.session, cell, source)):
            self.session.arrange(in_order)
        return cell

    def receive(self, message: Mapping[str, Any]) -> None:
        news = self.live.receive(message)
        if news.is_rearranged:
            self._arrange(self._written())
        for cell_id, text in news.edited.items():
            if cell := self.session.cell_with(cell_id):
                self.session.write(cell, text)

    def catch_up(self) -> None:
        """A button of the graph may be pressed after a save, with no cell run in between."""
        if self.is_known and not self.live and self.running is None:
            self._follow_file()

    def written_cells(self) -> list[cells.Cell]:
        """Those of the document, if it is known, with the ids by which the kernel knows them."""
        ids = {cell.place: cell.id for cell in self.session.cells}
        return [replace(each, id=ids.get(each.number)) for each in self._written()] if self.is_known else []

    def _written(self) -> list[cells.Cell]:
        if not self.live:
            return self._file.cells
        path = kernel.saved_notebook()
        return self.live.cells(path.name if path else "the notebook")

    def _follow_file(self) -> bool:
        """Each cell that has run was there when the file was saved, so one that the file lacks has been deleted."""
        if not self._file.reread():
            return False
        if self._file.cells and not self._is_another_notebook(self._file.cells):
            self._arrange(self._file.cells)
        else:
            self.is_known = False
            for cell in self.session.cells:
                cell.place = 0
        return True

    def _is_another_notebook(self, written: list[cells.Cell]) -> bool:
        """After a notebook is renamed its kernel keeps the old name, which the next `Untitled.ipynb` takes."""
        ran = [cell for cell in self.session.cells if cell.id and cell.source]
        saved_ids = {cell.id for cell in ran if cell.id == cell.document_id}
        if saved_ids and any(each.id for each in written):
            return saved_ids.isdisjoint(each.id for each in written)
        return bool(ran) and not matching.match(written, ran)

    def _arrange(self, written: list[cells.Cell]) -> None:
        self.is_known = True
        known = self.session.cells
        code = [each for each in written if each.kind == "code"]
        found = matching.match(code, [cell for cell in known if cell.source and (cell.id or cell in self.earlier)])
        never_run = {cell.document_id or cell.id: cell for cell in known if cell.id and not cell.source}
        placed = []
        for each in code:
            cell = found.get(each) or never_run.pop(each.id or "", None) or Cell(None, 0)
            if each.source != cell.source and not (each.id and each.id in (cell.id, cell.document_id)):
                cell.shows_number = False
            if each.id and (self.live or cell.id in (None, cell.document_id)):
                cell.id = each.id
            cell.id = cell.id or f"place {each.number} of {id(cell)}"
            cell.place, cell.document_id, cell.written = each.number, each.id, each.source
            placed.append(cell)
        above = [cell for cell in known if not cell.id and cell in self.earlier]
        from_console = [cell for cell in known if not cell.id and cell not in self.earlier]
        self.session.arrange([*above, *placed, *from_console])

    def _claim(self, cell_id: str, source: str) -> Cell | None:
        """The saved cell that an id which is not the file's stands for."""
        saved = [cell for cell in self.session.cells if cell.place]
        free = [cell for cell in saved if not cell.source or cell in self.earlier]
        found = [cell for cell in saved if cell.document_id == cell_id]
        # A front end that tells the file's own ids gives another only to a new cell.
        if not any(cell.id == cell.document_id for cell in set(saved).difference(free)):
            found += (cell for cell in free if cell.written.strip() == source.strip())
            # A pasted cell has a new id. No task can be there twice, and a cell that was named is expected to run.
            same = [cell for cell in saved if cell.written.strip() == source.strip()]
            found += (cell for cell in same if cell in self.named or matching.heading(source).startswith("%task"))
            found += (cell for cell in free if matching.heading(cell.written) == matching.heading(source))
        if not found:
            return None
        self.earlier.discard(found[0])
        self.session.rename(found[0], cell_id)
        return found[0]

    def _try_other_copy(self, cell: Cell) -> None:
        """It is known only by its text. If it is run again when the user was told to run a copy, it is that copy."""
        waiting = (each for each in self.named if each.place and not each.source)
        copy = next((each for each in waiting if each.written == cell.source), None)
        if copy and cell not in self.named:
            self.named = []
            cell.place, copy.place = copy.place, cell.place
            cell.document_id, copy.document_id = copy.document_id, cell.document_id
            self.session.arrange([{cell: copy, copy: cell}.get(each, each) for each in self.session.cells])

    def _delete(self, cell_ids: Iterable[str], may_be_back: bool) -> None:
        """JupyterLab reports a deletion even after it is undone, so a file that is as new as the report has its say."""
        for cell in filter(None, map(self.session.cell_with, cell_ids)):
            if not may_be_back:
                cell.place = 0
            self.session.delete(cell)

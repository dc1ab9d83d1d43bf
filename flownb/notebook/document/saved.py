"""The cells of the notebook's file, for front ends without our extension."""

from __future__ import annotations

from flownb.model.errors import FlownbError
from flownb.notebook.cell import is_same_code
from flownb.source import cells, kernel


class SavedFile:
    def __init__(self) -> None:
        #: Empty while there is no file.
        self.cells: list[cells.Cell] = []
        self._stamp: object = None

    def reread(self) -> bool:
        """Says whether it has been saved, or has gone, since the last look."""
        path = kernel.saved_notebook()
        try:
            stamp = path and (path, (status := path.stat()).st_mtime_ns, status.st_size)
            if stamp == self._stamp:
                return False
            self._stamp = stamp
            found = cells.read_cells(path) if path and cells.is_notebook(path) else []
        except (OSError, FlownbError):  # It is being written, or has a merge conflict.
            return False
        before, self.cells = self.cells, found
        return not _is_only_marked(before, found)


def _is_only_marked(before: list[cells.Cell], after: list[cells.Cell]) -> bool:
    """`%flow mark` writes the file too, and that says nothing about the cells that are not in it."""
    if len(before) != len(after) or before == after:
        return False
    return all(
        (old.id, old.kind) == (new.id, new.kind) and (old.source == new.source or _marked(old.source, new.source))
        for old, new in zip(before, after, strict=True)
    )


def _marked(old: str, new: str) -> bool:
    return new.count("flownb: skip") > old.count("flownb: skip") and is_same_code(old, new)

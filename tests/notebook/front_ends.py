"""Stand-ins for front ends: each holds a notebook's cells, and sends a real kernel what the real one would."""

import json
from dataclasses import dataclass, replace
from itertools import count

from flownb.notebook.lab.messages import TYPE


@dataclass(frozen=True)
class Written:
    id: str
    source: str
    kind: str = "code"
    #: The execution count that is shown beside it.
    number: int | None = None


class Editor:
    """JupyterLab without our extension. Ids change as they do there."""

    #: The variable in which the front end tells the kernel of the file.
    TOLD_IN = "__session__"

    def __init__(self, kernel, folder, *sources):
        self.kernel, self.path = kernel, folder / "flow.ipynb"
        self._ids, self._deleted, self._earlier = count(), [], []
        self.cells = [self._new(source) for source in sources]
        self.save()
        kernel.value(f"globals().update({self.TOLD_IN}={str(self.path)!r})")

    def _new(self, source):
        return Written(f"id{next(self._ids)}", source)

    def _splice(self, start, end, *cells):
        self._earlier.append(list(self.cells))
        self.cells[start:end] = cells

    def insert(self, index, source):
        self._splice(index, index, self._new(source))

    def edit(self, index, source):
        self.cells[index] = replace(self.cells[index], source=source)

    def make_markdown(self, index):
        self._splice(index, index + 1, replace(self.cells[index], kind="markdown"))

    def move(self, index, to):
        cell = self.cells[index]
        self._splice(index, index + 1)
        self.cells.insert(to, cell)

    def copy(self, index, to):
        self.insert(to, self.cells[index].source)

    def delete(self, index):
        self._deleted.append(self.cells[index].id)
        self._splice(index, index + 1)

    def split(self, index, line):
        cell, lines = self.cells[index], self.cells[index].source.split("\n")
        top, bottom = "\n".join(lines[:line]), "\n".join(lines[line:])
        self._splice(index, index + 1, self._new(top), replace(cell, source=bottom))

    def merge(self, index):
        self._splice(index, index + 2, self._new("\n\n".join(cell.source for cell in self.cells[index : index + 2])))

    def undo(self):
        if self._earlier:
            numbers = {cell.id: cell.number for cell in self.cells}
            self.cells = [replace(cell, number=numbers.get(cell.id, cell.number)) for cell in self._earlier.pop()]

    def reload(self):
        self.save()
        self._deleted, self._earlier = [], []

    def save(self):
        cells = [self._saved(cell) for cell in self.cells]
        self.path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))

    def _saved(self, cell):
        return {"id": cell.id, "cell_type": cell.kind, "source": cell.source}

    def attempt(self, index):
        cell = self.cells[index]
        reply = self.kernel.attempt(cell.source, metadata=self.metadata(cell))
        self.cells[index] = replace(cell, number=reply.number)
        return reply

    def run(self, *indexes):
        """Run these cells, or all. Each must succeed. Gives what the last one showed."""
        for index in indexes or range(len(self.cells)):
            reply = self.attempt(index)
            assert not reply.error, f"{reply.text}\n{reply.error}"
        return reply.text

    def fail(self, index):
        reply = self.attempt(index)
        assert reply.error, f"the cell succeeded:\n{reply.text}"
        return reply.text + reply.error

    def metadata(self, cell):
        deleted, self._deleted = self._deleted, []
        return {"cellId": cell.id, "deletedCells": deleted}


class VSCode(Editor):
    """It reports no deletions, and the ids that it tells the kernel are not those of the file."""

    TOLD_IN = "__vsc_ipynb_file__"

    def split(self, index, line):
        cell, lines = self.cells[index], self.cells[index].source.split("\n")
        top, bottom = "\n".join(lines[:line]), "\n".join(lines[line:])
        self._splice(index, index + 1, replace(cell, source=top), self._new(bottom))

    def merge(self, index):
        first, second = self.cells[index : index + 2]
        self._splice(index, index + 2, replace(first, source=f"{first.source}\n{second.source}"))

    def metadata(self, cell):
        return {"cellId": f"vscode-notebook-cell:{self.path}#W{cell.id[2:]}sZmlsZQ%3D%3D"}


class VSCodeWithoutIds(VSCode):
    """On a file of a format before 4.5."""

    def _saved(self, cell):
        return {"cell_type": cell.kind, "source": cell.source}


class Extension(Editor):
    """JupyterLab with our extension."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._page, self.version, self._told = 0, 0, {}
        self.heard, self.known = -1, {"badges": {}}

    def reload(self):
        super().reload()
        self._page, self.version = self._page + 1, 0
        self.heard, self.known = -1, {"badges": {}}

    def news(self):
        now = {cell.id: [cell.kind, cell.source] for cell in self.cells}
        told, self._told, news = self._told if self.version else {}, now, {}
        if list(now.items()) != list(told.items()):
            self.version += 1
            news["cells"] = {key: cell for key, cell in now.items() if cell != told.get(key)}
            news |= {"order": list(now)} if list(now) != list(told) else {}
        return {"page": self._page, "notebook": "flow", "version": self.version, **news}

    def ask(self, **wishes):
        """The kernel's answer when the user pauses."""
        reply = self.kernel.silently({"flownb": self.news() | wishes | {"heard": self.heard}})
        assert not reply.text + reply.error, reply.text + reply.error
        return self.hear(reply)

    def hear(self, reply):
        """Take in the kernel's messages, and give the last. Those that it sends between requests are missed."""
        news = None
        for news in filter(None, (each["content"].get("data", {}).get(TYPE) for each in reply.messages)):
            self.heard = news["number"] if "whole" in news or news["number"] == self.heard + 1 else -1
            for dag_id, changed in news.get("badges", {}).items():
                self.known["badges"].setdefault(dag_id, {}).update(changed)
            self.known |= news.get("whole", {})
        return news

    def metadata(self, cell):
        return super().metadata(cell) | {"flownb": self.news()}

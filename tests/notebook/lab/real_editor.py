"""The edits of `front_ends.Editor`, made with the commands of a real JupyterLab or Notebook 7."""

from tests.kernel import COLOURS, Reply
from tests.notebook.front_ends import Written


class RealEditor:
    def __init__(self, notebook):
        self.notebook, self.page = notebook, notebook.page
        self.edit, self.save, self.reload = notebook.edit, notebook.save, notebook.reload

    def _script(self, body, argument=None):
        return self.page.evaluate(f"(given) => {{ const notebook = {self.notebook.PANEL}.content; {body} }}", argument)

    @property
    def cells(self):
        found = self._script("return notebook.model.sharedModel.cells.map((cell) => cell.toJSON())")
        return [Written(cell["id"], cell["source"], number=cell.get("execution_count")) for cell in found]

    @property
    def active(self):
        return self._script("return notebook.activeCellIndex")

    def at(self, index, *commands):
        self._script("notebook.activeCellIndex = given; notebook.deselectAll()", index)
        for command in commands:
            self.notebook.command(f"notebook:{command}")

    def insert(self, index, source):
        self.at(index, "insert-cell-above")
        self.edit(index, source)

    def move(self, index, to):
        self.at(index, *["move-cell-down" if to > index else "move-cell-up"] * abs(to - index))

    def copy(self, index, to):
        self.at(index, "copy-cell")
        self.at(to, "paste-cell-above")

    def delete(self, index):
        self.at(index, "delete-cell")

    def split(self, index, line):
        self.at(index)
        self._script("notebook.activeCell.editor.setCursorPosition({line: given, column: 0})", line)
        self.notebook.command("notebook:split-cell-at-cursor")

    def merge(self, index):
        self.at(index, "merge-cell-below")

    def undo(self):
        self.notebook.command("notebook:undo-cell-action")

    def attempt(self, index):
        self.notebook.start(index)
        self.page.evaluate("window.cellDone")
        cell = self._script("return notebook.model.cells.get(given).toJSON()", index)
        text = "".join("".join(output.get("text", "")) for output in cell["outputs"])
        error = "\n".join(line for output in cell["outputs"] for line in output.get("traceback", ()))
        return Reply(text, COLOURS.sub("", error), cell["execution_count"])

"""`edit` and `save`: a task of a loaded file is changed in the kernel, and later written back."""

from __future__ import annotations

import ast
import hashlib
import linecache
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb.editing import locate
from flownb.editing.excerpt import Excerpt
from flownb.exporter import files
from flownb.line_diff import unified_diff
from flownb.model import unsaved
from flownb.model.errors import FlownbError
from flownb.secrets.masking import mask
from flownb.source.cells import is_notebook
from flownb.source.text_file import TextFile

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


class Conflict(FlownbError):
    """The lines that are being edited have changed in the file."""


class TaskEdit:
    """The code of one task of a file. `replace` changes it in this process, and `flownb.save()` in the file."""

    def __init__(self, dag: Workflow, task_id: str, path: str, excerpt: Excerpt) -> None:
        self.dag, self.task_id, self.path = dag, task_id, path
        #: The lines as they were when they were last read or saved.
        self.excerpt = excerpt
        self.code = excerpt.code

    def replace(self, code: str) -> None:
        """Load the DAG with this code in the place of the file's. If that fails, all stays as it was."""
        code = re.sub(r"\A\s*\n|(?<=\S)([ \t]*)\n\s*\Z", r"\1", code)
        if not ast.parse(code, f"<{self.task_id}>").body:
            raise FlownbError(f"The code for {self.task_id} is empty. To remove the task, edit {_shown(self.path)}.")
        file = _edited(self.path)
        before, previous = list(file.edits), self.code
        file.add(self)
        self.code = code
        try:
            file.publish()
            self.dag.refresh()
        except BaseException:
            file.edits, self.code = before, previous
            file.publish()
            raise

    def discard(self) -> None:
        """Go back to the file's own code."""
        file = _edited(self.path)
        file.edits = [each for each in file.edits if each is not self]
        self.code = self.excerpt.code
        file.publish()

    @property
    def checksum(self) -> str:
        """That of the file's lines, by which a cell tells whether they are still those that it was made from."""
        return hashlib.sha256(self.excerpt.code.encode()).hexdigest()[:6]

    @property
    def is_in_file(self) -> bool:
        """Whether the file still has the lines as they were last read or saved."""
        return bool(self.excerpt.in_text(TextFile.read(Path(self.path)).text))

    @property
    def place(self) -> str:
        return f"{_shown(self.path)}, line {self.excerpt.start + 1}"

    def __repr__(self) -> str:
        return mask(f"# {self.place}\n{self.code}")


@dataclass(eq=False)
class _EditedFile:
    """Its edits. While it has any, it is the file's entry in `unsaved.changes`."""

    path: str
    edits: list[TaskEdit] = field(default_factory=list)
    _latest: tuple[bytes, bytes] | None = None

    def add(self, new: TaskEdit) -> None:
        """An edit of the same lines gives way. One that overlaps them is refused."""
        text = TextFile.read(Path(self.path)).text
        wanted = self._find(new, text)
        for each in list(self.edits):
            other = self._find(each, text)
            if (other.start, other.end) == (wanted.start, wanted.end):
                self.edits.remove(each)
            elif other.start < wanted.end and wanted.start < other.end:
                raise FlownbError(f"These lines overlap the edit of {each.task_id}. Write that first, with %flow save.")
        self.edits.append(new)

    def _find(self, edit: TaskEdit, text: str) -> Excerpt:
        if not (found := edit.excerpt.in_text(text)):
            raise Conflict(
                f"{_shown(self.path)} has changed where {edit.task_id} is being edited, or is no longer valid Python. "
                f"Run %flow edit {edit.task_id} for the file's code, and make your change again there."
            )
        return found

    def spliced(self, text: str) -> tuple[str, dict[TaskEdit, tuple[int, int]]]:
        """The file's text with the edits made, and the lines that each then has."""
        lines, shift, places = text.split("\n"), 0, {}
        for excerpt, edit in sorted(
            ((self._find(each, text), each) for each in self.edits), key=lambda pair: pair[0].start
        ):
            new, start = excerpt.lines_for(edit.code), excerpt.start + shift
            lines[start : excerpt.end + shift] = new
            places[edit] = start, start + len(new)
            shift += len(new) - len(excerpt.lines)
        return "\n".join(lines), places

    def __call__(self, content: bytes) -> bytes:
        if not self._latest or self._latest[0] != content:
            file = TextFile(Path(self.path), content)
            text = self.spliced(file.text)[0]
            self._latest = content, file.encoded(text)
            # With no time stamp, tracebacks and debuggers keep these lines rather than read the file's.
            linecache.cache[self.path] = len(text), None, re.findall(r".*\n|.+", text), self.path
        return self._latest[1]

    def publish(self) -> None:
        self._latest = None
        linecache.cache.pop(self.path, None)
        if self.edits:
            unsaved.changes[self.path] = self
        else:
            unsaved.changes.pop(self.path, None)


def _edited(path: str) -> _EditedFile:
    found = unsaved.changes.get(path)
    return found if isinstance(found, _EditedFile) else _EditedFile(path)


def pending() -> list[TaskEdit]:
    """The edits that are in effect, and not yet saved."""
    return [each for path in unsaved.changes for each in _edited(path).edits]


def edit(dag: Workflow, task_id: str, *, call: bool = False) -> TaskEdit:
    """The function of a task of a loaded file or, if it has none or with `call`, the statement that makes it.

    >>> from pathlib import Path
    >>> text = "from airflow.sdk import DAG, task\\nwith DAG('sums'):\\n    task(lambda: 1 + 1, task_id='add')()\\n"
    >>> _ = Path("sums.py").write_text(text)
    >>> add = flownb.edit(flownb.load("sums.py")["sums"], "add")
    >>> add.replace(add.code.replace("1 + 1", "2 + 2"))
    >>> [path.name for path in flownb.save().written]
    ['sums.py']
    """
    if not dag.origin or is_notebook(Path(dag.fileloc)):
        raise FlownbError(
            f"{dag.dag_id} is defined in a notebook's cells, so edit those. This is for opened DAG files."
        )
    for each in pending():
        if each.task_id == task_id and not each.is_in_file:
            each.discard()
    dag.refresh()
    task = dag.get_task(task_id)
    path, line = (None if call else locate.function_of(task)) or locate.call_of(dag, task_id)
    file, text = _edited(path), TextFile.read(Path(path)).text
    # The line is one of the file as it was run, with its edits.
    shift = 0
    for each, (start, end) in file.spliced(text)[1].items():
        if start < line <= end:
            return each
        shift += (end - start - len(each.excerpt.lines)) * (end < line)
    return TaskEdit(dag, task_id, path, Excerpt.around(text, line - shift))


@dataclass(repr=False)
class Saved:
    diff: str
    written: list[Path]

    def as_json(self) -> dict[str, Any]:
        return vars(self)

    def __repr__(self) -> str:
        done = f"Wrote {', '.join(map(_shown, self.written))}." if self.written else "Nothing was written."
        return f"{self.diff}{done}" if self.diff else "There are no edits to save. Start one with %flow edit TASK."


def save(*, diff: bool = False) -> Saved:
    """Write the edited tasks back to their files. Every other byte stays. With `diff`, write nothing.

    It refuses if a file has changed on the same lines meanwhile.

    >>> flownb.save()
    There are no edits to save. Start one with %flow edit TASK.
    """
    changes = []
    for path in list(unsaved.changes):
        file = TextFile.read(Path(path))
        text, places = _edited(path).spliced(file.text)
        changes.append((file, text, file.encoded(text), places))
    saved = Saved(mask("".join(unified_diff(file.text, text, _shown(file.path)) for file, text, *_ in changes)), [])
    for file, text, content, places in () if diff else changes:
        if text != file.text:
            files.write(file.path, content)
            saved.written.append(file.path)
        for each, place in places.items():
            each.excerpt = Excerpt(text, *place)
            each.discard()
    return saved


def _shown(path: str | Path) -> str:
    return str(path).removeprefix(os.getcwd() + os.sep)

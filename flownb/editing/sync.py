"""`flownb.sync`: carries the hand edits of an exported file back into the cells that its lines came from."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from flownb.editing.cell_changes import CellChanges, Splice, applied
from flownb.exporter import files, hand_edits
from flownb.exporter.draft import Draft, draft
from flownb.exporter.errors import Refused
from flownb.exporter.hand_edits import Edit, HandEdits, Version
from flownb.line_diff import unified_diff
from flownb.model.errors import FlownbError
from flownb.model.releases import Target
from flownb.secrets.masking import mask
from flownb.source import kernel
from flownb.source.cells import Cell, read_cells
from flownb.source.logical_lines import Line
from flownb.source.notebook_file import with_sources
from flownb.source.text_file import TextFile

AnyPath = str | os.PathLike[str]
_CONVERSION = re.compile(r"\b(to|from)_xcom\w*\(")
_MOST_TRIALS = 100
Choice = dict[Edit, list[Splice]]


class LeftEdit(NamedTuple):
    """An edit that stays in the file alone. `line` is its place there, and `diff` shows it."""

    line: int
    reason: str
    diff: str


@dataclass(repr=False)
class Sync:
    """`cells` are the numbers of the cells that changed, counted from 1, and `diff` shows how."""

    notebook: Path
    file: Path
    cells: list[int]
    diff: str
    left: list[LeftEdit]
    written: bool

    @property
    def failed(self) -> bool:
        return bool(self.left)

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "failed": self.failed}

    def __repr__(self) -> str:
        cells = f"cell{'s' * (len(self.cells) > 1)} {', '.join(map(str, self.cells))} of {self.notebook}"
        lines = []
        if self.cells:
            lines.append(f"{self.diff}{'Changed' if self.written else 'Would change'} {cells}.")
        if self.written:
            is_open = kernel.saved_notebook() == self.notebook.resolve()
            opening = "Now reload" if is_open else "If it is open in an editor, reload"
            lines.append(f"{opening} the notebook from disk before you save it, and run those cells again.")
        lines += [f"Left: {self.file}, line {each.line}: {each.reason}\n{each.diff}" for each in self.left]
        if self.left:
            lines.append("Make the changes that are left in the notebook. Export keeps the file until it has them all,")
            lines[-1] += " or is given --force."
        return "\n".join(lines) or f"{self.notebook} has every edit of {self.file}."


def sync(
    notebook: AnyPath,
    out: AnyPath,
    airflow: int | str | None = None,
    *,
    dag: str | Collection[str] | None = None,
    written_for: int | str | None = None,
    allow: str | Collection[str] = (),
    diff: bool = False,
) -> Sync:
    """Carry the hand edits of the exported file `out` back into its notebook, so that the next export keeps them.

    An edit that has no cell, or that conflicts with the notebook's own, is reported in `.left`. The file `out` is not
    changed. With `diff`, neither is the notebook. The other arguments are those that the export was given.

    >>> _ = flownb.export("dags/sales.py", "shipped.py")
    >>> flownb.sync("dags/sales.py", "shipped.py")
    dags/sales.py has every edit of shipped.py.
    """
    source, path = Path(notebook).expanduser(), Path(out).expanduser()
    cells, saved, target = read_cells(source), TextFile.read(source), _target(source, path, airflow)

    def export(sources: dict[int, str]) -> Draft:
        changed = [replace(cell, source=sources.get(cell.number, cell.source)) for cell in cells]
        return draft(source, path, target, dag=dag, written_for=written_for, allow=allow, cells=changed)

    today = export({})
    edits = hand_edits.hand_edits(path, today.text)
    search = _Search(edits, today, export)
    sources = applied([splice for splices in search.best().values() for splice in splices]) or {}
    if sources and not diff:
        content = with_sources(source, sources)
        if source.read_bytes() != saved.content:
            raise Refused(f"{source} was saved during the sync, and was not changed. Run it again.")
        hand_edits.remember(edits.base.text)
        files.write(source, content)
    return Sync(source, path, sorted(sources), _diff(cells, sources), search.left(), bool(sources) and not diff)


def _target(source: Path, path: Path, airflow: int | str | None) -> str | None:
    """The Airflow that the file was exported for."""
    if not (stamp := files.read_stamp(TextFile.read(path).text)):
        return None
    if airflow is not None and Target.named(stamp.airflow).releases[0] not in Target.named(airflow).releases:
        raise FlownbError(f"{path} was exported for Airflow {stamp.airflow}, not for {airflow}.")
    return stamp.airflow


def _diff(cells: list[Cell], sources: dict[int, str]) -> str:
    changed = (cell for cell in cells if cell.number in sources)
    return mask(
        "".join(unified_diff(f"{cell.source}\n", f"{sources[cell.number]}\n", cell.where()) for cell in changed)
    )


class _Trial(NamedTuple):
    """The edits that an export still lacks. None if it fails, or has lines that nobody wrote."""

    missing: list[Edit] | None
    refusal: str = ""


class _Search:
    """Chooses a change to the cells for as many edits as it can. A choice counts only if the export then shows it."""

    def __init__(self, edits: HandEdits, today: Draft, export: Callable[[dict[int, str]], Draft]) -> None:
        self._edits, self._export, self._today = edits, export, edits.version(today.text)
        self._changes = CellChanges(today, self._today, edits)
        self._missing = edits.missing_from(self._today)
        self._candidates = {edit: found for edit in self._missing if (found := self._changes.candidates(edit))}
        self._refusals: dict[Edit, str] = {}
        self._untried: set[Edit] = set()
        self._trials: dict[frozenset[tuple[int, str]], _Trial] = {}

    def best(self) -> Choice:
        choice, missing = self._likeliest()
        for _ in range(2):  # An edit may need one that comes after it.
            for edit in [each for each in missing if each in self._candidates]:
                for splices in (each for each in self._candidates[edit] if each is not choice.get(edit)):
                    left = self._try(choice | {edit: splices}, edit) if edit in missing else None
                    if left is not None and (len(left) < len(missing) or (edit not in choice and left == missing)):
                        choice, missing = choice | {edit: splices}, left
        return self._without_idle(choice, missing)

    def _likeliest(self) -> tuple[Choice, list[Edit]]:
        """The first candidate of as many edits as export together. A group that fails is tried again in halves."""
        first = {edit: found[0] for edit, found in self._candidates.items()}
        choice: Choice = {}
        missing, groups = self._missing, [list(first)]
        for group in groups:
            larger = choice | {edit: first[edit] for edit in group}
            if (left := self._try(larger, group[0] if len(group) == 1 else None)) is not None:
                choice, missing = larger, left
            elif half := len(group) // 2:
                groups += group[:half], group[half:]
        # The rest may need each other, as a renamed function and its call do, and fail because of just one.
        for out in [edit for edit in first if edit not in choice]:
            larger = {edit: splices for edit, splices in first.items() if edit != out}
            if (left := self._try(larger)) is not None:
                return larger, left
        return choice, missing

    def _without_idle(self, choice: Choice, missing: list[Edit]) -> Choice:
        """Only the changes that the export shows are kept."""
        kept = {edit: splices for edit, splices in choice.items() if edit not in missing}
        if len(kept) == len(choice):
            self._missing = missing
            return choice
        left = self._trial(kept).missing
        return {} if left is None else self._without_idle(kept, left)

    def _try(self, choice: Choice, newest: Edit | None = None) -> list[Edit] | None:
        """As `_trial`, up to the limit. Keeps the reason why the `newest` edit can't be added."""
        if len(self._trials) >= _MOST_TRIALS:
            self._untried.update([newest] if newest else [])
            return None
        trial = self._trial(choice)
        if newest and trial.refusal:
            self._refusals[newest] = trial.refusal
        return trial.missing

    def _trial(self, choice: Choice) -> _Trial:
        if not choice:
            return _Trial(self._missing)
        if (sources := applied([splice for splices in choice.values() for splice in splices])) is None:
            return _Trial(None)
        if (key := frozenset(sources.items())) not in self._trials:
            try:
                self._trials[key] = _Trial(self._missing_from(Version(self._export(sources).text)))
            except FlownbError as error:
                self._trials[key] = _Trial(None, str(error))
        return self._trials[key]

    def _missing_from(self, export: Version) -> list[Edit] | None:
        edited = self._edits.edited
        written = Counter(edited.lines[at].key for edit in self._edits.edits for at in edit.new)
        known = Counter(line.key for line in self._today.lines) + written
        # Whether a value between task cells needs converting depends on the code that makes it.
        found = Counter(line.key for line in _without_conversions(export))
        return None if found - known else self._edits.missing_from(export)

    def left(self) -> list[LeftEdit]:
        return [
            LeftEdit(self._edits.line_number(edit), mask(self._reason(edit)), mask(self._edits.shown(edit)))
            for edit in self._missing
        ]

    def _reason(self, edit: Edit) -> str:
        if self._changes.is_conflict(edit):
            return "this conflicts with a change that the notebook has made to the same lines."
        if edit in self._refusals:
            return f"with this in a cell, the export fails: {self._refusals[edit]}"
        if edit in self._untried:
            return f"sync stops after {_MOST_TRIALS} trial exports. Settle the other edits, and run it again."
        return "no cell gives this. Export writes these lines itself, or leaves out what no DAG uses."


def _without_conversions(export: Version) -> Iterator[Line]:
    for line, heading in zip(export.lines, export.headings, strict=True):
        if not (_CONVERSION.search(line.key) or (heading.startswith("def ") and _CONVERSION.search(heading))):
            yield line

"""What an upgrade changed, and what it left."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


class Remark(NamedTuple):
    """Something to be done by hand, or to be known. `line` is 0 if it is about no one line."""

    file: Path | None
    line: int
    text: str

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}: " if self.line else f"{self.file}: " if self.file else ""
        return place + self.text


@dataclass(repr=False)
class Upgrade:
    """Paths are relative to `folder`. Lines are those of the files as they now are on disk."""

    folder: Path
    #: The files that were changed, or with `diff=True` would be.
    changed: list[Path]
    #: The ids of the DAGs that are ready for the new Airflow, and of those that are not.
    converted: list[str]
    unconverted: list[str]
    #: What must be done by hand.
    left: list[Remark]
    notes: list[Remark]
    verified: list[str] = field(default_factory=list)
    #: The changes in the unified format, with `diff=True`.
    diff: str | None = None
    #: An archive of the changed files as they were, if git does not have them all.
    backup: Path | None = None

    @property
    def failed(self) -> bool:
        return bool(self.left)

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "failed": self.failed}

    def __repr__(self) -> str:
        files = f"{len(self.changed)} file{'s' * (len(self.changed) != 1)}"
        done = (
            "Nothing to change"
            if not self.changed
            else f"Changed {files}"
            if self.diff is None
            else f"Would change {files}"
        )
        total = len(self.converted) + len(self.unconverted)
        state = "would be" if self.diff else "is" if total == 1 else "are"
        lines = [f"{done} in {self.folder}. {len(self.converted)} of {total} DAG{'s' * (total != 1)} {state} ready."]
        if self.converted:
            lines.append(f"Verified: {'; '.join(self.verified)}.")
        if self.backup:
            lines.append(f"The files as they were are in {self.backup}.")
        alike: dict[str, list[Remark]] = {}
        for note in self.notes:
            alike.setdefault(note.text, []).append(note)
        for first, *others in alike.values():
            places = ", ".join(f"{each.file}:{each.line}" for each in others[:5]) + ", …" * (len(others) > 5)
            lines.append(f"Note: {first}" + f" Also at {places}" * bool(others))
        if self.left:
            lines += ["Left to do:", *(f"- {each}" for each in self.left)]
        if self.unconverted:
            lines.append(f"Not ready: {', '.join(self.unconverted[:30])}{', …' * (len(self.unconverted) > 30)}")
        return (self.diff or "") + "\n".join(lines)

"""What is found out about a project before anything is written."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from flownb.model.releases import Target
from flownb.source.text_file import TextFile
from flownb.upgrader.report import Remark


class Change(NamedTuple):
    file: TextFile
    text: str


class DagFile(NamedTuple):
    path: Path
    root: Path
    version: int
    #: Those that a strict load goes by.
    releases: Target | None = None


class Before(NamedTuple):
    """A DAG file as it was."""

    file: DagFile
    #: None if it did not load.
    dag_ids: list[str] | None
    #: Itself, its modules and its templates.
    uses: set[Path]
    #: Those of them that declare a DAG.
    declarations: set[Path]


@dataclass
class Plan:
    changes: dict[Path, Change] = field(default_factory=dict)
    dag_files: list[Before] = field(default_factory=list)
    #: Their lines are those of the files before the changes.
    left: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    #: Airflow's internals that flownb knows nothing of. The text of each is a dotted path.
    unknown_imports: list[Remark] = field(default_factory=list)


class Verdict(NamedTuple):
    """Of one DAG file. The lines of `faults` are those of the changed files."""

    #: How each DAG's tasks or runs would differ, by its id. Such a change must not be written.
    differences: dict[str, str]
    #: What would fail, by DAG id, or under "" for the whole file.
    faults: dict[str, list[Remark]]


class Verification(NamedTuple):
    verdicts: dict[Path, Verdict]
    #: What was compared, for the report.
    compared: list[str]
    #: From real Airflow, if it was asked: its version, and the unknown imports that it has.
    version: str | None
    importable: set[str]

"""What an export did, and what its file needs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flownb.checks.findings import Findings
from flownb.exporter.draft import Draft
from flownb.exporter.requirements import Needs
from flownb.exporter.verify.verify import Verification
from flownb.model.releases import Target
from flownb.source.program.left_out import left_out


@dataclass(repr=False)
class Export:
    """`text` is the DAG file. `verified` says what was compared, and `left_out` lists the lines that do something
    here and are not in the file. `differences` come from `run=True`, and `outdated` from `check=True`.
    """

    path: Path
    text: str
    airflow: int
    #: The releases of that major version that the file is for.
    releases: tuple[str, ...]
    dag_ids: list[str]
    needs: Needs
    findings: Findings
    notes: list[str]
    verified: list[str]
    not_compared: list[str]
    left_out: list[str]
    written: list[Path] = field(default_factory=list)
    outdated: list[Path] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    #: With `check=True`: whether the file has hand edits that its source does not.
    edited: bool = False
    #: With `diff=True`: what would change, in the unified format.
    diff: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.outdated or self.differences)

    def __fspath__(self) -> str:
        return str(self.path)

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "text"}
        return {**fields, "needs": vars(self.needs), "failed": self.failed}

    def __repr__(self) -> str:
        what = f"{', '.join(self.dag_ids[:10])}{', …' * (len(self.dag_ids) > 10)} for Airflow {Target(self.releases)}"
        if self.differences:
            lines = [
                f"{self.path} was not written, since its run differs:",
                *(f"- {each}" for each in self.differences),
            ]
        elif self.diff:
            lines = [f"{self.diff}Nothing was written."]
        elif self.edited:
            lines = [f"{self.path} has been edited by hand. Carry the edits back with sync, then export again."]
        elif self.outdated:
            lines = [
                f"{path} is {'out of date' if path.exists() else 'missing'}. Export again." for path in self.outdated
            ]
        else:
            lines = [f"Wrote {self.path}: {what}." if self.written else f"{self.path} is up to date: {what}."]
            lines.append(f"Verified: {'; '.join(self.verified)}.")
            lines += [f"Not compared: {'; '.join(self.not_compared)}."] if self.not_compared else []
            lines += [f"Needs {line}" for line in self.needs.lines()]
            lines += [f"Left out: {line}" for line in self.left_out]
        return "\n".join(
            [*lines, *(f"Warning: {each}" for each in self.findings), *(f"Note: {each}" for each in self.notes)]
        )


def report_of(draft: Draft, verification: Verification) -> Export:
    return Export(
        draft.path,
        draft.text,
        draft.loaded.target.version,
        draft.loaded.target.releases,
        list(draft.loaded.dags),
        draft.needs,
        draft.findings,
        draft.notes + verification.notes,
        verification.same,
        verification.not_compared,
        left_out(draft.source),
        differences=verification.differences,
    )

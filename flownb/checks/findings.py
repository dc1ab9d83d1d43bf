"""What a check reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """Export refuses to write a file while there is a finding that `blocks`."""

    rule: str
    where: str
    problem: str
    fix: str
    blocks: bool = False

    def __str__(self) -> str:
        return f"{self.where}: {self.problem} {self.fix} [{self.rule}]"


class Findings(list[Finding]):
    """A list that reads as a report. It is empty, and so false, when nothing was found."""

    @property
    def failed(self) -> bool:
        """For the command: anything found fails it."""
        return bool(self)

    def __repr__(self) -> str:
        return "\n".join(f"- {finding}" for finding in self) or "Nothing found that would go wrong on Airflow."

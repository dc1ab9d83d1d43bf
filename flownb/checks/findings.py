"""What a check reports."""

from collections.abc import Iterable
from typing import NamedTuple

from flownb.model.errors import FlownbError, suggest

#: The rules that `--ignore` and a comment can switch off. The others say that something was left unchecked.
IGNORABLE = (
    *("airflow", "big-xcom", "catchup", "duplicate-id", "local-file", "missing-folder", "missing-template"),
    *("moving-start-date", "needs-plugin", "no-date", "password", "provider", "refused", "ruff-deletes-import"),
    *("saved-secret", "shared-global", "shell-line", "template-name"),
    *("top-level-clock", "top-level-lookup", "top-level-read"),
)
_NOT_IGNORABLE = ("source", "task-cell", "unknown-line")


class Finding(NamedTuple):
    """Export refuses to write a file while there is a finding that `blocks`. `flownb check` adds `file` and `line`."""

    rule: str
    where: str
    problem: str
    fix: str
    blocks: bool = False
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        return " ".join(filter(None, [f"{self.where}:", self.problem, self.fix, f"[{self.rule}]"]))


class Findings(list[Finding]):
    """A list that reads as a report. It is empty, and so false, when nothing was found."""

    def __init__(self, found: Iterable[Finding] = (), unchecked: Iterable[str] = ()) -> None:
        super().__init__(found)
        #: What could not be checked here, and what would settle it.
        self.unchecked = list(unchecked)

    @property
    def failed(self) -> bool:
        """For the command: anything found fails it."""
        return bool(self)

    def __repr__(self) -> str:
        lines = [f"- {finding}" for finding in self] or ["Nothing found that would go wrong on Airflow."]
        return "\n".join([*lines, *(f"Not checked: {each}" for each in self.unchecked)])


class Annotations(Findings):
    """The same, as the workflow commands that GitHub shows beside a pull request's lines."""

    def __repr__(self) -> str:
        lines = []
        for each in self:
            place = {"file": each.file, "line": each.line, "title": f"flownb {each.rule}"}
            properties = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in place.items() if value)
            lines.append(f"::error {properties}::{_escaped(str(each))}")
        lines += [f"::notice title=flownb::{_escaped(f'Not checked: {each}')}" for each in self.unchecked]
        return "\n".join(lines) or super().__repr__()


def require_ignorable(rules: Iterable[str]) -> None:
    for rule in rules:
        if rule in _NOT_IGNORABLE:
            raise FlownbError(f"{rule} can't be ignored, since it means that some code is unchecked.")
        if rule not in IGNORABLE:
            hint = suggest(rule, IGNORABLE) or f" These can be ignored: {', '.join(IGNORABLE)}."
            raise FlownbError(f"There is no rule {rule!r}.{hint}")


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in f"%\r\n{also}"})

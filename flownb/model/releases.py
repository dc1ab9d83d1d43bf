"""The releases of Airflow that flownb writes for, and the names that each has.

`releases.txt` is generated from installed releases. A name there is an import (`airflow.sdk.TriggerRule`), an attribute
(`task.run_if`), an argument (`DAG(deadline=)`), a value of the context (`context.outlet_events`), a package that
Airflow itself needs (`package.jinja2`), or something that no name shows (`feature.async_tasks`).
"""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from flownb.model.dialect import DIALECTS, Dialect, dialect_for
from flownb.model.errors import FlownbError

#: Each release, with the patch of it that flownb is checked against.
RELEASES = {
    "2.9": "2.9.3",
    "2.10": "2.10.5",
    "2.11": "2.11.2",
    "3.0": "3.0.6",
    "3.1": "3.1.8",
    "3.2": "3.2.2",
    "3.3": "3.3.2",
    "3.4": "3.4.1",
}
TABLE = Path(__file__).with_suffix(".txt")


class Target(NamedTuple):
    """The releases that a file must work on. They are of one major version, and in order.

    >>> Target.named(3).lacking("airflow.sdk.TriggerRule"), Target.named("3.1").has("airflow.sdk.TriggerRule")
    (['3.0'], True)
    """

    releases: tuple[str, ...]

    @classmethod
    def named(cls, version: object) -> Target:
        """From a version as users write it: 3 for every release of it, "3.1", "3.1.8", or "3.1-3.4"."""
        text = str(version).strip()
        if text in ("2", "3"):
            return cls(tuple(each for each in RELEASES if each[0] == text))
        found = re.fullmatch(r"(\d\.\d+)(?:\.\d+|\.\*|\.x)?(?:-(\d\.\d+))?", text)
        releases = span(found[1], found[2] or found[1]) if found and {*found.groups()} <= {*RELEASES, None} else []
        if len({each[0] for each in releases}) != 1:
            hint = ' For 2.10, write it in quotes: "2.10".' if version == 2.1 else ""
            raise FlownbError(
                f"flownb does not write for Airflow {text}. Name one of {', '.join(RELEASES)}, or 2 or 3 for every "
                f"release of that version.{hint}"
            )
        return cls(tuple(releases))

    @classmethod
    def newest(cls, version: int) -> Target:
        return cls(cls.named(version).releases[-1:])

    @property
    def version(self) -> int:
        return dialect_for(self.releases[0]).version

    @property
    def last_patch(self) -> str:
        """Of the newest release, as a project would pin it."""
        return RELEASES[self.releases[-1]]

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.version]

    def __str__(self) -> str:
        """As `named` takes it."""
        if self == self.named(self.version):
            return str(self.version)
        return "-".join(dict.fromkeys([self.releases[0], self.releases[-1]]))

    def lacking(self, name: str) -> list[str]:
        """Those of the releases that are known to lack it."""
        having = _table().get(name, RELEASES)
        return [each for each in self.releases if each not in having]

    def has(self, name: str) -> bool:
        """Whether each of the releases is known to have it."""
        return set(self.releases) <= releases_with(name)

    def objection(self, name: str, feature: str = "") -> str | None:
        """What to say if a release lacks `name`. `feature` is what the user calls it."""
        return self.refusal(feature or name, releases_with(name)) if self.lacking(name) else None

    def subject(self, some: Sequence[str]) -> str:
        """The start of a sentence on some of the releases: "Airflow 3 has", or "Airflow 3.0 and 3.1 have"."""
        if tuple(some) == self.named(self.version).releases:
            return f"Airflow {self.version} has"
        return f"Airflow {_listed(some)} {'has' if len(some) == 1 else 'have'}"

    def refusal(self, feature: str, having: Collection[str]) -> str:
        """Which releases lack a feature that those in `having` have, and how to go on."""
        lacking = [each for each in self.releases if each not in having]
        if not lacking:
            advice = f"Name yours, as in --airflow {self.releases[-1]}."
            return f"The releases of Airflow {self} keep {feature} in different places. {advice}"
        problem = f"{self.subject(lacking)} no {feature}."
        others = [each for each in self.named(self.version).releases if each in having]
        if not others:
            return f"{problem} Do without it."
        return (
            f"{problem} It is in {_listed(others)}: if you run that, say so with --airflow {others[0]} or pin "
            "apache-airflow in the project's requirements. Otherwise do without it."
        )


def release_of(version: str) -> str:
    """A full version without its patch, such as 3.1 for 3.1.8."""
    return ".".join(version.split(".")[:2])


def span(first: str, last: str) -> list[str]:
    order = list(RELEASES)
    return order[order.index(first) : order.index(last) + 1]


def releases_with(name: str) -> frozenset[str]:
    return _table().get(name, frozenset())


def argument(owner: str, name: str) -> str:
    """How the table spells an argument of a class."""
    return f"{owner}({name}=)"


def _listed(releases: Sequence[str]) -> str:
    first, *others = releases
    if len(others) > 1 and span(first, others[-1]) == [first, *others]:
        return f"{first} to {others[-1]}"
    return " and ".join([first, *others])


@functools.cache
def _table() -> dict[str, frozenset[str]]:
    table = {}
    for line in TABLE.read_text().splitlines()[1:]:
        owner, spans, *names = line.split()
        ends = (part.split("-") for part in spans.split(",") if part != "none")
        releases = frozenset(each for pair in ends for each in span(pair[0], pair[-1]))
        for name in names:
            table[argument(owner[:-2], name) if owner.endswith("()") else f"{owner}.{name}"] = releases
    return table

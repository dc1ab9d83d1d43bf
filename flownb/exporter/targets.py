"""Which releases of Airflow an export or a check is for."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flownb import project
from flownb.compat.loader.project_modules import project_of
from flownb.model.dialect import dialect_for
from flownb.model.errors import FlownbError
from flownb.model.releases import Target

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow
    from flownb.project.pins import Pin


class Chosen(NamedTuple):
    target: Target
    notes: list[str]


def choose(dags: Collection[Workflow], airflow: int | str | None, folder: Path) -> Chosen:
    """What was asked comes first, then what the DAGs or the project name, then every release of the DAGs' dialect."""
    if airflow is not None:
        return Chosen(Target.named(airflow), [])
    versions = {dag.dialect.version for dag in dags}
    if len(versions) > 1:
        raise FlownbError(
            "Some of these DAGs are for Airflow 2 and some for 3. Choose with --airflow, or one DAG with --dag."
        )
    version = versions.pop()
    return named_by(dags, version, folder) or Chosen(Target.named(version), [])


def named_by(dags: Collection[Workflow], version: int, folder: Path) -> Chosen | None:
    """The releases of a major version that the DAGs' declarations, the project's setting or its pins narrow it to."""
    declared = [_pin_of(getattr(dag, "declared_for", None)) for dag in dags]
    root = project_of(str(folder)).root
    for pins in (declared, [_pin_of(project.setting("airflow", start=root))], project.airflow_pins(root)):
        admitted = [minors for pin in pins if (minors := {minor for major, minor in pin if major == version})]
        if admitted:
            # Pins that disagree are for different places, such as a laptop and the image, and each must work.
            return _nearest(version, set.intersection(*admitted) or set.union(*admitted))
    return None


def of_project(folder: Path) -> Target | None:
    """The releases that a project names, if it names its major version and only some of that one's releases."""
    root = project_of(str(folder)).root
    stated = project.setting("airflow", start=root) or project.airflow_pin(root)
    named = named_by((), dialect_for(stated).version, folder) if stated else None
    return named.target if named else None


def _pin_of(stated: object) -> Pin:
    if stated == 2.1:
        Target.named(stated)  # It says to put 2.10 in quotes.
    found = re.match(r"(\d)\.(\d+)", str(stated).strip())
    return frozenset([(int(found[1]), int(found[2]))] if found else [])


def _nearest(version: int, minors: set[int]) -> Chosen | None:
    """From the first to the last of these that flownb knows. None if that is every release."""
    known = Target.named(version).releases
    first, last = (int(each.partition(".")[2]) for each in (known[0], known[-1]))
    low, high = (min(max(minor, first), last) for minor in (min(minors), max(minors)))
    target = Target(known[low - first : high - first + 1])
    if minors.isdisjoint(range(first, last + 1)):
        pinned = f"{version}.{min(minors) if min(minors) > last else max(minors)}"
        return Chosen(target, [f"flownb does not know Airflow {pinned}, and went by {target}. Use --verify-with."])
    return None if target.releases == known else Chosen(target, [])

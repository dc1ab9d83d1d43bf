"""Which Airflow a new DAG is written for."""

from __future__ import annotations

from collections.abc import Collection

from flownb import project
from flownb.model import scope
from flownb.model.dialect import DIALECTS, Dialect, dialect_for


def choose(asked: object, arguments: Collection[str]) -> tuple[Dialect, bool]:
    """The dialect, and whether it is only a guess. What was asked comes first, then the project, then the spelling."""
    choice = scope.dialect_choice.get()
    stated = asked or choice.asked or project.setting("airflow", start=choice.root) or project.airflow_pin(choice.root)
    if stated:
        return dialect_for(stated), False
    if choice.spelled in DIALECTS:
        return choice.dialect, False
    if "schedule_interval" in arguments:
        return next(dialect for dialect in DIALECTS.values() if dialect.schedule_interval), False
    return choice.dialect, choice.spelled == "open"

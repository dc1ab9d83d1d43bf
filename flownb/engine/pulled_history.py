"""What a pulled run knows of the server's other runs: the last success before it, and nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord
from flownb.model.states import DagRunState, DagRunType

_DATES = ("logical_date", "data_interval_start", "data_interval_end", "run_after")


def stored(run: RunRecord) -> dict[str, Any]:
    """A successful run, as `RunSetup.last_success` keeps it."""
    dates = {name: date.isoformat() for name in _DATES if (date := getattr(run, name))}
    return {"run_id": run.run_id, "run_type": run.run_type.value, "start": run.start, "end": run.end, **dates}


def answer(pulled: RunRecord, dag_id: str, filters: Mapping[str, Any], found_here: list[RunRecord]) -> list[RunRecord]:
    """The runs that a task of `pulled` asks for. This project's own would stand in for the server's unnoticed."""
    if (dag_id, filters) == (pulled.dag_id, {"before": pulled.logical_date, "state": "success", "limit": 1}):
        return [_restored(dag_id, pulled.setup.last_success)] if pulled.setup.last_success else []
    if triggered := [run for run in found_here if run.setup.visibility == pulled.setup.visibility]:
        return triggered
    raise not_pulled(dag_id)


def not_pulled(dag_id: str) -> FlownbError:
    return FlownbError(
        f"It looks at another run of {dag_id}, and only this run was pulled from the server. "
        "Give the task's result with mock=."
    )


def _restored(dag_id: str, kept: Mapping[str, Any]) -> RunRecord:
    dates: dict[str, Any] = {name: datetime.fromisoformat(kept[name]) if name in kept else None for name in _DATES}
    rest = {name: kept[name] for name in ("run_id", "start", "end")}
    return RunRecord(dag_id, DagRunType(kept["run_type"]), state=DagRunState.SUCCESS, **dates, **rest)

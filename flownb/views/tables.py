"""The columns of lists of runs and DAGs, and a table for a shell, where importing pandas would take most time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from flownb.model.records import RunRecord
from flownb.model.workflow import Workflow
from flownb.secrets.masking import mask_value
from flownb.views.results.text import rehearsal

Columns = dict[str, list[Any]]
_WIDEST = 80


class Table(NamedTuple):
    columns: Columns
    #: Whether the command that lists it should exit with 1.
    failed: bool = False

    def summary(self) -> str:
        cells = [[name, *map(_cell, values)] for name, values in self.columns.items()]
        widths = [max(map(len, column)) for column in cells]
        lines = [" ".join(map(str.rjust, row, widths)) for row in zip(*cells, strict=True)]
        return "\n".join(lines) if len(lines) > 1 else "(none)"

    def as_json(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]


def _cell(value: object) -> str:
    shown = value.replace(microsecond=0) if isinstance(value, datetime) else value
    text = "" if value is None else str(shown).replace("\n", "\\n")
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def runs(records: Sequence[RunRecord]) -> Columns:
    starts, ends = ([_instant(getattr(run, name)) for run in records] for name in ("start", "end"))
    columns: Columns = {
        "run_id": [run.run_id for run in records],
        "logical_date": [run.logical_date for run in records],
        "state": [run.state.value for run in records],
        "start_date": starts,
        "end_date": ends,
        "duration": [end - start if start and end else None for start, end in zip(starts, ends, strict=True)],
        "run_type": [run.run_type.value for run in records],
        "data_interval_start": [run.data_interval_start for run in records],
        "data_interval_end": [run.data_interval_end for run in records],
        "conf": [mask_value(run.conf) for run in records],
    }
    if any(run.setup.is_rehearsal for run in records):
        columns["rehearsal"] = [rehearsal(run.setup) for run in records]
    return columns


def _instant(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def dags(found: Iterable[Workflow], errors: Mapping[str, object]) -> Table:
    """A row for each DAG, then one for each file that could not be loaded."""
    rows: list[tuple[Any, ...]] = [
        (dag.dag_id, len(dag.task_dict), dag.timetable.summary, dag.dialect.version, dag.fileloc, None) for dag in found
    ]
    rows += [(None, None, None, None, str(file), str(error)) for file, error in errors.items()]
    names = ["dag_id", "tasks", "schedule", "airflow", "file", *(["error"] if errors else [])]
    return Table({name: [row[position] for row in rows] for position, name in enumerate(names)}, bool(errors))

"""The columns of the lists that commands give, and a table for a shell, where importing pandas would take most time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from flownb.model.records import RunRecord, TaskRecord
    from flownb.model.timetables.base import DagRunInfo
    from flownb.model.workflow import Workflow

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
    shown = value.astimezone(UTC).replace(microsecond=0) if isinstance(value, datetime) else value
    text = "" if value is None else str(shown).replace("\n", "\\n")
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def runs(records: Sequence[RunRecord]) -> Columns:
    from flownb.secrets.masking import mask_value
    from flownb.views.results.text import rehearsal

    columns: Columns = {
        "run_id": [run.run_id for run in records],
        "logical_date": [run.logical_date for run in records],
        "state": [run.state.value for run in records],
        **_times(records),
        "run_type": [run.run_type.value for run in records],
        "data_interval_start": [run.data_interval_start for run in records],
        "data_interval_end": [run.data_interval_end for run in records],
        "conf": [mask_value(run.conf) for run in records],
    }
    if any(run.setup.is_rehearsal for run in records):
        columns["rehearsal"] = [rehearsal(run.setup) for run in records]
    return columns


def task_instances(records: Sequence[TaskRecord]) -> Columns:
    columns: Columns = {
        "task_id": [task.task_id for task in records],
        "map_index": [task.map_index for task in records],
        "state": [task.state and task.state.value for task in records],
        "try_number": [task.try_number for task in records],
        **_times(records),
        "operator": [task.operator for task in records],
        "error": [task.error for task in records],
    }
    for name in ("origin", "map_label"):
        if any(values := [getattr(task, name) for task in records]):
            columns[name] = values
    return columns


def coming_runs(found: Sequence[DagRunInfo]) -> Columns:
    return {
        "run_after": [info.run_after for info in found],
        "data_interval_start": [info.data_interval.start for info in found],
        "data_interval_end": [info.data_interval.end for info in found],
        "logical_date": [info.logical_date for info in found],
    }


def _times(records: Sequence[RunRecord | TaskRecord]) -> Columns:
    starts, ends = ([_instant(getattr(record, name)) for record in records] for name in ("start", "end"))
    durations = [end - start if start and end else None for start, end in zip(starts, ends, strict=True)]
    return {"start_date": starts, "end_date": ends, "duration": durations}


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

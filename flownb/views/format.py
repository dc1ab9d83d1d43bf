"""Counts, times and names as every view writes them."""

import re
from datetime import datetime, tzinfo

from flownb.model.records import RunRecord, TaskRecord

# Terminal colour codes, then what XML does not allow.
_UNPRINTABLE = "\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    return text if text.replace("\n", "").isprintable() else re.sub(_UNPRINTABLE, "", text)


def task_state(record: TaskRecord) -> str:
    """A task that was stopped has no state, so that it runs again. Unlike one that never ran, it has a start."""
    return str(record.state or ("stopped" if record.start else "none"))


def run_state(run: RunRecord) -> str:
    """A cleared run is `queued`, as on Airflow, but waits for `resume`. One that a scheduler will run has no start."""
    return "cleared" if run.state == "queued" and run.start else str(run.state)


def state_name(state: str | None) -> str:
    return "not run" if state in (None, "none") else str(state).replace("_", " ")


def instance_name(record: TaskRecord) -> str:
    return record.task_id if record.map_index < 0 else f"{record.task_id}[{record.map_label or record.map_index}]"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.1f} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def run_date(run: RunRecord, zone: tzinfo) -> str:
    """Its logical date, or if it has none the time it was due."""
    return moment(run.logical_date or run.run_after, zone)


def moment(value: datetime, zone: tzinfo | None = None) -> str:
    """`2025-03-10 06:00`, with seconds only when there are any."""
    local = value.astimezone(zone) if zone else value
    return local.strftime("%Y-%m-%d %H:%M:%S").removesuffix(":00")

"""Records as rows of the store's tables, and back."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from flownb.model.records import PLAIN, RunRecord, RunSetup, TaskRecord
from flownb.model.states import DagRunState, DagRunType, TaskInstanceState
from flownb.model.tasks.xcom_arg import RETURN_KEY

RUN_COLUMNS = (
    "dag_id, run_id, run_type, logical_date, data_interval_start, data_interval_end, run_after, conf, dialect, "
    "asset_events, state, start, end, notes, source, setup"
)
#: sqlite3 is several times slower to bind None than a number or a text, so the usual Nones come in disguise.
TASK_VALUES = (
    "(?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, nullif(?, ''), ?, nullif(?, ''),"
    " coalesce(nullif(?, -1), (SELECT value FROM counter)))"
)
#: The same for an instance that has just started its first try, and so has little to store.
STARTED_VALUES = "(?1, ?, ?, ?, 'running', 1, ?, NULL, ?, NULL, '', NULL, (SELECT value FROM counter))"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_RARE = ("error", "log_file", "rendered", "map_label", "notes", "origin", "uses", "asset_events")
# sqlite3 binds an exact str at once, but looks for an adapter for a subclass.
_STATE_TEXT = {state: state and state.value for state in (None, *TaskInstanceState)}
_RUNNING = TaskInstanceState.RUNNING
_STATES = {text: state for state, text in _STATE_TEXT.items()}


def micros(moment: datetime | None) -> int | None:
    return None if moment is None else (moment - _EPOCH) // _TICK


def instant(count: int | None) -> Any:
    return None if count is None else _EPOCH + count * _TICK


def run_row(run: RunRecord) -> tuple[Any, ...]:
    moments = map(micros, (run.logical_date, run.data_interval_start, run.data_interval_end, run.run_after))
    fixed = (run.dag_id, run.run_id, run.run_type.value, *moments, as_json(run.conf), run.dialect)
    changing = (run.state.value, run.start, run.end, as_json(run.notes), run.source, setup_text(run.setup))
    return (*fixed, as_json(run.asset_events), *changing)


def as_json(value: dict[str, Any] | list[Any]) -> str:
    """Most are empty, and starting the encoder takes longer than storing them."""
    return json.dumps(value) if value else "{}" if isinstance(value, dict) else "[]"


def setup_text(setup: RunSetup) -> str | None:
    if setup is PLAIN:
        return None
    given = {name: value for name in RunSetup.__dataclass_fields__ if (value := getattr(setup, name))}
    return json.dumps(given) if given else None


def conf_digest(conf: object) -> str:
    """Equal for equal confs, whatever the order of their keys."""
    if not conf:
        return ""
    import hashlib

    return hashlib.sha256(json.dumps(conf, sort_keys=True).encode()).hexdigest()


def run_from(row: tuple[Any, ...]) -> RunRecord:
    """From `key` followed by `RUN_COLUMNS`."""
    key, dag_id, run_id, run_type, logical, first, last, run_after, conf, dialect, events = row[:11]
    state, start, end, notes, source, setup = row[11:]
    return RunRecord(
        dag_id,
        DagRunType(run_type),
        instant(logical),
        instant(first),
        instant(last),
        instant(run_after),
        conf=json.loads(conf),
        run_id=run_id,
        dialect=dialect,
        state=DagRunState(state),
        start=start,
        end=end,
        notes=json.loads(notes),
        asset_events=json.loads(events),
        key=key,
        source=source,
        setup=RunSetup(**json.loads(setup)) if setup else PLAIN,
    )


def task_row(run: int, task: TaskRecord) -> tuple[Any, ...]:
    """The values for `TASK_VALUES`."""
    xcoms = task.xcoms
    output = xcoms.get(RETURN_KEY, "") if xcoms else ""
    more = ""
    has_others = xcoms and len(xcoms) > (RETURN_KEY in xcoms)
    common = task.error or task.rendered or task.origin or task.notes
    if has_others or common or task.uses or task.log_file or task.map_label or task.asset_events:
        fields = {name: value for name in _RARE if (value := getattr(task, name))}
        if xcoms and has_others:
            fields["xcoms"] = {key: text for key, text in xcoms.items() if key != RETURN_KEY}
        more = json.dumps(fields)
    sequence = -1 if task.sequence is None else task.sequence
    return (
        run, task.task_id, task.map_index, task.operator, _STATE_TEXT[task.state], task.try_number,
        task.start, task.end or 0, task.fingerprint, output, task.log, more, sequence,
    )  # fmt: skip


def started_row(task: TaskRecord) -> tuple[Any, ...] | None:
    """The values for `STARTED_VALUES`, after those of another instance of its run. None if it has more to store."""
    is_new = task.state is _RUNNING and task.try_number == 1 and task.end is None and task.sequence is None
    if is_new and not (task.log or task.log_file or task.notes or task.origin or task.xcoms or task.error):
        return task.task_id, task.map_index, task.operator, task.start, task.fingerprint
    return None


def task_from(row: tuple[Any, ...]) -> TaskRecord:
    _, task_id, map_index, operator, state, try_number, start, end, fingerprint, output, log, more, sequence = row
    rare = json.loads(more) if more else {}
    task = TaskRecord(task_id, map_index, operator, _STATES[state], try_number, start, end, **rare)
    task.log, task.fingerprint, task.sequence = log, fingerprint, sequence
    if output is not None:
        task.xcoms = {**(task.xcoms or {}), RETURN_KEY: output}
    return task

"""A server's run as flownb's own records."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from flownb.engine import pulled_history
from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, RunSetup, TaskRecord
from flownb.model.states import DagRunState, DagRunType, State, TaskInstanceState
from flownb.model.workflow import Workflow
from flownb.pull import logs
from flownb.pull.download import ServerRun
from flownb.pull.values import NotTheValue
from flownb.secrets import masking
from flownb.store import logs as stored_logs
from flownb.store.xcom.codec import Codec
from flownb.views.format import instance_name


def run_record(pulled: ServerRun, dag: Workflow, variables: Mapping[str, str]) -> RunRecord:
    record = _run(pulled.run, dag)
    record.asset_events = list(map(_asset_event, pulled.asset_events))
    last_success = pulled_history.stored(_run(pulled.last_success, dag)) if pulled.last_success else {}
    record.setup = RunSetup(pulled_from=pulled.url, variables=dict(variables), last_success=last_success)
    masking.remember_within(record.conf, f"the conf of {record.run_id}")
    return record


def _run(run: Mapping[str, Any], dag: Workflow) -> RunRecord:
    logical_date = _moment(run.get("logical_date") or run.get("execution_date"))
    start, end = _moment(run.get("data_interval_start")), _moment(run.get("data_interval_end"))
    # Airflow 3 has more kinds than flownb, and all of those are runs that something triggered.
    kind = DagRunType(run["run_type"]) if run["run_type"] in list(DagRunType) else DagRunType.MANUAL
    run_after = _moment(run.get("run_after")) or (logical_date if kind is DagRunType.MANUAL else end or logical_date)
    assert run_after is not None
    record = RunRecord(dag.dag_id, kind, logical_date, start, end, run_after, run["conf"] or {}, run["dag_run_id"])
    record.dialect = dag.dialect.version
    record.state = DagRunState(run["state"] if run["state"] in ("success", "failed") else "interrupted")
    record.start = _seconds(run["start_date"]) or run_after.timestamp()
    record.end = _seconds(run["end_date"]) or record.start
    return record


def task_records(pulled: ServerRun, dag: Workflow, codec: Codec, notes: list[str]) -> list[TaskRecord]:
    """Long logs and big values are written to the codec's folder. `notes` gets each XCom that could not be pulled."""
    records = {}
    for (task_id, index), given in pulled.instances.items():
        local = dag.task_dict.get(task_id)
        operator = given.get("operator_name") or (local.operator_name if local else given.get("operator") or "")
        record = records[task_id, index] = TaskRecord(task_id, index, operator, try_number=given["try_number"])
        record.map_label = given.get("rendered_map_index") if given.get("rendered_map_index") != str(index) else None
        record.rendered = masking.mask_value({name: value for name, value in _rendered(given).items() if value}) or None
        if given["state"] in State.finished:
            record.state = TaskInstanceState(given["state"])
            record.start, record.end = _seconds(given["start_date"]), _seconds(given["end_date"])
        tries = pulled.logs.get((task_id, index), [])
        for number, log in enumerate(tries, 1):
            heading = f"--- try {number} ---\n" if len(tries) > 1 else ""
            stored_logs.append(record, heading + masking.mask(log), codec.folder)
        if record.state is State.FAILED:
            error = logs.error_in(tries[-1]) if tries else None
            record.error = masking.mask(error or "It failed on the server, and its log has no traceback.")
    for place, value in pulled.xcoms.items():
        record = records[place.task_id, place.map_index]
        if record.state is not None:
            record.xcoms = {**(record.xcoms or {}), place.key: _encoded(record, place.key, value, codec, notes)}
    return list(records.values())


def _encoded(task: TaskRecord, key: str, value: Any, codec: Codec, notes: list[str]) -> str:
    subject = f"The XCom {key!r} of {instance_name(task)}"
    if isinstance(value, NotTheValue):
        problem = f"{subject} {value}."
    else:
        try:
            return codec.encode(value, subject)
        except FlownbError as error:
            problem = str(error)
    reason = masking.mask(f"{problem} It was not pulled: run {task.task_id} here, or give its value with mock=.")
    notes.append(reason)
    return codec.withheld(reason)


def _rendered(instance: Mapping[str, Any]) -> Mapping[str, Any]:
    fields = instance.get("rendered_fields")
    return fields if isinstance(fields, dict) else {}


def _asset_event(event: Mapping[str, Any]) -> dict[str, Any]:
    uri = event.get("uri") or event.get("dataset_uri")
    return {
        "id": event["id"],
        "asset": {"name": event.get("name") or uri, "uri": uri},
        "extra": event.get("extra") or {},
        "aliases": [],
        "source": [event.get(f"source_{name}") for name in ("dag_id", "run_id", "task_id", "map_index")],
        "timestamp": event["timestamp"],
    }


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).astimezone(UTC) if text else None


def _seconds(text: str | None) -> float | None:
    moment = _moment(text)
    return moment.timestamp() if moment else None

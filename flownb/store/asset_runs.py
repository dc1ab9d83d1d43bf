"""The runs that the stored updates of assets call for. The scheduler and `run(follow=True)` both ask here."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from flownb.model.assets import Expression
from flownb.model.dialect import Dialect
from flownb.model.records import RunRecord, RunSetup
from flownb.model.states import DagRunType
from flownb.store import asset_events
from flownb.store.database import Store


def due(
    store: Store, dag_id: str, dialect: Dialect, condition: Expression, after: int, setup: RunSetup
) -> list[RunRecord]:
    """New records for the updates since the event `after`.

    Airflow 3 makes a run for each update, unless the DAG waits for several assets; then one takes them all.
    """
    by_key = {key: asset_events.events(store, key, setup, after) for key in _keys(condition)}
    if not _holds(condition, lambda key: bool(by_key[key])):
        return []
    events = [event for _, event in sorted({e["id"]: e for found in by_key.values() for e in found}.items())]
    one_is_enough = all(_holds(condition, key.__eq__) for key in by_key)
    batches = [[event] for event in events] if one_is_enough and not dialect.datasets else [events]
    return [_record(dag_id, dialect, batch, setup) for batch in batches]


def _keys(expression: Expression) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    else:
        for part in expression[1]:
            yield from _keys(part)


def _holds(expression: Expression, is_updated: Callable[[str], bool]) -> bool:
    if isinstance(expression, str):
        return is_updated(expression)
    word, parts = expression
    return bool(parts) and (all if word == "and" else any)(_holds(part, is_updated) for part in parts)


def _record(dag_id: str, dialect: Dialect, events: list[dict[str, Any]], setup: RunSetup) -> RunRecord:
    """Airflow 3 gives it no date. Airflow 2 dates it by the last update, and spans the runs that made the updates."""
    at = datetime.fromisoformat(events[-1]["timestamp"])
    run = RunRecord(dag_id, DagRunType.ASSET_TRIGGERED, None, None, None, at, dialect=dialect.version)
    if dialect.datasets:
        ends = [datetime.fromisoformat(end) for event in events for end in event["interval"]] or [at]
        run.run_type, run.logical_date = DagRunType.DATASET_TRIGGERED, at
        run.data_interval_start, run.data_interval_end = min(ends), max(ends)
    run.asset_events, run.setup = events, setup
    return run

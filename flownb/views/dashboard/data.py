"""What the dashboard reads from the store about all DAGs at once."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb.store import rows
from flownb.store.database import Store

if TYPE_CHECKING:
    from pandas import DataFrame

_NAMES = """
    SELECT dag_id FROM scheduled_dags
    WHERE file IS NOT NULL AND instr(lower(dag_id || json_extract(summary, '$.tags')), ?1)
    UNION SELECT DISTINCT dag_id FROM runs WHERE instr(lower(dag_id), ?1) ORDER BY 1
"""
_SCHEDULE = """
    SELECT json_extract(summary, '$.schedule'), paused, next_run FROM scheduled_dags
    WHERE dag_id = ? AND file IS NOT NULL
"""
_COUNTS = """
    SELECT total(state = 'success'), total(state = 'failed'), total(run IS NOT NULL AND end IS NULL),
        avg(iif(state = 'success', end - start, NULL)), total(key IN (SELECT run FROM sla_misses))
    FROM runs LEFT JOIN scheduled_runs ON run = key WHERE dag_id = ? AND run_type != 'test'
"""


class Row(NamedTuple):
    """`schedule` and `paused` are None for a DAG that has runs but is not in the scheduler's folder."""

    dag_id: str
    schedule: str | None
    paused: bool | None
    last_run: datetime | None
    last_state: str | None
    next_run: datetime | None
    successes: int
    failures: int
    unfinished: int
    sla_misses: int
    last_seconds: float | None
    mean_seconds: float | None


def names(store: Store, query: str = "") -> list[str]:
    """The DAGs whose id or tags contain `query`."""
    return [dag_id for (dag_id,) in store.sql(_NAMES, (query.strip().lower(),))]


def row(store: Store, dag_id: str) -> Row:
    schedule, paused, next_run = next(iter(store.sql(_SCHEDULE, (dag_id,))), (None, None, None))
    last = next(iter(store.runs(dag_id, limit=1)), None)
    successes, failures, unfinished, mean, misses = store.sql(_COUNTS, (dag_id,))[0]
    return Row(
        dag_id,
        schedule,
        None if paused is None else bool(paused),
        last.run_after if last else None,
        last.state.value if last else None,
        None if paused else rows.instant(next_run),
        int(successes),
        int(failures),
        int(unfinished),
        int(misses),
        last.end - last.start if last and last.start and last.end else None,
        mean,
    )


def table(store: Store) -> DataFrame:
    import pandas as pd

    frame = pd.DataFrame([row(store, dag_id) for dag_id in names(store)], columns=list(Row._fields))
    return frame.astype(dict.fromkeys(("last_run", "next_run"), "datetime64[us, UTC]"))


def links(store: Store) -> dict[str, dict[str, Any]]:
    """Enough of each scheduled DAG's summary to draw the dependencies."""
    query = "SELECT dag_id, json_extract(summary, '$.schedule', '$.links') FROM scheduled_dags WHERE file IS NOT NULL"
    return {name: dict(zip(("schedule", "links"), json.loads(pair), strict=True)) for name, pair in store.sql(query)}


def latest_states(store: Store) -> dict[str, str]:
    query = "SELECT dag_id, state, max(key) FROM runs WHERE run_type != 'test' GROUP BY dag_id"
    return {dag_id: state for dag_id, state, _ in store.sql(query)}

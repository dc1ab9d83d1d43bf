"""What is remembered of the runs that `clean` deleted, so that a backfill does not repeat their dates."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from flownb.model.records import PRIVATE, RunRecord
from flownb.model.states import DagRunState, DagRunType
from flownb.store import rows
from flownb.store.database import Store


class PrunedRun(NamedTuple):
    key: int
    run_id: str
    run_type: DagRunType
    state: DagRunState
    conf_digest: str
    logical_date: datetime
    data_interval_start: datetime | None
    data_interval_end: datetime | None


def remember(store: Store, run: RunRecord) -> None:
    """Call this while the run is still stored."""
    store.sql(
        "INSERT INTO pruned_runs SELECT key, dag_id, source, visibility, ?, run_id, run_type, logical_date,"
        " data_interval_start, data_interval_end, ?, state, start, sequence FROM runs WHERE key = ?",
        (bool(run.setup.pulled_from), rows.conf_digest(run.conf), run.key),
    )


def superseded(store: Store) -> list[tuple[int]]:
    """The keys of those that hold no result, and that no backfill will ask about."""
    latest = (
        "SELECT max(key) FROM pruned_runs"
        " WHERE run_type != 'test' AND logical_date IS NOT NULL AND visibility NOT LIKE ? || '%'"
        " GROUP BY dag_id, source, visibility, logical_date, data_interval_start, data_interval_end"
    )
    query = (
        f"SELECT key FROM pruned_runs WHERE key NOT IN ({latest}) AND NOT EXISTS (SELECT 1 FROM tasks WHERE run = key)"
    )
    return store.sql(query, (PRIVATE,))


def runs_like(store: Store, run: RunRecord, until: datetime | None = None) -> list[PrunedRun]:
    """Those with the DAG, source and redirects of `run` and no mocks, of its date or from that `until` another."""
    query = (
        f"SELECT {', '.join(PrunedRun._fields)} FROM pruned_runs WHERE dag_id = ? AND source = ? AND visibility = ?"
        " AND logical_date BETWEEN ? AND ? AND run_type != 'test'"
    )
    span = map(rows.micros, (run.logical_date, until or run.logical_date))
    return [
        PrunedRun(key, run_id, DagRunType(kind), DagRunState(state), conf, *map(rows.instant, moments))
        for key, run_id, kind, state, conf, *moments in store.sql(
            query, (run.dag_id, run.source, run.setup.redirects_label, *span)
        )
    ]

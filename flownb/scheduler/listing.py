"""The project's DAGs as a DataFrame, for `flownb dags` and wherever the dashboard can't show."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from flownb.store import overview, scheduling
from flownb.store.database import Store
from flownb.store.overview import DagRow

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = (
    "dag_id schedule paused last_run last_state next_run successes failures unfinished sla_misses last_seconds "
    "mean_seconds"
)


def dag_table(store: Store) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(dag_columns(store)).astype(dict.fromkeys(("last_run", "next_run"), "datetime64[us, UTC]"))


def dag_columns(store: Store) -> dict[str, list[Any]]:
    """`schedule` and `paused` are None for a DAG that is not in the scheduler's folder. Rehearsals are not counted.

    The columns `rehearsals`, `broken` and `source` are there only when they say something.
    """
    store.mark_orphans()
    errors, found = scheduling.import_errors(store), overview.dags(store, overview.all_dag_ids(store))
    rows = [_row(row, errors) for dag_id in sorted(found) for row in found[dag_id].rows if row.is_listed(errors)]
    columns = [*_COLUMNS.split(), *(name for name in ("rehearsals", "broken") if any(row[name] for row in rows))]
    columns += ["source"] if len({row["dag_id"] for row in rows}) < len(rows) else []
    return {name: [row[name] for row in rows] for name in columns}


def _row(dag: DagRow, errors: dict[str, str]) -> dict[str, Any]:
    schedule = dag.schedule if dag.is_loaded else None
    return dag.counts._asdict() | {
        "dag_id": dag.dag_id,
        "schedule": schedule.in_words if schedule else None,
        "paused": schedule.paused if schedule else None,
        "next_run": dag.next_run,
        "broken": bool(dag.error(errors)),
        "source": dag.source,
    }

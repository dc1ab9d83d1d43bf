"""The dashboard as a notebook's output. Whoever has the kernel has the store, so there is no login."""

from __future__ import annotations

import json
from typing import Any

from flownb.api import registry
from flownb.scheduler.listing import dag_table
from flownb.source import history
from flownb.store.database import open_store
from flownb.store.overview import DagRow
from flownb.views import frontend
from flownb.views.state.summary import full_summary


def dashboard(read_only: bool = False) -> Any:
    """The project's DAGs and runs, live, with the scheduler's controls. Where no widget can show, a DataFrame.

    >>> board = flownb.dashboard()
    """
    if frontend.mode() != "widget":
        return dag_table(open_store())
    from flownb.webserver.dashboard import Dashboard
    from flownb.webserver.widget import DashboardWidget

    return DashboardWidget(Dashboard(open_store(), read_only, live_summary=_live_summary))


def _live_summary(row: DagRow, with_source: bool) -> str | None:
    dag = registry.dags.get(row.dag_id)
    if dag is None or history.source_of(dag, open_store()) != row.source:
        return None
    return json.dumps(full_summary(dag, dag.fileloc, with_source))

"""Views of many DAGs at once: the dashboard, and how DAGs depend on each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from flownb.api import registry
from flownb.store.database import open_store
from flownb.views import frontend
from flownb.views.dashboard import data
from flownb.views.graph.dependencies import Dependencies
from flownb.views.state.summary import summary_of

if TYPE_CHECKING:
    from flownb.api.dag import DAG


def dependencies(dags: Mapping[str, DAG] | Iterable[DAG] | None = None) -> Dependencies:
    """The graph of triggers, sensors and assets between DAGs: by default, those defined in this process.

    >>> flownb.dependencies(flownb.load("dags"))
    """
    dags = dict(registry.dags) if dags is None else dags
    return Dependencies({dag.dag_id: summary_of(dag) for dag in (dags.values() if isinstance(dags, Mapping) else dags)})


def dashboard(read_only: bool = False) -> Any:
    """The project's DAGs and runs, live, with the scheduler's controls. Where no widget can show, a DataFrame.

    >>> flownb.dashboard()
    """
    if frontend.mode() != "widget":
        return data.table(open_store())
    from flownb.views.dashboard.pages import Dashboard
    from flownb.views.dashboard.widget import DashboardWidget

    def live(dag_id: str) -> dict[str, Any] | None:
        dag = registry.dags.get(dag_id)
        return summary_of(dag) if dag else None

    return DashboardWidget(Dashboard(open_store(), read_only, live))

"""How DAGs depend on each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from flownb.api import registry
from flownb.views.graph.dependencies import Dependencies
from flownb.views.state.summary import summary_of

if TYPE_CHECKING:
    from flownb.api.dag import DAG


def dependencies(dags: Mapping[str, DAG] | Iterable[DAG] | None = None) -> Dependencies:
    """The graph of triggers, sensors and assets between DAGs: by default, those defined in this process.

    >>> flownb.dependencies(flownb.load("dags"))
    """
    dags = registry.snapshot() if dags is None else dags
    return Dependencies({dag.dag_id: summary_of(dag) for dag in (dags.values() if isinstance(dags, Mapping) else dags)})

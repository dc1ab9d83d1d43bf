"""The DAGs that exist in this process, by id. The latest definition wins."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flownb.api.dag import DAG

dags: weakref.WeakValueDictionary[str, DAG] = weakref.WeakValueDictionary()


def latest(dag: DAG) -> DAG:
    """What stands for `dag` now: the same notebook or file may have declared it again."""
    other = dags.get(dag.dag_id, dag)
    return other if other.fileloc == dag.fileloc else dag


def snapshot() -> dict[str, DAG]:
    """A copy. `dict(dags)` would fail if a DAG were collected between listing the ids and looking one up."""
    return dict(dags.items())

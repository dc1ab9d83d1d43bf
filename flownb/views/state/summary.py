"""A DAG as JSON, so that it can be listed and drawn without running its file."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from flownb.model.assets import Asset, AssetAlias, AssetRef
from flownb.model.timetables.words import pace
from flownb.model.workflow import Workflow
from flownb.operators.cross_dag import ExternalTaskMarker, ExternalTaskSensor, TriggerDagRunOperator
from flownb.views.graph.scene import Item, Outline
from flownb.views.state.outline import outline_of

#: How one DAG leads to another: (kind, what it names). An asset is named by its label and then its keys.
Link = tuple[str, list[str]]


def summary_of(dag: Workflow) -> dict[str, Any]:
    outline, offset = outline_of(dag), datetime.now(dag.timezone).utcoffset()
    return {
        "schedule": pace(dag.timetable),
        "description": str(dag.description or ""),
        "tags": sorted(map(str, dag.tags)),
        "dialect": dag.dialect.version,
        "zone": getattr(dag.timezone, "key", None) or (offset.total_seconds() if offset else 0),
        "fileloc": dag.fileloc,
        "links": list(_links(dag)),
        "tasks": list(outline.tasks.values()),
        "groups": list(outline.groups.values()),
        "edges": [(*pair, label) for pair, label in outline.edges.items()],
    }


def outline_from(summary: Mapping[str, Any]) -> Outline:
    tasks, groups = ({item[0]: Item(*item) for item in summary[part]} for part in ("tasks", "groups"))
    return Outline(tasks, {(source, target): label for source, target, label in summary["edges"]}, groups)


def _links(dag: Workflow) -> Iterator[Link]:
    condition = dag.timetable.asset_condition
    for asset in condition.leaves() if condition else ():
        yield "follows", [str(asset), *asset.keys]
    for task in dag.tasks:
        kind = getattr(task, "operator_class", type(task))
        arguments = getattr(task, "partial_kwargs", None) or vars(task)
        for operator, link, name in (
            (TriggerDagRunOperator, "triggers", "trigger_dag_id"),
            (ExternalTaskSensor, "waits for", "external_dag_id"),
            (ExternalTaskMarker, "marks", "external_dag_id"),
        ):
            if issubclass(kind, operator):
                other = arguments.get(name)
                yield link, [other if isinstance(other, str) else "(chosen when it runs)"]
        for outlet in task.outlets:
            if isinstance(outlet, Asset | AssetAlias | AssetRef):
                yield "updates", [str(outlet), *outlet.keys]

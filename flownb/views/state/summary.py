"""A DAG as JSON, so that it can be listed and drawn without running its file."""

import functools
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from flownb.model.assets import Asset, AssetAlias, AssetRef
from flownb.model.errors import ParamValidationError
from flownb.model.params import NOTSET, Param, ParamsDict
from flownb.model.timetables.words import pace
from flownb.model.workflow import Workflow
from flownb.operators.cross_dag import ExternalTaskMarker, ExternalTaskSensor, TriggerDagRunOperator
from flownb.secrets.masking import mask_value
from flownb.views.graph.scene import Item, Outline
from flownb.views.state.outline import outline_of
from flownb.views.state.task_description import TaskDescription, describe, source_text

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


def full_summary(dag: Workflow, file: str, with_source: bool = True) -> dict[str, Any]:
    """With what the dashboard needs besides: for the Run form, the inspector and `access_control`."""
    read_source = functools.cache(source_text) if with_source else None
    # Tasks that a loop made have the same description, which is kept once.
    numbers: dict[str, int] = {}
    described = {task.task_id: json.dumps(describe(task, read_source)) for task in dag.tasks}
    described_by = {task_id: numbers.setdefault(text, len(numbers)) for task_id, text in described.items()}
    return summary_of(dag) | {
        "file": file,
        "params": {name: _stored_param(name, param, dag) for name, param in dag.params.items()},
        "access_control": _grants(dag.access_control),
        "described_by": described_by,
        "descriptions": list(map(json.loads, numbers)),
    }


def description_from(summary: Mapping[str, Any], task_id: str) -> TaskDescription | None:
    number = summary.get("described_by", {}).get(task_id)
    return None if number is None else TaskDescription(*summary["descriptions"][number])


def params_from(summary: Mapping[str, Any]) -> ParamsDict:
    """Secrets in the defaults are masked. A default that breaks its own rules counts as none."""
    stored = summary.get("params", {}).items()
    return ParamsDict(
        {name: Param(p.get("default", NOTSET), p["description"], schema=p["schema"]) for name, p in stored}
    )


def _stored_param(name: str, param: Param, dag: Workflow) -> Any:
    stored = {"description": param.description, "schema": param.schema}
    with suppress(ParamValidationError):
        ParamsDict({name: param}).validate(dag.dialect.param_formats)
        stored["default"] = mask_value(param.value, name)
    return json.loads(json.dumps(stored, skipkeys=True, default=_as_json))


def _as_json(value: object) -> object:
    """Airflow 2 allows any value in a param."""
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


def _grants(access_control: object) -> dict[str, list[str]] | None:
    """Each role's permissions on the DAG, from either of Airflow's two forms. What can't be read grants nothing."""
    if access_control is None:
        return None
    grants: dict[str, list[str]] = {}
    for role, given in access_control.items() if isinstance(access_control, Mapping) else ():
        names = given.get("DAGs") if isinstance(given, Mapping) else given
        if isinstance(names, Collection) and not isinstance(names, str):
            own = grants.setdefault(str(role).casefold(), [])
            own += sorted(str(name).replace("can_dag_", "can_") for name in names)
    return grants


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

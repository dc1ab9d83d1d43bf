"""Real Airflow's params, assets, timetables and outputs as ours. Tasks, groups and DAGs are found by `pairs`."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from flownb.model import assets
from flownb.model.errors import Unsupported
from flownb.model.params import NOTSET, DagParam, Param, literal
from flownb.model.tasks.xcom_arg import ConcatXComArg, PlainXComArg, XComArg, ZipXComArg
from flownb.model.timetables import assets as asset_timetables
from flownb.model.timetables import interval, simple, trigger
from flownb.providers.libraries.real import airflow_name
from flownb.providers.storage.path import ObjectStoragePath

Convert = Callable[[Any], Any]
_PLAIN = (str, int, float, bool, bytes, type(None))


def _part(value: Any, name: str) -> Any:
    """Airflow 2's timetables keep their arguments under names with an underscore."""
    return getattr(value, f"_{name}") if hasattr(value, f"_{name}") else getattr(value, name)


def _cron(value: Any) -> dict[str, Any]:
    return {name: _part(value, name) for name in ("expression", "timezone")}


def _several_crons(value: Any, convert: Convert) -> Any:
    first = (each := _part(value, "timetables"))[0]
    options = {name: _part(first, name) for name in ("timezone", "interval", "run_immediately")}
    return trigger.MultipleCronTriggerTimetable(*(_part(one, "expression") for one in each), **options)


def _assets_or_time(value: Any, convert: Convert) -> Any:
    condition = getattr(value, "asset_condition", None) or value.dataset_condition
    return asset_timetables.AssetOrTimeSchedule(timetable=schedule(value.timetable, convert), assets=convert(condition))


def _mapped_output(value: Any, convert: Convert) -> XComArg:
    output: XComArg = convert(value.arg)
    for function in value.callables:
        output = output.map(function)
    return output


_CONVERTERS: dict[str, Callable[[Any, Convert], Any]] = {
    "ArgNotSet": lambda value, convert: NOTSET,
    "LiteralValue": lambda value, convert: literal(value.value),
    "Param": lambda value, convert: Param(convert(value.value), value.description, schema=value.schema),
    "ParamsDict": lambda value, convert: {name: convert(value.get_param(name)) for name in value},
    "DagParam": lambda value, convert: DagParam(value._name, convert(value._default)),
    "PlainXComArg": lambda value, convert: PlainXComArg(convert(value.operator), value.key),
    "MapXComArg": _mapped_output,
    "ZipXComArg": lambda value, convert: ZipXComArg(convert(list(value.args)), convert(value.fillvalue)),
    "ConcatXComArg": lambda value, convert: ConcatXComArg(convert(list(value.args))),
    "Asset": lambda value, convert: assets.Asset(value.name, value.uri, group=value.group, extra=value.extra),
    "Dataset": lambda value, convert: assets.Dataset(value.uri, extra=value.extra),
    "Metadata": lambda value, convert: assets.Metadata(
        convert(getattr(value, "asset", None) or assets.Dataset(value.uri)),
        value.extra,
        convert(getattr(value, "alias", None)),
    ),
    "ObjectStoragePath": lambda value, convert: ObjectStoragePath(str(value), conn_id=value.conn_id),
    "AssetNameRef": lambda value, convert: assets.Asset.ref(name=value.name),
    "AssetUriRef": lambda value, convert: assets.Asset.ref(uri=value.uri),
    **dict.fromkeys(["AssetAlias", "DatasetAlias"], lambda value, convert: assets.AssetAlias(value.name)),
    **dict.fromkeys(["AssetAll", "DatasetAll"], lambda value, convert: assets.AssetAll(*map(convert, value.objects))),
    **dict.fromkeys(["AssetAny", "DatasetAny"], lambda value, convert: assets.AssetAny(*map(convert, value.objects))),
}
_TIMETABLES: dict[str, Callable[[Any, Convert], Any]] = {
    "NullTimetable": lambda value, convert: None,
    "OnceTimetable": lambda value, convert: "@once",
    "ContinuousTimetable": lambda value, convert: "@continuous",
    "CronDataIntervalTimetable": lambda value, convert: interval.CronDataIntervalTimetable(**_cron(value)),
    "DeltaDataIntervalTimetable": lambda value, convert: interval.DeltaDataIntervalTimetable(_part(value, "delta")),
    "CronTriggerTimetable": lambda value, convert: trigger.CronTriggerTimetable(
        **_cron(value), interval=_part(value, "interval"), run_immediately=getattr(value, "run_immediately", False)
    ),
    "DeltaTriggerTimetable": lambda value, convert: trigger.DeltaTriggerTimetable(
        _part(value, "delta"), interval=_part(value, "interval")
    ),
    "MultipleCronTriggerTimetable": _several_crons,
    "EventsTimetable": lambda value, convert: simple.EventsTimetable(value.event_dates, value.restrict_to_events),
    "AssetOrTimeSchedule": _assets_or_time,
    "DatasetOrTimeSchedule": _assets_or_time,
}


def translated(value: Any, node: Convert) -> Any:
    """`value` with ours in place of Airflow's objects, through lists and dicts. If it has none, it is not copied.

    `node` gives ours for a task, a group or a DAG, and anything else as it is.
    """
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is dict or kind in (list, tuple, set):
        old = list(value.values() if kind is dict else value)
        new = [translated(item, node) for item in old]
        if all(one is other for one, other in zip(old, new, strict=True)):
            return value
        return dict(zip(value, new, strict=True)) if kind is dict else kind(new)
    if (name := airflow_name(value)) in _CONVERTERS:
        return _CONVERTERS[name](value, lambda part: translated(part, node))
    return node(value) if name else value


def setting(value: Any, node: Convert) -> Any:
    """The same for a setting of a task, where Airflow has enumerations and weight strategies for our texts."""
    if isinstance(value, Enum):
        return value.value
    name = airflow_name(value) or ""
    if name.endswith("PriorityWeightStrategy") and name.startswith("_"):
        return name.removeprefix("_").removesuffix("PriorityWeightStrategy").lower()
    return translated(value, node)


def schedule(value: Any, convert: Convert) -> Any:
    """Ours for what a real DAG was given as its schedule."""
    name = airflow_name(value)
    if name in _TIMETABLES and type(value).__name__ == name:
        return _TIMETABLES[name](value, convert)
    if airflow_name(converted := convert(value)) or isinstance(converted, Mapping):
        raise Unsupported(
            f"flownb can't take over the timetable {type(value).__name__}, which is built on real Airflow. "
            "Declare the DAG in your own code, and let the library add its tasks to that."
        )
    return converted

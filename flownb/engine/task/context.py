"""A task's context. Each value is worked out when it is first read, since most tasks read few."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from datetime import datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flownb.engine.task.accessors import Connections, DagRunView, Variables
from flownb.model import dates
from flownb.model.dialect import DATED_KEYS
from flownb.model.states import DagRunType

if TYPE_CHECKING:
    from flownb.engine.task.instance import RuntimeTaskInstance

Getter = Callable[["RuntimeTaskInstance"], Any]

#: The forms of a date that are both context keys and filters.
STAMPS: dict[str, Callable[[datetime], str]] = {
    "ds": lambda at: at.strftime("%Y-%m-%d"),
    "ds_nodash": lambda at: at.strftime("%Y%m%d"),
    "ts": lambda at: at.isoformat(),
    "ts_nodash": lambda at: at.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda at: at.isoformat().replace("-", "").replace(":", ""),
}


def _stamp(form: str, moment: Getter) -> Getter:
    return lambda ti: (at := moment(ti)) and STAMPS[form](at)


def _pendulum(moment: Getter) -> Getter:
    return lambda ti: dates.as_pendulum(moment(ti))


def _logical(days: int = 0) -> Getter:
    return lambda ti: ti.run.record.logical_date and ti.run.record.logical_date + timedelta(days)


def _neighbour(side: int) -> Getter:
    def find(ti: RuntimeTaskInstance) -> datetime | None:
        from flownb.model.timetables.base import DataInterval
        from flownb.model.timetables.runs import neighbours

        run = ti.run.record
        if not (run.logical_date and run.data_interval_start and run.data_interval_end):
            return None
        return neighbours(ti.run.dag, run.logical_date, DataInterval(run.data_interval_start, run.data_interval_end))[
            side
        ]

    return find


def _last_success(field: str) -> Getter:
    def find(ti: RuntimeTaskInstance) -> Any:
        cache = ti.run.cache
        if "last success" not in cache:
            cache["last success"] = ti.get_previous_dagrun("success")
        return dates.as_pendulum(getattr(cache["last success"], field, None))

    return find


def _params(ti: RuntimeTaskInstance) -> dict[str, Any]:
    values = ti.task.params.merged(ti.run.record.conf).validate(ti.task.dag.dialect.param_formats)
    ti.use("params", values)
    return values


def _asset_events(name: str) -> Getter:
    return lambda ti: getattr(import_module("flownb.engine.task.asset_events"), name)(ti)


#: Values that a run's tasks share. They are immutable, or as good as.
_OF_THE_RUN: dict[str, Getter] = {
    **{form: _stamp(form, _logical()) for form in STAMPS},
    **{
        f"{name}_{form}": _stamp(form, moment)
        for name, moment in {
            "yesterday": _logical(-1),
            "tomorrow": _logical(1),
            "prev": _neighbour(0),
            "next": _neighbour(1),
        }.items()
        for form in ("ds", "ds_nodash")
    },
    "logical_date": _pendulum(_logical()),
    "execution_date": _pendulum(_logical()),
    "prev_execution_date": _pendulum(_neighbour(0)),
    "next_execution_date": _pendulum(_neighbour(1)),
    "data_interval_start": _pendulum(lambda ti: ti.run.record.data_interval_start),
    "data_interval_end": _pendulum(lambda ti: ti.run.record.data_interval_end),
    "prev_data_interval_start_success": _last_success("data_interval_start"),
    "prev_data_interval_end_success": _last_success("data_interval_end"),
    "prev_start_date_success": _last_success("start_date"),
    "prev_end_date_success": _last_success("end_date"),
    "prev_execution_date_success": _last_success("logical_date"),
    "dag": lambda ti: ti.run.dag,
    "run_id": lambda ti: ti.run_id,
    "macros": lambda ti: import_module("flownb.engine.templating.macros"),
    "var": lambda ti: {"value": Variables(as_json=False), "json": Variables(as_json=True)},
    "conn": lambda ti: Connections(),
    "conf": lambda ti: import_module("flownb.operators.configuration").conf,
    "test_mode": lambda ti: ti.run.record.run_type is DagRunType.TEST,
    "partition_key": lambda ti: None,
    "partition_date": lambda ti: None,
}
_OF_THE_TASK: dict[str, Getter] = {
    "ti": lambda ti: ti,
    "task_instance": lambda ti: ti,
    "task": lambda ti: ti.task,
    "dag_run": lambda ti: DagRunView(ti.run.record, ti.host, ti.run.dag),
    "params": _params,
    "inlets": lambda ti: list(ti.task.inlets),
    "outlets": lambda ti: list(ti.task.outlets),
    "map_index_template": lambda ti: ti.task.map_index_template,
    "task_reschedule_count": lambda ti: ti.job.reschedules,
    "task_instance_key_str": lambda ti: f"{ti.dag_id}__{ti.task_id}__{ti.context.get('ds_nodash', ti.run_id)}",
    "expanded_ti_count": lambda ti: ti.expanded_count(),
    "outlet_events": _asset_events("outlet_events"),
    "inlet_events": _asset_events("inlet_events"),
    "triggering_asset_events": _asset_events("triggering_events"),
    "triggering_dataset_events": _asset_events("triggering_events"),
}


class Context(MutableMapping[str, Any]):
    """What templates and `**context` see."""

    __slots__ = ("_keys", "_ti", "known")

    def __init__(self, ti: RuntimeTaskInstance) -> None:
        self._ti = ti
        #: The values that have been read or set.
        self.known: dict[str, Any] = {}
        cache = ti.run.cache
        if "keys" not in cache:
            keys = ti.run.dag.dialect.context_keys & (_OF_THE_RUN.keys() | _OF_THE_TASK.keys())
            keys -= ti.run.dag.dialect.valueless_context_keys
            cache["keys"] = dict.fromkeys(sorted(keys if ti.run.record.logical_date else keys - DATED_KEYS))
        self._keys: dict[str, None] = cache["keys"]

    def __getitem__(self, key: str) -> Any:
        if key in self.known:
            return self.known[key]
        if key not in self._keys:
            raise KeyError(key)
        if key in _OF_THE_TASK:
            value = self.known[key] = _OF_THE_TASK[key](self._ti)
            return value
        cache = self._ti.run.cache
        if key not in cache:
            cache[key] = _OF_THE_RUN[key](self._ti)
        return cache[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.known[key] = value

    def __delitem__(self, key: str) -> None:
        self[key]
        self.known.pop(key, None)
        self._keys = {name: None for name in self._keys if name != key}

    def __contains__(self, key: object) -> bool:
        return key in self._keys or key in self.known

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys | self.known)

    def __len__(self) -> int:
        return len(self._keys | self.known)

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))

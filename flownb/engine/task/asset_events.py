"""Updates of assets: how a task describes its own, how they are stored, and how a task reads others'."""

from __future__ import annotations

import inspect
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from flownb.engine.task.accessors import DagRunView
from flownb.model import dates
from flownb.model.assets import Asset, AssetAlias, AssetRef, BaseAsset, Metadata
from flownb.model.errors import FlownbError
from flownb.model.records import TaskRecord
from flownb.model.states import DagRunType
from flownb.model.tasks import foreign
from flownb.store import asset_events

if TYPE_CHECKING:
    from flownb.engine.runner import Runner
    from flownb.engine.task.instance import RuntimeTaskInstance


class OutletEvent:
    """`outlet_events[asset]`: set its `extra`, or for an alias `add` the assets that it stands for."""

    def __init__(self) -> None:
        self.extra: dict[str, Any] = {}
        self.added: list[tuple[Asset, dict[str, Any]]] = []

    def add(self, asset: Asset, extra: dict[str, Any] | None = None) -> None:
        self.added.append((foreign.converted(asset), extra or {}))


class AssetEvent:
    """One update, with Airflow's fields: `asset`, `extra`, `timestamp`, `source_dag_id`, `source_dag_run`, …"""

    def __init__(self, stored: Mapping[str, Any], ti: RuntimeTaskInstance) -> None:
        self._ti = ti
        self.id = stored["id"]
        self.asset = self.dataset = Asset(**stored["asset"])
        self.uri = self.asset.uri
        self.extra = stored["extra"]
        self.timestamp = dates.as_pendulum(datetime.fromisoformat(stored["timestamp"]))
        self.source_aliases = [AssetAlias(name) for name in stored["aliases"]]
        self.source_dag_id, self.source_run_id, self.source_task_id, self.source_map_index = stored["source"]

    @property
    def source_dag_run(self) -> DagRunView | None:
        found = self._ti.host.runs(self.source_dag_id, run_id=self.source_run_id)
        return DagRunView(found[0], self._ti.host, self._ti.run.dag) if found else None

    @property
    def source_task_instance(self) -> _Source:
        return _Source(self)

    def __repr__(self) -> str:
        return f"<AssetEvent: {self.asset} by {self.source_dag_id}.{self.source_task_id} {self.extra}>"


class _Source:
    def __init__(self, event: AssetEvent) -> None:
        self._reader = event._ti
        self.dag_id, self.run_id = event.source_dag_id, event.source_run_id
        self.task_id, self.map_index = event.source_task_id, event.source_map_index

    def xcom_pull(self, *, key: str = "return_value", default: Any = None) -> Any:
        return self._reader.xcom_pull(
            self.task_id, self.dag_id, key, map_indexes=self.map_index, default=default, run_id=self.run_id
        )


class Events(list[AssetEvent]):
    """The oldest first, with Airflow's filters."""

    def after(self, moment: dates.When) -> Events:
        return Events(event for event in self if event.timestamp >= dates.parse(moment))

    def before(self, moment: dates.When) -> Events:
        return Events(event for event in self if event.timestamp <= dates.parse(moment))

    def ascending(self, ascending: bool = True) -> Events:
        return Events(sorted(self, key=lambda event: event.id, reverse=not ascending))

    def limit(self, limit: int) -> Events:
        return Events(self[:limit])


class ByAsset(Mapping[Any, Any]):
    """Looked up by an asset, an alias, a reference, a position, or a URI as on Airflow 2."""

    def __init__(self, listed: list[Any], find: Callable[[BaseAsset], Any]) -> None:
        self._listed, self._find = listed, find

    def __getitem__(self, key: Any) -> Any:
        key = self._listed[key] if isinstance(key, int) else foreign.converted(key)
        return self._find(Asset(key) if isinstance(key, str) else key)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Any:
        return self[Asset(name, uri) if name and uri else Asset.ref(name=name or "", uri=uri or "")]

    def for_asset_alias(self, *, name: str) -> Any:
        return self[AssetAlias(name)]

    def __contains__(self, key: object) -> bool:
        return key in self._listed

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __repr__(self) -> str:
        return repr(dict(self))


# In the task's process


def outlet_events(ti: RuntimeTaskInstance) -> ByAsset:
    outlets = _assets(ti.task.outlets)
    events: dict[str, OutletEvent] = defaultdict(OutletEvent)
    return ByAsset(outlets, lambda key: events[next((o for o in outlets if key.keys[0] in o.keys), key).keys[0]])


def inlet_events(ti: RuntimeTaskInstance) -> ByAsset:
    def find(key: BaseAsset) -> Events:
        stored = ti.host.asset_events(key.keys[0])
        ti.use("elsewhere:assets", stored)
        return Events(AssetEvent(event, ti) for event in stored)

    return ByAsset(_assets(ti.task.inlets), find)


def triggering_events(ti: RuntimeTaskInstance) -> ByAsset:
    events = [AssetEvent(stored, ti) for stored in ti.run.record.asset_events]
    if ti.run.dag.dialect.datasets:
        listed: list[Any] = [event.uri for event in events]
    else:
        listed = [key for event in events for key in (event.asset, *event.source_aliases)]

    def find(key: BaseAsset) -> Events:
        return Events(e for e in events if any(key.keys[0] in known.keys for known in (e.asset, *e.source_aliases)))

    return ByAsset(list(dict.fromkeys(listed)), find)


def after_execute(ti: RuntimeTaskInstance, result: Any) -> Any:
    """Gather the task's updates into its outcome. A generator is run to its end, and its return value is the result."""
    if inspect.isgenerator(result):
        result = _drain(result, ti)
    updates = []
    for outlet in _assets(ti.task.outlets):
        event = ti.context["outlet_events"][outlet]
        if isinstance(outlet, AssetAlias):
            updates += [_update(asset, extra, [outlet.name]) for asset, extra in event.added]
        else:
            updates.append(_update(resolved(ti, outlet), event.extra, []))
    ti.outcome.asset_events = updates or None
    return result


def resolved(ti: RuntimeTaskInstance, asset: BaseAsset) -> Asset:
    """The asset itself, or the one that a reference names."""
    if isinstance(asset, Asset):
        return asset
    assert isinstance(asset, AssetRef)
    known = ti.host.asset_events(asset.keys[0], 1)
    return Asset(**known[-1]["asset"]) if known else Asset(asset.name or asset.uri)


def _assets(lineage: Any) -> list[Any]:
    return [item for item in lineage if isinstance(item, Asset | AssetAlias | AssetRef)]


def _drain(generator: Any, ti: RuntimeTaskInstance) -> Any:
    events = ti.context["outlet_events"]
    while True:
        try:
            item = foreign.converted(next(generator))
        except StopIteration as stop:
            return stop.value
        if not isinstance(item, Metadata):
            ti.note(f"{ti.task_id} yielded a {type(item).__name__}, which Airflow drops. Return a list instead.")
            continue
        events[item.asset].extra.update(item.extra)
        if item.alias:
            events[item.alias].add(item.asset, item.extra)


def _update(asset: Asset, extra: dict[str, Any], aliases: list[str]) -> dict[str, Any]:
    fields = {"name": asset.name, "uri": asset.uri, "group": asset.group, "extra": asset.extra}
    try:
        return dict(json.loads(json.dumps({"asset": fields, "extra": extra, "aliases": aliases})))
    except (TypeError, ValueError) as error:
        raise FlownbError(f"The extra of {asset} must be JSON, as Airflow stores it that way: {error}") from None


# In the run's process


def publish(runner: Runner, record: TaskRecord) -> None:
    """Store a task's updates in one commit with its success, so that a crash neither loses nor repeats them."""
    run = runner.run
    if run.run_type is DagRunType.TEST:
        return
    about = {
        "source": [run.dag_id, run.run_id, record.task_id, record.map_index],
        "timestamp": dates.now().isoformat(),
        "interval": [moment.isoformat() for moment in (run.data_interval_start, run.data_interval_end) if moment],
    }
    with runner.store.transaction():
        for update in record.asset_events or ():
            keys = [
                key for item in (Asset(**update["asset"]), *map(AssetAlias, update["aliases"])) for key in item.keys
            ]
            asset_events.add(runner.store, keys, update | about, run.setup)
        runner.commit()

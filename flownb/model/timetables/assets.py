"""Timetables that follow assets."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from flownb.model.assets import AssetAll, BaseAsset
from flownb.model.errors import AirflowTimetableInvalid
from flownb.model.timetables.base import BuiltIn, DagRunInfo, DataInterval, TimeRestriction, Timetable


class AssetTriggeredTimetable(BuiltIn):
    """`schedule=[orders, customers]` or `schedule=orders | customers`."""

    asset_condition: BaseAsset
    periodic = False
    can_be_scheduled = False

    def __init__(self, assets: BaseAsset | Collection[BaseAsset]) -> None:
        self.asset_condition = assets if isinstance(assets, BaseAsset) else AssetAll(*assets)

    @property
    def summary(self) -> str:
        return "Asset"


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """Runs on a timetable, and also whenever its assets are updated.

    >>> daily = CronTriggerTimetable("@daily", timezone="UTC")
    >>> DAG("report", schedule=AssetOrTimeSchedule(timetable=daily, assets=Asset("orders")))
    """

    def __init__(self, *, timetable: Timetable, assets: BaseAsset | Collection[BaseAsset]) -> None:
        if not isinstance(timetable, Timetable) or timetable.asset_condition is not None:
            raise AirflowTimetableInvalid(f"timetable= takes a timetable that follows time alone, not {timetable!r}")
        super().__init__(assets)
        self.timetable = timetable
        self.periodic, self.can_be_scheduled = timetable.periodic, timetable.can_be_scheduled
        self.active_runs_limit = timetable.active_runs_limit

    @property
    def summary(self) -> str:
        return f"Asset or {self.timetable.summary}"

    def _following(self, last: DataInterval | None, restriction: TimeRestriction, now: datetime) -> DagRunInfo | None:
        return self.timetable.following(last, restriction, now)

    def _manual_interval(self, moment: datetime) -> DataInterval:
        return self.timetable.manual_interval(moment)

    def seek(self, moment: datetime, restriction: TimeRestriction) -> datetime:
        return self.timetable.seek(moment, restriction)


class DatasetOrTimeSchedule(AssetOrTimeSchedule):
    """Airflow 2's spelling of `AssetOrTimeSchedule`."""

    def __init__(self, *, timetable: Timetable, datasets: BaseAsset | Collection[BaseAsset]) -> None:
        super().__init__(timetable=timetable, assets=datasets)

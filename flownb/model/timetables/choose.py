"""The timetable that a DAG's `schedule=` stands for."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta, tzinfo
from typing import Any

from flownb.model.errors import AirflowTimetableInvalid
from flownb.model.timetables.base import Timetable
from flownb.model.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from flownb.model.timetables.simple import ContinuousTimetable, NullTimetable, OnceTimetable
from flownb.model.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable

_NAMED = {"@once": OnceTimetable, "@continuous": ContinuousTimetable}


def timetable_for(schedule: Any, zone: tzinfo, data_intervals: bool) -> Timetable:
    """`data_intervals` says whether a bare cron string or timedelta means intervals (Airflow 2) or trigger times."""
    if schedule is None:
        return NullTimetable()
    if isinstance(schedule, Timetable):
        schedule.validate()
        return schedule
    if isinstance(schedule, str):
        if named := _NAMED.get(schedule):
            return named()
        return (CronDataIntervalTimetable if data_intervals else CronTriggerTimetable)(schedule, timezone=zone)
    if isinstance(schedule, timedelta) or type(schedule).__name__ == "relativedelta":
        return (DeltaDataIntervalTimetable if data_intervals else DeltaTriggerTimetable)(schedule)
    return _following_assets(schedule)


def _following_assets(schedule: Any) -> Timetable:
    from flownb.model.assets import BaseAsset
    from flownb.model.timetables.assets import AssetTriggeredTimetable

    if isinstance(schedule, Collection) and all(isinstance(item, BaseAsset) for item in schedule):
        return AssetTriggeredTimetable(schedule) if schedule else NullTimetable()
    if isinstance(schedule, BaseAsset):
        return AssetTriggeredTimetable(schedule)
    raise AirflowTimetableInvalid(
        f"{schedule!r} is not a schedule. Give a cron string, a preset like '@daily', a timedelta, a timetable, "
        "a list of assets, or None."
    )

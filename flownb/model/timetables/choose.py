"""The timetable that a DAG's `schedule=` stands for."""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta, tzinfo
from typing import Any

from flownb.model.errors import AirflowTimetableInvalid, Unsupported
from flownb.model.timetables.base import BuiltIn, Timetable
from flownb.model.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from flownb.model.timetables.simple import ContinuousTimetable, NullTimetable, OnceTimetable
from flownb.model.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable

_NAMED = {"@once": OnceTimetable, "@continuous": ContinuousTimetable}
_AIRFLOWS_STEPS = ("_get_next", "_get_prev", "_align_to_next", "_align_to_prev", "_skip_to_latest")


def timetable_for(schedule: Any, zone: tzinfo, data_intervals: bool) -> Timetable:
    """`data_intervals` says whether a bare cron string or timedelta means intervals (Airflow 2) or trigger times."""
    if schedule is None:
        return NullTimetable()
    if isinstance(schedule, Timetable):
        _refuse_private_overrides(type(schedule))
        schedule.validate()
        return schedule
    if isinstance(schedule, str):
        if named := _NAMED.get(schedule):
            return named()
        return (CronDataIntervalTimetable if data_intervals else CronTriggerTimetable)(schedule, timezone=zone)
    if isinstance(schedule, timedelta) or type(schedule).__name__ == "relativedelta":
        return (DeltaDataIntervalTimetable if data_intervals else DeltaTriggerTimetable)(schedule)
    return _following_assets(schedule)


def _refuse_private_overrides(kind: type) -> None:
    """Our cron and delta timetables never call Airflow's private steps, so overriding one would change nothing."""
    if issubclass(kind, BuiltIn) and (names := [name for name in _AIRFLOWS_STEPS if hasattr(kind, name)]):
        raise Unsupported(
            f"{kind.__name__} overrides {names[0]}, which is private to Airflow, and flownb would give other dates. "
            "Override next_dagrun_info and infer_manual_data_interval instead."
        )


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

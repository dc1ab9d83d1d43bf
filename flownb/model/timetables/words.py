"""A schedule in plain words."""

from __future__ import annotations

import calendar
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from flownb.model import dates
from flownb.model.timetables.assets import AssetOrTimeSchedule
from flownb.model.timetables.base import DagRunInfo, Timetable
from flownb.model.timetables.runs import restriction_of
from flownb.model.timetables.ticks import Cron, Delta, Every, Merged, parsed

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
_MOST_TIMES_LISTED = 6


def in_words(dag: Workflow) -> str:
    """When the DAG runs, and how its first run is dated.

    For example "daily at 00:00 UTC; the run for 28 July starts on 29 July".
    """
    words = pace(dag.timetable)
    if not dag.timetable.periodic or dag.dialect_is_open:
        return words
    try:
        first = dag.timetable.following(None, restriction_of(dag), dates.now())
    except Exception as error:  # A user's own timetable must not keep the DAG from being drawn.
        return f"{words}, which raises {type(error).__name__}: see next_runs()"
    zone = getattr(getattr(dag.timetable, "ticks", None), "zone", dag.timezone)
    return f"{words}; {_example(first, zone) if first else 'its dates leave no run to make'}"


def pace(timetable: Timetable) -> str:
    """When a timetable fires: "at 09:00 Asia/Kolkata on Mondays to Fridays"."""
    if (condition := timetable.asset_condition) is not None:
        words = f"after an update of {condition}"
        return f"{pace(timetable.timetable)}, or {words}" if isinstance(timetable, AssetOrTimeSchedule) else words
    ticks = getattr(timetable, "ticks", None)
    if timetable.description or ticks is None:
        return timetable.description or timetable.summary
    if isinstance(ticks, Merged):
        return ", and ".join(map(_cron, ticks.crons))
    return _every(ticks.delta) if isinstance(ticks, Every) else _cron(ticks)


def _example(info: DagRunInfo, zone: tzinfo) -> str:
    dated, starts = info.logical_date.astimezone(zone), info.run_after.astimezone(zone)
    span = info.run_after - info.logical_date
    timed = timedelta() < span < timedelta(hours=23)  # a day with a clock change may be that short

    def say(moment: datetime) -> str:
        year = f" {moment.year}" if dated.year != starts.year else ""
        clock = f" at {moment:%H:%M:%S}".removesuffix(":00") if timed else ""
        return f"{moment.day} {moment:%B}{year}{clock}"

    return f"the run for {say(dated)} starts on {say(starts)}"


def _every(delta: Delta) -> str:
    if isinstance(delta, timedelta):
        minutes, seconds = divmod(delta.seconds + delta.microseconds / 1e6, 60)
        counts = {"day": delta.days, "hour": minutes // 60, "minute": minutes % 60, "second": seconds}
    else:
        counts = {unit: getattr(delta, f"{unit}s") for unit in ("year", "month", "day", "hour", "minute", "second")}
    parts = [f"{count:g} {unit}{'' if count == 1 else 's'}" for unit, count in counts.items() if count]
    return "every " + (parts[0].removeprefix("1 ") if len(parts) == 1 else _listed(parts))


def _cron(cron: Cron) -> str:
    fields = parsed(cron.expression)
    minutes, hours, days, months, weekdays, *rest = ([] if "*" in field else list(field) for field in fields.expanded)
    if len(rest) > 1 or "w" in cron.expression.split()[2].lower():
        return f"on cron {cron.expression!r} {cron.zone}"
    on = [f"on the {_listed([_ordinal(day) for day in days])}{' day' if 'l' in days else ''}"] if days else []
    if fields.nth_weekday_of_month:
        places = [(place, day) for day, places in fields.nth_weekday_of_month.items() for place in places]
        on.append("on the " + _listed([f"{_ordinal(place)} {_WEEKDAYS[int(day) % 7]}" for place, day in places]))
    elif weekdays:
        on.append("on " + _runs(weekdays, [f"{day}s" for day in _WEEKDAYS]))
    monthly = bool(days or fields.nth_weekday_of_month)
    if monthly and not months:
        on[0] += " of each month"
    where = " and ".join(on)
    if months:
        where += f" {'of' if monthly and len(on) == 1 else 'in'} {_runs(months, list(calendar.month_name))}"
    clock = _clock(rest[0] if rest else [0], minutes, hours)
    daily = "daily " if clock.startswith("at ") and not on else ""
    zone = f" {cron.zone}" if hours else f" ({cron.zone})" if where else ""
    return f"{daily}{clock}{zone} {where.strip()}".strip()


def _clock(seconds: list[Any], minutes: list[Any], hours: list[Any]) -> str:
    second = f":{seconds[0]:02}" if len(seconds) == 1 and seconds[0] else ""
    if len(seconds) == 1 and 0 < len(minutes) * len(hours) <= _MOST_TIMES_LISTED:
        return "at " + _listed([f"{hour:02}:{minute:02}{second}" for hour in hours for minute in minutes])
    words = _within(minutes, "minute", "hour")
    if seconds != [0]:
        words = _within(seconds, "second", "minute") + (f", {words}" if minutes else "")
    if len(hours) > 2 and hours == list(range(0, 24, hours[1])) and 24 % hours[1] == 0 and len(minutes) == 1:
        return f"every {hours[1]} hours from 00:{minutes[0]:02}{second}"
    if hours and hours == list(range(hours[0], hours[-1] + 1)):
        return f"{words} from {hours[0]:02}:00 to {hours[-1]:02}:59"
    return words + (f" in the hours {_listed([f'{hour:02}' for hour in hours])}" if hours else "")


def _within(values: list[Any], unit: str, whole: str) -> str:
    if not values:
        return f"every {unit}"
    if len(values) > 1 and 60 % values[1] == 0 and values == list(range(0, 60, values[1])):
        return f"every {values[1]} {unit}s"
    return f"every {whole} at {unit}{'s' if len(values) > 1 else ''} {_listed(list(map(str, values)))}"


def _runs(values: list[Any], names: list[str]) -> str:
    if len(values) > 2 and values == list(range(values[0], values[-1] + 1)):
        return f"{names[values[0]]} to {names[values[-1]]}"
    return _listed([names[value] for value in values])


def _ordinal(place: Any) -> str:
    if place == "l":
        return "last"
    return f"{place}{'th' if 10 < place < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"


def _listed(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]

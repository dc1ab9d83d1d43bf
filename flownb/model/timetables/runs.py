"""Which runs a DAG's timetable and dates give: on a day, over a range, and from now on."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING

from flownb.model import dates
from flownb.model.errors import AirflowTimetableInvalid, FlownbError
from flownb.model.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from flownb.model.timetables.interval import DataIntervalTimetable
from flownb.model.timetables.simple import OnceTimetable
from flownb.model.timetables.ticks import Every

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_INSTANT = timedelta(microseconds=1)
_LOOKING_BACK = [timedelta(minutes=8**power) for power in range(10)]  # a minute to 255 years


def restriction_of(dag: Workflow) -> TimeRestriction:
    """The dates that the DAG and its tasks allow. A task with no end date keeps the DAG going until its own."""
    starts = [start for start in (dag.start_date, *(vars(task).get("start_date") for task in dag.tasks)) if start]
    ends = [vars(task).get("end_date") for task in dag.tasks]
    if not all(ends):
        ends = []
    latest = max((end for end in (*ends, dag.end_date) if end), default=None)
    return TimeRestriction(min(starts, default=None), latest, dag.catchup).converted(dates.utc)


def walk(timetable: Timetable, restriction: TimeRestriction, now: datetime) -> Iterator[DagRunInfo]:
    """The runs that a scheduler would make if it met the DAG at `now` and then kept up."""
    last = None
    while info := timetable.following(last, restriction, now):
        if last and info.data_interval.end <= last.end and info.data_interval.start <= last.start:
            raise AirflowTimetableInvalid(f"The timetable {timetable.summary} does not advance past {last.start}")
        yield info
        last, now = info.data_interval, max(now, info.run_after)


def runs_from(timetable: Timetable, restriction: TimeRestriction, moment: datetime) -> Iterator[DagRunInfo]:
    """The scheduled runs whose logical date is `moment` or later, caught up or not."""
    catching_up = TimeRestriction(timetable.seek(moment, restriction), restriction.latest, catchup=True)
    return dropwhile(lambda info: info.logical_date < moment, walk(timetable, catching_up, moment))


def runs_between(dag: Workflow, first: datetime, last: datetime) -> Iterator[DagRunInfo]:
    """The scheduled runs with a logical date from `first` to `last`, both included."""
    runs = runs_from(dag.timetable, restriction_of(dag), dates.utc(first))
    return takewhile(lambda info: info.logical_date <= last, runs)


def coming(dag: Workflow, now: datetime, after: datetime | None = None) -> Iterator[DagRunInfo]:
    """The runs of a deployment made at `now`, or the scheduled runs that start later than `after`."""
    timetable, restriction = dag.timetable, restriction_of(dag)
    if not _is_dated(timetable):
        return iter(())
    if after is None:
        return walk(timetable, restriction, now)
    due = latest_due(dag, after)
    since = due.logical_date if due else restriction.earliest or after
    return dropwhile(lambda info: info.run_after <= after, runs_from(timetable, restriction, since))


def day_of(dag: Workflow, moment: datetime) -> tuple[datetime, datetime]:
    """The first and last instant of the day, in the DAG's time zone, in which `moment` falls."""
    day = moment.astimezone(dag.timezone).date()
    first, after = (datetime.combine(day + timedelta(days), time(), dag.timezone).astimezone(UTC) for days in (0, 1))
    return first, after - _INSTANT


def manual_run(dag: Workflow, moment: datetime) -> DagRunInfo:
    """A trigger at `moment`. That instant is its logical date, whatever its interval."""
    moment = dates.utc(moment)
    return DagRunInfo(moment, dag.timetable.manual_interval(moment))


def run_on(dag: Workflow, moment: datetime, whole_day: bool) -> DagRunInfo:
    """The scheduled run with that logical date, or the first of that day. With no schedule, the instant itself."""
    moment, timetable = dates.utc(moment), dag.timetable
    first, last = day_of(dag, moment) if whole_day else (moment, moment)
    if _is_dated(timetable) and (info := next(runs_between(dag, first, last), None)):
        return info
    if not timetable.periodic:
        return DagRunInfo.exact(moment)
    restriction = restriction_of(dag)
    if not (whole_day or dag.catchup) and isinstance(getattr(timetable, "ticks", None), Every):
        # Without catchup, the steps of a timedelta begin when the DAG is deployed, so any instant may be one.
        from_there = restriction._replace(earliest=max(moment, restriction.earliest or moment), catchup=True)
        if (info := timetable.following(None, from_there, moment)) and info.logical_date == moment:
            return info
    raise FlownbError(_no_run(dag, restriction, first, whole_day))


def latest_due(dag: Workflow, now: datetime) -> DagRunInfo | None:
    """The last scheduled run that may have started by `now`."""
    if not _is_dated(dag.timetable):
        return None
    return _last(dag.timetable, restriction_of(dag), dates.utc(now), "run_after")


def neighbours(
    dag: Workflow, logical_date: datetime, interval: DataInterval
) -> tuple[datetime | None, datetime | None]:
    """The logical dates before and after a scheduled run's, as Airflow 2 gives `prev_ds` and `next_ds`."""
    timetable, moment = dag.timetable, dates.utc(logical_date)
    following = timetable.following(interval.converted(dates.utc), TimeRestriction(None, None, catchup=True), moment)
    previous = timetable.ticks.before(moment) if isinstance(timetable, DataIntervalTimetable) else None
    return previous, following.logical_date if following else None


def is_never_dated(dag: Workflow) -> bool:
    """Whether only assets start its runs, on an Airflow that gives those no logical date."""
    timetable = dag.timetable
    return not (dag.dialect.always_dated or timetable.can_be_scheduled or timetable.asset_condition is None)


def _is_dated(timetable: Timetable) -> bool:
    """Whether the dates of its runs are known beforehand."""
    return timetable.periodic or isinstance(timetable, OnceTimetable)


def _last(timetable: Timetable, restriction: TimeRestriction, limit: datetime, field: str) -> DagRunInfo | None:
    """The last run whose `field` is not past `limit`. A timetable only steps forward, so start ever further back."""
    if not timetable.periodic and restriction.earliest is None:
        return None
    for span in _LOOKING_BACK:
        since = min(limit, restriction.latest or limit) - span
        if found := list(takewhile(lambda run: getattr(run, field) <= limit, runs_from(timetable, restriction, since))):
            return found[-1]
    return None


def _no_run(dag: Workflow, restriction: TimeRestriction, moment: datetime, whole_day: bool) -> str:
    def local(at: datetime) -> str:
        return f"{at.astimezone(dag.timezone):%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")

    before = _last(dag.timetable, restriction, moment, "logical_date")
    after = next(runs_from(dag.timetable, restriction, moment), None)
    nearest = [local(info.logical_date) for info in (before, after) if info]
    if before and after:
        hint = f"The nearest are {nearest[0]} and {nearest[1]}."
    else:
        hint = f"Its {'last' if before else 'first'} is {nearest[0]}." if nearest else "Its dates allow none at all."
    return (
        f"{dag.dag_id} ({dag.timetable.summary}, {dag.timezone}) has no scheduled run {'on' if whole_day else 'at'} "
        f"{local(moment)}. {hint} To imitate a trigger at that time, pass manual=True (--manual)."
    )

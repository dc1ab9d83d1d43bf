from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest

from flownb import DAG, Asset, AssetOrTimeSchedule, EmptyOperator
from flownb.model import dates
from flownb.model.errors import FlownbError
from flownb.model.timetables import runs, words
from flownb.model.timetables.base import DagRunInfo, DataInterval, Timetable
from flownb.model.timetables.simple import EventsTimetable
from flownb.model.timetables.trigger import CronTriggerTimetable

START = datetime(2025, 1, 1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def dag(schedule, airflow=3, **settings):
    return DAG("d", schedule=schedule, airflow=airflow, **{"start_date": START, "catchup": True} | settings)


def starts(frame):
    return [f"{moment:%m-%d %H:%M}" for moment in frame.run_after]


@pytest.fixture
def now(monkeypatch):
    monkeypatch.setattr(dates, "now", lambda: at("2025-03-10T12:34"))


class Workdays(Timetable):
    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after.start_of("day").subtract(days=1), run_after.start_of("day"))

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else restriction.earliest.subtract(microseconds=1).start_of("day").add(days=1)
        while start.weekday() > 4:
            start = start.add(days=1)
        return DagRunInfo.interval(start, start.add(days=1))


def test_next_runs_has_the_four_dates_in_utc():
    frame = dag("0 9 * * *", 2, start_date=datetime(2025, 3, 29, tzinfo=ZoneInfo("Europe/Paris"))).next_runs(2)
    assert list(frame) == ["run_after", "data_interval_start", "data_interval_end", "logical_date"]
    assert frame.iloc[0].tolist() == list(map(at, ["2025-03-30T07:00", "2025-03-29T08:00"] * 2))
    assert {str(kind) for kind in frame.dtypes} == {"datetime64[us, UTC]"}


@pytest.mark.parametrize(
    ("schedule", "airflow", "expected"),
    [
        ("@daily", 3, ["03-10 00:00", "03-11 00:00"]),
        ("@daily", 2, ["03-10 00:00", "03-11 00:00"]),
        (timedelta(hours=6), 3, ["03-10 12:34", "03-10 18:34"]),
        (pendulum.duration(hours=6), 2, ["03-10 12:00", "03-10 18:00"]),
        (EventsTimetable([at("2025-04-01"), at("2025-02-01")]), 3, ["04-01 00:00"]),
        ("@once", 3, ["01-01 00:00"]),
        (None, 3, []),
        ([Asset("a")], 3, []),
    ],
)
def test_without_catchup_a_deployment_starts_from_the_latest_run(now, schedule, airflow, expected):
    assert starts(dag(schedule, airflow, catchup=False).next_runs(2)) == expected


@pytest.mark.parametrize("airflow", [2, 3])
@pytest.mark.parametrize("catchup", [True, False])
def test_after_lists_the_runs_that_start_later(airflow, catchup):
    frame = dag("0 6 * * *", airflow, catchup=catchup, end_date=at("2025-06-01")).next_runs(2, after="2025-02-01T06:00")
    assert starts(frame) == ["02-02 06:00", "02-03 06:00"]


def test_end_date_is_the_last_logical_date():
    assert starts(dag("@daily", 2, end_date=at("2025-01-02")).next_runs(9)) == ["01-02 00:00", "01-03 00:00"]


def test_a_cron_with_years_runs_out():
    assert starts(dag("0 0 1 1 * 0 2025,2026").next_runs(9)) == ["01-01 00:00"] * 2


def test_a_custom_timetable_is_given_pendulum_dates():
    custom = dag(Workdays())
    assert starts(custom.next_runs(4)) == ["01-02 00:00", "01-03 00:00", "01-04 00:00", "01-07 00:00"]
    assert runs.latest_due(custom, at("2025-03-10T12:00")).logical_date == at("2025-03-07")
    assert runs.manual_run(custom, at("2025-03-10T12:00")).data_interval == (at("2025-03-09"), at("2025-03-10"))


def test_a_subclass_of_a_built_in_timetable_is_obeyed():
    class Late(CronTriggerTimetable):
        def next_dagrun_info(self, **asked):
            info = super().next_dagrun_info(**asked)
            return DagRunInfo(info.run_after.add(hours=2), info.data_interval)

    assert starts(dag(Late("@daily", timezone="UTC")).next_runs(2)) == ["01-01 02:00", "01-02 02:00"]


def test_a_timetable_that_stands_still_is_refused():
    class Stuck(Timetable):
        def next_dagrun_info(self, *, last_automated_data_interval, restriction):
            return DagRunInfo.exact(restriction.earliest)

    with pytest.raises(FlownbError, match="does not advance"):
        dag(Stuck()).next_runs(2)


@pytest.mark.parametrize(
    ("schedule", "airflow", "expected"),
    [
        ("30 */6 * * *", 3, ("2025-03-10T00:30", "2025-03-10T00:30")),
        ("@daily", 2, ("2025-03-10", "2025-03-11")),
        (timedelta(hours=7), 2, ("2025-03-10T06:00", "2025-03-10T13:00")),
        (CronTriggerTimetable("@daily", timezone="UTC", interval=timedelta(days=2)), 3, ("2025-03-10", "2025-03-12")),
        ("@once", 3, ("2025-03-10", "2025-03-10")),
    ],
)
def test_a_day_means_its_first_scheduled_run(schedule, airflow, expected):
    assert runs.run_on(dag(schedule, airflow), at("2025-03-10"), True).data_interval == tuple(map(at, expected))


@pytest.mark.parametrize(
    ("day", "message"),
    [
        ("2025-03-10", "nearest are 2025-03-09 and 2025-03-16"),
        ("2024-03-10", "first is 2025-01-05"),
        ("2026-03-08", "last is 2025-06-01"),
    ],
)
def test_a_day_without_a_run_names_the_nearest(day, message):
    with pytest.raises(FlownbError, match=message):
        runs.run_on(dag("@weekly", end_date=at("2025-06-03")), at(day), True)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("0 0 30 2 *", "never fires"),
        ("0 0 * * * 2025", "sixth field as seconds"),
        ("@dayly", "Did you mean '@daily'"),
        ("61 * * * *", "not valid cron"),
        ("0 0 * *", "five fields"),
        ("None", "without quotes"),
        (timedelta(0), "move forward"),
        (5, "not a schedule"),
        (["s3://bucket"], "not a schedule"),
    ],
)
def test_a_bad_schedule_is_refused_when_the_dag_is_defined(schedule, message):
    with pytest.raises(FlownbError, match=message):
        dag(schedule)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("*/15 9-17 * * MON-FRI", "every 15 minutes from 09:00 to 17:59 UTC on Mondays to Fridays"),
        ("0 8 * * 2#1", "at 08:00 UTC on the 1st Tuesday of each month"),
        ("0 0 1,L * 5", "at 00:00 UTC on the 1st and last day of each month and on Fridays"),
        ("0 0 * * * 30", "daily at 00:00:30 UTC"),
        ("20 */3 * * *", "every 3 hours from 00:20 UTC"),
        ("@quarterly", "at 00:00 UTC on the 1st of January, April, July and October"),
        (timedelta(minutes=90), "every 1 hour and 30 minutes"),
        (Asset("a") & (Asset("b") | Asset("c")), "after an update of a and (b or c)"),
        (
            AssetOrTimeSchedule(timetable=CronTriggerTimetable("@hourly", timezone="UTC"), assets=[Asset("a")]),
            "every hour at minute 0, or after an update of a",
        ),
    ],
)
def test_a_schedule_in_words(schedule, expected):
    assert words.pace(dag(schedule).timetable) == expected


def test_the_words_say_when_the_first_run_starts():
    with dag("@daily", 2, start_date=None) as daily:
        EmptyOperator(task_id="a", start_date=datetime(2020, 7, 28))
    assert words.in_words(daily) == "daily at 00:00 UTC; the run for 28 July starts on 29 July"

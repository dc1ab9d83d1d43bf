import json
import socket
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import flownb
from flownb.cli import main
from flownb.scheduler import controls
from flownb.store import scheduling
from tests.scheduler.simulation import at

DAILY = """
    with DAG("daily", schedule="@daily", start_date=START, catchup={catchup}):
        EmptyOperator(task_id="a")
"""
BLOCKED = """
    with DAG("blocked", schedule="@daily", start_date=START, catchup=True, max_active_runs=2):
        task(lambda ds: append("began", ds), task_id="begin")() >> task(lambda: wait_for("go"), task_id="wait")()
"""


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


@pytest.mark.slow
def test_a_year_with_both_clock_changes_and_monthly_restarts(sim):
    sim.write(
        "year.py",
        """
        for name, schedule, airflow in [("nightly", "30 2 * * *", 3), ("weekly", "0 9 * * MON", 2)]:
            start = datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Zurich"))
            with DAG(name, schedule=schedule, start_date=start, catchup=name == "weekly", airflow=airflow):
                EmptyOperator(task_id="a")
        for name, start in [("spring", datetime(2025, 3, 30)), ("autumn", datetime(2025, 10, 26))]:
            start = start.replace(tzinfo=ZoneInfo("Europe/Zurich"))
            with DAG(name, schedule="@hourly", start_date=start, end_date=start.replace(hour=4), catchup=True):
                EmptyOperator(task_id="a")
        """,
    )
    for step in range(365 * 2):
        now = at("2025-01-01T01:00") + timedelta(hours=12) * step
        if step % 61 == 0:
            sim.start()
        sim.settle(now)
        assert all(run.run_after <= now for run in sim.store.runs(limit=3))
    zone = ZoneInfo("Europe/Zurich")
    nightly = [run.logical_date.astimezone(zone) for run in sim.runs("nightly")]
    assert [moment.date() for moment in nightly] == [at("2025-01-01").date() + timedelta(n) for n in range(365)]
    assert [f"{moment:%F %R}" for moment in nightly if moment.hour != 2] == ["2025-03-30 03:30"]
    assert nightly[298].isoformat() == "2025-10-26T02:30:00+01:00"
    weekly = sim.runs("weekly")
    assert [run.data_interval_start for run in weekly[1:]] == [run.data_interval_end for run in weekly[:-1]]
    hours = sorted((run.data_interval_end - run.data_interval_start) / timedelta(hours=1) for run in weekly)
    assert hours == [167, *[168] * 49, 169]
    assert [run.logical_date.astimezone(zone).hour for run in sim.runs("spring")] == [0, 1, 3, 4]
    assert [run.logical_date.astimezone(zone).hour for run in sim.runs("autumn")] == [0, 1, 2, 2, 3, 4]
    assert {run.state for run in sim.store.runs()} == {"success"}


@pytest.mark.parametrize(("catchup", "days"), [(True, [1, 2, 3, 4, 5]), (False, [2, 5])])
def test_a_dag_starts_paused_and_a_pause_is_caught_up_only_with_catchup(sim, catchup, days):
    sim.write("daily.py", DAILY.format(catchup=catchup))
    sim.start(unpause=())
    sim.settle("2025-01-02T12:00")
    assert sim.runs("daily") == []
    assert main(["unpause", "daily"]) == 0
    sim.settle()
    main(["pause", "daily"])
    sim.start(unpause=())
    sim.settle("2025-01-05T12:00")
    assert sim.days("daily")[-1] == 2
    main(["unpause", "daily"])
    sim.settle()
    assert sim.days("daily") == days


def test_dates_that_were_backfilled_are_not_run_again(sim):
    sim.write("daily.py", DAILY.format(catchup=True))
    flownb.load(sim.folder)["daily"].backfill("2025-01-01", "2025-01-02")
    sim.start()
    sim.settle("2025-01-03T01:00")
    assert [run.run_type for run in sim.runs("daily")] == ["backfill", "backfill", "scheduled"]


@pytest.mark.slow
def test_bad_files_are_reported_and_stop_nothing(sim):
    sim.write("a_hangs.py", "time.sleep(600)")
    sim.write("b_exits.py", "os._exit(3)")
    sim.write("c_raises.py", "1 / 0")
    sim.write("daily.py", DAILY.format(catchup=False))
    sim.write("e_twin.py", DAILY.format(catchup=False))
    sim.start(parse_timeout=4)
    sim.settle()
    errors = {Path(file).name[0]: text for file, text in scheduling.import_errors(sim.store).items()}
    expected = {"a": "within 4 s", "b": "exit code 3", "c": "ZeroDivisionError", "e": "is taken by"}
    assert errors.keys() == expected.keys() and all(expected[name] in errors[name] for name in errors)
    assert sim.states("daily") == ["success"]
    for name in ("a_hangs.py", "b_exits.py", "e_twin.py"):
        (sim.folder / name).unlink()
    sim.write("c_raises.py", "dag = DAG('mended')")
    sim.settle()
    assert scheduling.import_errors(sim.store) == {}
    assert scheduling.files(sim.store).keys() == {"daily", "mended"}


def test_edits_to_a_notebook_and_to_an_imported_module_are_followed(sim):
    (sim.folder / "team").mkdir(parents=True)
    (sim.folder / "pace.py").write_text("SCHEDULE = None\n")
    source = (
        "%%dag noted --start 2025-01-01 --schedule @daily\nfrom flownb import EmptyOperator\nEmptyOperator(task_id='a')"
    )
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    (sim.folder / "noted.ipynb").write_text(notebook)
    sim.write("paced.py", "from pace import SCHEDULE\ndag = DAG('paced', schedule=SCHEDULE, start_date=START)")
    (sim.folder / "paced.py").rename(sim.folder / "team" / "paced.py")
    sim.start()
    sim.settle()
    assert (sim.days("noted"), sim.days("paced")) == ([1], [])
    (sim.folder / "pace.py").write_text("SCHEDULE = '@daily'\n")
    (sim.folder / "noted.ipynb").write_text(notebook.replace("@daily", "@monthly"))
    sim.settle()
    sim.settle("2025-01-02T01:00")
    assert (sim.days("noted"), sim.days("paced")) == ([1], [1, 2])


def test_a_custom_timetable_events_and_once(sim):
    sim.write(
        "custom.py",
        """
        from flownb import DagRunInfo, EventsTimetable, Timetable

        class Doubling(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                last = last_automated_data_interval
                return DagRunInfo.exact(last.end.add(days=last.end.day) if last else restriction.earliest)

        a = DAG("custom", schedule=Doubling(), start_date=START, catchup=True)
        b = DAG("events", schedule=EventsTimetable([datetime(2025, 1, 9)]), start_date=START)
        c = DAG("once", schedule="@once", start_date=START)
        """,
    )
    sim.start()
    sim.settle()
    sim.settle("2025-01-09T00:00:01")
    assert (sim.days("custom"), sim.days("events"), sim.days("once")) == ([1, 2, 4, 8], [9], [1])


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_max_active_runs_cancel_and_a_stop_that_is_resumed(sim, executor):
    sim.write("blocked.py", BLOCKED)
    sim.now = at("2025-01-03T01:00")
    sim.start(executor=executor)

    def waiting():
        return [
            run.logical_date.day
            for run in sim.runs("blocked")
            if ("wait", -1, "running", 1) in [each[:4] for each in sim.store.states(run.key)]
        ]

    sim.until(lambda: waiting() == [1, 2])
    assert sim.days("blocked") == [1, 2]
    assert main(["cancel", "blocked", "--run", sim.runs("blocked")[0].run_id]) == 0
    sim.until(lambda: waiting() == [2, 3])
    sim.stop()
    assert sim.states("blocked") == ["failed", "interrupted", "interrupted"]
    Path("go").touch()
    sim.start(executor=executor)
    sim.settle()
    assert sim.states("blocked") == ["failed", "success", "success"]
    assert sorted(lines("began")) == ["2025-01-01", "2025-01-02", "2025-01-03"]


def test_a_trigger_waits_for_the_unpause_and_its_conf_is_checked(sim, capsys):
    sim.write(
        "asked.py",
        """
        from flownb import Param
        with DAG("asked", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 12, 31),
                 catchup=False, airflow=2, params={"n": Param(1, type="integer")}):
            @task
            def see(params, data_interval_start):
                append("seen", f"{params['n']} {data_interval_start.day}")
            see()
        """,
    )
    sim.now = at("2026-01-01")
    sim.start(unpause=())
    sim.settle()
    assert main(["trigger", "askd"]) == 2
    for conf, code in (('{"n": 5}', 0), ('{"n": "five"}', 2)):
        assert main(["trigger", "asked", "--date", "2024-03-10T08:00", "--conf", conf]) == code
    printed = capsys.readouterr()
    assert "Did you mean 'asked'" in printed.err and "starts when the DAG is unpaused" in printed.out
    assert "'five' is not of type 'integer'" in printed.err
    sim.settle()
    assert sim.states("asked") == ["queued"]
    main(["unpause", "asked"])
    sim.settle()
    assert sim.states("asked") == ["success"] and lines("seen") == ["5 9"]


def test_asset_conditions(sim):
    sim.write(
        "assets.py",
        """
        a, b = Asset("a"), Asset("b")
        for name, outlet in [("make_a", a), ("make_b", b)]:
            with DAG(name):
                EmptyOperator(task_id="t", outlets=[outlet])
        for name, schedule, airflow in [("both", a & b, 3), ("either", a | b, 3), ("old", [a, b], 2)]:
            with DAG(name, schedule=schedule, airflow=airflow, start_date=START):
                @task
                def read(**context):
                    events = context.get("triggering_asset_events") or context["triggering_dataset_events"]
                    append(context["dag"].dag_id, [context.get("ds") is None, len(events[a]), len(events[b])])
                read()
        """,
    )
    sim.start()
    sim.settle()
    for producer in ("make_a", "make_a", "make_b"):
        assert sim.runs("both") == []
        controls.trigger(sim.store, "tester", producer)
        sim.settle()
    sim.start()
    sim.settle()
    assert lines("both") == ["[True, 2, 1]"] and lines("old") == ["[False, 2, 1]"]
    assert lines("either") == ["[True, 1, 0]", "[True, 1, 0]", "[True, 0, 1]"]


def test_triggers_and_sensors_reach_dags_of_other_files(sim):
    sim.write(
        "first.py",
        """
        with DAG("first", schedule="@daily", start_date=START):
            TriggerDagRunOperator(task_id="go", trigger_dag_id="second", logical_date="{{ ds }}",
                                  wait_for_completion=True)
        with DAG("third", schedule="@daily", start_date=START):
            ExternalTaskSensor(task_id="wait", external_dag_id="second", external_task_id="a", poke_interval=0.05)
        """,
    )
    sim.write("second.py", "with DAG('second'):\n    EmptyOperator(task_id='a')")
    sim.start()
    sim.settle()
    assert [sim.states(name) for name in ("first", "second", "third")] == [["success"]] * 3


def test_a_waiting_trigger_finds_its_run_again_after_a_restart(sim):
    sim.write(
        "layers.py",
        """
        with DAG("first", schedule="@once", start_date=START):
            TriggerDagRunOperator(task_id="go", trigger_dag_id="second", wait_for_completion=True)
        with DAG("second"):
            task(lambda: wait_for("go"), task_id="wait")()
        """,
    )
    sim.start()
    sim.until(lambda: sim.states("second") == ["running"])
    sim.stop()
    Path("go").touch()
    sim.start()
    sim.settle()
    assert sim.states("first") == sim.states("second") == ["success"]


def test_a_failed_past_holds_later_runs_until_it_is_put_right(sim):
    sim.write(
        "past.py",
        """
        with DAG("past", schedule="@daily", start_date=START, catchup=True):
            task(lambda: open("mended").close(), task_id="a", depends_on_past=True)()
        """,
    )
    sim.now = at("2025-01-02T01:00")
    sim.start()
    sim.until(lambda: sim.states("past") == ["failed", "running"] and "had to wait" in str(sim.runs("past")[1].notes))
    Path("mended").touch()
    flownb.load(sim.folder)["past"].get_run(logical_date="2025-01-01").resume()
    sim.settle()
    assert sim.states("past") == ["success", "success"]


def test_a_pool_holds_across_runs(sim):
    assert main(["pools", "set", "one", "1"]) == 0
    sim.write(
        "pooled.py",
        """
        with DAG("pooled", schedule="@daily", start_date=START, catchup=True):
            @task(pool="one")
            def alone():
                os.mkdir("held")
                time.sleep(0.1)
                os.rmdir("held")
            alone()
        """,
    )
    sim.start()
    sim.settle("2025-01-04T01:00")
    assert sim.states("pooled") == ["success"] * 4


def test_slas_alerts_metrics_and_pausing_after_failures(sim):
    sim.write(
        "late.py",
        """
        with DAG("late", schedule="@daily", start_date=START, catchup=True, max_active_runs=1,
                 max_consecutive_failed_dag_runs=2, on_failure_callback=lambda context: append("alerts", context["ds"]),
                 sla_miss_callback=lambda dag, tasks, blocking, slas, instances: append("missed", tasks)):
            EmptyOperator(task_id="roomy", sla=timedelta(days=30))
            task(lambda: 1 / 0, task_id="tight", sla=timedelta(hours=1))()
        """,
    )
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(30)
        sim.start(statsd=f"127.0.0.1:{collector.getsockname()[1]}")
        sim.settle("2025-01-01T00:10")
        assert lines("missed") == []
        sim.settle("2025-01-09T00:10")
        wanted = {"scheduler_heartbeat", "sla_missed", "ti_failures", "dagrun.duration.failed.late"}
        while wanted:
            wanted.discard(collector.recv(999).decode().removeprefix("airflow.").partition(":")[0])
    assert lines("missed") == ["tight on 2025-01-02T00:00:00+00:00"]
    assert lines("alerts") == ["2025-01-01", "2025-01-02"]
    assert scheduling.progress(sim.store)["late"].paused


@pytest.mark.parametrize(("executor", "tries"), [("subprocess", 1), ("kernel", 3)])
def test_a_task_that_ends_its_process_fails_its_run(sim, executor, tries):
    sim.write(
        "dies.py",
        """
        with DAG("dies", schedule="@once", start_date=START):
            task(lambda: append("tries", 1) or os._exit(9), task_id="a")()
        """,
    )
    sim.start(executor=executor)
    sim.settle()
    assert sim.states("dies") == ["failed"] and len(lines("tries")) == tries

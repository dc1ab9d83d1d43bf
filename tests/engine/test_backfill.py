import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from flownb import DAG, BaseOperator, task
from flownb.cli import main
from flownb.model.errors import FlownbError
from flownb.store import rows


def daily(**settings):
    return DAG("days", **{"schedule": "@daily", "start_date": datetime(2025, 1, 1)} | settings)


def pipeline(calls, broken, first=None, **settings):
    with daily(**settings) as dag:

        @task(**(first or {}))
        def extract(ds):
            calls.append(("extract", ds[-2:]))
            assert ("extract", ds[-2:]) not in broken

        @task
        def load(ds):
            calls.append(("load", ds[-2:]))
            assert ("load", ds[-2:]) not in broken

        extract() >> load()
    return dag


def test_repeating_a_backfill_runs_only_what_is_missing_or_failed():
    calls, broken = [], {("load", "02")}
    dag = pipeline(calls, broken)
    assert dag.backfill("2025-01-01", "2025-01-03").state.tolist() == ["success", "failed", "success"]
    calls.clear(), broken.clear()
    assert dag.backfill("2025-01-01", "2025-01-04", dry_run=True).action.tolist() == ["keep", "resume", "keep", "run"]
    assert calls == [] and len(dag.runs) == 3
    assert set(dag.backfill("2025-01-01", "2025-01-04").state) == {"success"}
    assert sorted(calls) == [("extract", "04"), ("load", "02"), ("load", "04")]
    assert set(dag.backfill("2025-01-01", "2025-01-04", rerun=True).action) == {"run"}
    assert len(dag.runs) == 8


def test_a_run_on_mocks_or_another_conf_does_not_count_as_done():
    dag = pipeline([], ())
    dag.run("2025-01-01", mock={"extract": 1})
    dag.run("2025-01-02", conf={"region": "us"})
    dag.run("2025-01-03", conf={"region": "eu"})
    dag.test_task("extract", "2025-01-04", conf={"region": "eu"})
    assert dag.backfill("2025-01-01", "2025-01-04", {"region": "eu"}).action.tolist() == ["run", "run", "keep", "run"]


def test_the_last_day_is_included_whole_and_the_future_is_left_out():
    assert len(daily(schedule="@hourly").backfill("2025-01-01", "2025-01-02", dry_run=True)) == 48
    today = datetime.now().date()
    frame = daily(airflow=2).backfill(today - timedelta(5), today + timedelta(5), dry_run=True)
    assert 4 <= len(frame) <= 6


def test_runs_overlap_up_to_max_active_runs():
    together, lock, going, most = threading.Barrier(3, timeout=60), threading.Lock(), [], []
    with daily(max_active_runs=3) as dag:

        @task
        def meet():
            with lock:
                going.append(1)
                most.append(len(going))
            together.wait()
            going.pop()

        meet()
    assert set(dag.backfill("2025-01-01", "2025-01-09", executor="threads").state) == {"success"}
    assert max(most) == 3


def test_depends_on_past_keeps_the_order_and_stops_at_a_failure():
    calls, broken = [], {("extract", "03")}
    dag = pipeline(calls, broken, {"depends_on_past": True})
    frame = dag.backfill("2025-01-01", "2025-01-05")
    assert frame.state.tolist() == ["success"] * 2 + ["failed"] * 3
    assert [day for name, day in calls if name == "extract"] == ["01", "02", "03"]
    assert frame.error[2].startswith("extract: AssertionError")
    assert "extract is failed in the run before" in frame.notes[3]
    calls.clear(), broken.clear()
    assert set(dag.backfill("2025-01-01", "2025-01-05").state) == {"success"}
    assert [day for name, day in calls if name == "extract"] == ["03", "04", "05"]


def test_depends_on_past_waits_for_a_run_that_is_going():
    order, second_began = [], threading.Event()
    with daily() as dag:

        @task
        def begin(ds):
            second_began.set() if ds == "2025-01-02" else second_began.wait(60)

        begin() >> task(lambda ds: order.append(ds), task_id="add", depends_on_past=True)()
    dag.backfill("2025-01-01", "2025-01-02", executor="threads")
    assert second_began.is_set() and order == ["2025-01-01", "2025-01-02"]


@pytest.mark.parametrize(("setting", "states"), [("depends_on_past", "success"), ("wait_for_downstream", "failed")])
def test_only_wait_for_downstream_minds_the_next_task(setting, states):
    dag = pipeline([], {("load", "01")}, {setting: True})
    assert dag.backfill("2025-01-01", "2025-01-02").state.tolist() == ["failed", states]


@pytest.mark.parametrize(("airflow", "state"), [(2, "failed"), (3, "success")])
def test_airflow_3_lets_the_first_run_ignore_its_past(airflow, state):
    dag = pipeline([], {("extract", "01")}, {"depends_on_past": True}, airflow=airflow)
    dag.run("2025-01-01")
    assert dag.backfill("2025-01-02", "2025-01-02").state.tolist() == [state]


def test_an_interrupted_backfill_goes_on_where_it_stopped():
    stop = ["2025-01-02"]
    with daily(max_active_runs=1) as dag:

        @task
        def work(ds):
            if ds in stop:
                raise KeyboardInterrupt

        work()
    with pytest.raises(KeyboardInterrupt):
        dag.backfill("2025-01-01", "2025-01-03")
    assert dag.runs.state.tolist() == ["success", "interrupted"]
    stop.clear()
    assert dag.backfill("2025-01-01", "2025-01-03").action.tolist() == ["keep", "resume", "run"]


def test_an_interrupt_ends_what_the_other_runs_have_started():
    began, killed = threading.Barrier(3, timeout=60), []

    class Blocking(BaseOperator):
        def execute(self, context):
            self.released = threading.Event()
            if began.wait() == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            self.released.wait(60)

        def on_kill(self):
            killed.append(self)
            self.released.set()

    with daily(max_active_runs=3) as dag:
        Blocking(task_id="a")
    with pytest.raises(KeyboardInterrupt):
        dag.backfill("2025-01-01", "2025-01-09", executor="threads")
    assert len(killed) == 3 and len(dag.runs) == 3


@pytest.mark.parametrize(
    ("schedule", "start", "end", "message"),
    [
        (None, "2025-01-01", "2025-01-02", "repeating schedule"),
        ("@daily", "2025-02-01", "2025-01-02", "after it ends"),
        ("@monthly", "2025-01-02", "2025-01-09", "The next is for 2025-02-01"),
        ("@hourly", "2001-01-01", "2025-01-02", "over 100,000 runs"),
    ],
)
def test_a_range_that_makes_no_sense_is_refused(schedule, start, end, message):
    with pytest.raises(FlownbError, match=message):
        daily(schedule=schedule).backfill(start, end)


def test_the_command_exits_with_1_when_a_run_failed(tmp_path, capsys):
    (tmp_path / "days.py").write_text(
        "from flownb import DAG, BashOperator\n"
        "with DAG('days', schedule='@daily', start_date='2025-01-01'):\n"
        "    BashOperator(task_id='a', bash_command='test {{ ds }} != 2025-01-03')\n"
    )
    assert main(["backfill", "days.py", "2025-01-01", "2025-01-02"]) == 0
    assert main(["backfill", "days.py", "--start", "2025-01-01", "--end", "2025-01-03"]) == 1
    assert main(["backfill", "days.py", "2025-01-01"]) == 2
    capsys.readouterr()
    assert main(["next", "days.py", "2", "--after", "2025-03-01"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 3


@pytest.mark.parametrize("rerun", [False, True])
def test_overlapping_backfills_run_each_date_once(rerun):
    first_began, second_ended = threading.Event(), threading.Event()
    with daily(max_active_runs=1) as dag:

        @task
        def insert(ds):
            with open("calls", "a") as file:
                print(ds[-1], file=file)
            first_began.set()
            assert ds != "2025-01-03"
            assert ds != "2025-01-01" or second_ended.wait(60)

        insert()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(dag.backfill, "2025-01-01", "2025-01-04", rerun=rerun)
        first_began.wait(60)
        second = dag.backfill("2025-01-01", "2025-01-03", rerun=rerun)
        second_ended.set()
    assert second.action.tolist() == ["leave", "run", "run"]
    assert first.result().action.tolist() == ["run", "keep", "leave", "run"]
    assert Path("calls").read_text().split() == list("1234")


def test_a_pull_from_prior_dates_reads_only_as_far_back_as_it_needs(monkeypatch):
    with daily(airflow=2) as dag:
        task(lambda ti: (ti.xcom_pull("add", include_prior_dates=True) or 0) + 1, task_id="add")()
    dag.backfill("2025-01-01", "2025-01-30")
    read, run_from = [], rows.run_from
    monkeypatch.setattr(rows, "run_from", lambda row: read.append(row) or run_from(row))
    assert (dag.run("2025-01-31").output("add"), len(read)) == (31, 1)

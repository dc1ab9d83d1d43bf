import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

import flownb
from flownb import DAG, FlownbError, Param, task, task_group
from flownb.api.actions import Buttons
from flownb.store.database import open_store
from tests.outcomes import echo, fail, named, states


def daily(**settings):
    with DAG("d", **{"schedule": "30 6 * * *", "start_date": datetime(2025, 1, 1), **settings}) as dag:
        echo("{{ run_id }}")
    return dag


def test_a_day_means_that_days_scheduled_run_in_the_dags_zone():
    run = daily(airflow=2, start_date=datetime(2025, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))).run("2025-03-10")
    assert run.logical_date == run.data_interval_start == datetime(2025, 3, 9, 21, 30, tzinfo=UTC)
    assert run.data_interval_end == run.logical_date + timedelta(1)
    assert run.output("echo") == "scheduled__2025-03-09T21:30:00+00:00"


def test_with_no_date_it_is_the_last_used_else_the_latest_due():
    dag = daily()
    assert timedelta(0) <= datetime.now(UTC) - dag.run().logical_date <= timedelta(days=1, minutes=5)
    dag.run("2025-03-10T12:00", manual=True)
    assert dag.run().logical_date == datetime(2025, 3, 10, 12, tzinfo=UTC)
    assert dag.runs.run_id.is_unique
    assert dag.runs.run_type.tolist() == ["scheduled", "manual", "manual"]


def test_the_tables_have_real_dtypes():
    with DAG("d") as dag:
        echo((1, 2)), fail() >> echo()
    run = dag.run()
    tasks = run.task_instances.set_index("task_id")
    assert tasks.state.to_dict() == {"echo": "success", "fail": "failed", "echo__1": "upstream_failed"}
    assert tasks.error["fail"] == "ValueError: on purpose"
    assert run.xcoms.to_numpy().tolist() == [["echo", -1, "return_value", (1, 2)]]
    for table in (tasks, dag.runs, DAG("never_run").runs):
        assert (str(table.start_date.dt.tz), table.duration.dtype.kind) == ("UTC", "m")


def test_a_task_is_stored_before_the_next_starts():
    with DAG("d") as dag:
        echo(1) >> task(lambda dag_run: [each[:4] for each in open_store().states(dag_run.id)], task_id="look")()
    assert dag.run().output("look") == [("echo", -1, "success", 1), ("look", -1, "running", 1)]


def test_the_output_of_a_failed_task_says_why_there_is_none():
    with DAG("d") as dag:
        fail()
    with pytest.raises(FlownbError, match="it failed with ValueError"):
        dag.run().output("fail")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conf": {"n": 0}}, "'n' is not valid: 0 is less than"),
        ({"conf": {"when": datetime.now()}}, "conf as JSON"),
        ({"logical_date": "2024-01-01"}, "Its first is 2025-01-01 06:30"),
        ({"mock": {"ecko": 1}}, "Did you mean 'echo'"),
    ],
)
def test_a_bad_request_starts_no_run(arguments, message):
    dag = daily(params={"n": Param(1, minimum=1)})
    with pytest.raises(FlownbError, match=message):
        dag.run(**arguments)
    assert dag.runs.empty


def test_resume_repeats_only_what_failed_and_clear_what_follows():
    calls = []

    @task
    def step(name, before=None):
        calls.append(name)
        assert name != "b" or Path("fixed").exists()

    with DAG("d") as dag:
        named(step, "c")("c", named(step, "b")("b", named(step, "a")("a"))), named(step, "aside")("aside")
    dag.run()
    Path("fixed").touch()
    calls.clear()
    run = dag.get_run().resume()
    assert (run.state, calls, run.get_task_instance("b").try_number) == ("success", ["b", "c"], 2)
    assert states(run.clear("b")) == {"a": "success", "b": None, "c": None, "aside": "success"}
    assert (run.resume().state, calls, len(dag.runs)) == ("success", ["b", "c", "b", "c"], 1)


def test_resume_in_a_mapped_group_repeats_only_the_failed_index():
    calls, broken = [], {1}

    @task_group
    def each(n):
        task(lambda n: calls.append(n), task_id="second")(task(lambda n: n // (n not in broken), task_id="first")(n))

    with DAG("d") as dag:
        each.expand(n=echo([0, 1, 2]))
    run = dag.run()
    broken.clear()
    assert (run.resume().state, calls) == ("success", [0, 2, 1])


def test_a_cleared_source_may_give_fewer_items():
    items = [1, 2, 3]
    with DAG("d") as dag:
        echo.expand(value=task(lambda: items, task_id="source")())
    run = dag.run()
    del items[1:]
    run.clear("source").resume()
    assert states(dag.get_run()) == {"source": "success", "echo[0]": "success"}


def test_an_interrupt_leaves_a_run_that_resumes():
    def stop_once(ti):
        if ti.try_number == 1:
            raise KeyboardInterrupt

    with DAG("d") as dag:
        echo(1) >> task(stop_once)()
    with pytest.raises(KeyboardInterrupt):
        dag.run()
    assert dag.runs.state.tolist() == ["interrupted"]
    assert dag.get_run().resume().state == "success"


def test_a_background_run_can_be_stopped():
    started, never = threading.Event(), threading.Event()
    with DAG("d") as dag:
        task(lambda: started.set() or never.wait(600), task_id="slow")()
    run = dag.run(background=True)
    assert started.wait(120)
    assert (run.state, run.stop().state) == ("running", "interrupted")
    never.set()


def test_a_mock_stands_in_is_marked_and_still_steers():
    with DAG("d") as dag:
        task.branch(lambda: 1 / 0, task_id="choose")() >> [named(echo, "left")(fail()), named(echo, "right")()]
    run = dag.run(mock={"choose": "left", "fail": [1]})
    assert (run.output("left"), states(run)["right"]) == ([1], "skipped")
    assert set(run.task_instances.query("origin == 'mocked'").task_id) == {"choose", "fail"}


@pytest.mark.parametrize(
    ("name", "text", "version"),
    [
        ("pyproject.toml", "[tool.flownb]\nairflow = 2\n", 2),
        ("pyproject.toml", '[project]\ndependencies = ["apache-airflow[amazon]>=2.9,<3"]\n', 2),
        ("pyproject.toml", '[project]\ndependencies = ["apache-airflow>=2.9"]\n', 3),
        ("requirements.txt", "\ufeff# apache-airflow==3.0\r\napache-airflow==2.10.5\r\n", 2),
        ("Dockerfile", "FROM apache/airflow:2.11.0\n", 2),
    ],
)
def test_the_project_chooses_the_dialect_unless_asked(name, text, version):
    Path(".git").mkdir()
    Path(name).write_text(text)
    assert (DAG("d").dialect.version, DAG("d", airflow=3).dialect.version) == (version, 3)


def test_every_public_name_exists():
    assert [name for name in flownb.__all__ if getattr(flownb, name) is None] == []
    assert callable(flownb.export)


def test_a_plain_run_imports_nothing_heavy():
    script = (
        "import sys; from flownb import DAG, task\n"
        "with DAG('d') as dag: task(lambda ds: ds, task_id='t')()\n"
        "assert dag.run().state == 'success'; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"pandas", "jinja2", "jsonschema", "pendulum", "IPython", "airflow", "asyncio"}.isdisjoint(loaded)


def test_a_run_shows_what_was_done_to_it_through_another_object():
    with DAG("d") as dag:
        task(lambda ti: 1 / (ti.try_number - 1), task_id="t")()
    run = dag.run()
    dag.get_run().resume()
    assert (run.state, run.output("t")) == ("success", 1)


def test_a_run_up_to_a_task_does_not_pass_for_a_whole_one():
    with DAG("d") as dag:
        named(echo, "second")(named(echo, "first")(1))
    Buttons().run_until(dag, "first", None)
    run = dag.get_run().wait()
    assert (run.state, run.resume().state, run.output("second")) == ("interrupted", "success", 1)


@pytest.mark.parametrize(
    ("kind", "refused_by"), [("date", {2, 3}), ("date-time", {2}), ("duration", {3}), ("uri", set())]
)
@pytest.mark.parametrize("airflow", [2, 3])
def test_a_param_has_only_the_formats_checked_that_its_airflow_checks(kind, refused_by, airflow):
    with DAG("d", schedule=None, airflow=airflow, params={"p": Param(type="string", format=kind)}) as dag:
        task(lambda params: params["p"], task_id="t")()
    if airflow in refused_by:
        with pytest.raises(FlownbError, match=f"is not a '{kind}'"):
            dag.run(conf={"p": "some day"})
    else:
        assert dag.run(conf={"p": "some day"}).output("t") == "some day"

"""A run fails on a real Airflow. Pulled, fixed and resumed here, it gives what the server gives after that fix."""

import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import numpy as np
import papermill
import pendulum
import pytest

import flownb
from tests import referee
from tests.pull import revenue

pytestmark = pytest.mark.slow
TUTORIAL = Path(__file__).parents[2] / "notebooks/08-pull-a-failed-run.ipynb"
VALUES = """{
    "a key": 1,
    "digits": "12",
    "brackets": "(not a tuple)",
    "pair": (1, "a"),
    "set": {1},
    "ranking": {"uk": [1], "germany": None},
    "day": date(2025, 1, 2),
    "moment": datetime(2025, 1, 1, 6, tzinfo=UTC),
    "paris": pendulum.datetime(2025, 1, 1, tz="Europe/Paris"),
    "span": timedelta(hours=1),
    "price": Decimal("1.5"),
    "count": np.int64(3),
}"""
NAMES = (UTC, date, datetime, timedelta, Decimal, np, pendulum)
KINDS = f"""
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

@task
def push(ti=None):
    import numpy as np, pendulum
    for key, value in {VALUES}.items():
        ti.xcom_push(key, value)

with DAG("kinds", schedule=None, start_date=datetime(2025, 1, 1)):
    push()
"""
REFEREED = """
with DAG("refereed", schedule=None):
    task(lambda value: repr(value), task_id="show")(task(lambda: {"germany": 1e16, "uk": 3}, task_id="give")())
    task(lambda ti=None: ti.xcom_push("k" * 600, 1), task_id="long_key")()
"""


@pytest.fixture(scope="module", params=[3, 2])
def airflow(request, tmp_path_factory):
    version, dags = request.param, tmp_path_factory.mktemp("dags")
    (dags / "kinds.py").write_text(revenue.IMPORTS[version] + KINDS)
    with revenue.failed_on_airflow(version, dags) as running:
        running.trigger("kinds", "earlier", "2025-01-02T00:00:00+00:00")
        running.trigger("kinds", "values", revenue.DATE)
        assert running.wait("kinds", "earlier") == running.wait("kinds", "values") == "success"
        yield running


@pytest.fixture
def dags(airflow, monkeypatch):
    """The server's DAGs, from a copy of its files."""
    for name, value in airflow.variables().items():
        monkeypatch.setenv(name, value)
    shutil.copytree(airflow.dags, "dags")
    return flownb.load("dags")


def address(airflow, dag_id, run_id):
    """As the browser's bar has it."""
    page = f"runs/{run_id}" if airflow.version == 3 else f"grid?dag_run_id={quote(run_id)}"
    return f"{airflow.url}/dags/{dag_id}/{page}"


def test_values_arrive_as_a_task_would_get_them(airflow, dags):
    pulled = dags["kinds"].pull(address(airflow, "kinds", "values")).get_task_instance("push").xcoms
    expected = eval(VALUES)
    assert pulled == expected
    assert {key: type(value) for key, value in pulled.items()} == {key: type(value) for key, value in expected.items()}
    assert list(pulled["ranking"]) == ["uk", "germany"]  # The order that it was written in, and PostgreSQL's too.


def test_the_last_success_before_the_run_is_pulled(airflow, dags):
    runs = [dags["kinds"].pull(address(airflow, "kinds", run_id)) for run_id in ("earlier", "values")]
    assert [run.record.setup.last_success.get("run_id") for run in runs] == [None, "earlier"]


def test_the_tutorial_runs(dags, tmp_path):
    papermill.execute_notebook(TUTORIAL, tmp_path / TUTORIAL.name, progress_bar=False, cwd=tmp_path)
    assert "convert[2] failed" in (tmp_path / TUTORIAL.name).read_text()


def test_a_failed_run_is_pulled_fixed_and_resumed(airflow, dags):
    dag = dags["revenue"]
    run = dag.pull(f"{airflow.url}/dags/revenue")
    assert run.notes == ["revenue, 3 January: convert[2] failed. 4 XComs and the Variable fx are here."]
    assert (run.run_id, run.conf, run.logical_date.isoformat()) == (revenue.RUN_ID, {"limit": 3}, revenue.DATE)
    assert "orders of 2025-01-03" in run.log("extract")
    failed = run.get_task_instance("convert", 2)
    assert (failed.try_number, failed.error, failed.log.count("KeyError: 'UK'") >= 2) == (2, "KeyError: 'UK'", True)
    assert dag.test_task("convert", map_index=2).error == "KeyError: 'UK'"

    revenue.fix(Path("dags/revenue.py"))
    assert run.resume().output("total") == 80
    assert not run.compare().empty

    revenue.fix(airflow.dags / "revenue.py")
    clearing = {"dag_run_id": revenue.RUN_ID, "only_failed": True, "reset_dag_runs": True, "dry_run": False}
    airflow.call("POST", "/dags/revenue/clearTaskInstances", clearing)
    assert airflow.wait("revenue", revenue.RUN_ID) == "success"
    assert run.compare(address(airflow, "revenue", revenue.RUN_ID)).empty


def test_a_run_ends_here_as_on_the_server(airflow, tmp_path):
    """The one live check of the referee. tests/compat replays what servers gave for many more DAGs."""
    file = tmp_path / "refereed.py"
    file.write_text(revenue.IMPORTS[airflow.version] + REFEREED)
    there = airflow.outcomes([file])[file]
    assert there["dags"]["refereed"]["states"] == {"give": "success", "show": "success", "long_key": "failed"}
    assert referee.differences(there, referee.on_flownb(file, airflow=airflow.version)) == []

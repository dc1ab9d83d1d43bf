import subprocess
import sys
import textwrap
from pathlib import Path

USERS_TESTS = """
import pytest
from flownb import DAG, EmptyOperator

@pytest.mark.parametrize("time", [1, 2])
def test_each_test_starts_with_no_runs(flownb_home, time):
    with DAG("d") as dag:
        EmptyOperator(task_id="a")
    assert dag.run().store.home == flownb_home
    assert len(dag.runs) == 1
"""


def test_the_fixture_is_there_for_any_project(home):
    Path("test_dags.py").write_text(USERS_TESTS)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout
    assert not home.exists()


AIRFLOW_PROJECT = {
    "dags/sales.py": """
        from datetime import datetime
        from airflow import DAG
        from airflow.models import Variable
        from airflow.operators.python import PythonOperator
        from greeting import Greet

        def region(**context):
            return Variable.get("region"), context["execution_date"].day

        with DAG("sales", schedule_interval="@daily", start_date=datetime(2025, 1, 1), tags=["shop"]) as dag:
            PythonOperator(task_id="region", python_callable=region) >> Greet(task_id="greet", name="{{ ds }}")
    """,
    "dags/broken.py": "import airflow  # A DAG.\nimport not_installed",
    "dags/lenient.py": """
        from airflow import DAG
        from airflow.operators.dummy import DummyOperator
        DummyOperator(task_id="a", misspelt=1, dag=DAG("lenient", schedule_interval=None))
    """,
    "plugins/greeting.py": """
        from airflow.models import BaseOperator

        class Greet(BaseOperator):
            template_fields = ("name",)

            def __init__(self, name, **kwargs):
                super().__init__(**kwargs)
                self.name = name

            def execute(self, context):
                return f"hello {self.name}"
    """,
    "tests/conftest.py": """
        import pytest
        from airflow.models import DagBag

        @pytest.fixture(scope="session")
        def bag():
            return DagBag(include_examples=False)
    """,
    "tests/test_dags.py": """
        import logging
        import os
        import sys
        from datetime import datetime
        from unittest import mock

        import airflow.operators.bash
        import pytest
        from airflow.sensors.python import PythonSensor
        from airflow.utils.dag_cycle_tester import check_cycle
        from greeting import Greet

        def test_integrity(bag):
            assert sorted(map(os.path.basename, bag.import_errors)) == ["broken.py", "lenient.py"]
            assert (bag.dag_ids, bag.size(), bag.get_dag("other")) == (["sales"], 1, None)
            check_cycle(bag.dags["sales"])
            assert not bag.dags["sales"].is_subdag
            assert isinstance(bag.dags["sales"].get_task("greet"), Greet)

        @mock.patch("airflow.models.Variable.get", return_value="eu")
        def test_a_run(get, bag):
            run = bag.get_dag("sales").test(execution_date=datetime(2025, 3, 10))
            assert run.state == "success"
            assert run.get_task_instance("region").xcom_pull() == ("eu", 10)

        def test_monkeypatch(monkeypatch):
            monkeypatch.setattr("airflow.models.Variable.get", lambda key: "us")
            from sales import region
            assert region(execution_date=datetime(2025, 3, 10)) == ("us", 10)

        def test_operators_by_themselves():
            greet = Greet(task_id="greet", name="{{ params.who }}")
            greet.render_template_fields({"params": {"who": "Ada"}})
            assert greet.execute({}) == "hello Ada"
            assert airflow.operators.bash.BashOperator(task_id="b", bash_command="echo 1").execute({}) == "1"
            PythonSensor(task_id="s", python_callable=lambda: True).execute({})

        def test_info_is_logged(caplog):
            logging.getLogger("greeting").info("hello")
            assert "hello" in caplog.text

        def test_real_airflow_is_not_imported():
            assert "site-packages" not in getattr(sys.modules.get("airflow"), "__file__", "")

        def test_a_failure_stays_one(bag):
            assert bag.dags["sales"].default_args.get("retries", 0) >= 2
    """,
}


def test_an_airflow_test_suite_runs_unchanged(home):
    for name, text in AIRFLOW_PROJECT.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", "--flownb"], capture_output=True, text=True)
    assert "1 failed, 6 passed" in done.stdout, done.stdout + done.stderr
    assert "FAILED tests/test_dags.py::test_a_failure_stays_one" in done.stdout
    assert not home.exists()

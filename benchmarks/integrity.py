"""A typical integrity suite under `pytest --flownb`, beside the same suite on Airflow. Start-up is included."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from tests import environments
from tests.services import programs

FILES = 30
DAG_FILE = """\
from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import dag, task


@dag(schedule="@daily", start_date=datetime(2025, 1, 1), default_args={{"retries": 2}}, tags=["shop"])
def table_{n}():
    @task
    def extract():
        return [{n}]

    @task
    def clean(rows):
        return rows

    clean(extract()) >> BashOperator(task_id="load", bash_command="load {{{{ ds }}}}")


table_{n}()
"""
#: Most projects use providers, which Airflow imports and flownb need not.
WITH_PROVIDERS = DAG_FILE.replace(
    "from airflow.sdk",
    "from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor\n"
    "from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator\n"
    "from airflow.sdk",
).replace(
    "    clean(extract()) >>",
    '    arrived = S3KeySensor(task_id="arrived", bucket_key="s3://lake/{n}")\n'
    '    arrived >> SQLExecuteQueryOperator(task_id="stage", conn_id="shop", sql="select 1") >> clean(extract()) >>',
)
SUITE = """\
import pytest
from airflow.models import DagBag

BAG = DagBag("dags")


def test_every_file_loads():
    assert not BAG.import_errors and len(BAG.dags) == {files}


@pytest.mark.parametrize("dag", BAG.dags.values(), ids=BAG.dags)
def test_has_tags_and_retries(dag):
    assert dag.tags and all(task.retries >= 2 for task in dag.tasks)
"""


def compare(kind, text, airflow):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "dags").mkdir()
        for n in range(FILES):
            (folder / "dags" / f"table_{n}.py").write_text(text.format(n=n))
        (folder / "test_dags.py").write_text(SUITE.format(files=FILES))
        (folder / "empty").mkdir()
        (folder / "empty" / "test_nothing.py").write_text("def test_nothing(): ...")
        settings = os.environ | {"AIRFLOW_HOME": str(folder / "airflow"), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
        settings["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # The two environments have different plugins.

        def pytest(python, *arguments):
            command = [python, "-m", "pytest", "-q", *arguments]
            return lambda: measure.seconds(
                lambda: subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)
            )

        contenders = {
            "pytest --flownb": pytest(sys.executable, "-p", "flownb.testing", "--flownb", "test_dags.py"),
            "pytest on Airflow 3": pytest(airflow, "test_dags.py"),
            "pytest with one empty test": pytest(sys.executable, "empty"),
        }
        samples = measure.interleaved(contenders, rounds=5)
        measure.report(f"An integrity suite for {FILES} DAG files {kind}", samples, "10× faster")


def main():
    plain = environments.ensure("airflow3-pytest", [environments.REQUIREMENTS["airflow3"][0], "pytest"])
    compare("with standard operators", DAG_FILE, plain)
    compare("that also use the Amazon and SQL providers", WITH_PROVIDERS, programs.providers_python())


if __name__ == "__main__":
    main()

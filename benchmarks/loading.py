"""A folder of 1,000 small DAG files, loaded by a new process: flownb beside Airflow's `DagBag`, imports included."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from tests import environments

FILES = 1000
SOURCE = """\
from datetime import datetime, timedelta

from {dag_module} import DAG
from {task_module} import task
from {operators}.bash import BashOperator
from {operators}.empty import EmptyOperator

with DAG(
    "sales_{number}",
    schedule="{minute} {hour} * * *",
    start_date=datetime(2025, 1, 1),
    catchup=False,
    default_args={{"owner": "data", "retries": 2, "retry_delay": timedelta(minutes=1)}},
    tags=["sales"],
):

    @task
    def extract(ds=None):
        return [ds, {number}]

    @task
    def total(rows):
        return len(rows)

    start = EmptyOperator(task_id="start")
    rows = extract()
    start >> rows
    total(rows) >> BashOperator(task_id="notify", bash_command="echo done {{{{ ds }}}}")
"""
SPELLINGS = {
    3: {"dag_module": "airflow.sdk", "task_module": "airflow.sdk", "operators": "airflow.providers.standard.operators"},
    2: {"dag_module": "airflow", "task_module": "airflow.decorators", "operators": "airflow.operators"},
}
DAG_BAGS = {3: "airflow.dag_processing.dagbag", 2: "airflow.models"}


def timer(python, code, home):
    env = os.environ | {"AIRFLOW_HOME": home, "FLOWNB_HOME": home, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    command = [python, "-c", f"{code}; assert len(dags) == {FILES}"]
    return lambda: measure.seconds(lambda: subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL))


def main():
    for version, spelling in SPELLINGS.items():
        with tempfile.TemporaryDirectory() as home:
            folder = Path(home, "dags")
            folder.mkdir()
            for number in range(FILES):
                text = SOURCE.format(number=number, minute=number % 60, hour=number % 24, **spelling)
                (folder / f"sales_{number}.py").write_text(text)
            ours = f"import flownb; dags = flownb.load({str(folder)!r})"
            theirs = f"from {DAG_BAGS[version]} import DagBag; dags = DagBag({str(folder)!r}).dags"
            contenders = {
                "flownb": timer(sys.executable, ours, home),
                f"Airflow {version} DagBag": timer(environments.python(f"airflow{version}"), theirs, home),
            }
            measure.report(
                f"Load {FILES} files written for Airflow {version}", measure.interleaved(contenders, 3), "5×"
            )


if __name__ == "__main__":
    main()

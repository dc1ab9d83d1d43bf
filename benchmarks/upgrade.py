"""A project of 500 DAG files upgraded and verified, beside Airflow parsing it before and after."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from tests import environments

SHARED = """\
from datetime import datetime, timedelta


def page(context):
    print(context["execution_date"])


DEFAULTS = {"retries": 2, "retry_delay": timedelta(minutes=5), "on_failure_callback": page}
START = datetime(2024, 1, 1)
"""
DAG_FILE = """\
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import PythonOperator

from shared import DEFAULTS, START


def clean(execution_date, **context):
    # Both ends count.
    return f"{{execution_date:%Y}} {{context['next_ds']}} {n}"


with DAG(
    "table_{n}",
    schedule_interval="{minute} {hour} * * *",
    start_date=START,
    default_args=DEFAULTS,
) as dag:
    start = DummyOperator(task_id="start")
    fetch = BashOperator(task_id="fetch", bash_command="fetch table_{n} {{{{ ds }}}} {{{{ next_ds }}}}")
    tidy = PythonOperator(task_id="clean", python_callable=clean)
    load = BashOperator(task_id="load", bash_command="load.sh")
    start >> fetch >> tidy >> load >> DummyOperator(task_id="end")
"""
PARSE = """
import sys
sys.path.append(sys.argv[1])
try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models.dagbag import DagBag
bag = DagBag(sys.argv[1])
assert len(bag.dags) == 500 and not bag.import_errors
"""


def project(folder, size):
    (dags := folder / "dags").mkdir(parents=True)
    (dags / "shared.py").write_text(SHARED)
    (dags / "load.sh").write_text("load --day {{ execution_date.strftime('%Y%m%d') }} --since {{ yesterday_ds }}\n")
    for n in range(size):
        (dags / f"table_{n}.py").write_text(DAG_FILE.format(n=n, minute=n % 60, hour=n // 60 % 24))
    return folder


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = os.environ | {"AIRFLOW_HOME": str(folder / "airflow"), "FLOWNB_HOME": str(folder / "home")}
        settings["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
        old = {size: project(folder / f"old_{size}", size) for size in (500, 50)}

        def run(*command):
            subprocess.run(command, cwd=folder, env=settings, check=True, capture_output=True)

        def upgrade(size):
            new = folder / f"new_{size}"
            shutil.rmtree(new, ignore_errors=True)
            shutil.copytree(old[size], new, ignore=shutil.ignore_patterns("__pycache__"))
            return measure.seconds(lambda: run(Path(sys.executable).with_name("flownb"), "upgrade", new, "--to", "3"))

        def parse_twice():
            run(environments.python("airflow2"), "-c", PARSE, old[500] / "dags")
            run(environments.python("airflow3"), "-c", PARSE, folder / "new_500" / "dags")

        contenders = {
            "flownb upgrade, 500 files": lambda: upgrade(500),
            "Airflow 2 parses them, then Airflow 3": lambda: measure.seconds(parse_twice),
            "flownb upgrade, 50 files": lambda: upgrade(50),
        }
        samples = measure.interleaved(contenders, rounds=3)
        measure.report("Upgrade, verified, in a new process", samples, "under a quarter of Airflow's time")


if __name__ == "__main__":
    main()

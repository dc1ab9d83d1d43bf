"""Installs flownb beside each release, and runs a provider's operator and hook there."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from flownb.model.releases import RELEASES
from tests import environments

DAG = """
from airflow import DAG
from airflow.decorators import task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook

with DAG("shop", schedule=None):
    @task
    def total():
        assert SqliteHook(sqlite_conn_id="shop").get_pandas_df("select * from days").day.tolist() == ["2025-03-10"]

    SQLExecuteQueryOperator(task_id="load", conn_id="shop", sql="create table days as select '{{ ds }}' day") >> total()
"""


def runs_beside(release):
    """The connection is flownb's own, since Airflow would find one in the environment by itself."""
    requirements = [
        f"apache-airflow=={RELEASES[release]}",
        "apache-airflow-providers-sqlite",
        "-e",
        Path(__file__).parents[2],
    ]
    options = ["--exclude-newer", environments.RELEASED[release]]
    python = environments.ensure(f"beside{release}", list(map(str, requirements)), options)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.py").write_text(DAG)
        variables = os.environ | {"FLOWNB_HOME": f"{folder}/.flownb", "XDG_CONFIG_HOME": folder}
        for words in (
            ["connections", "add", "shop", "--type", "sqlite", "--host", f"{folder}/shop.db"],
            ["run", "shop.py", "--date", "2025-03-10"],
        ):
            done = subprocess.run(
                [python, "-m", "flownb", *words], cwd=folder, env=variables, capture_output=True, text=True
            )
            if done.returncode:
                print(f"Beside {release}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
                return False
    print(f"Providers run beside {release}.")
    return True


if __name__ == "__main__":
    failed = [release for release in sys.argv[1:] or RELEASES if not runs_beside(release)]
    sys.exit(bool(failed))

"""Work whose cost could grow faster than its size: each is timed for one item, at two sizes."""

import os
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import commands
from benchmarks.measure import interleaved, report, seconds
from flownb import DAG, task

START = datetime(2020, 1, 1)
SHARED_DICT = """
from airflow.sdk import DAG, task
TABLES = {tables}
with DAG("tables", schedule=None):
    for name in TABLES:
        @task(task_id=name)
        def load(name=name):
            return TABLES[name]["key"]
        load()
"""


def prior_dates(count):
    def pull(ti):
        return (ti.xcom_pull(task_ids="pull", include_prior_dates=True) or 0) + 1

    with DAG(f"prior_{count}", schedule="@hourly", start_date=START, airflow=2) as dag:
        task(pull)()
    last = START + timedelta(hours=count - 1)
    return lambda: seconds(lambda: dag.backfill(START, last, rerun=True, progress=False, max_active_runs=1)) / count


def shared_dict(count):
    tables = {f"t{number}": {"columns": ["a", "b"], "key": f"id{number}"} for number in range(count)}
    Path(f"in_{count}.py").write_text(SHARED_DICT.format(tables=tables))
    command = [sys.executable, "-m", "flownb", "export", f"in_{count}.py", "-o", f"out_{count}.py", "--force"]
    return lambda: seconds(lambda: subprocess.run(command, check=True, capture_output=True)) / count


def syncing(count):
    folder = Path(f"sync_{count}").resolve()
    folder.mkdir()
    commands.project(folder, count)
    return lambda: seconds(lambda: commands.in_shell(folder, "sync cells.ipynb -o edited.py --diff")) / count


def refusal(gigabytes):
    with DAG(f"huge_{gigabytes}") as dag:
        task(lambda size: [["x" * 1000] * 1000] * 1000 * size, task_id="huge")(gigabytes)

    def run():
        assert "limit for an XCom" in dag.run().get_task_instance("huge").error

    return lambda: seconds(run)


def main():
    for title, make, sizes in (
        ("A backfill that pulls from prior dates, for each run", prior_dates, (100, 1000)),
        ("Exporting tasks that share one big dict, for each task", shared_dict, (150, 1500)),
        ("Syncing a hand edit into task cells, for each cell", syncing, (150, 1500)),
        ("Refusing an XCom of so many GB", refusal, (1, 10)),
    ):
        report(title, interleaved({f"{size:,}": make(size) for size in sizes}, rounds=3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["FLOWNB_HOME"] = folder
        main()

"""A year's backfill beside plain runs, and a scheduler of 1,000 DAGs: idle, and starting a due run."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

import flownb
from benchmarks.measure import interleaved, report, seconds
from flownb.store import scheduling
from flownb.store.database import open_store

IDLE = """
from flownb import DAG, BashOperator
with DAG("idle_{number}", schedule="{minute} {hour} * * 1-5", start_date="2100-01-01"):
    BashOperator(task_id="a", bash_command="true") >> BashOperator(task_id="b", bash_command="true")
"""
DUE = """
import time
from datetime import timedelta
import pandas
from flownb import DAG, task
with DAG("due", schedule=timedelta(seconds=4), start_date="{start}", end_date="{end}", catchup=True):
    task(lambda: time.time(), task_id="now")()
"""


def chain(dag_id, length):
    with flownb.DAG(dag_id, schedule="@daily", start_date=datetime(2024, 1, 1)) as dag:
        flownb.chain(*(flownb.task(lambda: 1, task_id=f"t{number}")() for number in range(length)))
    return dag


def backfill():
    short, long = chain("short", 10), chain("long", 1000)
    samples = interleaved(
        {
            "one run of 1,000 tasks": lambda: seconds(lambda: long.run("2024-01-01")) / 1000,
            "runs of 10 tasks, one by one": lambda: seconds(lambda: [short.run("2024-01-01") for _ in range(50)]) / 500,
            "backfill: 365 runs of 10 tasks": lambda: (
                seconds(lambda: short.backfill("2025-01-01", "2025-12-31", rerun=True, progress=False)) / 3650
            ),
        },
        rounds=5,
    )
    report("Cost per task", samples, "the backfill within 2× of a plain run")


def cpu_seconds(process):
    """Its own, and those of all that it has started."""
    return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(recursive=True)])


def first_round(folder, dags):
    """With a new store each time."""
    os.environ["FLOWNB_HOME"] = tempfile.mkdtemp(dir=folder.parent)
    store, began = open_store(), time.monotonic()
    with flownb.start_scheduler(folder):
        while len(scheduling.files(store)) < dags:
            time.sleep(0.01)
        return time.monotonic() - began


def scheduler(folder, dags=1000, idle_seconds=20, due_runs=5):
    folder.mkdir()
    for number in range(dags):
        (folder / f"idle_{number}.py").write_text(IDLE.format(number=number, minute=number % 60, hour=number % 24))
    load = [sys.executable, "-c", f"import flownb; assert len(flownb.load({str(folder)!r})) == {dags}"]
    contenders = {
        "flownb.load, in a new process": lambda: seconds(lambda: subprocess.run(load, check=True)),
        "a scheduler, until all are in its store": lambda: first_round(folder, dags),
    }
    report(f"Load {dags:,} DAG files", interleaved(contenders, 5), "within 2×")
    store = open_store()
    with flownb.start_scheduler(folder, "*"):
        print(f"\nA scheduler of {dags:,} unpaused DAGs, a file each")
        time.sleep(2)
        (process,) = psutil.Process().children()
        before = cpu_seconds(process)
        time.sleep(idle_seconds)
        print(f"  idle: {(cpu_seconds(process) - before) / idle_seconds:.2%} of a core (goal: under 2%)")
        start = datetime.now(UTC) + timedelta(seconds=12)
        (folder / "due.py").write_text(DUE.format(start=start, end=start + timedelta(seconds=4 * (due_runs - 1))))
        while len(done := [run for run in store.runs("due") if run.end]) < due_runs:
            time.sleep(1)
    delays = [float(store.tasks(run.key)[0].xcoms["return_value"]) - run.run_after.timestamp() for run in done]
    print(f"  from due to the first task's code: median {statistics.median(delays):.3f} s, longest {max(delays):.3f} s")
    print("  (goal: within 0.2 s)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FLOWNB_HOME"] = f"{scratch}/home"
        backfill()
        scheduler(Path(scratch, "dags"))

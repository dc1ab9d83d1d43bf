"""Tasks do run side by side, and never more of them than a limit allows."""

import os
import time
from datetime import datetime

import pytest

from flownb import DAG, task
from flownb.cli import main


def crowd(folder, expected, **settings):
    """A task that returns how many were running with it. Until `expected` have been, it waits for more."""
    folder.mkdir()

    def count(_=None):
        (mine := folder / os.urandom(8).hex()).touch()
        deadline, reached = time.monotonic() + 60, folder.with_suffix(".reached")
        while len(os.listdir(folder)) < expected and not reached.exists() and time.monotonic() < deadline:
            time.sleep(0.005)
        most = len(os.listdir(folder))
        reached.touch()
        time.sleep(0.05)
        most = max(most, len(os.listdir(folder)))
        mine.unlink()
        return most

    return task(count, task_id=folder.name, **settings)


@pytest.mark.parametrize("executor", ["threads", "subprocess", "dask", "celery"], indirect=True)
def test_limits_hold(executor, tmp_path):
    main(["pools", "set", "db", "5"])
    for name, of_dag, of_task, workers in [
        ("workers", {}, {}, 2),
        ("dag", {"max_active_tasks": 2}, {}, 4),
        ("task", {}, {"max_active_tis_per_dag": 2}, 4),
        ("run", {}, {"max_active_tis_per_dagrun": 2}, 4),
        ("pool", {}, {"pool": "db", "pool_slots": 2}, 4),
    ]:
        with DAG(name, **of_dag) as dag:
            crowd(tmp_path / name, 2, **of_task).expand(_=[1, 2, 3, 4])
        assert max(dag.run(executor=executor, workers=workers).output(name)) == 2, name


@pytest.mark.parametrize(
    ("of_dag", "of_task", "workers"),
    [({}, {}, 2), ({}, {"max_active_tis_per_dag": 2}, 8), ({"airflow": 2, "max_active_tasks": 2}, {}, 8)],
)
def test_limits_hold_over_a_backfills_runs(of_dag, of_task, workers, tmp_path):
    with DAG("daily", schedule="@daily", start_date=datetime(2025, 1, 1), **of_dag) as dag:
        crowd(tmp_path / "step", 2, **of_task)()
    runs = dag.backfill("2025-01-01", "2025-01-06", executor="subprocess", workers=workers)
    assert max(dag.get_run(run_id).output("step") for run_id in runs.run_id) == 2

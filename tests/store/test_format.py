"""`format-1/` was written by flownb 0.1.0, running `definition()`. Every later version must open it whole."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from flownb import DAG, BashOperator, Variable, task
from flownb.store import pools
from flownb.store.database import open_store
from tests.outcomes import echo, named, states

VALUES = [(1, {"a"}), date(2025, 1, 2), datetime(2025, 1, 2, tzinfo=UTC), Decimal("1.5"), {"$": None}]
FRAME = pd.DataFrame({"a": [1, 2]})


def definition():
    with DAG("old", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
        named(echo, "values")(VALUES), named(echo, "long")("x" * 70_000), named(echo, "mapped").expand(value=[1, 2])
        task(lambda: print("y" * 20_000), task_id="talk")()
        BashOperator(task_id="shell", bash_command="echo {{ ds }}")
        frame = task(lambda: {"frame": FRAME}, task_id="frame", multiple_outputs=True)()
        task(lambda rows, ti: len(rows) // (ti.try_number - 1), task_id="once")(frame["frame"]) >> echo()
    return dag


@pytest.fixture
def run(home, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format-1"), home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    return definition().get_run()


def test_its_runs_values_and_logs_are_whole(run):
    assert (run.run_id, run.state, run.conf) == ("scheduled__2025-03-10T00:00:00+00:00", "failed", {"n": 1})
    assert [run.output(name) for name in ("values", "long", "mapped")] == [VALUES, "x" * 70_000, [1, 2]]
    assert run.output("frame", "frame").equals(FRAME)
    assert run.log("talk") == "y" * 20_000 + "\n"
    assert run.get_task_instance("shell").rendered == {"bash_command": "echo 2025-03-10"}
    assert (run.get_task_instance("once").error[:17], states(run)["echo"]) == ("ZeroDivisionError", "upstream_failed")


def test_its_variables_and_pools_are_whole(run):
    assert (Variable.get("bucket"), pools.pools(open_store())["db"].slots) == ("landing", 2)


def test_its_failed_run_resumes(run):
    assert (run.resume().state, run.output("once")) == ("success", 2)

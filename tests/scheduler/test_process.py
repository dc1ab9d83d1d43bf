"""Real processes on the real clock."""

import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

import flownb
from flownb.model.errors import FlownbError
from flownb.store import scheduling
from flownb.store.database import open_store
from tests.scheduler.simulation import eventually, write

pytestmark = pytest.mark.slow


def test_two_schedulers_that_are_killed_in_turn_neither_miss_nor_double_a_run(tmp_path):
    start = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
    write(
        tmp_path / "dags",
        "ticks.py",
        f"""
        start = datetime.fromisoformat("{start}")
        end = start + timedelta(seconds=7)
        with DAG("ticks", schedule=timedelta(seconds=0.5), start_date=start, end_date=end, catchup=True):
            first = task(lambda ts: append("first", ts), task_id="first")()
            first >> task(lambda: time.sleep(0.6), task_id="second")()
        """,
    )
    command = [sys.executable, "-m", "flownb", "scheduler", "dags", "ticks", "--executor", "kernel"]
    store, pick = open_store(), random.Random(9)
    schedulers = [psutil.Popen(command), psutil.Popen(command)]
    try:
        for with_its_runs in (False, True, False, True):
            eventually(lambda: store.runs(state="running") or len(store.runs()) == 15)
            time.sleep(pick.random())
            leader = next((one for one in schedulers if one.children()), schedulers[0])
            for process in [leader, *(leader.children(recursive=True) if with_its_runs else ())]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            leader.wait()
            schedulers[schedulers.index(leader)] = psutil.Popen(command)
            eventually(lambda: any(one.children() for one in schedulers))
        eventually(lambda: len(store.runs(state="success")) >= 15 and not scheduling.unfinished(store))
    finally:
        for scheduler in schedulers:
            scheduler.terminate()
            scheduler.wait()
    expected = [start.replace(tzinfo=UTC) + timedelta(seconds=n / 2) for n in range(15)]
    assert sorted(run.logical_date for run in store.runs()) == expected
    # A task's code runs a second time only if it was killed before its success was stored, which counts as a try.
    tries = {run.logical_date.isoformat(): store.tasks(run.key, ["first"])[0].try_number for run in store.runs()}
    ran = Counter(Path("first").read_text().split())
    assert ran.keys() == tries.keys() and all(ran[date] <= tries[date] for date in ran)


def test_a_background_scheduler_is_steered_from_python_and_keeps_other_folders_out(tmp_path):
    write(tmp_path / "dags", "hello.py", "with DAG('hello'):\n    task(lambda dag_run: dag_run.conf, task_id='a')()")
    (tmp_path / "other").mkdir()
    with flownb.start_scheduler("dags") as scheduler:
        eventually(lambda: scheduler.dags.paused.tolist() == [True])
        scheduler.unpause("hello")
        run_id = scheduler.trigger("hello", conf={"n": 1})
        eventually(lambda: scheduler.dags.successes.tolist() == [1])
        second = subprocess.run([sys.executable, "-m", "flownb", "scheduler", "other"], capture_output=True, text=True)
    assert second.returncode == 2 and "A scheduler is running" in second.stderr
    assert flownb.load("dags")["hello"].get_run(run_id).output("a") == {"n": 1}
    assert not scheduler.is_running


def test_a_background_scheduler_ends_with_its_parent(tmp_path):
    (tmp_path / "dags").mkdir()
    code = "import flownb; flownb.start_scheduler('dags'); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as parent:
        eventually(lambda: scheduling.folder_in_charge(open_store()))
        parent.kill()
    eventually(lambda: not scheduling.folder_in_charge(open_store()))


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("nowhere", {}, "is not one"),
        (".", {"executor": "thread"}, "Did you mean 'threads'"),
        (".", {"mock": {}}, "does not take mock"),
        (".", {"max_runs": 0}, "above 0"),
        (".", {"statsd": "127.0.0.1:port"}, "HOST:PORT"),
    ],
)
def test_bad_settings_are_refused_at_the_start(folder, options, message):
    with pytest.raises(FlownbError, match=message):
        flownb.start_scheduler(folder, **options)

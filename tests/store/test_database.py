import shutil
import sqlite3
import subprocess
import sys

import pytest

from flownb import DAG, FlownbError, task
from flownb.store import logs
from tests.outcomes import echo, states

KILLED = """
import os, signal
from flownb import DAG, task
with DAG("d") as dag:
    task(lambda x: os.kill(os.getpid(), signal.SIGKILL), task_id="second")(task(lambda: 41, task_id="first")())
dag.run()
"""


def test_a_killed_process_leaves_its_finished_tasks_and_a_run_that_resumes():
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    with DAG("d") as dag:
        task(lambda x: x + 1, task_id="second")(task(lambda: 0, task_id="first")())
    run = dag.get_run()
    assert (run.state, states(run)) == ("interrupted", {"first": "success", "second": None})
    assert (run.resume().state, run.output("second")) == ("success", 42)


def test_a_store_of_a_newer_format_is_refused_untouched(home):
    home.mkdir()
    with sqlite3.connect(home / "flownb.db") as db:
        db.execute("PRAGMA user_version = 99")
    before = (home / "flownb.db").read_bytes()
    with pytest.raises(FlownbError, match=r"format 99.*Upgrade flownb"):
        DAG("d").run()
    assert (home / "flownb.db").read_bytes() == before


def test_a_file_that_is_no_database_is_named(home):
    home.mkdir()
    (home / "flownb.db").write_text("not a database, " * 100)
    with pytest.raises(FlownbError, match=r"Move flownb\.db aside"):
        DAG("d").run()


def test_the_store_keeps_out_of_git_and_comes_back_when_deleted(home):
    with DAG("d") as dag:
        echo(1)
    dag.run()
    shutil.rmtree(home)
    dag.run()
    assert (len(dag.runs), (home / ".gitignore").read_text()) == (1, "*\n")


def test_a_long_log_is_whole_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 100_000)
    with DAG("d") as dag:
        task(lambda: [print(f"{i:09}") for i in range(20_000)] and None, task_id="talk")()
    dag.run()
    lines = dag.get_run().log("talk").splitlines()
    assert lines[:10_000] == [f"{i:09}" for i in range(10_000)]
    assert len(lines) < 10_003
    assert "limit" in lines[-1]

"""Stores that every later version must open whole. flownb 0.1.0 wrote `format-1/`, running `definition()`."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from flownb import DAG, Asset, BashOperator, FlownbError, Variable, load, task
from flownb.model.records import PLAIN
from flownb.store import asset_events, cleaning, pools
from flownb.store.database import Store, open_store
from flownb.store.sqlite import schema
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
def old(home, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format-1"), home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    return home


@pytest.fixture
def run(old):
    return definition().get_run()


def sql(home, query, *values):
    with closing(sqlite3.connect(home / "flownb.db", isolation_level=None)) as db:
        return db.execute(query, values).fetchall()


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


def test_its_fingerprints_are_not_taken_for_edits(run):
    run.store.made_here.add(run.record.key)  # As in a kernel, where the files' times tell nothing.
    assert run.resume().get_task_instance("frame").try_number == 1


def shape(home):
    names = sql(home, "SELECT type, name FROM sqlite_master ORDER BY name")
    return [(kind, name, sql(home, f"PRAGMA {kind}_info({name})")) for kind, name in names]


def test_a_migrated_store_has_the_tables_of_a_new_one(run, old, tmp_path):
    (tmp_path / "new").mkdir()
    Store(tmp_path / "new")
    assert shape(old) == shape(tmp_path / "new")
    assert sql(old, "PRAGMA user_version") == [(schema.VERSION,)]


def test_the_keys_of_deleted_runs_stay_used(old):
    sql(old, "UPDATE sqlite_sequence SET seq = 41")
    assert definition().run().record.key == 42
    assert sql(old, "SELECT * FROM sqlite_sequence") == [("runs", 42)]


def test_a_run_that_had_mocks_becomes_a_rehearsal_with_its_asset_events(old):
    sql(old, """UPDATE tasks SET more = '{"origin": "mocked"}' WHERE task_id = 'once'""")
    for number, run_id in enumerate(["scheduled__2025-03-10T00:00:00+00:00", "pruned"], 1):
        sql(old, "INSERT INTO asset_events VALUES (?, 'a', ?)", number, json.dumps({"source": ["old", run_id]}))
    run = definition().get_run()
    assert run.is_rehearsal
    assert "Give it again" in run.resume().get_task_instance("once").error
    assert asset_events.events(open_store(), "a", PLAIN) == [{"source": ["old", "pruned"]}]


@pytest.mark.parametrize("suffix", ["arrow", "json"])
def test_a_cut_file_is_noticed_without_a_checksum(run, old, suffix):
    path = next((old / "files").glob(f"*.{suffix}"))
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(FlownbError, match="damaged"):
        run.output("frame", "frame"), run.output("long")


OPEN = """
import os, time
from flownb.store import database
from flownb.store.sqlite import migrations
{}
database.open_store()
"""


def test_a_kill_during_the_migration_leaves_the_old_store(old):
    before = shape(old)
    killed = OPEN.format("migrations._mark_mocked_runs = lambda db: os.kill(os.getpid(), 9)")
    assert subprocess.run([sys.executable, "-c", killed]).returncode == -9
    assert (shape(old), sql(old, "PRAGMA user_version")) == (before, [(1,)])
    assert definition().get_run().output("mapped") == [1, 2]


def test_a_process_that_comes_during_the_migration_waits_for_it(old):
    slow = OPEN.format("migrations._mark_mocked_runs = lambda db: print(flush=True) or time.sleep(0.3)")
    with subprocess.Popen([sys.executable, "-c", slow], stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert len(definition().runs) == 1
    assert first.returncode == 0


def test_it_is_not_migrated_under_an_earlier_flownb_that_is_running(old):
    hold = "from flownb.store.sqlite.run_lock import Owner; from pathlib import Path\n"
    hold += "owner = Owner(Path('home/owners.lock')); print(owner.token, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        sql(old, "UPDATE runs SET state = 'running', owner = ?", int(other.stdout.readline()))
        with pytest.raises(FlownbError, match="an earlier flownb is running old"):
            open_store()
        other.communicate(b"\n")
    assert definition().get_run().state == "interrupted"


def write_format_2(dag):
    """How `format-2/` was made, from the `pipeline.py` in it. It is not to be made again: add a `format-3/`."""
    Variable.set("mark", 0)
    pools.set_pool(open_store(), pools.Pool("db", 2))
    dag.backfill("2025-03-08", "2025-03-09"), dag.run("2025-03-09", changed=True)
    cleaning.prune(open_store(), None, 1, None, False)
    dag.run("2025-03-10", {"n": 1}, connections={"warehouse": "dev"}, mock={"finish": FRAME}, executor="threads")


@pytest.fixture
def kept(home, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format-2"), home)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    for name in ("warehouse", "dev"):
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", f"generic://{name}")
    return load(home / "pipeline.py")["kept"]


def test_format_2_has_its_runs_values_and_logs(kept):
    assert kept.runs.rehearsal.tolist() == ["", "mocked finish; warehouse → dev"]
    real = kept.get_run(logical_date="2025-03-09")
    assert (real.state, real.record.source, real.log("extract")) == ("success", "home/pipeline.py", "y" * 20_000 + "\n")
    assert real.output("extract")["frame"].equals(FRAME) and real.output("extract")["long"] == "x" * 70_000
    assert (Variable.get("mark"), pools.pools(open_store())["db"].slots) == ("3", 2)


def test_format_2_remembers_its_pruned_dates_and_its_real_asset_events(kept):
    assert kept.backfill("2025-03-08", "2025-03-10", dry_run=True).action.tolist() == ["keep", "keep", "run"]
    assert len(asset_events.events(open_store(), Asset("rows").keys[0], PLAIN)) == 3


def test_format_2_resumes_its_rehearsal_as_it_was_made(kept):
    run = kept.get_run().resume()
    assert (run.state, run.output("load")) == ("success", [2, "dev", "4"])
    assert run.output("finish").equals(FRAME)


def test_the_tables_have_not_changed_without_a_new_format(kept, home, tmp_path):
    (tmp_path / "new").mkdir()
    open_store(), Store(tmp_path / "new")
    assert shape(home) == shape(tmp_path / "new")

"""What a scheduler makes of rehearsals: its own, when it has redirects, and those of others."""

from pathlib import Path

import pytest

import flownb
from flownb.scheduler import controls
from flownb.store import cleaning, scheduling
from tests.notebook_files import notebook

LOADING = """
    from flownb import Connection
    with DAG("load", schedule="@daily", start_date=START, catchup=True, max_active_runs=1):
        @task(outlets=[Asset("orders")])
        def write(ds):
            append("written", f"{ds[-1]}:{Connection.get('db').host}")
            while os.path.exists("hold"):
                time.sleep(0.01)
        write()
    HOST = Connection.get("db").host
    with DAG("report", schedule=[Asset("orders")]):
        task(lambda: append("reported", HOST), task_id="read")()
"""
TO_DEV = {"db": "dev"}


def lines(name):
    return Path(name).read_text().split() if Path(name).exists() else []


@pytest.fixture(autouse=True)
def project(sim, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DB", "generic://real")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "generic://dev")
    sim.write("load.py", LOADING)


def test_a_scheduler_with_redirects_uses_up_no_real_date_or_update(sim):
    for connections in (TO_DEV, TO_DEV, None):
        sim.start(connections=connections)
        sim.settle("2025-01-02T01:00")
    assert lines("written") == ["1:dev", "2:dev", "1:real", "2:real"]
    assert lines("reported") == ["dev", "dev", "real", "real"]
    assert [run.setup.is_rehearsal for run in sim.runs("load")] == [True, True, False, False]


def test_a_misspelt_redirect_is_refused_at_the_start(sim, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "generic://real")
    with pytest.raises(flownb.FlownbError, match="Did you mean 'warehouse'"):
        sim.start(connections={"warehose": "dev"})


def test_a_run_is_finished_only_with_the_redirects_that_it_began_with(sim):
    redirects = {"connections": TO_DEV, "storage": {"s3://lake/": "lake"}}
    Path("hold").touch()
    sim.start(**redirects)
    sim.until(lambda: lines("written"))
    sim.start()
    Path("hold").unlink()
    sim.settle()
    assert sim.states("load") == ["interrupted", "success"] and lines("written") == ["1:dev", "1:real"]
    sim.start(**redirects)
    sim.settle()
    assert sim.states("load") == ["success", "success"] and lines("written")[2:] == ["1:dev"]


def test_a_rehearsed_backfill_settles_no_date_and_a_real_one_does_even_once_it_is_cleaned(sim):
    sim.start(unpause="report")
    sim.settle()
    load = flownb.load(sim.folder)["load"]
    load.backfill("2025-01-01", "2025-01-01", connections=TO_DEV, progress=False, executor="kernel")
    load.backfill("2025-01-02", "2025-01-02", mock={"write": None}, progress=False, executor="kernel")
    sim.settle()
    assert lines("reported") == []
    load.backfill("2025-01-03", "2025-01-03", progress=False, executor="kernel")
    assert cleaning.prune(sim.store, None, 0, "load", False).runs
    controls.set_paused(sim.store, "tester", "load", False)
    sim.settle("2025-01-03T01:00")
    assert lines("written") == ["1:dev", "3:real", "1:real", "2:real"]


def test_a_notebook_with_an_unmarked_line_is_shown_and_waits(sim):
    cells = [
        "import ftplib\nfrom flownb import DAG, task\nclient = ftplib.FTP()",
        "with DAG('draft', schedule='@once', start_date='2025-01-01'):\n    task(lambda: client.host, task_id='a')()",
    ]
    notebook(*cells, "client.delete('old.csv')", name="dags/draft.ipynb")
    sim.start(unpause="draft")
    sim.settle()
    assert sim.runs("draft") == [] and "client.delete" in str(scheduling.import_errors(sim.store))
    with pytest.raises(flownb.FlownbError, match=r"client\.delete"):
        controls.trigger(sim.store, "tester", "draft")
    notebook(*cells, "client.delete('old.csv')  # flownb: skip", name="dags/draft.ipynb")
    sim.settle()
    assert sim.states("draft") == ["success"]

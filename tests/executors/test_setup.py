"""Workers get the notebook's set-up, and a backfill uses them by itself only when they can."""

import decimal
import os
import threading
from datetime import datetime
from pathlib import Path
from unittest import mock

import pytest

import flownb
from flownb import DAG, task
from flownb.engine import backfill
from tests.kernel import Kernel

MACRO = "duckdb.execute('create or replace macro vat() as 20')"
FILE = """
import decimal, json, os, random
from datetime import datetime
from airflow.sdk import DAG, task

random.seed(7)
json.LIMIT = {limit}

with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
    @task
    def t():
        return [json.LIMIT, random.random(), os.getpid()]
    t()
"""


@pytest.fixture
def load(monkeypatch):
    import json

    monkeypatch.setattr(json, "LIMIT", None, raising=False)

    def load(limit):
        Path("d.py").write_text(FILE.format(limit=limit))
        return flownb.load("d.py")["d"]

    return load


@pytest.fixture
def every_date_is_slow():
    before = backfill._SLOW_DATE, backfill._SLOW_REST
    backfill._SLOW_DATE = backfill._SLOW_REST = 0  # Not with a patch, which would keep the dates in the kernel.
    yield
    backfill._SLOW_DATE, backfill._SLOW_REST = before


def outputs(dag, **how):
    table = dag.backfill("2025-01-01", "2025-01-03", progress=False, **how)
    return [dag.get_run(run_id).output("t") for run_id in table.run_id], " ".join(table.get("notes", ""))


@pytest.mark.parametrize("executor", ["subprocess", pytest.param("dask", marks=pytest.mark.slow)])
def test_a_worker_repeats_the_set_up_and_follows_its_changes(load, executor):
    import random

    first = random.Random(7).random()
    for limit in (1, 1, 2):
        assert load(limit).run(executor=executor, workers=1).output("t")[:2] == [limit, first]


def test_the_decimal_context_travels_however_it_was_set():
    with DAG("d") as dag:
        task(lambda: str(decimal.Decimal(1) / 3), task_id="t")()
    with decimal.localcontext(prec=3):
        assert dag.run(executor="subprocess").output("t") == "0.333"
    assert len(dag.run(executor="subprocess").output("t")) == 30


@pytest.mark.slow
def test_a_notebooks_set_up_reaches_workers_or_they_are_refused(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb")
        kernel.run("import os, duckdb\nfrom decimal import Decimal, getcontext\ngetcontext().prec = 3")
        kernel.run(MACRO, cell="macro")
        kernel.run("%dag d --schedule @daily --start 2025-01-01")
        vat = "duckdb.sql('select vat()').fetchall()[0][0]"
        kernel.run(f"%%task t --out got\ngot = [str(Decimal(1) / 3), {vat}, os.getpid()]")
        kernel.run("try: d.run(executor='subprocess')\nexcept Exception as error: refusal = str(error)")
        assert "duckdb.execute" in kernel.value("refusal")
        kernel.run(f"{MACRO}  # flownb: keep", cell="macro")
        kernel.run("from flownb.engine import backfill\nbackfill._SLOW_DATE = backfill._SLOW_REST = 0")
        kernel.run("table = d.backfill('2025-01-01', '2025-01-03', progress=False)")
        got = kernel.value("[d.get_run(each).output('t', 'got') for each in table.run_id]")
    assert [each[:2] for each in got] == [["0.333", 20]] * 3
    assert got[0][2] not in (got[1][2], got[2][2])


def test_quick_dates_stay_in_the_kernel(load):
    assert {pid for _, _, pid in outputs(load(1))[0]} == {os.getpid()}


def test_slow_dates_stay_in_the_kernel_while_something_is_patched(load, every_date_is_slow):
    with mock.patch("json.LIMIT", 5):
        dag = load(1)
        found, notes = outputs(dag)
    assert {pid for _, _, pid in found} == {os.getpid()}
    assert "workers would lack the patches" in notes


def test_dates_never_run_on_threads(every_date_is_slow):
    with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
        task(lambda: [threading.get_ident(), os.getpid()], task_id="t")()
    assert outputs(dag)[0] == [[threading.get_ident(), os.getpid()]] * 3


@pytest.mark.parametrize("mode", ["poke", "reschedule"])
def test_a_sensor_may_wait_for_a_later_date(mode):
    with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
        arrived = task.sensor(
            lambda: Path("2025-01-03").exists(), task_id="s", poke_interval=0.02, timeout=30, mode=mode
        )
        task(lambda ds: Path(ds).touch(), task_id="touch")() >> arrived() >> task(lambda ds: ds, task_id="t")()
    assert outputs(dag)[0] == ["2025-01-01", "2025-01-02", "2025-01-03"]

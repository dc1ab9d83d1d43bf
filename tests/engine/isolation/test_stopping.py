"""Stop ends a background task's work, or the run reads as stopping until it has ended."""

import os
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import duckdb
import psutil
import pytest

from flownb import DAG, task
from flownb.model import runtime
from flownb.model.errors import FlownbError
from tests.executors.clusters import until

ENDLESS = "with recursive c(n) as (select 1 union all select n + 1 from c) select count(*) from c"


def in_sqlite():
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute(ENDLESS).fetchall()


def in_duckdb():
    with duckdb.connect() as db:
        db.execute("select count(*) from range(100000000000000) where hash(range) = 1").fetchall()


def in_pool():
    with ThreadPoolExecutor(1) as pool:
        return [each.result() for each in [pool.submit(in_sqlite), pool.submit(in_sqlite)]]


WORK = {
    "sqlite": in_sqlite,
    "unnamed connection": lambda: sqlite3.connect(":memory:").execute(ENDLESS),
    "duckdb": in_duckdb,
    "its own threads": in_pool,
    "subprocess": lambda: subprocess.run("sleep 587; true", shell=True),
    "os.system": lambda: os.system("sleep 587; true"),
}


def started(work, **settings):
    began = threading.Event()
    with DAG("d") as dag:
        task(lambda: (began.set(), work()), task_id="t", **settings)()
    run = dag.run(background=True)
    assert began.wait(30)
    time.sleep(0.1)
    return run


def sleepers():
    children = psutil.Process().children(recursive=True)
    return [each for each in children if each.status() != "zombie" and "587" in " ".join(each.cmdline())]


@pytest.mark.parametrize("work", WORK)
def test_stop_ends_the_statement_or_the_program(work):
    run = started(WORK[work])
    threads = [each for each in threading.enumerate() if each.name == "flownb t"]
    assert run.stop().wait(30).state == "interrupted"
    until(lambda: not any(each.is_alive() for each in threads) and not sleepers())


def test_also_of_a_task_with_a_timeout():
    run = started(WORK["subprocess"], execution_timeout=timedelta(minutes=5))
    assert run.stop().wait(30).state == "interrupted"
    until(lambda: not sleepers())


def test_a_task_that_only_sleeps_is_not_waited_for():
    assert started(lambda: time.sleep(20)).stop().state == "interrupted"
    assert not runtime.in_flight


@pytest.mark.slow
def test_work_that_cannot_be_ended_reads_as_stopping_and_is_not_resumed():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        run = started(lambda: len(theirs.recv(1)))
        assert run.stop().state == "stopping"
        for same in (run, run.dag.get_run()):
            with pytest.raises(FlownbError, match="still stopping"):
                same.resume()
        ours.send(b"12")
        assert run.wait(30).state == "interrupted"
        assert run.resume().state == "success"


def test_a_background_run_has_the_callers_decimal_context():
    import decimal

    with DAG("d") as dag:
        task(lambda: str(decimal.Decimal(1) / 3), task_id="t")()
    with decimal.localcontext(prec=3):
        assert dag.run(background=True).wait().output("t") == "0.333"

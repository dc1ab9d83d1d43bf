"""Tasks that go on for longer than the cluster or the user will wait."""

import sqlite3
import time

import pytest

from flownb import DAG, task
from tests.executors import clusters
from tests.executors.clusters import until

#: Ours confirms a message before it starts the task. This one is made to meet the visibility timeout.
IMPATIENT_WORKER = """
from celery.signals import task_postrun
from flownb.executors.celery import Broker

task_postrun.connect(lambda **_: open("turned-away", "w").close(), weak=False)
broker = Broker.at(None)
broker.app.conf.update(task_acks_late=True, broker_transport_options={"visibility_timeout": 0.1})
broker.serve(["slow"], 1)
"""


def test_a_message_that_celery_delivers_again_runs_nothing(broker, tmp_path):
    def slow():
        with open(tmp_path / "starts", "a") as file:
            print("start", file=file)
        while not (tmp_path / "turned-away").exists():
            time.sleep(0.05)

    with DAG("slow") as dag:
        task(slow, queue="slow")()
    with clusters.program(tmp_path, "-c", IMPATIENT_WORKER):
        run = dag.run(executor="celery", background=True)
        until((tmp_path / "starts").exists)
        with clusters.program(tmp_path, "-c", IMPATIENT_WORKER):
            assert run.wait().state == "success"
    assert (tmp_path / "starts").read_text() == "start\n"


@pytest.mark.parametrize(
    "executor", ["kernel", "threads", "subprocess", "dask", "celery", "rabbitmq", "kubernetes"], indirect=True
)
def test_stop_ends_a_blocking_database_call(executor, tmp_path):
    def endless():
        database = sqlite3.connect(tmp_path / "busy.db", timeout=600)
        database.execute("CREATE TABLE numbers AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) "
                         "SELECT count(*) FROM n")  # fmt: skip

    def is_locked():
        try:
            probe.execute("BEGIN IMMEDIATE").execute("ROLLBACK")
        except sqlite3.OperationalError:
            return True

    probe = sqlite3.connect(tmp_path / "busy.db", timeout=0, isolation_level=None)
    with DAG("endless") as dag:
        task(endless)()
    run = dag.run(executor=executor, background=True)
    until(is_locked)
    run.stop()
    until(lambda: not is_locked())
    assert run.wait().state == "interrupted"
    probe.close()

"""The scheduler with real services on loopback: a mail server, a StatsD collector, Dask, and Celery on Redis."""

import email.policy
import mailbox
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from flownb.scheduler import controls
from flownb.scheduler.listing import dag_table
from tests.executors import clusters
from tests.services import servers

pytestmark = pytest.mark.slow

ALARMING = """
    with DAG("alarming", schedule="@once", start_date=START,
             sla_miss_callback=lambda dag, tasks, blocking, slas, instances: append("missed", slas[0].task_id)):
        @task(email="team@example.com", sla=timedelta(seconds=2), retries=1, retry_delay=timedelta(seconds=0.1))
        def load():
            wait_for("go")
            raise ValueError("the table is locked")
        load()
"""


@pytest.fixture(scope="module")
def smtp():
    with servers.running("smtp") as variables:
        yield variables


@pytest.fixture
def subjects(smtp, monkeypatch):
    """Gives the subjects of the mail that has arrived through the connection `mail`."""
    monkeypatch.setenv("AIRFLOW_CONN_MAIL", smtp["AIRFLOW_CONN_SMTP_DEFAULT"])
    inbox = mailbox.Maildir(
        smtp["MAILDIR"], lambda file: email.message_from_binary_file(file, policy=email.policy.SMTP)
    )
    inbox.clear()
    return lambda: [message["Subject"] for message in inbox if message["To"] == "team@example.com"]


@pytest.fixture
def collector():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        yield udp


def received(collector):
    metrics = []
    with suppress(BlockingIOError):
        while True:
            metrics.append(collector.recv(999).decode().removeprefix("airflow."))
    return metrics


def test_a_late_task_that_fails_sends_its_mail_and_its_metrics_once(sim, smtp, subjects, collector, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", smtp["AIRFLOW_CONN_SMTP_DEFAULT"])
    sim.write("alarming.py", ALARMING)
    sim.start(statsd=f"127.0.0.1:{collector.getsockname()[1]}")
    sim.until(subjects)
    assert subjects() == ["[airflow] SLA miss on DAG=alarming"] and Path("missed").read_text() == "load\n"
    (run,) = sim.runs("alarming")
    assert run.state == "running" and run.notes == ["load missed its SLA of 0:00:02."]
    assert dag_table(sim.store).sla_misses.tolist() == [1]
    sim.stop()
    Path("go").touch()
    sim.start(statsd=f"127.0.0.1:{collector.getsockname()[1]}")
    sim.settle()
    assert sum("SLA" in subject for subject in subjects()) == 1 and len(subjects()) == 3
    metrics = received(collector)
    assert all(re.fullmatch(r"[\w.]+:-?[\d.]+\|(c|g|ms)", metric) for metric in metrics)
    for name, count in {"sla_missed": 1, "ti_failures": 2, "ti.finish.alarming.load.failed": 1}.items():
        assert metrics.count(f"{name}:1|c") == count
    names = {metric.partition(":")[0] for metric in metrics}
    assert names >= {"dagrun.schedule_delay.alarming", "dagrun.duration.failed.alarming", "dag.alarming.load.duration"}
    assert {"scheduler_heartbeat:1|c", "dag_processing.import_errors:0|g"} <= set(metrics)


def test_an_slas_mail_follows_the_schedulers_redirects(sim, subjects):
    sim.write("alarming.py", ALARMING)
    sim.start(connections={"smtp_default": "mail"})
    sim.until(lambda: subjects() or any("failed" in note for run in sim.runs("alarming") for note in run.notes))
    assert subjects() == ["[airflow] SLA miss on DAG=alarming"]


def test_a_run_that_is_cleared_later_misses_no_sla(sim):
    sim.write("alarming.py", ALARMING.replace("seconds=2", "hours=1").replace('email="team@example.com", ', ""))
    Path("go").touch()
    sim.start()
    sim.settle()
    controls.clear(sim.store, "tester", sim.runs("alarming")[0].key)
    sim.settle("2025-02-01")
    assert sim.store.states(sim.runs("alarming")[0].key)[0].try_number == 4 and not Path("missed").exists()


@pytest.fixture(params=["dask", "celery"])
def cluster(request, tmp_path, monkeypatch):
    """Gives the scheduler's executor, and the process that the tasks must descend from."""
    (folder := tmp_path / "cluster").mkdir()
    if request.param == "celery":
        with clusters.redis(folder) as url, clusters.celery_worker(folder, url, "--workers", "2") as worker:
            monkeypatch.setenv("FLOWNB_BROKER", url)
            monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
            yield "celery", worker.pid
        return
    with clusters.dask_cluster(folder) as client:
        keys = client.cluster.security
        for name, pem in {
            "CA_FILE": keys.tls_ca_file,
            "CLIENT__KEY": keys.tls_client_key,
            "CLIENT__CERT": keys.tls_client_cert,
        }.items():
            monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name}", pem)
        yield client.scheduler.address, next(iter(client.run(os.getpid).values()))


def test_scheduled_runs_go_to_the_cluster_and_can_be_cancelled_there(sim, cluster):
    executor, worker = cluster
    sim.write(
        "remote.py",
        """
        import psutil
        with DAG("remote", schedule="@daily", start_date=START, catchup=True, max_active_runs=1):
            @task
            def square(n):
                return n * n
            @task
            def total(squares, ds):
                print(sum(squares), os.getpid(), *(parent.pid for parent in psutil.Process().parents()))
                time.sleep(3600 if ds == "2025-01-02" else 0)
            total(square.expand(n=[1, 2, 3]))
        """,
    )
    sim.start(executor=executor)

    def printed():
        logs = (sim.store.log(record) for run in sim.runs("remote") for record in sim.store.tasks(run.key, ["total"]))
        return [list(map(int, log.splitlines()[0].split())) for log in logs if log]

    sim.now = sim.now.replace(day=2)
    sim.until(lambda: len(printed()) == 2)
    assert all(total == 14 and worker in ancestors for total, *ancestors in printed())
    controls.cancel(sim.store, "tester", "remote")
    sim.settle()
    assert sim.states("remote") == ["success", "failed"]
    clusters.until(lambda: clusters.is_gone(printed()[1][1]))

"""Redis and RabbitMQ are held to the same rules."""

import os
from urllib.parse import urlsplit

import pytest

from flownb import DAG, task
from flownb.executors.celery import Broker
from flownb.model.errors import FlownbError
from tests.executors import clusters
from tests.services import certificates


@pytest.fixture(params=["broker", "rabbitmq"])
def url(request):
    return request.getfixturevalue(request.param)


def test_megabytes_go_both_ways_and_no_table_shows_the_password(url):
    with DAG("big") as dag:
        task(len)(task(lambda: print(url) or "x" * 9_000_000, task_id="make")())
    run = dag.run(executor=url)
    assert run.output("len") == 9_000_000
    assert "***" in run.log("make") and urlsplit(url).password not in run.log("make") + repr(run.record)


def test_a_worker_runs_nothing_for_a_kernel_with_another_secret(url, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SECRET", "not the one that the worker has")
    with DAG("other") as dag:
        task(lambda: (tmp_path / "ran").touch(), task_id="touch")()
    assert "different secrets" in dag.run(executor=url).task_instances.error[0]
    assert not (tmp_path / "ran").exists()


def test_a_broker_must_have_a_password_that_works(url):
    password = urlsplit(url).password
    with pytest.raises(FlownbError, match="needs a password"):
        DAG("open").run(executor=url.replace(f":{password}", ""))
    with pytest.raises(FlownbError, match="can't be used") as refusal:
        DAG("wrong").run(executor=url.replace(password, "mistyped"))
    assert "mistyped" not in str(refusal.value)


def test_rabbitmqs_guest_is_refused(rabbitmq):
    with pytest.raises(FlownbError, match="add_user"):
        DAG("guest").run(executor=f"amqp://guest:guest@{rabbitmq.rpartition('@')[2]}")


@pytest.mark.parametrize("spelling", ["CERT_NONE", "none", "CERT_REQUIRED&ssl_ca_certs=certificate.pem"])
def test_a_redis_url_says_how_to_check_the_certificate_as_celerys_does(spelling, tmp_path):
    with (
        clusters.redis(tmp_path, tls=certificates.make(tmp_path)) as url,
        Broker.at(f"{url}?ssl_cert_reqs={spelling}").app.connection_for_write() as celerys,
    ):
        assert celerys.connect()


@pytest.mark.parametrize("server", [clusters.redis, pytest.param(clusters.rabbitmq, marks=pytest.mark.extended)])
def test_over_tls_the_certificate_is_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
    with DAG("private") as dag:
        task(os.getpid, task_id="pid")()
    with server(tmp_path, tls=(tls := certificates.make(tmp_path))) as url:
        with pytest.raises(FlownbError, match="certificate verify failed"):
            dag.run(executor=url)
        with pytest.raises(Exception, match="certificate verify failed"):
            Broker(url, b"").app.connection_for_write().connect()  # Celery's own connections.
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        with clusters.celery_worker(tmp_path, url, "--workers", "1"):
            assert dag.run(executor=url).state == "success"

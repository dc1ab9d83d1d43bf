"""Real Redis, Celery workers and Dask workers, on loopback and behind a secret. None starts in a test's folder."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from tests.services import programs, servers

SECRET = "a secret that only these tests know"


def until(condition, seconds=60, pause=0.02):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(pause)
    return found


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def redis(folder):
    """Yields its URL."""
    server, port = programs.find("redis-server", debian="redis-server", conda="redis-server"), servers._free_port()
    password = os.urandom(12).hex()
    command = [server, "--bind", servers.HOST, "--port", port, "--requirepass", password, "--save", ""]
    with servers._serving(command, folder, port, programs.library_path(server), ready="Ready to accept"):
        yield f"redis://:{password}@{servers.HOST}:{port}/0"


@contextmanager
def celery_worker(folder, url, *options, secret=SECRET):
    """Yields the process of a `flownb worker`, which leads a process group."""
    env = {"FLOWNB_BROKER": url, "FLOWNB_WORKER_SECRET": secret, "FLOWNB_HOME": str(folder / "unused")}
    with open(folder / "worker.log", "a") as log:
        command = [sys.executable, "-m", "flownb", "worker", *options]
        worker = subprocess.Popen(command, cwd=folder, env=os.environ | env, stdout=log, stderr=log, process_group=0)
    try:
        yield worker
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()


@contextmanager
def dask_cluster(folder):
    """Yields a client of one worker process, which its nanny starts again if it dies."""
    import dask
    from distributed import Client, LocalCluster

    pages = {"dashboard_address": f"{servers.HOST}:0", "dashboard": False}
    before = os.getcwd()
    os.chdir(folder)
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=4,
        host=servers.HOST,
        security=True,
        silence_logs=logging.CRITICAL,
        dashboard_address=None,
        scheduler_kwargs=pages,
        worker_dashboard_address=pages["dashboard_address"],
    )
    os.chdir(before)
    keys = cluster.security
    tls = {"ca-file": keys.tls_ca_file, "client.key": keys.tls_client_key, "client.cert": keys.tls_client_cert}
    with (
        cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}),
    ):
        yield client

"""Real brokers, Celery workers and Dask workers, by default on loopback, and behind a secret.

None starts in a test's folder.
"""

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
_PASSWORD = os.urandom(12).hex()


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
def redis(folder, host=servers.HOST, port=None, tls=()):
    """Yields its URL. It is killed at the end, and keeps nothing. `tls` is a certificate and its key."""
    server, port = programs.redis(), port or servers._free_port()
    command = [server, "--bind", host, "--port", 0 if tls else port, "--requirepass", _PASSWORD, "--save", ""]
    if tls:
        command += ["--tls-port", port, "--tls-cert-file", tls[0], "--tls-key-file", tls[1], "--tls-auth-clients", "no"]
    with servers._serving(
        command, folder, port, programs.library_path(server), "Ready to accept", host=host
    ) as process:
        yield f"redis{'s' * bool(tls)}://:{_PASSWORD}@{host}:{port}/0"
        process.kill()


@contextmanager
def rabbitmq(folder, host=servers.HOST, port=None, tls=()):
    """The same for RabbitMQ, which keeps its queues in `folder`."""
    server, port = programs.rabbitmq(), port or servers._free_port()
    erlang = server.parents[2] / "erlang"
    programs_of_erlang = next(erlang.glob("erts-*/bin"))
    # Debian's own script holds the path at which it would be installed.
    (folder / "erl").write_text(f'#!/bin/sh\nexec "{programs_of_erlang}/erlexec" "$@"\n')
    (folder / "erl").chmod(0o755)
    settings = {"default_user": "flow", "default_pass": _PASSWORD, "listeners.tcp.1": f"{host}:{port}"}
    if tls:
        settings |= {"listeners.ssl.1": settings.pop("listeners.tcp.1"), "listeners.tcp": "none"}
        settings |= {"ssl_options.certfile": tls[0], "ssl_options.keyfile": tls[1]}
    (folder / "rabbitmq.conf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    names_port = servers._free_port()
    env = programs.library_path(server) | {
        "ROOTDIR": erlang,
        "BINDIR": programs_of_erlang,
        "EMU": "beam",
        "PROGNAME": "erl",
        "HOME": folder,
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "ERL_EPMD_PORT": names_port,
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": servers._free_port(),
        "RABBITMQ_LOGS": "-",
        "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
        "RABBITMQ_MNESIA_BASE": folder / "data",
        "RABBITMQ_LOG_BASE": folder,
        "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
        "RABBITMQ_ALLOW_INPUT": "1",  # The script then becomes the server, so that a signal reaches it.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none -noinput -kernel inet_dist_use_interface {127,0,0,1}",
    }
    env = {name: str(value) for name, value in env.items()}
    with (
        servers._serving([programs_of_erlang / "epmd", "-address", servers.HOST], folder, names_port, env),
        servers._serving([server], folder, port, env, "Server startup complete", host=host) as process,
    ):
        yield f"amqp{'s' * bool(tls)}://flow:{_PASSWORD}@{host}:{port}//"
        process.kill()


def celery_worker(folder, url, *options, secret=SECRET):
    env = {"FLOWNB_BROKER": url, "FLOWNB_WORKER_SECRET": secret}
    return program(folder, "-m", "flownb", "worker", *options, env=env)


@contextmanager
def program(folder, *arguments, env=None):
    """Yields the process of a Python, which leads a process group. That is killed at the end."""
    env = os.environ | {"FLOWNB_HOME": str(folder / "unused")} | (env or {})
    with open(folder / "worker.log", "a") as log:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, process_group=0)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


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

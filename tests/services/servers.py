"""Each server is a context manager that takes a folder and yields the environment variables that lead to it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.services import certificates, programs

HERE = Path(__file__).parent
HOST = "127.0.0.1"
PASSWORD = "d3v/pass@word"
FOR_TUTORIALS = ("postgres", "s3", "redshift", "google", "smtp", "web")


@contextmanager
def running(*names):
    """Start the named servers, and yield all their variables with those that keep clients on this machine."""
    with tempfile.TemporaryDirectory() as folder, _offline(Path(folder)) as offline, started(*names) as variables:
        yield offline | variables


@contextmanager
def started(*names):
    """The same with only their own variables, for where the others are set already."""
    with ExitStack() as stack:
        folder, variables = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flownb-services-"))), {}
        for name in names:
            (folder / name).mkdir()
            with mock.patch.dict(os.environ, variables):  # A server may build on an earlier one.
                variables |= stack.enter_context(SERVERS[name](folder / name))
        yield variables


@contextmanager
def refusing_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


@contextmanager
def _offline(folder):
    """No real credentials, no metadata look-ups, and a dead proxy for any other host."""
    with refusing_port() as port:
        dead = f"{HOST}:{port}"
        yield {
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], f"http://{dead}"),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], f"{HOST},localhost"),
            **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
            **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"),
            **dict.fromkeys(["AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"], "true"),
            **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], dead),
            "AWS_ENDPOINT_URL": f"http://{dead}",
            "KUBECONFIG": str(folder / "no-kubeconfig"),
            "DOCKER_HOST": f"tcp://{dead}",
            "CLOUDSDK_CONFIG": str(folder / "gcloud"),
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "no-credentials.json"),
        }


@contextmanager
def postgres(folder):
    server = programs.postgres()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    if user:
        folder.parent.chmod(0o711)
        shutil.chown(folder, user)
        server = programs.outside_home(server, folder)
    env, data, port = programs.library_path(server), folder / "data", _free_port()
    (folder / "password").write_text(PASSWORD)
    setup = ["-D", data, "-U", "flow", "--pwfile", folder / "password", "-A", "scram-sha-256", "-E", "UTF8"]
    setup += ["--no-sync", "--no-locale"]
    subprocess.run([server.with_name("initdb"), *setup], cwd=folder, env=os.environ | env, user=user, check=True)
    command = [server, "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
    with _serving(command, folder, port, env, ready="ready to accept connections", user=user):
        yield _connection("warehouse", "postgres", port, login="flow", password=PASSWORD, schema="postgres")


@contextmanager
def mariadb(folder):
    server = programs.mariadb()
    port = _free_port()
    (folder / "data").mkdir()
    # With no system tables there are no accounts: any login is let in.
    (folder / "setup.sql").write_text("CREATE DATABASE shop;\n")
    options = {"datadir": folder / "data", "init-file": folder / "setup.sql", "socket": folder / "socket"}
    options |= {"bind-address": HOST, "port": port, "basedir": server.parents[1], "innodb-log-file-size": "8M"}
    command = [server, "--no-defaults", "--skip-grant-tables", *(f"--{key}={value}" for key, value in options.items())]
    root = ["--user=root"] if os.geteuid() == 0 else []
    with _serving([*command, *root], folder, port, programs.library_path(server), ready="ready for connections"):
        extra = {"client": "mysql-connector-python"}
        yield _connection("shop", "mysql", port, login="flow", password="", schema="shop", extra=extra)


@contextmanager
def s3(folder):
    port = _free_port()
    with _serving([programs.emulators_python(), "-m", "moto.server", "-H", HOST, "-p", port], folder, port):
        url = f"http://{HOST}:{port}"
        extra = {"endpoint_url": url, "region_name": "us-east-1"}
        fields = {"conn_type": "aws", "login": "dummy", "password": PASSWORD, "extra": extra}
        yield {"AIRFLOW_CONN_AWS_DEFAULT": json.dumps(fields), "AWS_ENDPOINT_URL": url}


@contextmanager
def google(folder):
    """Cloud Storage and BigQuery. They share a folder, so that load jobs can read gs:// addresses."""
    python, storage_port, query_port = programs.emulators_python(), _free_port(), _free_port()
    (folder / "buckets").mkdir()
    storage = [python.with_name("gcp-storage-emulator"), "start", "--host", HOST, "--port", storage_port]
    query = [python, HERE / "bigquery.py", "start", "--rest-port", query_port, "--grpc-port", 0]
    query_env = {"BQEMU_GCS_LOCAL_ROOT": str(folder / "buckets"), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
    with (
        _serving(storage, folder, storage_port, {"STORAGE_BASE": str(folder), "STORAGE_DIR": "buckets"}),
        _serving(query, folder, query_port, query_env),
    ):
        fields = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "project": "demo"}}
        yield {
            "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps(fields),
            "STORAGE_EMULATOR_HOST": f"http://{HOST}:{storage_port}",
            "BIGQUERY_EMULATOR_HOST": f"http://{HOST}:{query_port}",
        }


@contextmanager
def azure(folder):
    port, key = _free_port(), b64encode(b"a dummy account key").decode()
    options = ["--blobHost", HOST, "--blobPort", port, "--inMemoryPersistence", "--skipApiVersionCheck"]
    command = [*programs.azurite(), *options, "--disableTelemetry"]
    with _serving(command, folder, port, {"AZURITE_ACCOUNTS": f"flow:{key}"}):
        text = f"DefaultEndpointsProtocol=http;AccountName=flow;AccountKey={key};BlobEndpoint=http://{HOST}:{port}/flow"
        yield {"AIRFLOW_CONN_WASB_DEFAULT": json.dumps({"conn_type": "wasb", "extra": {"connection_string": text}})}


@contextmanager
def smtp(folder):
    """Mail is kept as a Maildir at $MAILDIR."""
    port, mail = _free_port(), folder / "mail"
    server = [programs.emulators_python(), "-m", "aiosmtpd", "--nosetuid", "--listen", f"{HOST}:{port}"]
    with _serving([*server, "--class", "aiosmtpd.handlers.Mailbox", mail], folder, port):
        extra = {"disable_ssl": True, "disable_tls": True, "from_email": "flownb@example.com"}
        yield {**_connection("smtp_default", "smtp", port, extra=extra), "MAILDIR": str(mail)}


@contextmanager
def web(folder):
    """What is posted is kept in the file $POSTS, a line of JSON each."""
    port = _free_port()
    (folder / "posts.jsonl").touch()
    with _serving([sys.executable, HERE / "web.py", port, folder], folder, port):
        api = _connection("shop_api", "http", port, login="flow", password=PASSWORD)
        yield {**api, "POSTS": str(folder / "posts.jsonl")}


@contextmanager
def spark(folder):
    """No server: `spark-submit` on PATH, in local mode."""
    submit, java = programs.spark_submit(), programs.java()
    (folder / "spark-submit").write_text(f'#!/bin/sh\nexec "{submit}" "$@"\n')
    shutil.copymode(submit, folder / "spark-submit")
    yield {
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[1]"}),
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "JAVA_HOME": str(java.resolve().parents[1]),
        "PYSPARK_PYTHON": str(submit.with_name("python")),
        "SPARK_LOCAL_IP": HOST,
    }


@contextmanager
def kubernetes(folder):
    """A stand-in. $PODS is its folder."""
    port, token = _free_port(), os.urandom(16).hex()
    cluster = {"server": f"https://{HOST}:{port}", "certificate-authority": str(certificates.make(folder)[0])}
    config = {
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "tester", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "tester", "namespace": "team"}}],
        "current-context": "local",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    with _standing_in("kubernetes", folder, port, token):
        yield {"KUBECONFIG": str(folder / "kubeconfig"), "FLOWNB_KUBERNETES_IMAGE": "pipelines:1", "PODS": str(folder)}


@contextmanager
def docker(folder):
    """A stand-in."""
    with _standing_in("docker", folder, port := _free_port()):
        yield {"DOCKER_HOST": f"tcp://{HOST}:{port}"}


@contextmanager
def webhdfs(folder):
    """A stand-in."""
    with _standing_in("webhdfs", folder, port := _free_port()):
        yield _connection("webhdfs_default", "webhdfs", port, login="flow")


@contextmanager
def redshift(folder):
    """A stand-in in front of `postgres` and `s3`, which must have been started. $STATEMENTS lists what it copied."""
    port, warehouse = _free_port(), json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"])
    behind = (warehouse.pop("port"), os.environ["AWS_ENDPOINT_URL"])
    with _standing_in("redshift", folder, port, *behind, python=programs.emulators_python()):
        fields = warehouse | {"conn_type": "redshift", "port": port, "extra": {"ssl": False}}
        yield {"AIRFLOW_CONN_REDSHIFT_DEFAULT": json.dumps(fields), "STATEMENTS": str(folder / "statements.jsonl")}


SERVERS = {
    server.__name__: server
    for server in (postgres, mariadb, s3, google, azure, smtp, web, spark, kubernetes, docker, webhdfs, redshift)
}


def _standing_in(name, folder, port, *more, python=sys.executable):
    command = [python, "-m", f"tests.services.stand_ins.{name}", port, folder, *more]
    return _serving(command, folder, port, {"PYTHONPATH": str(programs.PROJECT)})


def _connection(conn_id, conn_type, port, **fields):
    spelled = json.dumps({"conn_type": conn_type, "host": HOST, "port": port, **fields})
    return {f"AIRFLOW_CONN_{conn_id.upper()}": spelled}


def _free_port():
    with refusing_port() as port:
        return port


@contextmanager
def _serving(command, folder, port, env=None, ready="", user=None, host=HOST):
    """Run a server until the block ends. It is up once its port is open and its log says `ready`."""
    log = folder / f"{port}.log"
    with open(log, "w") as output:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=os.environ | (env or {}), stdout=output, stderr=output, user=user
        )
    try:
        deadline = time.monotonic() + 180
        while not (ready in log.read_text() and _is_open(port, host)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _is_open(port, host):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0

"""A real Airflow server on PostgreSQL, on this machine: `python -m tests.referee.server 3 DAGS_FOLDER`."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests import environments, referee
from tests.services import servers

LOGIN, PASSWORD = "admin", "the-test-servers-password"
PROGRAMS = {3: ["api-server", "scheduler", "dag-processor"], 2: ["webserver", "scheduler"]}
#: Each file is parsed once, and only what is triggered runs.
ON_DEMAND = {
    "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
    "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "86400",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "86400",
    "AIRFLOW__CORE__PARALLELISM": "12",
}
#: Tasks are forked from the scheduler, and would each spend seconds on these imports.
PRELOAD = {
    3: """airflow.sdk.execution_time.task_runner airflow.sdk.serde airflow.dag_processing.dagbag
        airflow.providers.standard.decorators.branch_python airflow.providers.standard.decorators.short_circuit
        airflow.providers.standard.operators.empty""",
    2: "airflow.cli.commands.task_command airflow.decorators",
}


class Server:
    """Steers a running Airflow through its REST API."""

    def __init__(self, version, url, dags, environment):
        self.version, self.url, self.dags, self.environment = version, url, dags, environment
        self._authorization = "Basic " + base64.b64encode(f"{LOGIN}:{PASSWORD}".encode()).decode()

    def variables(self):
        """For the environment of a flownb that is to pull from it."""
        login = {"conn_type": "http", "host": self.url, "login": LOGIN, "password": PASSWORD}
        return {"AIRFLOW_URL": self.url, "AIRFLOW_CONN_AIRFLOW": json.dumps(login)}

    def log_in(self):
        if self.version == 3:
            token = self._send("POST", "/auth/token", {"username": LOGIN, "password": PASSWORD})["access_token"]
            self._authorization = f"Bearer {token}"
        return self.call("GET", "/dags")

    def call(self, method, path, body=None):
        return self._send(method, f"/api/v{self.version - 1}{path}", body)

    def _send(self, method, path, body):
        headers = {"Authorization": self._authorization, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.loads(reply.read() or "null")

    def trigger(self, dag_id, run_id, logical_date, conf=None):
        """Start a run, once the server has read its DAG."""
        body = {"dag_run_id": run_id, "logical_date": logical_date, "conf": conf or {}}
        until(lambda: self.call("POST", f"/dags/{dag_id}/dagRuns", body), f"{dag_id} to be read")

    def wait(self, dag_id, run_id):
        """The state in which a run ends."""
        path = f"/dags/{dag_id}/dagRuns/{urllib.parse.quote(run_id)}"
        return until(lambda: {self.call("GET", path)["state"]} & {"success", "failed"}, f"{run_id} to end").pop()

    def outcomes(self, files, answers=None, *, run=True, logical_date=referee.DATE, conf=None):
        """Like `referee.on_airflow`. The files are copied to the DAGs folder, and each must have DAG ids of its own.

        Each outcome is written to the folder `answers` as it comes, and one that is there is not asked for again.
        """
        answers = Path(answers or self.environment["AIRFLOW_HOME"])
        slots = {file: answers / f"{Path(file).stem}.json" for file in files}
        asked = {str(shutil.copy(file, self.dags)): str(slot) for file, slot in slots.items() if not slot.exists()}
        request = {"files": asked, "run": run, "logical_date": logical_date, "conf": conf}
        referee.ask(environments.python(f"airflow{self.version}"), request, self.environment)
        return {file: json.loads(slot.read_text()) for file, slot in slots.items()}


def until(attempt, what, seconds=600):
    deadline, problem = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if found := attempt():
                return found
        except OSError as error:
            problem = error
        time.sleep(1)
    raise TimeoutError(f"Waited {seconds} s for {what}. {problem or ''}")


@contextmanager
def running(version, dags, triggerer=False, env=None):
    """Serve the DAG files of a folder until the block ends. `env` has more of Airflow's settings."""
    python = environments.python(f"airflow{version}")
    with ExitStack() as stack:
        offline = stack.enter_context(servers.running("postgres"))
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flownb-airflow-")))
        with servers.refusing_port() as port, servers.refusing_port() as log_port:
            url = f"http://{servers.HOST}:{port}"
        database = json.loads(offline.pop("AIRFLOW_CONN_WAREHOUSE"))
        variables = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        variables |= offline | _settings(home, dags, database, port, log_port) | (env or {})
        variables["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
        command = [python, "-m", "airflow"]
        _prepare(version, home, command, variables)
        for program in [*PROGRAMS[version], *["triggerer"] * triggerer]:
            options = ["--skip-serve-logs"] if program in ("scheduler", "triggerer") else []
            stack.enter_context(_started([*command, program, *options], home / f"{program}.log", variables))
        server = Server(version, url, Path(dags), variables)
        until(server.log_in, f"Airflow {version} to start")
        yield server


def _settings(home, dags, database, port, log_port):
    address = f"{database['login']}:{urllib.parse.quote(database['password'], '')}@{servers.HOST}:{database['port']}"
    listening = {"host": servers.HOST, "port": port, "base_url": f"http://{servers.HOST}:{port}", "workers": 1}
    sections = {
        "core": {
            "dags_folder": dags,
            "load_examples": False,
            "dags_are_paused_at_creation": False,
            "executor": "LocalExecutor",
            "parallelism": 2,
            "fernet_key": "",  # Airflow 2 can't encrypt with a current release of cryptography.
            "hostname_callable": "tests_hostname.loopback",
            "simple_auth_manager_users": f"{LOGIN}:admin",
            "simple_auth_manager_passwords_file": home / "passwords.json",
            "min_serialized_dag_update_interval": 0,
            "dagbag_import_timeout": 300,
            "dag_discovery_safe_mode": False,
        },
        "database": {"sql_alchemy_conn": f"postgresql+psycopg2://{address}/postgres"},
        "api": listening | {"auth_backends": "airflow.api.auth.backend.basic_auth", "secret_key": PASSWORD},
        "api_auth": {"jwt_secret": PASSWORD * 3},
        "webserver": {"web_server_host": servers.HOST, "web_server_port": port, "workers": 1},
        "logging": {"worker_log_server_port": log_port},
        "scheduler": {"min_file_process_interval": 5, "parsing_processes": 1, "dag_dir_list_interval": 5},
        "dag_processor": {"min_file_process_interval": 5, "parsing_processes": 1, "refresh_interval": 5},
        # A value that the database refuses would be sent again for minutes.
        "workers": {"execution_api_timeout": 120, "execution_api_retries": 2, "execution_api_retry_wait_max": 1},
    }
    named = {
        f"AIRFLOW__{section}__{name}".upper(): str(value)
        for section, options in sections.items()
        for name, value in options.items()
    }
    return named | {"AIRFLOW_HOME": str(home), "PYTHONPATH": str(home)}


def _prepare(version, home, command, variables):
    imports = "".join(f"    import {module}\n" for module in PRELOAD[version].split())
    (home / "tests_hostname.py").write_text(f"def loopback():\n{imports}    return {servers.HOST!r}\n")
    (home / "passwords.json").write_text(json.dumps({LOGIN: PASSWORD}))
    user = ["users", "create", "-u", LOGIN, "-p", PASSWORD, "-r", "Admin", "-f", "A", "-l", "B", "-e", "a@example.com"]
    for words in [["db", "migrate"], *([user] if version == 2 else [])]:
        done = subprocess.run([*command, *words], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def _started(command, log, variables):
    with open(log, "w") as output:
        process = psutil.Popen(command, env=variables, stdout=output, stderr=output, cwd=log.parent)
    try:
        yield
    except Exception as error:
        error.add_note(f"The end of {log.name}:\n{log.read_text()[-4000:]}")
        raise
    finally:
        # The database goes with them, so nothing is worth a slow, orderly stop.
        everything = [process, *process.children(recursive=True)]
        for each in everything:
            try:
                each.kill()
            except psutil.NoSuchProcess:
                continue
        psutil.wait_procs(everything, timeout=5)


if __name__ == "__main__":
    with running(int(sys.argv[1]), os.path.abspath(sys.argv[2]), triggerer=True) as started:
        input(f"Airflow is at {started.url}, for {LOGIN} with the password {PASSWORD}. Enter stops it.\n")

"""The Kubernetes executor, through the official client, against a stand-in whose pods have no network."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import pytest
import requests
from kubernetes.client import models as k8s

from flownb import DAG, BaseOperator, Variable, task
from flownb.model.errors import FlownbError
from tests.executors.clusters import until
from tests.services import servers


class Server:
    def __init__(self, folder):
        self.folder = folder
        config = json.loads((folder / "kubeconfig").read_text())
        self._url, self._token = config["clusters"][0]["cluster"]["server"], config["users"][0]["user"]["token"]
        (folder / "created.jsonl").write_text("")

    def ask(self, method, path="", namespace="team"):
        url, headers = (
            f"{self._url}/api/v1/namespaces/{namespace}/pods{path}",
            {"Authorization": f"Bearer {self._token}"},
        )
        reply = requests.request(method, url, headers=headers, verify=self.folder / "certificate.pem")
        reply.raise_for_status()
        return reply

    def pods(self):
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in self.ask("GET").json()["items"]}

    def created(self):
        return [json.loads(line) for line in (self.folder / "created.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def server(kubernetes):
    server = Server(Path(os.environ["PODS"]))
    yield server
    until(lambda: not server.pods())
    assert not (server.folder / "faults").exists() or not (server.folder / "faults").read_text()


def override(container=None, **spec):
    first = k8s.V1Container(name="base", **(container or {}))
    return {"pod_override": k8s.V1Pod(spec=k8s.V1PodSpec(containers=[first], **spec))}


def errors(run):
    return dict(run.task_instances.query("state == 'failed'")[["task_id", "error"]].values)


class Waits(BaseOperator):
    """Its first try waits for the file `go`."""

    def __init__(self, folder, **kwargs):
        super().__init__(task_id="waits", **kwargs)
        self.folder = folder

    def execute(self, context):
        print("waiting")
        while context["ti"].try_number == 1 and not (self.folder / "go").exists():
            time.sleep(0.05)
        return context["ti"].try_number

    def on_kill(self):
        (self.folder / "killed").touch()


def waiting(tmp_path, server, **settings):
    """A run whose task has started, as its streamed log shows, and the pod's name."""
    with DAG("waiting") as dag:
        Waits(folder=tmp_path, **settings)
    run = dag.run(executor="kubernetes", background=True)
    until(lambda: "waiting\n" in run.log("waits"))
    return run, server.created()[0]["metadata"]["name"]


def test_each_task_has_a_pod_and_no_pod_shows_a_secret(server, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", "open-sesame-42")
    with DAG("Über_dag") as dag:

        @task(task_id="_Read.the_token_" + "x" * 80)
        def read():
            import socket

            print("the token is", Variable.get("api_token"))
            return [len(Variable.get("api_token")), [name for _, name in socket.if_nameindex()], "x" * 5_000_000]

        task(lambda found: [*found[:2], len(found[2])], task_id="measure")(first := read())
    run = dag.run(executor="KubernetesExecutor")
    length, interfaces, size = run.output("measure")
    assert (length, size) == (14, 5_000_000) and "eth0" not in interfaces
    assert "the token is ***" in run.log(first.operator.task_id)
    pods = server.created()
    assert [(pod["metadata"]["namespace"], pod["spec"]["containers"][0]["image"]) for pod in pods] == [
        ("team", "pipelines:1")
    ] * 2
    logs = [(server.folder / pod["metadata"]["name"] / "base" / "log").read_text() for pod in pods]
    assert "sesame" not in json.dumps(pods) and logs == ["", ""]


def test_a_template_the_settings_and_an_override_are_laid_over_each_other(server, monkeypatch):
    monkeypatch.setenv("FLOWNB_KUBERNETES_NAMESPACE", "other")
    Path("pod.yaml").write_text(
        "metadata: {name: placeholder, labels: {team: data}}\n"
        "spec: {serviceAccountName: airflow, containers: [{name: base, image: old, env: [{name: A, value: a}]}]}"
    )
    config = override({"image": "gpu:2", "env": [k8s.V1EnvVar(name="B", value="b")]}, priority_class_name="high")
    with DAG("overridden") as dag:
        settings = {"task_id": "env", "executor_config": config | {"pod_template_file": "pod.yaml"}}
        task(lambda: os.environ["A"] + os.environ["B"], **settings)()
    assert dag.run(executor="kubernetes").output("env") == "ab"
    [pod] = server.created()
    assert (pod["metadata"]["namespace"], pod["metadata"]["labels"]["team"]) == ("other", "data")
    spec = pod["spec"]
    assert (spec["serviceAccountName"], spec["priorityClassName"]) == ("airflow", "high")
    assert [each["image"] for each in spec["containers"]] == ["gpu:2"]


def test_each_pod_that_cannot_run_fails_its_task_with_the_reason(server, monkeypatch):
    monkeypatch.setenv("FLOWNB_KUBERNETES_START_TIMEOUT", "4")
    Path("typo.yaml").write_text("spec: {servceAccountName: airflow}")
    forbidden = {"pod_override": k8s.V1Pod(metadata=k8s.V1ObjectMeta(namespace="no-create"))}
    cases = {
        "can't pull the image missing:1": override({"image": "missing:1"}),
        "is not scheduled: 0/1 nodes": override(node_selector={"gpu": "yes"}),
        "servceAccountName": {"pod_template_file": "typo.yaml"},
        "flownb needs to create": forbidden,
        "would show the value of DB_PASSWORD": override({"env": [k8s.V1EnvVar(name="DB_PASSWORD", value="hunter22")]}),
        "can't set command": override({"command": ["sleep"]}),
        "must be a V1Pod": {"pod_override": {"spec": {}}},
        "not 'KubernetesExecutor'": {"KubernetesExecutor": {"image": "old"}},
    }
    with DAG("stuck") as dag:
        for number, config in enumerate(cases.values()):
            task(lambda: 1, task_id=f"t{number}", executor_config=config)()
    found = errors(dag.run(executor="kubernetes"))
    assert [(text, found.get(f"t{n}")) for n, text in enumerate(cases) if text not in found.get(f"t{n}", "")] == []
    assert "hunter22" not in json.dumps(server.created())


def test_each_pod_that_starts_and_cannot_finish_fails_its_task_with_the_reason():
    limit = k8s.V1ResourceRequirements(limits={"memory": "400Mi"})
    no_exec = {"pod_override": k8s.V1Pod(metadata=k8s.V1ObjectMeta(namespace="no-exec"))}
    with DAG("ending") as dag:
        task(lambda: [b"x" * 10**9, time.sleep(600)], task_id="hog", executor_config=override({"resources": limit}))()
        task(lambda: 1, task_id="bare", executor_config=override({"image": "bare"}))()
        task(lambda: 1, task_id="no_exec", executor_config=no_exec)()
    found = errors(dag.run(executor="kubernetes"))
    assert "ran out of memory" in found["hog"]
    assert "No module named" in found["bare"] and "pip install" in found["bare"]
    assert "pods/exec" in found["no_exec"]


@pytest.mark.parametrize(
    ("method", "path", "reason"),
    [
        ("POST", "/eviction", "was evicted: Eviction API"),
        pytest.param("POST", "/pressure", "was evicted: The node was low on", marks=pytest.mark.extended),
        pytest.param("DELETE", "", "was deleted", marks=pytest.mark.extended),
    ],
)
def test_a_pod_that_is_taken_away_costs_one_try(method, path, reason, server, tmp_path):
    run, pod = waiting(tmp_path, server, retries=1)
    server.ask(method, f"/{pod}{path}")
    assert run.wait().output("waits") == 2
    assert f"The pod {pod} {reason}" in run.log("waits")
    assert (tmp_path / "killed").exists() or path == "/pressure"  # A node under pressure gives no time.


def test_a_task_outlives_its_watch_and_its_exec(server, tmp_path):
    run, pod = waiting(tmp_path, server)
    server.ask("POST", f"/{pod}/disconnect")
    (tmp_path / "go").touch()
    assert run.wait().output("waits") == 1


@pytest.mark.extended
def test_a_pod_waits_for_room_in_the_quota(server, monkeypatch):
    monkeypatch.setenv("FLOWNB_KUBERNETES_NAMESPACE", "small")
    with DAG("crowded") as dag:
        task(lambda n: n, task_id="same").expand(n=[1, 2])
    assert dag.run(executor="kubernetes").output("same") == [1, 2]
    assert len(server.created()) > 2


def test_stop_deletes_the_pod(server, tmp_path):
    run, _ = waiting(tmp_path, server)
    run.stop()
    until(lambda: not server.pods())
    assert run.wait().state == "interrupted" and (tmp_path / "killed").exists()


@pytest.mark.parametrize("ending", [pytest.param(signal.SIGINT, marks=pytest.mark.extended), signal.SIGKILL])
def test_a_kernel_that_ends_leaves_no_pod_running(ending, server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_TIMEOUT", "6")
    source = f"""
        from airflow.sdk import DAG
        from airflow.providers.standard.operators.bash import BashOperator
        with DAG("long"):
            BashOperator(task_id="long", bash_command="touch {tmp_path}/started; sleep 600")
    """
    Path("long.py").write_text(dedent(source))
    command = [sys.executable, "-m", "flownb", "run", "long.py", "--executor", "kubernetes"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as kernel:
        until(Path("started").exists)
        kernel.send_signal(ending)
    until(lambda: "Running" not in server.pods().values())
    for name in server.pods() if ending == signal.SIGKILL else ():
        server.ask("DELETE", f"/{name}")


def test_what_is_wrong_with_the_settings_is_said_before_any_run(server, monkeypatch, tmp_path):
    def refusal(config=None, **variables):
        (tmp_path / "config").write_text(config or "")
        with monkeypatch.context() as patch, pytest.raises(FlownbError) as found:
            for name, value in ({"KUBECONFIG": "config"} if config else variables).items():
                patch.setenv(name, value)
            DAG("unset").run(executor="kubernetes")
        return str(found.value)

    good = (server.folder / "kubeconfig").read_text()
    assert "FLOWNB_KUBERNETES_IMAGE" in refusal(FLOWNB_KUBERNETES_IMAGE="")
    assert "kubeconfig nowhere" in refusal(KUBECONFIG="nowhere")
    assert "production" in refusal(FLOWNB_KUBERNETES_CONTEXT="production")
    assert "number of seconds" in refusal(FLOWNB_KUBERNETES_START_TIMEOUT="soon")
    assert server._token not in refusal(good.replace('"token":', '"token": ]'))
    assert "Unauthorized" in refusal(good.replace(server._token, "expired"))
    with servers.refusing_port() as port:
        assert "refused" in refusal(good.replace(server._url, f"https://{servers.HOST}:{port}"))

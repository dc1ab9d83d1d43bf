"""`@task.docker` and `@task.kubernetes` through their providers, against stand-ins that run containers as processes."""

import json
import os

import pytest

from tests.providers import container_dags
from tests.providers.dags import run


@pytest.mark.usefixtures("docker", "kubernetes")
def test_functions_run_in_containers(monkeypatch):
    monkeypatch.setenv("ONLY_OUTSIDE", "yes")
    connection = {"conn_type": "kubernetes", "extra": {"kube_config_path": os.environ["KUBECONFIG"]}}
    monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", json.dumps(connection))
    done = run(container_dags.BODY)
    container_dags.check(done)
    assert not done.is_rehearsal

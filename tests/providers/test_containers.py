from pathlib import Path

import pytest

import flownb
from flownb import FlownbError
from tests.providers import container_dags
from tests.providers.dags import DAY, errors, load, run

MAPPED = """
@task.docker(image="python")
def double(n):
    return n * 2

double.expand(n=[1, 2])
"""


def test_a_local_run_is_a_rehearsal_that_ends_as_the_containers_would(monkeypatch):
    monkeypatch.setenv("ONLY_OUTSIDE", "yes")
    done = run(container_dags.BODY, local=container_dags.TASKS)
    container_dags.check(done)
    assert done.is_rehearsal
    assert "name 'RATE' is not defined" in errors(done.resume())["leaky"]


def test_mapped_functions_run_locally_in_a_worker():
    assert run(MAPPED, local="double", executor="subprocess").output("double") == [2, 4]


def test_without_its_provider_a_task_fails_with_the_ways_out():
    log = load(MAPPED).run(DAY).log("double", map_index=0)
    assert "pip install apache-airflow-providers-docker" in log and "local='double'" in log


@pytest.mark.parametrize(("name", "reason"), [("dokcer", "Did you mean"), ("numbers", "is neither")])
def test_local_takes_only_such_tasks(name, reason):
    with pytest.raises(FlownbError, match=reason):
        run(container_dags.BODY, local=name)


def test_their_arguments_are_not_judged_as_another_operators_in_an_export():
    flownb.export(load(container_dags.BODY, airflow=2), "exported.py", airflow=2)
    assert "env_vars" in Path("exported.py").read_text()

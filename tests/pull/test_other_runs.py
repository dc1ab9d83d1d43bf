"""What the tasks of a pulled run learn about other runs."""

from pathlib import Path

import pytest

import flownb
from tests.pull import revenue

YESTERDAY = "2025-01-02T00:00:00+00:00"


def with_extract_returning(expression):
    """The DAG, of which an earlier date has run here."""
    revenue.fix(path := Path("dags/revenue.py"))
    assert flownb.load(path)["revenue"].run("2025-01-01").state == "failed"  # It lacks the Variable.
    start = f"def extract(ds, params, **context):\n    return {expression}"
    path.write_text(path.read_text().replace("def extract(ds, params):", start))
    return flownb.load(path)["revenue"]


@pytest.mark.parametrize("version", [3, 2])
def test_the_last_success_is_the_servers(server, dag):
    dag = with_extract_returning("str(context['prev_data_interval_end_success'])")
    dag.pull(server.url)
    assert dag.test_task("extract").output == "None"
    dates = dict.fromkeys(["logical_date", "data_interval_end", "run_after"], YESTERDAY)
    server.earlier.append(server.run | dates | {"dag_run_id": "yesterday", "state": "success"})
    run = dag.pull(server.url)
    assert dag.test_task("extract").output == "2025-01-02 00:00:00+00:00"
    assert run.clear("extract").resume().output("extract") == "2025-01-02 00:00:00+00:00"


@pytest.mark.parametrize(
    "question",
    [
        "context['ti'].xcom_pull(task_ids='regions', include_prior_dates=True)",
        "context['ti'].xcom_pull(task_ids='regions', run_id='yesterday')",
        "context['ti'].get_previous_dagrun().run_id",
    ],
)
def test_the_runs_that_are_here_do_not_stand_in_for_the_servers(server, dag, question):
    dag = with_extract_returning(question)
    dag.pull(server.url)
    assert "only this run was pulled" in dag.test_task("extract").error

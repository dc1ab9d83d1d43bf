"""What a run says of JSONB. tests/compat/cases holds what a real server does to values."""

import pytest

from flownb import DAG, FlownbError, task
from tests.outcomes import echo

RANKING = {"germany": 90, "uk": 3}


def about_order(run):
    return [note for note in run.notes if "lose their order" in note]


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_reordering_is_noted_once_a_run(executor):
    with DAG("d") as dag:
        echo.override(task_id="first")(RANKING) >> echo.override(task_id="each").expand(value=[RANKING, RANKING])
    run = dag.run(executor=executor, fresh=executor != "kernel")
    assert list(run.output("first")) == ["uk", "germany"]
    assert ["the output of first" in note for note in about_order(run)] == [True]


@pytest.mark.parametrize(("value", "airflow"), [({"uk": 3, "germany": 90}, 3), (RANKING, 2)])
def test_an_order_that_is_kept_is_not_noted(value, airflow):
    with DAG("d", airflow=airflow, schedule=None) as dag:
        echo(value)
    run = dag.run(conf=value)
    assert (list(run.output("echo")), list(run.conf), about_order(run)) == (list(value), list(value), [])


def test_conf_reaches_a_task_as_the_database_gives_it_back():
    with DAG("d") as dag:
        task(lambda dag_run, params: repr([dag_run.conf, params["rows"]]), task_id="read")()
    run = dag.run(conf={"rows": [RANKING], "n": 1e16})
    rows = [{"uk": 3, "germany": 90}]
    assert run.output("read") == repr([{"n": 10**16, "rows": rows}, rows])
    assert len(about_order(run)) == 1
    for conf in ({"n": [1e30]}, {"a\0": 1}):
        with pytest.raises(FlownbError, match="conf has"):
            dag.run(conf=conf)

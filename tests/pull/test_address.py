import pytest

from flownb import FlownbError
from flownb.pull.address import parse

RUN = "scheduled__2027-01-04T00:00:00+00:00"
QUOTED = "scheduled__2027-01-04T00%3A00%3A00%2B00%3A00"


@pytest.mark.parametrize(
    ("rest", "run_id"),
    [
        (f"/dags/sales/runs/{RUN}", RUN),
        (f"/dags/sales/runs/{QUOTED}/tasks/convert/mapped/2?try_number=1", RUN),
        (f"/dags/sales/grid?dag_run_id={QUOTED}&task_id=convert&tab=logs", RUN),
        (f"/dags/sales/grid?tab=graph&dag_run_id={RUN}#top", RUN),
        (f"/api/v2/dags/sales/dagRuns/{QUOTED}", RUN),
        (f"/api/v1/dags/sales/dagRuns/{QUOTED}/taskInstances", RUN),
        ("/dags/sales", None),
        ("/dags/sales/runs?state=failed \n", None),
        ("/dags/sales/tasks/convert", None),
        ("/dags/sales/grid?dag_run_id=", None),
        ("/tree?dag_id=sales", None),
    ],
)
@pytest.mark.parametrize("base", ["https://airflow.example.com", "http://[::1]:8080/team/airflow"])
def test_an_address_gives_its_server_dag_and_run(base, rest, run_id):
    found = parse(base + rest)
    assert (found.base, found.dag_id, found.run_id) == (base, "sales", run_id)
    assert parse(found.of_run("a b/c+")).run_id == "a b/c+"


def test_airflow_2s_log_page_names_a_run_by_its_date():
    found = parse("https://example.com/log?dag_id=sales&task_id=t&execution_date=2027-01-04T00%3A00%3A00%2B00%3A00")
    assert found.logical_date == "2027-01-04T00:00:00+00:00"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("airflow.example.com/dags/sales", "no web address"),
        ("file:///dags/sales", "no web address"),
        ("https://example.com/home", "names no DAG"),
        ("https://example.com/dags", "names no DAG"),
        ("https://example.com:eighty/dags/sales", "bad host or port"),
        ("https://ada:opensesame@example.com/dags/sales", "has a login in it"),
    ],
)
def test_a_bad_address_is_refused_without_repeating_it(url, message):
    with pytest.raises(FlownbError, match=message) as raised:
        parse(url)
    assert "opensesame" not in str(raised.value)

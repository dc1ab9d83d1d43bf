from pathlib import Path

from flownb.secrets import connections
from flownb.secrets.connection_uri import parse
from tests.providers.dags import DAY, load

BODY = """
from airflow.sdk import BaseHook
from airflow.providers.standard.operators.bash import BashOperator

@task
def regions():
    open("ran", "w").close()
    BaseHook.get_connection("warehouse")

found = regions()
SQL(task_id="delete", conn_id="warehouse", sql="clear.sql", parameters={"key": "{{ conn.dev.password }}"})
BashOperator.partial(task_id="each").expand(bash_command=found)
BashOperator(task_id="typo", bash_command="echo {{ dss }}")
"""


def rehearsal(**options):
    connections.set_connections({"warehouse": parse("w", "postgres://a:hunter2@prod.example.com:5432/shop")}, True)
    connections.set_connections({"dev": parse("d", "postgres://a:opensesame@localhost/shop")}, False)
    Path("clear.sql").write_text("delete from sales\nwhere day = '{{ ds }}'")
    dag = load(BODY)
    shown = dag.run(logical_date=DAY, dry_run=True, **options)
    assert not Path("ran").exists() and dag.runs.empty
    return shown


def test_it_shows_sql_hosts_and_problems_and_runs_nothing():
    shown = rehearsal()
    rows = shown.set_index("task_id")
    assert rows.sql["delete"] == f"delete from sales\nwhere day = '{DAY}'"
    assert rows.hosts["delete"] == rows.hosts["regions"] == "warehouse at prod.example.com:5432/shop (protected)"
    assert rows.rendered["each"] == {"bash_command": "<item of regions>"}
    assert "Did you mean 'ds'" in rows.problem["typo"]
    assert f"where day = '{DAY}'" in repr(shown) and "opensesame" not in repr(shown)


def test_it_follows_redirects_and_mocks():
    shown = rehearsal(connections={"warehouse": "dev"}, mock={"regions": ["date", "uptime"]})
    assert shown.set_index("task_id").hosts["delete"] == "warehouse → dev at localhost/shop (development)"
    assert [row["bash_command"] for row in shown.query("task_id == 'each'").rendered] == ["date", "uptime"]


def test_it_calls_no_function_that_a_missing_provider_is_given():
    dag = load("""
        from airflow.providers.cncf.kubernetes.secret import Secret
        SQL(task_id="q", sql="select '{{ ds }}'", handler=lambda cursor: 1, secrets=["{{ ds }}", Secret("env")])
    """)
    (row,) = dag.run(logical_date=DAY, dry_run=True).as_json()
    assert row["sql"] == f"select '{DAY}'" and row["problem"].startswith("Unchecked.")

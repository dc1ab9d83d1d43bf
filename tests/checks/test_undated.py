from pathlib import Path

import pytest

import flownb

DAG_FILE = """\
from flownb import DAG, Asset, BaseOperator, BashOperator, get_current_context, task

def day():
    return get_current_context()["ds_nodash"]

class Own(BaseOperator):
    def execute(self, context):
        return context["data_interval_end"]

with DAG("d", {settings}):
    @task
    def parameter(ds): ...
    @task
    def keywords(**given): return given["ts"]
    @task
    def held():
        now = get_current_context()
        return now["logical_date"]
    @task
    def helped(): return day()
    @task
    def careful(ds=None, **context): return context.get("ts"), {{"ts": 1}}["ts"]

    parameter(), keywords(), held(), helped(), careful(), Own(task_id="own")
    parameter.override(task_id="supplied")(ds="today")
    BashOperator(task_id="text", bash_command="echo {{{{ ds }}}}")
    BashOperator(task_id="file", bash_command="day.sh")
    BashOperator(task_id="default", bash_command="echo {{{{ ds | default('none') }}}}")
"""
READERS = {f"task {name}" for name in ("parameter", "keywords", "held", "helped", "own", "text", "file")}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("schedule=None", READERS),
        ("schedule=[Asset('orders')]", READERS),
        ("schedule='@daily'", set()),
        ("schedule=None, airflow=2", set()),
    ],
)
def test_a_date_is_found_where_a_run_may_have_none(settings, expected):
    Path("day.sh").write_text("echo {{ ts_nodash }}")
    Path("dag.py").write_text(DAG_FILE.format(settings=settings))
    assert {each.where for each in flownb.load("dag.py")["d"].check() if each.rule == "no-date"} == expected

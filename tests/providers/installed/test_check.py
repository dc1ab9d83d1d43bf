"""`flownb check` asks the installed providers."""

import pytest

from flownb.exporter.check import check_paths
from tests.notebook_files import file

IMPORTS = """
from airflow import DAG
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
from airflow.providers.http.hooks import http
from airflow.providers.http.operators.http import HttpOperator
class Mine(HttpOperator):
    def __init__(self, own, **kwargs): super().__init__(**kwargs)
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('HttpOperator(task_id="t", endpoint="{{ run_id }}", data=Sql(task_id="s", sql="select 1").output)', ""),
        ('Mine(task_id="t", own=1); Mine.partial(task_id="m", own=1).expand(endpoint=["a"])', ""),
        ('HttpOperator(task_id="t", endpont="hunter2")', "has no argument 'endpont'. Did you mean 'endpoint'?"),
        ('Mine(task_id="t", own=1, endpont="a")', "has no argument 'endpont'"),
        ('HttpOperator.partial(task_id="t").expand(endpont=["a"])', "has no argument 'endpont'"),
        ('Sql(task_id="t")', "missing keyword argument 'sql'"),
        ('Sql(task_id="t", sql=["select 1", "gone.json"])', "'gone.json' ends like a template file"),
        ("from airflow.providers.http.operators.http import HtpOperator", "Did you mean 'HttpOperator'?"),
        ("from airflow.providers.http.hooks.htp import HttpHook", "has no module"),
    ],
)
def test_a_mistake_in_the_use_of_a_provider_is_found_at_its_line(line, message):
    found = check_paths(file("d.py", f"{IMPORTS}with DAG('d', schedule=None):\n    {line}"))
    assert [(each.line, message in each.problem) for each in found] == [(8, True)] * bool(message), found
    assert "hunter2" not in repr(found) and not found.unchecked

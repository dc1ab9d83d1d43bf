from pathlib import Path

import pytest

from flownb import DAG, BashOperator
from flownb.checks.templates import check_templates


@pytest.mark.parametrize(
    ("settings", "command", "rules"),
    [
        ({}, "echo {{ execution_date }}", ["template-name"]),
        ({}, "old.sh", ["template-name"]),
        ({}, "missing.sh", ["missing-template"]),
        ({}, "./run.sh ", []),
        ({}, "echo {{ dss }}", ["template-name"]),
        ({}, "docker ps --format {{.Names}}", ["template-name"]),
        ({}, "{% include 'gone.txt' %}", ["missing-template"]),
        (
            {},
            "{% from 'old.sh' import m as n %}{% for i in range(2) %}{{ n(loop, i, x | default(1)) }}{% endfor %}",
            [],
        ),
        ({}, "echo execution_date {{ params.execution_date }} {{ ds }}", []),
        ({"airflow": 2}, "echo {{ execution_date }}", []),
        ({"user_defined_macros": {"next_ds": 1}}, "echo {{ next_ds }}", []),
    ],
)
def test_a_template_that_would_fail_on_airflow_is_found(settings, command, rules):
    Path("old.sh").write_text("echo {{ next_ds }}")
    with DAG("d", template_searchpath=str(Path.cwd()), **settings) as dag:
        BashOperator(task_id="t", bash_command=command)
    assert [finding.rule for finding in check_templates(dag)] == rules

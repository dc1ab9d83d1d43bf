"""`mock.patch` with a path that starts with `airflow`, in code that flownb compiles."""

import textwrap
from pathlib import Path

import pytest

import flownb
from flownb.model.errors import FlownbError
from flownb.providers.proxies import patches

HEAD = """
from unittest import mock
from unittest.mock import patch as replace
from airflow.sdk import DAG, BaseHook, Variable, get_current_context, task
SDK = "airflow.sdk"
"""


def output(patch, expression):
    body = f"""
        with DAG("d") as dag:
            @task
            def t():
                with {patch}:
                    from airflow.providers.absent.hooks.absent import AbsentHook
                    return {expression}
            t()
    """
    Path("d.py").write_text(HEAD + textwrap.dedent(body))
    task = flownb.load("d.py")["d"].run().get_task_instance("t")
    if task.error:
        raise FlownbError(task.error)
    return task.output


@pytest.mark.parametrize(
    ("patch", "expression"),
    [
        ('mock.patch("airflow.models.Variable.get", return_value=1)', 'Variable.get("k")'),
        ('replace(f"{SDK}.Variable.get", return_value=1)', 'Variable.get("k")'),
        ('mock.patch.multiple(SDK + ".Variable", get=lambda key: 1)', 'Variable.get("k")'),
        ('mock.patch("airflow.hooks.base.BaseHook.get_connection", return_value=1)', 'BaseHook.get_connection("k")'),
        ('mock.patch("airflow.providers.absent.hooks.absent.AbsentHook.run", return_value=1)', "AbsentHook().run()"),
        ('mock.patch("airflow.providers.absent.hooks.absent.AbsentHook", return_value=1)', "AbsentHook()"),
    ],
)
def test_a_patch_by_name_reaches_what_the_code_imported(patch, expression):
    assert output(patch, expression) == 1
    assert patches.in_force() == []


def test_a_patch_of_airflows_task_instance_reaches_the_one_in_the_context_until_it_ends():
    pull = 'get_current_context()["ti"].xcom_pull(task_ids="t")'
    assert output('mock.patch("airflow.models.TaskInstance.xcom_pull", return_value=1)', pull) == 1
    assert output("mock.patch.dict({})", pull) is None


def test_a_patch_that_would_change_nothing_fails_by_name():
    with pytest.raises(FlownbError, match="SubprocessHook"):
        output('mock.patch("airflow.operators.bash.SubprocessHook")', "1")

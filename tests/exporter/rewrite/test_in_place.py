"""The edits that `upgrade` makes to one file, without the processes round them."""

import ast
import warnings
from datetime import timedelta
from pathlib import Path
from textwrap import dedent

import pytest

import flownb
from flownb.exporter.rewrite.base import InPlace
from flownb.exporter.rewrite.steps import rewrite_file
from flownb.model.dialect import DIALECTS
from flownb.model.releases import Target
from tests.notebook_files import file

HEADER = """\
import os
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
START = datetime(2025, 1, 1)
"""


def rewritten(text, load=False, shared=()):
    text = dedent(text).lstrip("\n")
    dags = list(flownb.load(file("old.py", text), airflow=2).values()) if load else []
    rewrite = rewrite_file(
        text, ast.parse(text), dags, Target.newest(3), InPlace(DIALECTS[2], shared, lambda name: (), {}, True, "UTC")
    )
    return rewrite.edits.result(), [each.text for each in rewrite.problems]


def upgraded(body):
    text, problems = rewritten(HEADER + dedent(body), load=True)
    assert problems == []
    with warnings.catch_warnings(action="ignore"):
        return flownb.load(file("new.py", text), airflow=3)["d"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "from airflow.operators.python import (\n    PythonOperator,  # One.\n    ShortCircuitOperator,\n)",
            "from airflow.providers.standard.operators.python import (\n    PythonOperator,  # One.\n"
            "    ShortCircuitOperator,\n)",
        ),
        (
            "from airflow.operators.python import (PythonOperator,  # One.\n get_current_context)  # Two.",
            "# One.\nfrom airflow.providers.standard.operators.python import PythonOperator\n"
            "from airflow.sdk import get_current_context  # Two.",
        ),
        (
            "from airflow.operators.dummy import DummyOperator\nDummyOperator(task_id='a')",
            "from airflow.providers.standard.operators.empty import EmptyOperator\nEmptyOperator(task_id='a')",
        ),
        (
            "from airflow.utils.dates import days_ago\nday = days_ago(2)",
            'import pendulum\nday = pendulum.today("UTC").subtract(days=2)',
        ),
        ("if True:\n    from airflow.utils.dates import days_ago\n", "if True:\n    pass\n"),
        (
            "from airflow.operators import bash\nbash.BashOperator(task_id='a')",
            "from airflow.providers.standard.operators.bash import BashOperator\nBashOperator(task_id='a')",
        ),
        ("Own(task_id='a', provide_context=True)", "Own(task_id='a')"),
        ("Own(provide_context=True, task_id='a')", "Own(task_id='a')"),
        ("Own(\n    task_id='a',\n    provide_context=True,\n)", "Own(\n    task_id='a',\n)"),
        ("Own(\n    task_id='a',\n    provide_context=True,  # Why.\n)", "Own(\n    task_id='a',\n    # Why.\n)"),
        ("Own(task_id='a', provide_context=True,\n    x=1)", "Own(task_id='a',\n    x=1)"),
        ("Own(task_id='a',\n    provide_context=True)", "Own(task_id='a',\n    )"),
        (
            "t = f'{conf} {{{{ execution_date.{execution_date} }}}}'",
            "t = f'{conf} {{{{ logical_date.{execution_date} }}}}'",
        ),
        (
            "def f(**kw):\n    return f'{kw[\"execution_date\"]} {{{{ execution_date }}}} $AIRFLOW_CTX_EXECUTION_DATE'",
            "def f(**kw):\n    return f'{kw[\"logical_date\"]} {{{{ logical_date }}}} $AIRFLOW_CTX_LOGICAL_DATE'",
        ),
        (
            "def f(context):\n    run = context['dag_run']\n    return run.execution_date",
            "def f(context):\n    run = context['dag_run']\n    return run.logical_date",
        ),
        ("t = '{% for a, next_ds in b %}{{ next_ds }}{% endfor %}'",) * 2,
        ("def f(**kwargs):\n    return kwargs['conf'], row['execution_date']",) * 2,
    ],
)
def test_only_what_must_change_does(before, after):
    assert rewritten(before) == (after, [])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("DockerOperator", "auto_remove=True, skip_exit_code=3", 'auto_remove="success", skip_on_exit_code=3'),
        ("KubernetesPodOperator", "is_delete_operator_pod=False", 'on_finish_action="keep_pod"'),
        (
            "KubernetesPodOperator",
            "resources={'limit_memory': '2G', 'request_ephemeral_storage': size}",
            """container_resources={"limits": {"memory": '2G'}, "requests": {"ephemeral-storage": size}}""",
        ),
    ],
)
def test_an_argument_that_a_provider_dropped_gets_its_successor(name, before, after):
    start = f"from airflow.providers.any.operators import {name}\n{name}"
    assert rewritten(f"{start}({before})") == (f"{start}({after})", [])


def test_what_a_provider_dropped_without_a_successor_is_reported():
    text = (
        "from airflow.providers.google.any import GCSToGCSOperator as Copy, AutoMLPredictOperator\nCopy(delegate_to=1)"
    )
    assert [each.partition(".")[0] for each in rewritten(text)[1]] == [
        "today's GCSToGCSOperator has no delegate_to",
        "today's provider has no AutoMLPredictOperator",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return '{next_ds}'.format(**context)", "has no next_ds in its context"),
        ("return values['next_ds']", "if values is a task's context"),
        ("return context['dag'].following_schedule(1)", "a DAG has no following_schedule"),
        ("return context['dag_run'].get_task_instances()", "no dag_run.get_task_instances"),
        ("try: Variable.get('k')\n    except KeyError: pass", "no KeyError in Airflow 3"),
    ],
)
def test_what_would_fail_only_when_a_task_runs_is_reported(body, message):
    (problem,) = rewritten(f"from airflow.models import Variable\ndef f(values, **context):\n    {body}")[1]
    assert message in problem


def test_a_name_that_other_files_import_stays():
    text, _ = rewritten("from airflow.operators.dummy import DummyOperator\n", shared={"DummyOperator"})
    assert text == "from airflow.providers.standard.operators.empty import EmptyOperator as DummyOperator\n"


@pytest.mark.parametrize("schedule", ["'@daily' if os.getenv('WHEN') else None", "os.getenv('WHEN')"])
def test_a_schedule_that_only_production_has_is_carried_too(schedule, monkeypatch):
    assert upgraded(f"dag = DAG('d', schedule_interval={schedule}, start_date=START)").schedule is None
    monkeypatch.setenv("WHEN", "@daily")
    dag = flownb.load("new.py", airflow=3)["d"]
    assert (type(dag.timetable).__name__, dag.catchup) == ("CronDataIntervalTimetable", True)


@pytest.mark.parametrize(
    "body",
    [
        "ARGS = {'schedule_interval': '@daily', 'concurrency': 3, 'start_date': START}\ndag = DAG('d', **ARGS)",
        "def make(**kwargs): return DAG('d', start_date=START, **kwargs)\n"
        "dag = make(schedule_interval='@daily', concurrency=3, orientation='TB')",
    ],
)
def test_arguments_in_a_dict_are_carried(body):
    dag = upgraded(body)
    assert (type(dag.timetable).__name__, dag.catchup, dag.max_active_tasks) == ("CronDataIntervalTimetable", True, 3)


PULLING = """
def push(ti, key):
    ti.xcom_push({}, 1)
with DAG('d', schedule=None):
    task(lambda ti: push(ti, 'k'), task_id='a')() >> task(lambda ti: ti.xcom_pull(key='k'), task_id='b')()
    {}
"""


def test_a_pull_without_task_ids_names_the_one_task_that_pushes():
    text = PULLING.replace(" >> ", "\n    ").format("'k'", "")
    assert "ti.xcom_pull(key='k', task_ids='a')" in rewritten(HEADER + text, load=True)[0]


@pytest.mark.parametrize(("key", "more"), [("key", ""), ("'k'", "task(push, task_id='c')(key='')")])
def test_a_pull_whose_source_is_in_doubt_is_reported(key, more):
    (problem,) = rewritten(HEADER + PULLING.format(key, more), load=True)[1]
    assert "Give it task_ids=" in problem


LATE = """
def late(dag, task_list, blocking_task_list, slas, blocking_tis):
    open("late.txt", "w").write({})
with DAG('d', schedule={!r}, start_date=START, sla_miss_callback=late, default_args={{'sla': timedelta(hours=2)}}):
    BashOperator(task_id='a', bash_command='ls') >> BashOperator(task_id='b', bash_command='ls'{})
"""


@pytest.mark.parametrize(
    ("schedule", "reference", "hours"), [("@daily", "DAGRUN_LOGICAL_DATE", 26), ("0 6 * * 1-5", "DAGRUN_QUEUED_AT", 2)]
)
def test_an_sla_of_the_whole_run_becomes_a_deadline_that_calls_the_same_callback(schedule, reference, hours):
    dag = upgraded(LATE.format("f'{dag.dag_id}: {task_list}'", schedule, ""))
    start, interval, callback = dag.deadline.args
    assert (start.__name__, interval) == (reference, timedelta(hours=hours))
    assert not dag.sla_miss_callback and not any(task.sla for task in dag.tasks)
    callback.args[0](context={"dag_run": {"dag_id": "d", "logical_date": "2025-03-10"}})
    assert Path("late.txt").read_text() == "d: d on 2025-03-10"


@pytest.mark.parametrize(
    ("written", "more", "reason"),
    [("slas[0].task_id", "", "its callback reads"), ("task_list", ", sla=timedelta(hours=3)", "the same SLA")],
)
def test_any_other_sla_is_reported_with_the_reason(written, more, reason):
    text, problems = rewritten(HEADER + LATE.format(written, "@daily", more), load=True)
    assert problems and all(reason in each for each in problems) and "sla_miss_callback=late" in text

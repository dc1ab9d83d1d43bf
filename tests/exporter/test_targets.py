"""An export is for named releases: each accepts its spelling, and what one lacks is refused by name."""

from pathlib import Path

import pytest

import flownb
from flownb.exporter import requirements, targets
from flownb.exporter.draft import draft
from flownb.exporter.errors import Refused
from flownb.model.releases import Target
from tests.notebook_files import file, notebook

pytestmark = pytest.mark.filterwarnings("ignore")
IMPORTS = """
from datetime import datetime, timedelta
from airflow.sdk import *
from airflow.sdk import timezone
from airflow.sdk.exceptions import AirflowSkipException
from airflow.providers.standard.operators.bash import BashOperator
START = datetime(2025, 1, 1)
"""


def source(body, arguments="schedule=None"):
    body = body.replace("BASH(", 'BashOperator(task_id="a", bash_command="ls", ')
    return file("source.py", f'{IMPORTS}with DAG("d", start_date=START, {arguments}):\n    {body}')


@pytest.mark.parametrize(
    ("airflow", "homes"),
    [
        (None, ["utils.trigger_rule", "exceptions", "timetables.trigger", "utils"]),
        ("3.1", ["sdk", "exceptions", "timetables.trigger", "sdk"]),
        ("3.4.1", ["sdk", "sdk.exceptions", "sdk", "sdk"]),
    ],
)
def test_the_spelling_is_the_newest_that_every_release_accepts(airflow, homes):
    body = "BASH(trigger_rule=TriggerRule.ALL_DONE, doc=AirflowSkipException.__name__ + str(timezone.utc))"
    text = draft(
        source(body, 'schedule=CronTriggerTimetable(expression="@daily", timezone="UTC")'), "d.py", airflow
    ).text
    imports = dict(line.split(" import ") for line in text.splitlines() if line.startswith("from airflow"))
    for name, home in zip(
        ["TriggerRule", "AirflowSkipException", "CronTriggerTimetable", "timezone"], homes, strict=True
    ):
        assert name in imports[f"from airflow.{home}"]
    assert ("expression=" in text) == (homes[2] == "sdk")


@pytest.mark.parametrize(
    ("body", "arguments", "version", "message", "first"),
    [
        ("BASH()", "schedule=timedelta(hours=5)", 2, "2.9 and 2.10 have no DeltaTriggerTimetable", "2.11"),
        ("BASH(outlets=[AssetAlias('x')])", "", 2, "2.9 has no (Asset|Dataset)Alias", "2.10"),
        ("task.run_if(bool)(task(lambda: 1, task_id='a'))()", "", 2, "2.9 has no task.run_if", "2.10"),
        ("BASH(doc='{{ outlet_events }}')", "", 2, "2.9 has no outlet_events in the context", "2.10"),
        ("TaskGroup('g', doc_md='x')", "", 3, "3.0 to 3.2 have no argument doc_md in TaskGroup", "3.3"),
        (
            "BASH(trigger_rule=TriggerRule.ALL_DONE_MIN_ONE_SUCCESS)",
            "",
            3,
            "3.0 has no TriggerRule.ALL_DONE_MIN",
            "3.1",
        ),
        ("BASH(retry_policy=ExceptionRetryPolicy([]))", "", 3, "3.0 to 3.2 have no ExceptionRetryPolicy", "3.3"),
    ],
)
def test_what_a_release_lacks_is_refused_by_name_with_the_first_that_has_it(body, arguments, version, message, first):
    path = source(body, arguments)
    with pytest.raises(Refused, match=rf"line [278]: .*Airflow {message}.*--airflow {first} "):
        draft(path, "d.py", version)
    assert draft(path, "d.py", first).text.startswith(f"# Exported for Airflow {first}, ")


def test_an_edge_through_an_empty_group_is_refused_where_airflow_would_drop_it():
    file(
        "grouped.py",
        "from flownb import DAG, EmptyOperator, TaskGroup\nwith DAG('d', schedule=None):\n"
        "    EmptyOperator(task_id='a') >> TaskGroup('none') >> EmptyOperator(task_id='b')\n",
    )
    with pytest.raises(Refused, match="no edge passes through the empty group none"):
        flownb.export("grouped.py", "for_2.py", airflow=2)
    assert flownb.export("grouped.py", "for_3.py", airflow=3).airflow == 3


def test_an_argument_that_only_loading_shows_is_refused():
    path = source("BASH(**dict.fromkeys(['retry_exponential_backoff'], 3))")
    with pytest.raises(Refused, match=r"3.0 and 3.1 have no factor in retry_exponential_backoff"):
        flownb.export(path, "d.py")
    file("requirements.txt", "apache-airflow>=3.2")
    report = flownb.export(path, "d.py")
    assert (report.airflow, report.releases) == (3, ("3.2", "3.3", "3.4"))
    assert "for Airflow 3.2-3.4." in repr(report)


def test_a_template_file_is_held_to_the_target_too():
    file("load.sh", "echo {{ macros.ds_format_locale(ds, '%Y-%m-%d', 'yyyy') }}")
    with pytest.raises(Refused, match=r"load.sh: Airflow 2.9 has no macros.ds_format_locale"):
        draft(source('BashOperator(task_id="a", bash_command="load.sh")'), "d.py", 2)


def test_a_computed_cron_schedule_needs_no_timetable_for_durations():
    assert "DeltaTriggerTimetable(" not in draft(source("BASH()", "schedule='@' + 'daily'"), "d.py", 2).text


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "3"),
        ({"requirements.txt": "apache-airflow[google]==3.1.5"}, "3.1"),
        ({"requirements.txt": "apache-airflow>=2.9,<3.2"}, "3.0-3.1"),
        ({"requirements.txt": "apache-airflow-task-sdk~=1.2.0"}, "3.2"),
        ({"requirements.txt": "apache-airflow>=3", "Dockerfile": "FROM apache/airflow:3.0.6"}, "3.0"),
        ({"requirements-dev.txt": "apache-airflow==3.3.0", "Dockerfile": "FROM apache/airflow:3.1.0"}, "3.1-3.3"),
        ({"Dockerfile": "FROM astrocrpublic.azurecr.io/runtime:3.1-4"}, "3.1"),
        ({"Dockerfile": "FROM quay.io/astronomer/astro-runtime:12.6.0"}, "2.10"),
        ({"pyproject.toml": "[tool.flownb]\nairflow = '2.10'", "requirements.txt": "apache-airflow<3"}, "2.10"),
        ({"pyproject.toml": "[tool.flownb]\nairflow = 3", "requirements.txt": "apache-airflow==3.2.1"}, "3.2"),
    ],
)
def test_the_projects_pin_narrows_the_target(files, expected):
    for name, text in files.items():
        file(name, text)
    assert targets.choose([flownb.DAG("d")], None, Path.cwd()) == (Target.named(expected), [])
    assert targets.choose([flownb.DAG("d")], 3, Path.cwd()).target == Target.named(3)


def test_a_release_that_the_dag_is_declared_for_narrows_the_target():
    assert str(draft(notebook("%dag d --airflow 3.1"), "d.py").loaded.target) == "3.1"


def test_a_pin_of_an_unknown_release_is_noted():
    file("requirements.txt", "apache-airflow==2.7.3")
    target, (note,) = targets.choose([flownb.DAG("d")], None, Path.cwd())
    assert str(target) == "2.9" and "does not know Airflow 2.7" in note


@pytest.mark.parametrize(
    ("version", "hint"), [("3.9", "Name one of 2.9"), (2.10, "in quotes"), ("2.9-3.1", "Name one")]
)
def test_an_unknown_release_is_refused(version, hint):
    with pytest.raises(flownb.FlownbError, match=hint):
        Target.named(version)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (2, ["Flask", "duckdb==1", "Jinja2", "numpy", "pandas<3", "pyarrow<26"]),
        ("3.2", ["Flask==3", "duckdb==1", "Jinja2", "numpy", "pandas<3", "pyarrow<26"]),
        ("3.3", ["Flask==3", "duckdb==1", "Jinja2", "numpy", "pandas>=3,<4", "pyarrow"]),
    ],
)
def test_requirements_leave_to_airflow_what_it_must_choose(version, expected, monkeypatch):
    monkeypatch.setattr(requirements.metadata, "requires", lambda name: [])
    needs = requirements.Needs(["Flask==3", "duckdb==1", "Jinja2==3.1.6", "numpy==2.4", "pandas==3.1", "pyarrow==27"])
    requirements.fit_packages(needs, Target.named(version))
    assert needs.packages == expected


def test_a_package_that_needs_numpy_2_is_not_pinned_for_older_releases(monkeypatch):
    monkeypatch.setattr(requirements.metadata, "requires", lambda name: ["numpy>=2", "pandas>=3; extra == 'x'"])
    needs = requirements.Needs(["scipy==1.18"])
    (note,) = requirements.fit_packages(needs, Target.named(2))
    assert needs.packages == ["scipy"] and "needs numpy>=2" in note

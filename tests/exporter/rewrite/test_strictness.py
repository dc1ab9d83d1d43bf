"""What flownb alone accepts is rewritten so that real Airflow loads it, or refused."""

from pathlib import Path

import pytest

import flownb
from flownb.exporter.check import check_paths
from flownb.exporter.errors import Refused
from tests import referee
from tests.notebook_files import file

pytestmark = pytest.mark.filterwarnings("ignore")
IMPORTS = """
from datetime import date, datetime
from airflow import DAG
from airflow.decorators import dag, task
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.weekday import BranchDayOfWeekOperator
from airflow.sensors.time_delta import TimeDeltaSensor
from airflow.timetables.trigger import CronTriggerTimetable as Cron
DAY = "2025-01-01"
"""


def source(text, name="source.py"):
    return file(name, IMPORTS + text.replace("BASH(", 'BashOperator(task_id="a", bash_command="ls", '))


CARRIED = [
    'with DAG("d", schedule="@daily", start_date="2025-01-01", end_date=date(2026, 1, 1)): BASH()',
    'with DAG("d", schedule=None): BASH(start_date="2025-01-01", skip_exit_code=3)',
    'with DAG("d", schedule="@daily", default_args={"start_date": DAY}): BASH()',
    'with DAG("d"): BASH()',
    'with DAG("d", schedule=Cron(cron="0 0 * * *", timezone="UTC"), start_date=datetime(2025, 1, 1)): BASH()',
    'with DAG("d", schedule=Cron(expression="0 0 * * *", timezone="UTC"), start_date=datetime(2025, 1, 1)): BASH()',
    'with DAG("d"): BranchDayOfWeekOperator(task_id="a", week_day="Monday", use_task_execution_day=True,'
    ' follow_task_ids_if_true="a", follow_task_ids_if_false="a")',
    "@dag\ndef d(): BASH()\nd()",
]


@pytest.mark.parametrize("target", [2, 3])
def test_real_airflow_loads_what_is_carried(target):
    exports = [Path(f"out_{number}.py") for number in range(len(CARRIED))]
    for text, out in zip(CARRIED, exports, strict=True):
        flownb.export(source(text, f"for_{out}"), out, airflow=target, written_for=2)
    found = referee.on_airflow(exports, target, run=False).values()
    assert [each["error"] or list(each["dags"]) for each in found] == [["d"]] * len(CARRIED)


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ('with DAG("d", schedule=None, start_date=DAY): BASH()', 3, "must be a datetime"),
        ('with DAG("d", schedule=None): BASH(end_date=DAY)', 2, "must be a datetime"),
        ('with DAG("d", schedule="@daily"): BASH()', 2, "needs a start_date"),
        ('with DAG("d", schedule=None, tags=("x",)): BASH()', 2, "tags must be a list"),
        ('with DAG("d", schedule=None, disable_bundle_versioning=True): BASH()', 2, "no argument disable_bundle"),
        ('with DAG("d", schedule=None): BASH(schedule_interval="@daily")', 2, "no argument 'schedule_interval'"),
        ('with DAG("d", schedule=None): BASH(retry_exponential_backoff=3)', 2, "True or False"),
        (
            'with DAG("d", schedule=None): BASH(render_template_as_native_obj=True)',
            2,
            "render_template_as_native_obj in a task",
        ),
        ('with DAG("d", schedule=None): task(lambda ds, x: x, task_id="a")(x=1)', 2, "x before ds"),
        ('with DAG("d", schedule=None) as d: BASH(doc=d.schedule_interval)', 3, "no schedule_interval"),
        ('with DAG("d", schedule=None): task(lambda: Variable.update("k", 1), task_id="a")()', 3, "Variable.update"),
        (
            'with DAG("d", schedule=None): TimeDeltaSensor(task_id="a", delta=1, deferrable=True)',
            2,
            "no argument deferrable",
        ),
        ('async def a(): pass\nwith DAG("d", schedule=None): task(a)()', 2, "no async tasks"),
        ('d = DAG("d", schedule=None)\nd >> BASH()', 3, "Give the task dag="),
    ],
)
def test_the_rest_is_refused(text, target, message):
    with pytest.raises(Refused, match=message):
        flownb.export(source(text), "out.py", airflow=target, written_for=2)


@pytest.mark.parametrize("text", ['with DAG("d", tags=["x" * 101]): BASH()', 'with DAG("d"): BASH(email=5)'])
def test_what_no_airflow_accepts_does_not_load(text):
    with pytest.raises(flownb.FlownbError, match=r"100 characters|an address"):
        flownb.load(source(text))


def test_check_names_each_line_of_a_file_that_airflow_would_not_load():
    path = source('with DAG("d", schedule=None, start_date=DAY):\n    BASH(skip_exit_code=3)')
    first, second = check_paths(str(path), airflow=3)
    last = len(Path(path).read_text().splitlines())
    assert str(first).startswith(f"source.py, line {last - 1}: Airflow would not load this: start_date must be")
    assert (second.rule, second.where) == ("refused", f"source.py, line {last}")

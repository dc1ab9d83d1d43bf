"""An export brings the plugin that a timetable or a trigger of its own needs on a server."""

from pathlib import Path

import pytest

import flownb
from flownb.exporter.errors import Refused
from tests import environments

TIMETABLE = """
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

# Monday is 0.
DAYS = [0, 3]

def is_due(day):
    return day.weekday() in DAYS

class Weekdays(Timetable):
    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after, run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        return DagRunInfo.exact(next(filter(is_due, (last.add(days=days) for days in range(1, 8)))))
"""
TRIGGER = """
from airflow.triggers.base import BaseTrigger, TriggerEvent

class Soon(BaseTrigger):
    def serialize(self):
        return "__main__.Soon", {}

    async def run(self):
        yield TriggerEvent("fired")
"""
DAG = """
from datetime import datetime
from airflow.sdk import DAG, BaseOperator

class Wait(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Soon(), method_name="done")

    def done(self, context, event):
        return event, DAYS

with DAG("d", schedule=Weekdays(), start_date=datetime(2025, 1, 1)):
    Wait(task_id="wait")
"""
MODULE = TIMETABLE + TRIGGER.replace("__main__", "calendars")
IMPORTING = "from calendars import DAYS, Soon, Weekdays" + DAG
REGISTERING = """
from airflow.plugins_manager import AirflowPlugin

class Calendars(AirflowPlugin):
    name = "calendars"
    timetables = [Weekdays]
"""


def rules(path):
    return [finding.rule for finding in flownb.load(path)["d"].check()]


def test_the_classes_move_into_a_plugin_with_what_they_need(write):
    source = write("source.py", TIMETABLE + TRIGGER + DAG)
    assert rules(source) == ["needs-plugin"] * 2
    done = flownb.export(source, "site/dags/d.py")
    plugin = Path("site/plugins/d_plugin.py").read_text()
    assert "# Monday is 0.\nDAYS = [0, 3]" in plugin and '"d_plugin.Soon"' in plugin and "class Wait" not in plugin
    assert "from d_plugin import DAYS, Soon, Weekdays" in done.text and "class Soon" not in done.text
    assert (done.findings, rules("site/dags/d.py")) == ([], [])
    assert "site/plugins/d_plugin.py" in done.notes[-1]
    assert flownb.load("site/dags/d.py")["d"].run("2025-03-13").output("wait") == ("fired", [0, 3])

    write("source.py", source.read_text().replace("[0, 3]", "[1]"))
    assert flownb.export(source, "site/dags/d.py", check=True).outdated == [Path("site/plugins/d_plugin.py")]


def test_a_class_of_a_module_stays_there_and_is_registered(write):
    write("calendars.py", TIMETABLE + TRIGGER)
    source = write("source.py", IMPORTING)
    with pytest.raises(Refused, match=r"can't import '__main__\.Soon'\. Write 'calendars\.Soon'"):
        flownb.export(source, "d.py")
    write("calendars.py", MODULE)
    assert rules(source) == ["needs-plugin"]
    flownb.export(source, "d.py", bundle="bundle")
    plugin = Path("bundle/plugins/d_plugin.py").read_text()
    assert plugin.index("sys.path.append") < plugin.index("from calendars import Weekdays")
    assert "timetables = (Weekdays,)" in plugin


def test_a_project_that_has_its_plugin_gets_no_other(write):
    write("plugins/calendars.py", MODULE + REGISTERING)
    source = write("dags/source.py", IMPORTING)
    assert rules(source) == []
    assert flownb.export(source, "dags/d.py").written == [Path("dags/d.py")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def is_due", "DAYS.append(4)\n\ndef is_due", "needs DAYS, which more than one plain statement makes"),
        (
            "    Wait(",
            "    class Late(Soon): ...\n    Wait(doc=Late.__name__, ",
            "import Late by its name",
        ),
        ("(Timetable):", "(Timetable):\n    def __init__(self, hour): ...\n", r"deserialize\(serialize\(\)\)"),
    ],
)
def test_what_cannot_move_or_be_made_again_is_refused(write, old, new, message):
    text = (TIMETABLE + TRIGGER + DAG).replace(old, new).replace("Weekdays()", f"Weekdays({'6' * ('hour' in new)})")
    with pytest.raises(Refused, match=message):
        flownb.export(write("source.py", text), "d.py")


@pytest.mark.parametrize(
    ("method", "error"), [("", "needs a `serialize` method"), ("def serialize(self): return 'Late', {}", "'text'")]
)
def test_a_trigger_has_only_what_it_serializes(write, method, error):
    late = f"class Late(BaseTrigger):\n    def __init__(self, text): ...\n    run = Soon.run\n    {method}\n"
    dag = flownb.load(write("source.py", TIMETABLE + TRIGGER + late + DAG.replace("Soon()", "Late('x')")))["d"]
    assert error in dag.run().log("wait")


@pytest.mark.slow
def test_real_airflow_serializes_the_dag_with_its_plugin(write):
    source = write("source.py", TIMETABLE + TRIGGER + DAG)
    assert flownb.export(source, "d.py", verify_with=environments.python("airflow3")).written

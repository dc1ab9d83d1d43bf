import os
from datetime import datetime, time, timedelta
from pathlib import Path

import pytest

from flownb import (
    DAG,
    BaseOperator,
    BaseTrigger,
    BashOperator,
    BashSensor,
    BranchDateTimeOperator,
    BranchDayOfWeekOperator,
    DateTimeSensor,
    DateTimeSensorAsync,
    EmptyOperator,
    FileSensor,
    LatestOnlyOperator,
    PokeReturnValue,
    PythonSensor,
    TimeDeltaSensor,
    TimeDeltaTrigger,
    TimeSensor,
    TriggerEvent,
    task,
)
from tests.outcomes import echo, named, states


def alone(operator, **arguments):
    with DAG("d") as dag:
        operator(task_id="t", **arguments)
    return dag.run("2025-03-10").get_task_instance("t")


@pytest.mark.parametrize(
    ("arguments", "state", "output"),
    [
        ({"bash_command": "echo a; echo {{ ds }} >&2"}, "success", "2025-03-10"),
        ({"bash_command": "echo a; exit 3"}, "failed", None),
        ({"bash_command": "exit 99"}, "skipped", None),
        ({"bash_command": "echo $A ${HOME-alone} $AIRFLOW_CTX_TASK_ID", "env": {"A": "1"}}, "success", "1 alone t"),
        (
            {"bash_command": "echo $A $HOME", "env": {"A": "1"}, "append_env": True},
            "success",
            f"1 {os.environ['HOME']}",
        ),
        ({"bash_command": "ls | wc -l", "output_processor": int}, "success", 0),
        ({"bash_command": "true\n" * 50_000 + "echo long"}, "success", "long"),
        ({"bash_command": "pwd", "cwd": "nowhere"}, "failed", None),
    ],
    ids=range(8),
)
def test_a_shell_command_gives_its_last_line(arguments, state, output):
    ti = alone(BashOperator, **arguments)
    assert (ti.state, ti.output) == (state, output)


def test_task_bash_renders_the_command_its_function_returns():
    with DAG("d") as dag:
        task.bash(lambda word: f"echo {word} {{{{ ds }}}}", task_id="t")(echo("day"))
    ti = dag.run("2025-03-10").get_task_instance("t")
    assert (ti.output, ti.rendered["bash_command"]) == ("day 2025-03-10", "echo day 2025-03-10")


def test_conditions_skip_a_task():
    with DAG("d") as dag:
        task.skip_if(lambda context: (True, "not today"))(named(echo, "a"))()
        task.run_if(lambda context: context["ds"] == "2025-03-10")(named(echo, "b"))()
    run = dag.run("2025-03-10")
    assert (states(run), run.log("a")) == ({"a": "skipped", "b": "success"}, "Skipped: not today\n")


@pytest.mark.parametrize("mode", ["poke", "reschedule"])
def test_a_sensor_waits_for_a_task_beside_it_in_one_try(mode):
    def landed():
        return PokeReturnValue(os.path.exists("flag"), "seen")

    with DAG("d") as dag:
        task.sensor(landed, poke_interval=0.01, mode=mode, timeout=120)()
        echo() >> task(lambda: Path("flag").touch(), task_id="write")()
    ti = dag.run().get_task_instance("landed")
    assert (ti.output, ti.try_number) == ("seen", 1)


@pytest.mark.parametrize(
    ("arguments", "state", "tries"),
    [
        ({"python_callable": lambda: False}, "failed", 1),
        ({"python_callable": lambda: False, "mode": "reschedule", "soft_fail": True}, "skipped", 1),
        ({"python_callable": lambda: 1 / 0}, "failed", 2),
        ({"python_callable": lambda: 1 / 0, "silent_fail": True}, "failed", 1),
        ({"python_callable": lambda: 1 / 0, "never_fail": True}, "skipped", 1),
    ],
)
def test_how_a_sensor_gives_up(arguments, state, tries):
    ti = alone(PythonSensor, timeout=0.02, poke_interval=0.01, retries=1, **arguments)
    assert (ti.state, ti.try_number) == (state, tries)


@pytest.mark.parametrize(
    ("sensor", "arguments", "state"),
    [
        (BashSensor, {"bash_command": "test {{ ds }} = 2025-03-10"}, "success"),
        (BashSensor, {"bash_command": "false"}, "skipped"),
        (FileSensor, {"filepath": "*.csv"}, "success"),
        (FileSensor, {"filepath": "*.json", "deferrable": True}, "skipped"),
        (DateTimeSensor, {"target_time": "{{ ds }}T12:00"}, "success"),
        (DateTimeSensor, {"target_time": datetime(2999, 1, 1)}, "skipped"),
        (DateTimeSensorAsync, {"target_time": "{{ ts }}"}, "success"),
        (TimeSensor, {"target_time": time(0), "deferrable": True}, "success"),
        (TimeDeltaSensor, {"delta": timedelta(days=1)}, "success"),
        (TimeDeltaSensor, {"delta": timedelta(days=99_999), "deferrable": True}, "skipped"),
    ],
)
def test_the_standard_sensors(sensor, arguments, state, monkeypatch, tmp_path):
    Path("rows.csv").touch()
    monkeypatch.setenv("AIRFLOW_CONN_FS_DEFAULT", f'{{"conn_type": "fs", "extra": {{"path": "{tmp_path}"}}}}')
    assert alone(sensor, timeout=0, soft_fail=True, **arguments).state == state


class Answer(BaseTrigger):
    def serialize(self):
        return f"{__name__}.{type(self).__name__}", {}

    async def run(self):
        yield TriggerEvent(42)


class Broken(Answer):
    async def run(self):
        yield 1 / 0


class Waits(BaseOperator):
    def __init__(self, trigger, timeout=None, **kwargs):
        super().__init__(**kwargs)
        self.trigger, self.timeout = trigger, timeout

    def execute(self, context):
        context["ti"].xcom_push("before", 1)
        self.defer(trigger=self.trigger, method_name="go_on", kwargs={"extra": 1}, timeout=self.timeout)

    def go_on(self, context, event, extra):
        return event + extra


def test_a_deferred_task_goes_on_with_the_event():
    ti = alone(Waits, trigger=Answer())
    assert (ti.try_number, ti.xcoms) == (1, {"before": 1, "return_value": 43})


def test_a_trigger_that_fails_or_is_late_fails_its_task():
    assert "ZeroDivisionError" in alone(Waits, trigger=Broken()).log
    assert "did not fire" in alone(Waits, trigger=TimeDeltaTrigger(timedelta(1)), timeout=0.01).error


def test_latest_only_skips_an_old_scheduled_run():
    with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
        LatestOnlyOperator(task_id="latest") >> echo()
    runs = [dag.run(), dag.run("2025-03-10"), dag.run("2025-03-10", manual=True)]
    assert [states(run)["echo"] for run in runs] == ["success", "skipped", "success"]


@pytest.mark.parametrize(
    ("branch", "arguments", "followed"),
    [
        (BranchDayOfWeekOperator, {"week_day": {"monday", "Friday"}}, "yes"),
        (BranchDayOfWeekOperator, {"week_day": "Sunday"}, "no"),
        (BranchDateTimeOperator, {"target_lower": datetime(2025, 3, 1), "target_upper": None}, "yes"),
        (BranchDateTimeOperator, {"target_lower": time(9), "target_upper": time(17)}, "no"),
    ],
)
def test_calendar_branches(branch, arguments, followed):
    with DAG("d") as dag:
        ways = {"follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no"}
        branch(task_id="b", use_task_logical_date=True, **ways, **arguments) >> [
            named(echo, n)() for n in ("yes", "no")
        ]
    assert {name for name, state in states(dag.run("2025-03-10")).items() if state == "success"} == {"b", followed}


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_shell_command_follows_the_runs_redirects(monkeypatch, executor):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://production")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "postgres://me:opensesame@laptop")
    with DAG("d") as dag:
        BashOperator(task_id="show", bash_command='echo "$AIRFLOW_CONN_SHOP"; echo done')
    log = dag.run(connections={"shop": "dev"}, executor=executor).log("show")
    assert '"host": "laptop"' in log and "production" not in log and "opensesame" not in log


def test_the_code_of_an_empty_operator_runs_only_where_a_scheduler_would_start_it():
    class Loud(EmptyOperator):
        def execute(self, context):
            return "ran"

    passed_over = alone(Loud)
    assert (passed_over.state, passed_over.output, "never starts" in passed_over.notes[0]) == ("success", None, True)
    assert alone(Loud, on_success_callback=print).output == "ran"

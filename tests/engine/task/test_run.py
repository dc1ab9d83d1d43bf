import asyncio
import logging
import os
import sys
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from flownb import (
    DAG,
    AirflowFailException,
    BaseOperator,
    BashOperator,
    Param,
    PythonOperator,
    Variable,
    get_current_context,
    literal,
    task,
)
from flownb.engine.scheduling import retries
from tests.outcomes import echo, fail, named, states


def alone(function, *args, **settings):
    with DAG("d") as dag:
        task(function, task_id="t", **settings)(*args)
    return dag.run("2025-03-10").get_task_instance("t")


def test_a_function_gets_the_context_it_names():
    ti = alone(lambda ds, logical_date, **rest: [ds, logical_date.add(days=1).day, rest["ti"].try_number])
    assert ti.output == ["2025-03-10", 11, 1]
    assert alone(lambda: get_current_context()["task"].task_id).output == "t"


def test_the_task_environment_is_set_only_while_it_runs():
    assert alone(lambda: os.environ["AIRFLOW_CTX_TASK_ID"]).output == "t"
    assert "AIRFLOW_CTX_TASK_ID" not in os.environ


def test_the_log_has_prints_and_records_and_shows_them_live(capsys):
    def talk():
        print("to", "stdout")
        print("to stderr", file=sys.stderr)
        logging.getLogger("mine").info("%d rows", 3)
        helper = threading.Thread(target=print, args=["from a thread"])
        helper.start(), helper.join()

    assert alone(talk).log == "to stdout\nto stderr\nINFO - 3 rows\nfrom a thread\n"
    assert "to stdout" in capsys.readouterr().out


def test_a_traceback_shows_the_users_frames_alone():
    def divide():
        return 1 / 0

    ti = alone(divide)
    assert ti.error == "ZeroDivisionError: division by zero"
    assert ti.log.count("File ") == 1
    assert "return 1 / 0" in ti.log


def test_a_secret_is_masked_in_the_log_the_error_and_the_rendered_text(monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_TOKEN", "hunter2-attempt")
    with DAG("d") as dag:
        BashOperator(task_id="t", bash_command="echo {{ var.value.api_token }}; false")
    ti = dag.run().get_task_instance("t")
    assert ti.rendered["bash_command"] == "echo ***; false"
    assert "hunter2" not in ti.log + ti.error


def test_retries_do_not_wait_and_start_with_no_xcoms():
    def flaky(ti):
        ti.xcom_push(f"try{ti.try_number}", True)
        assert ti.try_number == 3

    ti = alone(flaky, retries=5, retry_delay=timedelta(hours=1))
    assert (ti.state, ti.try_number, ti.xcoms, ti.error) == ("success", 3, {"try3": True}, None)
    assert ti.log.count("AssertionError") >= 2
    assert "retried at once" in ti.run.notes[0]


@pytest.mark.parametrize(("error", "tries"), [(ValueError(), 2), (SystemExit(0), 2), (AirflowFailException(), 1)])
def test_which_errors_use_retries(error, tries):
    def throw():
        raise error

    ti = alone(throw, retries=1)
    assert (ti.state, ti.try_number) == ("failed", tries)


def test_a_task_waiting_to_retry_holds_up_no_other():
    order = []
    with DAG("d") as dag:
        task(lambda ti: order.append("flaky") or 1 / (ti.try_number - 1), task_id="flaky", retries=1, retry_delay=1)()
        echo() >> task(lambda: order.append("other"), task_id="other")()
    assert dag.test().state == "success"
    assert order == ["flaky", "other", "flaky"]


def test_backoff_doubles_up_to_its_cap():
    with DAG("d"):
        slow = fail.override(retry_delay=10, retry_exponential_backoff=True, max_retry_delay=100)().operator
    assert 40 <= retries.delay(slow, 3) < 80
    assert retries.delay(slow, 500) == 100


@pytest.mark.parametrize("background", [False, True])
def test_a_timeout_ends_a_sleeping_task_and_its_child(background):
    with DAG("d", default_args={"execution_timeout": timedelta(seconds=0.2)}) as dag:
        task(lambda: time.sleep(600), task_id="python")()
        BashOperator(task_id="shell", bash_command="sleep 600")
    errors = dag.run(background=background).wait().task_instances.error
    assert all(error.startswith("AirflowTaskTimeout") for error in errors)


def test_dagrun_timeout_fails_the_run_and_skips_its_tasks():
    with DAG("d", dagrun_timeout=timedelta(seconds=0.2)) as dag:
        task(lambda: time.sleep(600), task_id="slow")() >> echo()
    run = dag.run()
    assert (run.state, states(run)) == ("failed", {"slow": "skipped", "echo": "skipped"})


def test_callbacks_are_listed_unless_asked_for():
    called = []

    def page(context):
        called.append((context["ti"].task_id, str(context.get("exception") or context["reason"])))

    with DAG("d", on_failure_callback=page) as dag:
        fail.override(retries=1, on_retry_callback=page, on_failure_callback=[lambda context: 1 / 0, page])()
    assert sum("page" in note for note in dag.run().notes) == 3
    assert called == []
    dag.run(callbacks=True)
    assert called == [("fail", "on purpose"), ("fail", "on purpose"), ("fail", "task_failure")]


def test_an_async_task_runs_inside_a_running_loop():
    async def fetch(ds):
        await asyncio.sleep(0)
        print("fetched")
        return ds

    async def kernel():
        return alone(fetch)

    ti = asyncio.run(kernel())
    assert (ti.output, ti.log) == ("2025-03-10", "fetched\n")


def test_no_task_can_change_what_another_stored():
    def spoil(given):
        given["rows"].append(2)
        given["frame"].loc[0, "a"] = 9

    with DAG("d") as dag:
        made = task(lambda: {"rows": [1], "frame": pd.DataFrame({"a": [1]})}, task_id="made")()
        task(spoil)(made) >> echo(made)
    after = dag.run().output("echo")
    assert (after["rows"], after["frame"].a.tolist()) == ([1], [1])


def test_a_dict_annotation_pushes_each_entry():
    def split() -> dict[str, int]:
        return {"a": 1}

    with DAG("d") as dag:
        echo(task(split)()["a"])
        named(echo, "plain")(named(echo, "whole")({"a": 1})["a"])
    run = dag.run()
    assert run.output("echo") == 1
    assert "multiple_outputs=True" in run.get_task_instance("plain").error


@pytest.mark.parametrize(("airflow", "pulled"), [(3, [1, [1, None], None, 5]), (2, [1, [1], "none", [5]])])
def test_pulls_have_the_shape_of_their_dialect(airflow, pulled):
    def pull(ti):
        one, missing = ti.xcom_pull("echo"), ti.xcom_pull("ecko", default="none")
        return [one, ti.xcom_pull(["echo", "pull"]), missing, ti.xcom_pull("mapped")]

    with DAG("d", airflow=airflow, schedule=None) as dag:
        [echo(1), named(echo, "mapped").expand(value=[5])] >> task(pull)()
    run = dag.run()
    assert run.output("pull") == pulled
    assert "Did you mean 'echo'" in run.notes[0]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ macros.ds_add(ds, 1) }} {{ logical_date | ts_nodash }}", "2025-03-11 20250310T000000"),
        ("{{ params.n + 1 }} {{ dag_run.conf }}", "6 {'n': 5}"),
        ("{{ var.json.limits.rows }} {{ var.value.get('absent', 'x') }}", "7 x"),
        ("{{ team | shout }}", "DATA"),
        ({"rows": [("{{ ds }}",)]}, {"rows": [("2025-03-10",)]}),
        (literal("{{ ds }}"), "{{ ds }}"),
        ("one\r\ntwo\n", "one\ntwo"),
    ],
)
def test_templates_render(template, text):
    Variable.set("limits", {"rows": 7}, serialize_json=True)
    extras = {"user_defined_macros": {"team": "data"}, "user_defined_filters": {"shout": str.upper}}
    with DAG("d", params={"n": Param(1, type="integer")}, **extras) as dag:
        echo(template)
    assert dag.run("2025-03-10", {"n": 5}).output("echo") == text


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ execution_date }}", "Airflow 3 dropped it"),
        ("{{ dss }}", "Did you mean 'ds'"),
        ("{{ ds.__class__ }}", "unsafe"),
    ],
)
def test_a_bad_template_fails_its_task(template, message):
    assert message in alone(lambda text: text, template).error


def test_native_rendering_gives_objects():
    with DAG("d", render_template_as_native_obj=True) as dag:
        echo(["{{ [1, 2] }}", "3"])
    assert dag.run().output("echo") == [[1, 2], 3]


def test_a_template_file_is_read_again_for_each_run():
    Path("sql").mkdir()
    with DAG("d", template_searchpath="sql") as dag:
        PythonOperator(task_id="t", python_callable=lambda q: q, op_args=["q.sql"], templates_exts=[".sql"])
    assert "template_searchpath" in dag.run().get_task_instance("t").error
    for word in ("select", "delete"):
        Path("sql/q.sql").write_text(word + " '{{ ds }}'")
        assert dag.run("2025-03-10").output("t") == f"{word} '2025-03-10'"


def test_a_try_leaves_the_dags_operator_as_it_was():
    class Query:
        template_fields = ("text",)
        text = "{{ ds }}"

    class Counter(BaseOperator):
        template_fields = ("query",)

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.query, self.seen = Query(), []

        def execute(self, context):
            self.seen.append(self.query.text)
            return self.seen

    with DAG("d") as dag:
        Counter(task_id="t")
    assert [dag.run(day).output("t") for day in ("2025-03-10", "2025-03-11")] == [["2025-03-10"], ["2025-03-11"]]


def test_airflow_2_has_its_retired_keys():
    with DAG("d", schedule_interval="@daily", start_date=datetime(2025, 1, 1)) as dag:
        echo("{{ prev_ds }} {{ execution_date.day }} {{ next_ds }} {{ data_interval_end | ds }}")
    assert dag.run("2025-03-10").output("echo") == "2025-03-09 10 2025-03-11 2025-03-11"


def test_a_frame_among_multiple_outputs_is_written_once(home):
    ti = alone(lambda: {"rows": pd.DataFrame({"a": [1]})}, multiple_outputs=True)
    assert ti.output["rows"].equals(ti.xcom("rows"))
    assert len(list(home.glob("files/*"))) == 1


@pytest.mark.parametrize(("airflow", "output"), [(2, "fallback"), (3, None)])
def test_only_airflow_2_raises_a_key_error_for_a_missing_variable(airflow, output):
    def read():
        try:
            return Variable.get("absent")
        except KeyError:
            return "fallback"

    with DAG("d", airflow=airflow, schedule=None) as dag:
        task(read)()
    assert dag.run().get_task_instance("read").output == output


def test_airflow_3_gives_other_tasks_states_through_ti_alone():
    with DAG("d") as dag:
        look = task(lambda ti: ti.get_task_states("d", task_ids=["echo"], run_ids=[ti.run_id]), task_id="look")
        echo.expand(value=[1]) >> [look(), task(lambda dag_run: dag_run.get_task_instances(), task_id="old")()]
    run = dag.run()
    assert run.output("look") == {run.run_id: {"echo_0": "success"}}
    assert "get_task_states" in run.get_task_instance("old").error


def test_the_previous_instance_is_that_of_the_latest_run_of_an_earlier_date():
    def look(ti, dag_run):
        assert not dag_run.conf.get("fail")
        return [found and found.logical_date.day for found in (ti.get_previous_ti(), ti.get_previous_ti("success"))]

    with DAG("d", schedule="@daily") as dag:
        task(look)()
    for day, conf in [("08", {}), ("09", {}), ("09", {"fail": True})]:
        dag.run(f"2025-03-{day}", conf=conf)
    assert dag.run("2025-03-10").output("look") == [9, 8]

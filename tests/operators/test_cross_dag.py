from datetime import datetime, timedelta

import pytest

import flownb
from flownb import DAG, Asset, EmptyOperator, ExternalTaskSensor, TaskGroup, TriggerDagRunOperator, task
from tests import referee

DAILY = {"schedule": "@daily", "start_date": datetime(2025, 1, 1)}


def child(broken=()):
    with DAG("child") as dag:

        @task
        def greet(dag_run):
            assert not broken
            return dag_run.conf

        greet()
    return dag


def parent(**arguments):
    with DAG("parent", **DAILY) as dag:
        TriggerDagRunOperator(task_id="go", **{"trigger_dag_id": "child"} | arguments)
    return dag


@pytest.mark.parametrize("conf", [{"day": "{{ ds }}"}, '{"day": "{{ ds }}"}'])
def test_a_triggered_run_gets_its_conf_and_has_ended_when_run_returns(conf):
    target = child()
    run = parent(conf=conf).run("2025-03-10")
    assert target.get_run(run.output("go", "trigger_run_id")).output("greet") == {"day": "2025-03-10"}


@pytest.mark.parametrize(
    ("arguments", "state"),
    [
        ({}, "success"),
        ({"wait_for_completion": True}, "failed"),
        ({"wait_for_completion": True, "allowed_states": ["failed"], "failed_states": []}, "success"),
    ],
)
def test_only_a_waiting_trigger_fails_with_its_run(arguments, state):
    target = child(broken=[1])
    assert parent(**arguments).run().state == state
    assert target.get_run().state == "failed"


@pytest.mark.parametrize(
    ("arguments", "state"),
    [({}, "failed"), ({"skip_when_already_exists": True}, "skipped"), ({"reset_dag_run": True}, "success")],
)
def test_triggering_a_date_twice(arguments, state):
    target, dag = child(), parent(logical_date="{{ ds }}", **arguments)
    dag.run("2025-03-10")
    assert dag.run("2025-03-10").get_task_instance("go").state == state
    assert target.runs.state.tolist() == ["success"]


def test_an_unknown_dag_is_named():
    target = child()
    assert f"Did you mean {target.dag_id!r}" in parent(trigger_dag_id="chlid").run().get_task_instance("go").error


def test_a_dag_that_triggers_itself_comes_to_an_end():
    with DAG("loop") as dag:
        TriggerDagRunOperator(task_id="again", trigger_dag_id="loop")
    dag.run()
    assert dag.runs.state.value_counts().to_dict() == {"success": 50, "failed": 1}


def test_a_failed_layer_reruns_without_the_layer_before():
    broken = [1]
    target, dag = child(broken), parent()
    dag.run()
    broken.clear()
    assert target.get_run().resume().state == "success"
    assert len(dag.runs) == len(target.runs) == 1


@pytest.fixture
def source():
    with DAG("source", **DAILY) as dag:
        with TaskGroup("checks"):
            EmptyOperator(task_id="one")
        task(lambda ds: ds, task_id="day")()
        task(lambda: 1 / 0, task_id="bad")()
    dag.run("2025-03-09")
    return dag


@pytest.mark.parametrize(
    ("arguments", "state"),
    [
        ({"external_task_id": "day"}, "success"),
        ({"external_task_id": "day", "execution_delta": None}, "failed"),
        ({"external_task_ids": ["day", "bad"]}, "failed"),
        ({"external_task_group_id": "checks"}, "success"),
        ({"allowed_states": ["failed"]}, "success"),
        ({"external_task_id": "bad", "failed_states": ["failed"], "timeout": 600}, "failed"),
        ({"external_task_id": "bad", "failed_states": ["failed"], "soft_fail": True, "timeout": 600}, "skipped"),
        ({"external_task_id": "bad", "skipped_states": ["failed"], "timeout": 600}, "skipped"),
        ({"external_task_id": "dya", "check_existence": True, "timeout": 600}, "failed"),
        (
            {
                "external_task_id": "day",
                "execution_delta": None,
                "execution_date_fn": lambda at, ds: [at.subtract(days=1)],
            },
            "success",
        ),
    ],
)
def test_a_sensor_reads_the_run_of_its_date(source, arguments, state):
    with DAG("waiting", **DAILY) as dag:
        usual = {"execution_delta": timedelta(days=1), "timeout": 0}
        ExternalTaskSensor(task_id="wait", external_dag_id="source", **usual | arguments)
    assert dag.run("2025-03-10").get_task_instance("wait").state == state


def test_a_sensor_goes_on_when_the_other_dag_has_run(source):
    with DAG("waiting", **DAILY) as dag:
        ExternalTaskSensor(task_id="wait", external_dag_id="source", external_task_id="day", poke_interval=0.01)
    waiting = dag.run("2025-03-10", background=True)
    source.run("2025-03-10")
    assert waiting.wait(60).state == "success"


def test_xcoms_of_another_dag_and_of_earlier_runs(source):
    with DAG("reader", **DAILY, airflow=2) as dag:

        @task
        def read(ti):
            earlier = ti.xcom_pull("read", include_prior_dates=True)
            return [ti.xcom_pull("day", dag_id="source", include_prior_dates=True), earlier]

        read()
    dag.run("2025-03-10")
    assert dag.run("2025-03-11").output("read") == ["2025-03-09", ["2025-03-09", None]]


def test_the_graph_of_dependencies_has_triggers_sensors_assets_and_circles():
    with DAG("a") as a:
        TriggerDagRunOperator.partial(task_id="t", trigger_dag_id="b").expand(conf=[{}])
        EmptyOperator(task_id="e", outlets=[Asset("orders", "s3://shop/orders")])
    with DAG("b", schedule=[Asset.ref(name="orders")]) as b:
        ExternalTaskSensor(task_id="s", external_dag_id="elsewhere")
        TriggerDagRunOperator(task_id="t", trigger_dag_id="a")
        TriggerDagRunOperator(task_id="u", trigger_dag_id="b")
    graph = flownb.dependencies([a, b])
    assert graph.edges == [
        ("a", "b", "triggers"),
        ("a", "orders", "asset"),
        ("b", "a", "triggers"),
        ("b", "b", "triggers"),
        ("elsewhere", "b", "sensor"),
        ("orders", "b", "asset"),
    ]
    assert "not loaded" in graph.svg()


BETWEEN = """
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, AssetAlias, Metadata, asset, task

orders, alias = Asset("orders", "s3://shop/orders/"), AssetAlias("outputs")

with DAG("a_make"):
    @task(outlets=[orders, alias])
    def make():
        yield Metadata(orders, {"rows": 1}, alias=alias)
        return 5
    make()

with DAG("b_use"):
    @task(inlets=[orders])
    def read(inlet_events, triggering_asset_events):
        return [[e.extra, e.source_task_id, e.asset.uri] for e in inlet_events[orders]], len(triggering_asset_events)
    read() >> [
        ExternalTaskSensor(task_id="for_task", external_dag_id="a_make", external_task_id="make", timeout=0),
        ExternalTaskSensor(task_id="for_run", external_dag_id="a_make", timeout=0),
        TriggerDagRunOperator(task_id="new", trigger_dag_id="a_make", trigger_run_id="mine"),
        TriggerDagRunOperator(task_id="twice", trigger_dag_id="a_make", logical_date="{{ ds }}"),
    ]

@asset(schedule=None, name="named")
def c_function(self):
    return self.uri
"""


def test_triggers_sensors_and_assets_end_as_on_airflow(tmp_path):
    file = tmp_path / "between.py"
    file.write_text(BETWEEN)
    there = referee.on_airflow([file], remember=True)[file]
    assert there["dags"]["b_use"]["states"]["new"] == "success"
    assert referee.differences(there, referee.on_flownb(file)) == []

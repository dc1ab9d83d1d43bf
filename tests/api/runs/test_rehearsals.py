"""A run with mocks, redirects or hand-made inputs never passes for a real one."""

from datetime import datetime

import pytest

from flownb import DAG, Asset, BaseHook, ExternalTaskSensor, FlownbError, TriggerDagRunOperator, Variable, task
from flownb.api.runs import launch
from flownb.cli import main
from flownb.model.records import RunSetup, TaskRecord
from flownb.model.states import DagRunState, State
from flownb.staleness import reuse
from flownb.store.database import open_store
from flownb.store.xcom.codec import Codec
from tests.outcomes import echo, fail, named

DEV = {"connections": {"warehouse": "dev"}}
QA = {"connections": {"warehouse": "qa"}}
MOCKED = {"mock": {"aside": None}}
#: (how the first run is made, how the second is, whether the second sees the first)
SIGHT = [
    ({}, {}, True),
    ({}, DEV, True),
    ({}, MOCKED, True),
    (DEV, {}, False),
    (DEV, DEV, True),
    (DEV, DEV | MOCKED, True),
    (DEV, QA, False),
    (MOCKED, {}, False),
    (MOCKED, MOCKED, False),
    (DEV | MOCKED, DEV, False),
]
every_pair = pytest.mark.parametrize(("first", "second", "is_seen"), SIGHT)


@pytest.fixture(autouse=True)
def connections(monkeypatch):
    for name in ("warehouse", "dev", "qa"):
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", f"generic://{name}.invalid")


def daily(dag_id="d"):
    with DAG(dag_id, schedule="@daily", start_date=datetime(2025, 1, 1), airflow=2) as dag:
        named(echo, "aside")()
    return dag


@every_pair
def test_what_a_task_learns_of_earlier_dates(first, second, is_seen):
    with daily() as dag:

        @task
        def look(ti, prev_data_interval_start_success):
            found = ti.xcom_pull("look", include_prior_dates=True), prev_data_interval_start_success
            return [bool(each) for each in (*found, ti.get_previous_ti(), ti.get_dr_count("d") > 1)]

        look()
    dag.run("2025-01-01", **first)
    assert dag.run("2025-01-02", **second).output("look") == [is_seen] * 4


@every_pair
def test_depends_on_past(first, second, is_seen):
    with daily() as dag:
        task(lambda ds: 1 / (ds != "2025-01-01"), task_id="add", depends_on_past=True)()
    dag.run("2025-01-01", **first)
    assert dag.run("2025-01-02", **second).get_task_instance("add").state == (None if is_seen else "success")


@every_pair
def test_a_sensor(first, second, is_seen):
    sales = daily("sales")
    with daily() as dag:
        ExternalTaskSensor(task_id="wait", external_dag_id="sales", timeout=0, poke_interval=0)
    sales.run("2025-01-01", **first)
    run = dag.run("2025-01-01", **second)
    assert (run.state == "success", "only been rehearsed" in run.log("wait")) == (is_seen, not is_seen)


@every_pair
def test_asset_events(first, second, is_seen):
    orders = Asset("orders")
    with daily("producer") as producer:
        named(echo, "make", outlets=[orders])()
    with daily() as dag:
        task(lambda inlet_events: len(inlet_events[orders]), task_id="count", inlets=[orders])()
    producer.run(**first)
    assert dag.run(**second).output("count") == is_seen


def test_a_real_run_pulls_from_the_real_run_of_another_dag():
    with daily("sales") as sales:
        named(echo, "total")(1)
    with daily() as dag:
        task(lambda ti: ti.xcom_pull("total", dag_id="sales"), task_id="read")()
    sales.run("2025-01-01", mock={"total": 1000})
    assert dag.run("2025-01-01").output("read") is None
    sales.run("2025-01-01")
    assert dag.run("2025-01-01").output("read") == 1


def loader():
    with daily() as dag:
        task(lambda: BaseHook.get_connection("warehouse").host, task_id="load")()
    return dag


@pytest.mark.parametrize(
    ("first", "second", "action"),
    [
        (DEV, {}, "run"),
        ({}, DEV, "run"),
        (DEV, QA, "run"),
        (DEV, DEV, "keep"),
        (MOCKED, {}, "run"),
        ({}, MOCKED, "keep"),
        ({"conf": {"limit": 10}}, {}, "run"),
        ({"conf": {"a": 1, "b": 2}}, {"conf": {"b": 2, "a": 1}}, "keep"),
    ],
)
def test_a_backfill_keeps_only_a_run_that_did_the_same_work(first, second, action):
    dag = loader()
    dag.run("2025-01-01", **first)
    assert dag.backfill("2025-01-01", "2025-01-01", **second).action.tolist() == [action]


def test_a_later_rehearsal_does_not_hide_the_real_run_from_a_backfill():
    dag = loader()
    dag.run("2025-01-01"), dag.run("2025-01-01", **DEV), dag.run("2025-01-01", mock={"load": ValueError()})
    assert dag.backfill("2025-01-01", "2025-01-01").action.tolist() == ["keep"]


def test_a_mocked_backfill_leaves_a_failed_real_run_as_it_is():
    with daily() as dag:
        fail()
    real = dag.run("2025-01-01")
    assert dag.backfill("2025-01-01", "2025-01-01", mock={"fail": 1}).action.tolist() == ["run"]
    assert (real.state, real.is_rehearsal) == ("failed", False)


def test_the_dates_of_one_mocked_backfill_follow_on_from_each_other():
    with daily() as dag:
        task(lambda ti: (ti.xcom_pull("add", include_prior_dates=True) or 0) + 1, task_id="add", depends_on_past=True)()
    dag.backfill("2025-01-01", "2025-01-03", **MOCKED)
    assert (dag.get_run().output("add"), dag.run("2025-01-04").output("add")) == (3, 1)


@pytest.mark.parametrize("how", [DEV, MOCKED])
def test_a_triggered_run_is_a_rehearsal_like_its_cause_and_resets_no_real_run(how):
    child = loader()
    with daily("parent") as parent:
        fixed = {"trigger_run_id": "nightly", "reset_dag_run": True, "wait_for_completion": True}
        TriggerDagRunOperator(task_id="go", trigger_dag_id="d", **fixed)
    parent.run()
    real = child.get_run()
    ended = real.end_date
    assert parent.run(**how).state == "success"
    assert child.get_run().is_rehearsal
    assert child.get_run().output("load") == ("dev.invalid" if how is DEV else "warehouse.invalid")
    assert (real.is_rehearsal, real.end_date, real.output("load")) == (False, ended, "warehouse.invalid")


def test_a_rehearsed_trigger_does_not_turn_away_the_real_one():
    child = loader()
    with daily("parent") as parent:
        TriggerDagRunOperator(task_id="go", trigger_dag_id="d", logical_date="{{ ds }}", skip_when_already_exists=True)
    parent.run("2025-01-01", **DEV), parent.run("2025-01-01")
    assert (len(child.runs), child.get_run().output("load")) == (2, "warehouse.invalid")


def test_variables_that_a_rehearsal_sets_stay_with_such_rehearsals(home):
    Variable.set("mark", 0), Variable.set("gone", "here")
    with daily() as dag:

        @task
        def advance():
            Variable.set("mark", int(Variable.get("mark")) + 1)
            Variable.delete("gone")
            return int(Variable.get("mark")), Variable.get("gone", None)

        advance()
    found = [dag.run(**how).output("advance") for how in (DEV, DEV, QA, DEV | MOCKED, DEV, MOCKED, MOCKED)]
    assert [list(each) for each in found] == [[mark, None] for mark in (1, 2, 1, 3, 3, 1, 2)]
    assert "mark has a value of its own" in dag.test_task("advance", xcoms={"aside": 1}).summary()
    assert main(["clean", "--keep", "0"]) == 0
    assert dag.run(**DEV).output("advance")[0] == 1
    assert (Variable.get("mark"), Variable.get("gone")) == ("0", "here")


def test_a_real_run_reuses_nothing_of_a_rehearsal_but_tests_and_rehearsals_do():
    with daily() as dag:
        named(echo, "second")(named(echo, "first")(1))
    dag.run(**MOCKED)
    assert dag.test_task("second").output == 1
    assert dag.run(changed=True, **MOCKED).get_task_instance("first").record.origin == "reused"
    assert [ti.record.origin for ti in dag.run(changed=True).get_task_instances()] == [None] * 3


def test_lists_and_summaries_say_what_makes_a_run_a_rehearsal():
    dag = loader()
    assert "rehearsal" not in dag.run().summary() and "rehearsal" not in dag.runs
    run = dag.run(**DEV, **MOCKED)
    assert dag.runs.rehearsal.tolist() == ["", "mocked aside; warehouse → dev"]
    assert all("rehearsal (mocked aside; warehouse → dev)" in text for text in (run.summary(), run._repr_html_()))
    assert dag.get_run().as_json()["is_rehearsal"] is True


def converter(rate=lambda: float(Variable.get("fx"))):
    with daily() as dag:
        task(lambda amount: amount * rate(), task_id="convert")(named(echo, "extract")(1))
    return dag


def pull(dag, output="10"):
    """Store a run as `pull` does: `extract` succeeded on the server, and `convert` failed."""
    run, store = launch.new_run(dag, "2025-01-03", {"region": "eu"}), open_store()
    run.state, run.start, run.end = DagRunState.FAILED, 1.0, 2.0
    run.setup = RunSetup(pulled_from="https://airflow.example.com/run", variables={"fx": "2"})
    marks = reuse.fingerprints_for_pull(dag)
    states = {"aside": State.SUCCESS, "extract": State.SUCCESS, "convert": State.FAILED}
    tasks = [TaskRecord(name, -1, "", state, 1, 1.0, 2.0, fingerprint=marks[name]) for name, state in states.items()]
    tasks[1].xcoms = {"return_value": output}
    with store.transaction():
        store.add_run(run)
        store.save_tasks(run.key, tasks)
    return dag.get_run()


def test_tests_on_a_pulled_run_and_its_resume_have_its_outputs_and_variables():
    Variable.set("fx", 100)
    dag = converter()
    dag.run("2025-01-03", {"region": "eu"})
    pulled = pull(dag)
    assert [dag.test_task("convert", *when).output for when in ([], ["2025-01-03"], [])] == [20, 20, 20]
    assert (dag.task_inputs("convert"), dag.stale_tasks()) == ({"amount": 10}, {})
    assert (pulled.resume().output("convert"), pulled.is_rehearsal) == (20, True)
    dag.run("2025-01-03", {"region": "eu"}, changed=True)
    assert (dag.test_task("convert", conf={"region": "eu"}).output, Variable.get("fx")) == (100, "100")


def test_a_pulled_run_is_kept_by_no_backfill_and_calls_no_callbacks():
    dag = converter()
    pulled = pull(dag)
    with pytest.raises(FlownbError, match="calls no callbacks"):
        pulled.resume(callbacks=True)
    assert pulled.resume().state == "success"
    assert dag.backfill("2025-01-03", "2025-01-03", {"region": "eu"}, dry_run=True).action.tolist() == ["run"]


def test_a_pulled_run_says_when_it_reads_a_variable_of_the_project():
    Variable.set("other", 3)
    run = pull(converter(lambda: int(Variable.get("other")))).resume()
    assert run.notes == ["It read this project's Variable other, which was not pulled."]


def test_an_xcom_that_was_not_pulled_is_never_taken_for_a_value():
    run = pull(converter(), Codec.withheld("It is a pickle."))
    with pytest.raises(FlownbError, match="It is a pickle"):
        run.output("extract")
    assert repr(run.xcoms.value[0]) == "<not pulled: It is a pickle.>"
    assert "It is a pickle" in run.resume().get_task_instance("convert").error


def test_a_run_made_by_a_program_that_a_rehearsal_started_is_one_too(monkeypatch):
    dag = loader()
    for name, value in dag.run(**DEV).record.setup.as_environment().items():
        monkeypatch.setenv(name, value)
    run = dag.run()
    assert (run.is_rehearsal, run.output("load")) == (True, "dev.invalid")

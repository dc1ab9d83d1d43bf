import json
import time
from pathlib import Path

import pytest

import flownb
from flownb import DAG, FlownbError, task
from flownb.cli import main
from tests.outcomes import echo

PASSWORD = "hunter2-Zq81xW"


@pytest.mark.parametrize("schedule", ["'@daily'", "timedelta(days=1)", "relativedelta(months=1)"])
def test_an_open_dialect_is_refused_where_it_would_change_the_dates(schedule):
    Path("open.py").write_text(
        "from airflow import DAG\nfrom datetime import datetime, timedelta\n"
        "from dateutil.relativedelta import relativedelta\n"
        f"dag = DAG('d', schedule={schedule}, start_date=datetime(2025, 1, 1))"
    )
    with pytest.raises(FlownbError, match="Airflow 2 or 3"):
        flownb.load("open.py")["d"].run("2025-03-01")
    assert flownb.load("open.py", airflow=2)["d"].run("2025-03-01").state == "success"


def test_results_keep_their_order_when_the_clock_is_set_back(monkeypatch):
    with DAG("d", schedule="@daily") as dag:
        echo(task(lambda ti: ti.run_id[:4], task_id="extract")())
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 120)
        dag.run()
    dag.test_task("extract")
    assert dag.stale_tasks() == {"echo": "is stale: extract has run again since"}
    assert dag.test_task("echo").output == "test"
    assert dag.stale_tasks() == {}


def test_stale_tasks_sees_an_edit_to_a_loaded_file_at_once():
    path = Path("s.py")
    path.write_text(
        "from flownb import DAG, task\nwith DAG('s'):\n"
        "  task(lambda x: x < 2, task_id='fast')(task(lambda: 1, task_id='slow')())"
    )
    dag = flownb.load(path)["s"]
    dag.run()
    path.write_text(path.read_text().replace("x < 2", "x <= 2"))
    assert list(dag.stale_tasks()) == ["fast"]


def test_a_password_in_conf_is_not_shown(capsys):
    Path("d.py").write_text(
        "from flownb import DAG, BashOperator, Param, task\n"
        "with DAG('d', schedule='@daily', params={'password': Param('', maxLength=20)}):\n"
        "  first = BashOperator(task_id='first', bash_command='echo {{ dag_run.conf.password }}')\n"
        "  task(lambda x, params: print(params) or int(params['password']), task_id='second')(first.output)"
    )
    conf = json.dumps({"password": PASSWORD})
    commands = [
        ["test", "second", "--conf", conf],
        ["run", "--conf", conf, "--dry-run"],
        ["run", "--conf", conf],
        ["test", "second", "--date", "2020-01-01"],
        ["backfill", "2025-01-01", "2025-01-01", "--conf", conf],
        *(["run", "--conf", bad] for bad in (conf[:-1], conf[1:], f"[{conf}]", conf.replace(PASSWORD, PASSWORD * 2))),
        *(["runs"], ["runs", "--json"], ["tasks"], ["xcom"], ["xcom", "first"], ["log", "second"], ["resume"]),
    ]
    for name, *rest in commands:
        main([name, "d.py", *rest])
        shown = "".join(capsys.readouterr())
        assert shown and PASSWORD not in shown, name


def test_nor_is_it_shown_by_a_process_that_only_reads_the_run(monkeypatch, capsys):
    with DAG("d") as dag:
        task(lambda dag_run: dag_run.conf["password"], task_id="read")()
    dag.run(conf={"password": PASSWORD})
    masking = flownb.secrets.masking
    monkeypatch.setattr(masking, "_known", type(masking._known)())
    assert PASSWORD not in repr(dag.get_run().xcoms) + repr(dag.runs.conf[0])
    assert dag.get_run().conf == {"password": PASSWORD}


def dated_dag(**settings):
    with DAG("d", **settings) as dag:
        echo(task(lambda **context: context.get("ds", "none"), task_id="day")())
        task(lambda ds: ds, task_id="needs")()
    return dag


def test_a_run_with_no_date_has_no_ds_and_the_next_test_follows_it():
    dag = dated_dag(schedule="@daily")
    dag.run("2025-03-10")
    run = dag.run(dated=False)
    assert (run.logical_date, run.data_interval_start, run.get_task_instance("needs").state) == (None, None, "failed")
    assert dag.test_task("echo").output == "none"
    assert dag.test_task("echo", dated=True).output == "2025-03-10"
    assert dag.run(dated=False).resume().logical_date is None
    assert dag.run().output("needs") == "2025-03-10"


def test_a_dag_that_only_assets_schedule_runs_with_no_date_unless_given_one():
    dag = dated_dag(schedule=[flownb.Asset("orders")])
    assert dag.test_task("day").output == "none"
    assert "no logical date" in dag.run().notes[0]
    assert dag.run("2025-03-10").output("needs") == dag.test_task("echo").output == "2025-03-10"
    assert dag.run().logical_date is None
    assert dated_dag(schedule=[flownb.Asset("orders")], airflow=2).run().state == "success"


def test_no_date_is_refused_beside_a_date_and_on_airflow_2():
    with pytest.raises(FlownbError, match="leave out"):
        dated_dag().run("2025-03-10", dated=False)
    with pytest.raises(FlownbError, match="Airflow 2, where every run has a logical date"):
        dated_dag(airflow=2, schedule=None).run(dated=False)

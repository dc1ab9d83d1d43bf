import json
import threading

import pytest

from flownb import DAG, task
from flownb.cli import main
from flownb.store import cleaning
from flownb.store.database import open_store
from tests.executors.clusters import until

LONG = "x" * 100_000


def writer(dag_id="writer"):
    with DAG(dag_id) as dag:
        task(lambda: print(LONG) or LONG, task_id="write")()
    return dag


def clean(capsys, *words):
    capsys.readouterr()
    assert main(["clean", "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_shows_sizes_and_deletes_only_when_asked(capsys, home):
    dag = writer()
    runs = [dag.run() for _ in range(3)]
    [shown] = clean(capsys)["dags"]
    assert (shown["runs"], shown["bytes"] // 100_000) == (3, 6)
    assert clean(capsys, "--keep", "1", "--dry-run")["pruned"]["runs"] == 2
    assert len(dag.runs) == 3
    assert clean(capsys, "--keep", "1")["pruned"]["files"] == 4
    assert list(dag.runs.run_id) == [runs[-1].run_id]
    assert dag.get_run().output("write") == dag.get_run().log("write").strip() == LONG
    assert len(list((home / "files").iterdir())) == 2


def test_age_count_and_dag_all_narrow_it(capsys):
    first, second = writer("first"), writer("second")
    for dag in (first, first, first, second):
        dag.run()
    assert clean(capsys, "--older-than", "1h")["pruned"]["runs"] == 0
    open_store().sql("UPDATE runs SET end = end - 3 * 86400")
    clean(capsys, "--older-than", "2 Days", "--keep", "2", "--dag", "first")
    assert (len(first.runs), len(second.runs)) == (2, 1)


def test_a_reused_result_keeps_its_files(capsys):
    dag = writer()
    dag.run()
    assert dag.run(changed=True).records()[0].origin == "reused"
    assert clean(capsys, "--keep", "1")["pruned"]["runs"] == 1
    assert dag.get_run().output("write") == LONG


def test_a_running_task_keeps_what_it_has_pushed(capsys):
    pushed, go = threading.Event(), threading.Event()
    with DAG("busy") as dag:
        task(lambda ti: ti.xcom_push("long", LONG) or pushed.set() or go.wait(60), task_id="push")()
    run = dag.run(background=True)
    until(pushed.is_set)
    clean(capsys, "--keep", "0")
    go.set()
    assert run.wait().output("push", "long") == LONG


def test_a_run_says_when_the_store_is_big(monkeypatch):
    assert writer().run().notes == []
    monkeypatch.setattr(cleaning, "_WORTH_SAYING", 300_000)
    assert "flownb clean" in writer().run().notes[0]


@pytest.mark.parametrize("words", [["--older-than", "3m"], ["--older-than", "30"], ["--keep", "-1"], ["--dag", "none"]])
def test_an_unclear_request_deletes_nothing(words):
    dag = writer()
    dag.run()
    assert main(["clean", "--keep", "0", *words]) == 2
    assert len(dag.runs) == 1

import copy
import json
import sqlite3
from contextlib import closing

import flownb
from flownb import DAG, task
from flownb.staleness.reasons import Cause


def test_a_reason_is_text_with_a_cause():
    limits = {"least": 1}
    with DAG("reasons") as dag:
        task(lambda x: x, task_id="after")(task(lambda: limits["least"], task_id="first")())
    assert dag.stale_tasks(missing=True)["first"].cause is Cause.NOT_RUN
    dag.run()
    limits["least"] = 2
    reasons = dag.stale_tasks()
    assert reasons == {"first": "is stale: limits changed", "after": "follows first, which is not fresh"}
    assert [reason.cause for reason in copy.deepcopy(reasons).values()] == [Cause.CHANGED, Cause.FOLLOWS]
    assert json.loads(json.dumps(reasons)) == reasons


def test_a_task_that_may_be_stale_is_marked_and_a_failed_one_is_not():
    with closing(sqlite3.connect(":memory:")) as db, DAG("marks") as dag:
        task(lambda: db.execute("select 1").fetchone()[0], task_id="query")()
        task(lambda: 1 / 0, task_id="fail")()
        dag.run()
        marks = {task_id: reason.outdates_result for task_id, reason in dag.stale_tasks().items()}
    assert marks == {"query": True, "fail": False}


def test_an_edit_of_a_loaded_file_shows_at_once(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(
        "from airflow.sdk import dag, task\n@dag\ndef edited():\n  @task\n  def slow(): return 1\n"
        "  @task\n  def fast(x): return x < 2\n  fast(slow())\nedited()"
    )
    dag = flownb.load(path)["edited"]
    dag.run("2026-01-01")
    path.write_text(path.read_text().replace("x < 2", "x <= 2"))
    assert dag.stale_tasks() == {"fast": "is stale: its code changed"}

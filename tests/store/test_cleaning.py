import json
import os
import subprocess
import sys
import threading
from datetime import datetime
from pathlib import Path

import pytest

from flownb import DAG, FlownbError, Variable, task
from flownb.cli import main
from flownb.secrets import vault
from flownb.store import cleaning, usage
from flownb.store.database import open_store
from tests.executors.clusters import until
from tests.outcomes import echo, named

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
    monkeypatch.setattr(usage, "_WORTH_SAYING", 300_000)
    assert "flownb clean" in writer().run().notes[0]


@pytest.mark.parametrize("words", [["--older-than", "3m"], ["--older-than", "30"], ["--keep", "-1"], ["--dag", "none"]])
def test_an_unclear_request_deletes_nothing(words):
    dag = writer()
    dag.run()
    assert main(["clean", "--keep", "0", *words]) == 2
    assert len(dag.runs) == 1


def chain():
    with DAG("chain", schedule="@daily", start_date=datetime(2025, 1, 1)) as dag:
        named(echo, "last")(named(echo, "middle")(task(lambda: LONG, task_id="first")()))
    return dag


@pytest.mark.parametrize("then", [lambda dag: dag.run(changed=True), lambda dag: dag.test_task("last")])
def test_the_results_that_a_kept_run_or_test_reuses_stay_fresh(capsys, then):
    dag = chain()
    dag.test_task("last", "2025-01-01", upstream=True)
    dag.run("2025-01-01", changed=True), then(dag), then(dag)
    for _ in range(2):
        clean(capsys, "--keep", "1")
        assert (dag.stale_tasks(missing=True), dag.test_task("last").output, len(dag.runs)) == ({}, LONG, 1)


def test_they_go_with_the_last_run_of_their_date(capsys, home):
    dag = chain()
    dag.run("2025-01-01"), dag.run(changed=True)
    clean(capsys, "--keep", "1")
    clean(capsys, "--keep", "0")
    assert (list((home / "files").iterdir()), open_store().sql("SELECT * FROM tasks")) == ([], [])


def balance():
    with DAG("balance", schedule="@daily", start_date=datetime(2025, 1, 1), airflow=2) as dag:

        @task(depends_on_past=True)
        def add(ti):
            assert not Path("broken").exists()
            return (ti.xcom_pull("add", include_prior_dates=True) or 0) + 1

        add()
    dag.backfill("2025-01-01", "2025-01-05")
    return dag


def test_the_latest_date_outlasts_a_rerun_of_an_old_one_and_rehearsals(capsys):
    dag = balance()
    dag.run("2025-01-02"), dag.run("2025-01-09", mock={"add": 0})
    clean(capsys, "--keep", "1")
    assert (len(dag.runs), dag.run("2025-01-06").output("add")) == (2, 6)


def test_a_failed_run_keeps_the_good_date_before_it(capsys):
    dag = balance()
    Path("broken").touch()
    run = dag.run("2025-01-06")
    clean(capsys, "--keep", "1")
    Path("broken").unlink()
    assert run.resume().output("add") == 6


def test_a_backfill_does_not_repeat_a_pruned_date_that_had_succeeded(capsys):
    dag = balance()
    dag.run("2025-01-03", {"limit": 1}), dag.run("2025-01-06", mock={"add": 0})
    Path("broken").touch()
    failed = dag.run("2025-01-02")
    clean(capsys, "--keep", "0")

    def actions(**more):
        return " ".join(dag.backfill("2025-01-01", "2025-01-06", dry_run=True, **more).action)

    assert actions() == "keep run run keep keep run"
    assert actions(conf={"limit": 1}) == "run run keep run run run"
    assert actions(rerun=True) == actions(connections={"a": "b"}) == "run run run run run run"
    with pytest.raises(FlownbError, match="has been deleted"):
        failed.resume()


def test_a_kept_run_keeps_the_files_of_its_mocks_and_a_pruned_one_loses_its_variables(capsys):
    with DAG("d") as dag:
        task(lambda ti: Variable.set("a", 1) or 1 // (ti.try_number - 1), task_id="once")() >> echo()
    private_id = dag.run(mock={"echo": LONG}).record.setup.private_id
    clean(capsys, "--keep", "1")
    assert dag.get_run().resume().output("echo") == LONG
    assert private_id in str(vault.read())
    clean(capsys, "--keep", "0")
    assert private_id not in str(vault.read())


@pytest.mark.parametrize("step", range(1, 9))
def test_being_cut_short_anywhere_leaves_whole_runs_and_the_next_clean_finishes(step, capsys, home, monkeypatch):
    dag = writer()
    for _ in range(3):
        dag.run()
    steps = iter(range(step - 1))

    def cut_before(function):
        def maybe(*args, **kwargs):
            if next(steps, None) is None:
                raise SystemExit
            return function(*args, **kwargs)

        return maybe

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(cleaning, "_BATCH", 1)
        patch.setattr(cleaning.files, "release_reserve", lambda home: None)
        patch.setattr(Path, "unlink", cut_before(Path.unlink))
        patch.setattr(cleaning, "_delete_runs", cut_before(cleaning._delete_runs))
        patch.setattr(cleaning, "_for_each", cut_before(cleaning._for_each))
        cleaning.prune(open_store(), None, 1, None, False)
    for run in map(dag.get_run, dag.runs.run_id):
        assert run.output("write") == run.log("write").strip() == LONG
    clean(capsys, "--keep", "1")
    assert (len(list((home / "files").iterdir())), len(open_store().sql("SELECT * FROM tasks"))) == (2, 1)


FILL = """
import os
from flownb import DAG, task
with DAG("d") as dag:
    task(lambda n: "x" * SIZE, task_id="write").expand(n=list(range(COUNT)))
for _ in range(4):
    dag.run()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), [(1_000_000, 1), (10_000, 100)], ids=["files", "rows"])
def test_it_frees_a_disk_that_is_full(size, count, home):
    if subprocess.run(["unshare", "-rm", "true"]).returncode and not os.environ.get("CI"):
        pytest.skip("A small disk needs user namespaces.")
    home.mkdir()
    Path("fill.py").write_text(FILL.replace("SIZE", str(size)).replace("COUNT", str(count)))
    script = """
        mount -t tmpfs -o size=24m,mode=700 small home && "$0" fill.py && ! cat /dev/zero > home/other 2> /dev/null &&
        "$0" -m flownb clean --keep 1 && df --output=avail -k home
    """
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert "Deleted 3 runs" in done.stdout, done.stderr
    assert int(done.stdout.split()[-1]) > 2_500

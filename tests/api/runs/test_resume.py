"""Resume repeats how a run was made, and runs again only what an edit calls for."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import flownb
from flownb import DAG, AirflowSkipException, FlownbError, task
from flownb.cli import main
from flownb.fingerprint.modules import library_version
from tests.kernel import Kernel
from tests.notebook_files import notebook
from tests.outcomes import echo, named, states

ETL = """
import datetime, os, threading, uuid
from airflow.sdk import DAG, BaseHook, task

def did(what):
    with open("did", "a") as file:
        file.write(what + " ")

FACTOR = 1
with DAG("etl", schedule="@daily", start_date=datetime.datetime(2025, 1, 1)):
    @task
    def extract():
        did("extract")
        return 500 * FACTOR
    @task
    def prepare(): did("prepare")
    @task
    def announce(n): did("announce")
    @task
    def double(n):
        did("double")
        return n * 2
    @task(on_success_callback=lambda context: did("callback"))
    def load(n):
        assert os.path.exists("fixed")
        did(BaseHook.get_connection("warehouse").host)
        return n
    @task
    def page(): did("page")
    rows = extract()
    announce(rows)
    prepare() >> load(double(rows)) >> page()
"""


@pytest.fixture(autouse=True)
def etl(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "generic://prod")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "generic://dev")
    Path("etl.py").write_text(ETL)


def edit(old, new):
    text = Path("etl.py").read_text()
    assert text.count(old) == 1
    Path("etl.py").write_text(text.replace(old, new))


def failed_run(**how):
    """A run that failed at `load`, as another process would find it, with the cause put right."""
    assert flownb.load("etl.py")["etl"].run("2025-01-01", **how).state == "failed"
    Path("did").write_text(""), Path("fixed").touch()
    return flownb.load("etl.py")["etl"].get_run()


def did():
    return Path("did").read_text().split()


def test_another_process_repeats_the_mocks_redirects_and_callbacks():
    assert main(["run", "etl.py", "--connection", "warehouse=dev", "--mock", "page=7", "--callbacks"]) == 1
    Path("did").write_text(""), Path("fixed").touch()
    subprocess.run([sys.executable, "-m", "flownb", "resume", "etl.py"], check=True, capture_output=True)
    run = flownb.load("etl.py")["etl"].get_run()
    assert (did(), run.output("page"), run.is_rehearsal) == (["dev", "callback"], 7, True)


def test_more_mocks_and_redirects_add_to_the_run_s_own():
    run = failed_run(connections={"warehouse": "dev"}, mock={"page": None})
    run.resume(mock={"announce": None}, connections={"other": "dev"})
    assert did() == ["dev"]


def test_an_empty_dict_takes_them_away_and_the_run_stays_a_rehearsal():
    run = failed_run(connections={"warehouse": "dev"}, mock={"page": None}).resume(mock={}, connections={})
    assert (did(), run.is_rehearsal) == (["prod", "page"], True)


def test_a_real_run_that_is_finished_elsewhere_counts_for_neither_place():
    run = failed_run().resume(connections={"warehouse": "dev"})
    for redirects in ({}, {"warehouse": "dev"}):
        assert run.dag.backfill("2025-01-01", "2025-01-01", dry_run=True, connections=redirects).action[0] == "run"


def test_the_executor_is_repeated():
    edit('def page(): did("page")', "def page(): return threading.current_thread() is threading.main_thread()")
    run = failed_run(executor="threads", workers=2)
    assert run.resume().output("page") is False
    assert run.clear("page").resume(executor="kernel").output("page") is True


def test_a_mock_keeps_its_frame_or_its_exception():
    frame = pd.DataFrame({"a": [1]})
    assert failed_run(mock={"page": frame}).resume().output("page").equals(frame)
    Path("fixed").unlink()
    assert states(failed_run(mock={"page": AirflowSkipException()}).resume())["page"] == "skipped"


def test_a_mock_that_could_not_be_stored_fails_its_task_rather_than_run_it():
    run = failed_run(mock={"page": object()}).resume()
    assert "Give it again" in run.get_task_instance("page").error
    assert (run.resume(mock={"page": 1}).state, did()) == ("success", ["prod"])


def test_a_mocked_task_that_was_renamed_is_not_run_unasked():
    run = failed_run(mock={"page": None})
    edit("@task\n    def page", "@task(task_id='alert')\n    def page")
    with pytest.raises(FlownbError, match="page was mocked in this run"):
        run.resume()
    assert (run.resume(mock={"alert": None}).state, did()) == ("success", ["prod"])


@pytest.mark.parametrize("how", [{}, {"mock": {"extract": 500}}])
def test_an_edited_task_that_the_rest_reads_runs_again_and_is_named(how):
    run = failed_run(**how)
    edit("n * 2", "n * 3")
    assert (run.resume().output("load"), did()) == (1500, ["double", "prod", "page"])
    assert "Ran again, because of edits since: double." in run.notes


@pytest.mark.parametrize("change", [("500 *", "5 *  2 *"), ("FACTOR = 1", "FACTOR = 0.02")])
def test_its_new_output_is_passed_on_but_its_other_readers_are_left(change):
    run = failed_run()
    edit(*change)
    assert (run.resume().output("load"), did()) == (20, ["extract", "double", "prod", "page"])
    assert "Ran again, to pass the new output on: double." in run.notes


def test_an_edited_task_that_nothing_unfinished_reads_is_kept():
    run = failed_run()
    edit('did("prepare")', 'did("prepared")'), edit('did("announce")', 'did("announced")')
    assert (run.resume().state, did()) == ("success", ["prod", "page"])
    assert run.notes[0].startswith("Edited since, but kept as it ran: announce, prepare.")


def test_a_backfill_never_reruns_an_edited_task():
    run = failed_run()
    edit("n * 2", "n * 3")
    assert run.dag.backfill("2025-01-01", "2025-01-01").action[0] == "resume"
    assert (run.output("load"), did()) == (1000, ["prod", "page"])


def test_a_value_that_differs_at_each_load_is_no_edit():
    edit("FACTOR = 1", "FACTOR = uuid.uuid4().int % 10**9; __import__('time').sleep(0.05)")
    assert (failed_run().resume().state, did()) == ("success", ["prod", "page"])


def declare(value, reader):
    with DAG("d") as dag:
        named(echo, "unread")(value) >> named(echo, "source")(value) >> named(echo, "middle")() >> reader()
    return dag


@pytest.mark.parametrize(
    "reader",
    [
        lambda: task(lambda ti: 10 // ti.xcom_pull("source"), task_id="read")(),
        lambda: task(lambda n: 10 // int(n), task_id="read")("{{ ti.xcom_pull('source') }}"),
    ],
)
def test_a_pull_in_code_or_in_a_template_counts_as_reading(reader):
    run = declare(0, reader).run()
    fixed = declare(5, reader)
    assert (run.resume().dag, run.output("read"), run.output("unread")) == (fixed, 2, 0)


def test_a_mapped_reader_starts_over_on_the_new_output():
    def mapped(items):
        with DAG("d") as dag:
            task(lambda n: 12 // n, task_id="divide").expand(n=echo(items))
        return dag

    run = mapped([1, 0]).run()
    fixed = mapped([2, 3, 4])
    assert (run.resume().dag, run.output("divide")) == (fixed, [6, 4, 3])


def test_an_edited_template_file_counts():
    Path("query.sh").write_text("echo 0")
    Path("shell.py").write_text(
        "from flownb import DAG, BashOperator, task\nwith DAG('d'):\n"
        "    task(lambda n: 6 // int(n), task_id='read')(BashOperator(task_id='ask', bash_command='query.sh').output)"
    )
    run = flownb.load("shell.py")["d"].run()
    Path("query.sh").write_text("echo 2")
    assert run.resume().output("read") == 3


@pytest.mark.slow
def test_a_kernel_sees_its_own_edits_and_the_saved_notebook_takes_no_difference_for_one(tmp_path):
    first, second = "%%task first\nprint('ran')\nrows = [{}]", "%%task second\nassert open('fixed')\nn = sum(rows)"
    cells = ["%load_ext flownb", "%dag d", first.format(500), second]
    notebook(*cells, name="nb.ipynb")
    with Kernel(tmp_path, JPY_SESSION_NAME=str(tmp_path / "nb.ipynb")) as kernel:
        for number, cell in enumerate(cells):
            kernel.run(cell, cell=f"cell-{number}")
        kernel.run("run = d.run()")
        kernel.run(first.format(10), cell="cell-2")
        assert "Ran again, because of edits since: first." in kernel.value("d.get_run().resume().notes")
    notebook(*cells[:2], first.format(10), second, name="nb.ipynb"), Path("fixed").touch()
    run = flownb.load("nb.ipynb")["d"].get_run().resume()
    assert (run.state, run.log("first").count("ran")) == ("success", 2)
    assert run.notes[0].startswith("Kept, but it ran from other code")


def test_the_upgrade_of_a_library_is_no_edit(monkeypatch, request):
    with DAG("d") as dag:
        task(lambda x: Path("fixed").read_text(), task_id="read")(task(lambda: len(pd.Series([1])), task_id="source")())
    run = dag.run()
    monkeypatch.setattr(pd, "__version__", "99")
    library_version.cache_clear(), request.addfinalizer(library_version.cache_clear)
    Path("fixed").touch()
    assert (run.resume().state, run.get_task_instance("source").try_number) == ("success", 1)
    assert run.notes[0].startswith("Kept, but it ran from other code or libraries")


def test_an_edit_shows_in_a_task_that_uses_what_cannot_be_compared():
    def declared(source):
        with DAG("d") as dag:
            task(lambda n: 6 // n, task_id="read")(task(source, task_id="source")())
        return dag

    rows = (n for n in range(9))
    run = declared(lambda: next(rows) * 0).run()
    fixed = declared(lambda: next(rows) * 0 + 2)
    assert (run.resume().dag, run.output("read")) == (fixed, 3)

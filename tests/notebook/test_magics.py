import json
import subprocess
import sys

import pytest

import flownb
from tests.kernel import Kernel
from tests.notebook_files import notebook

SALES = """
%%dag sales --schedule @daily --start 2025-01-01
@task
def extract(ds):
    return [1, 2]

@task
def total(rows):
    print("adding")
    return sum(rows)

total(extract()) >> BashOperator(task_id="notify", bash_command="echo done {{ ds }}")
"""
SHAPE = "extract total notify extract>total total>notify"


@pytest.mark.parametrize("cell", ["a", None], ids=["with ids", "without"])
def test_a_dag_cell_run_twice_is_as_run_once(kernel, cell):
    assert "notify" in kernel.run(SALES, cell=cell).text
    first = kernel.value("id(sales)")
    assert "Removed" not in kernel.run(SALES, cell=cell).text
    assert kernel.value("shape(sales), id(sales)") == (SHAPE, first)


def test_flow_runs_the_dag_and_reads_its_results(kernel):
    kernel.run(SALES)
    shown = kernel.run("%flow run --date 2025-03-10").text
    assert "adding" in shown
    assert "success" in shown
    assert "done 2025-03-10" in kernel.run("%flow log notify").text
    kernel.run("total = %flow xcom total")
    assert kernel.value("total") == 3
    assert json.loads(kernel.run("%flow tasks --json").text)[0]["task_id"] == "extract"


def test_a_failed_run_fails_its_cell_and_keeps_what_the_cell_defined(kernel):
    shown = kernel.fail(SALES.replace("sum(rows)", "1 / 0") + "%flow run", cell="a")
    assert "total failed: ZeroDivisionError" in shown
    assert "Cell In[" in shown
    assert kernel.value("shape(sales)") == SHAPE
    kernel.fail("%flow test total")


def test_a_dag_never_overwrites_another_kind_of_variable(kernel):
    kernel.run("sales = [1]")
    assert "--as" in kernel.fail("%dag sales")
    kernel.run("%dag sales --as pipeline")
    assert kernel.value("(sales, pipeline.dag_id)") == ([1], "sales")


def test_new_options_apply_and_other_cells_keep_their_tasks(kernel):
    kernel.run("%dag sales --schedule @daily --retries 1", cell="a")
    kernel.run("%%dag sales\nEmptyOperator(task_id='x')", cell="b")
    kernel.run("%%task y\npass", cell="c")
    assert "Rerun" not in kernel.run("%dag sales --schedule @hourly --retries 1", cell="a").text
    assert "Rerun cell" in kernel.run("%dag sales --retries 4", cell="a").text
    assert kernel.value("(shape(sales), sales.schedule, sales['y'].retries)") == ("x y", None, 4)
    assert "other options" in kernel.fail("%dag sales --retries 9", cell="d")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 / 0", "----> 4 1 / 0"),
        ("a >> b >> a", "a → b → a"),
        ("EmptyOperator(task_id='a')", "already has a task 'a'"),
        ("EmptyOperator(task_id='c', retrys=1)", "Did you mean 'retries'"),
        ("x = = 1", "line 4"),
    ],
)
def test_a_cell_that_raises_leaves_the_dag_as_it_was(kernel, line, message):
    kernel.run(SALES, cell="a")
    body = "a = EmptyOperator(task_id='a')\nb = EmptyOperator(task_id='b')"
    shown = kernel.fail(f"%%dag sales --schedule @hourly\n{body}\n{line}", cell="a")
    assert message in shown
    assert "flownb/" not in shown
    assert "run_cell_magic" not in shown
    assert kernel.value("(shape(sales), sales.schedule, 'a' in globals())") == (SHAPE, "@daily", False)
    assert kernel.value("sales.run().output('total')") == 3


def test_pasted_airflow_imports_are_ours_and_choose_the_dialect(kernel):
    kernel.run("""
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.dummy_operator import DummyOperator
        with DAG("old", schedule_interval="@daily", start_date=datetime(2025, 1, 1)) as old:
            DummyOperator(task_id="a")
    """)
    kernel.run("%%dag new\nfrom airflow.sdk import task\ntask(lambda: 1, task_id='a')()")
    kernel.run("%%task b --out text\nfrom airflow.sdk import Variable\ntext = Variable.get('absent', 'none')")
    kernel.run("%dag asked --airflow 2")
    assert kernel.value("[dag.dialect.version for dag in (old, new, asked)]") == [2, 3, 2]
    assert kernel.value("new.run().output('b', 'text')") == "none"
    assert not kernel.value("'airflow' in __import__('sys').modules")


def test_open_binds_a_files_dag(kernel, tmp_path):
    source = "from airflow.sdk import DAG, task\nwith DAG('my-dag'):\n    task(lambda: 7, task_id='a')()\n"
    (tmp_path / "one.py").write_text(source)
    assert "variable my_dag" in kernel.run("%flow open one.py", cell="a").text
    kernel.run("%flow open one.py", cell="a")
    kernel.run("%flow run")
    assert kernel.value("my_dag.get_run().output('a')") == 7


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%flow te", ["test"]),
        ("%flow test to", ["total"]),
        ("%flow run sa", ["sales"]),
        ("%flow run --dag ", ["sales"]),
        ("%flow run --refresh total,ex", ["extract"]),
        ("%flow test total --up", ["--upstream"]),
        ("%%task x --after no", ["notify"]),
        ("%%task x --dag s", ["sales"]),
        ("%%dag sales --sch", ["--schedule"]),
    ],
)
def test_tab_completes_commands_options_and_ids(kernel, typed, offered):
    kernel.run(SALES)
    assert kernel.complete(typed) == offered


def test_the_magics_explain_themselves(kernel):
    assert "--after" in kernel.run("%%task?").text
    assert "--schedule" in kernel.run("%%dag?").text
    assert "forget" in kernel.run("%flow").text


def test_prints_and_logging_appear_live_with_a_progress_bar(kernel, tmp_path):
    """The task ends only once the test has seen its output and the bar."""
    kernel.run("%dag slow")
    kernel.run("""
        %%task wait
        import logging, os, time
        print("printed")
        logging.getLogger("mine").info("logged")
        while not os.path.exists("go"):
            time.sleep(0.01)
    """)
    seen = []

    def release(message):
        seen.append(str(message["content"]))
        if all(word in "".join(seen) for word in ("printed", "logged", "<progress", "0 of 1 done")):
            (tmp_path / "go").touch()

    kernel.run("run = slow.run()", watch=release)
    assert kernel.value("run.log('wait')") == "printed\nINFO - logged\n"


def test_the_cell_that_loads_the_extension_can_define_too(tmp_path):
    cell = "%load_ext flownb\nfrom airflow.sdk import task\n%dag one\ntask(print, task_id='{}', dag=one)()"
    with Kernel(tmp_path) as kernel:
        kernel.run(cell.format("a"), cell="a")
        kernel.run("%reload_ext flownb")
        assert "Removed a from one" in kernel.run(cell.format("b"), cell="a").text
        assert kernel.value("one.task_ids") == ["b"]


def test_terminal_ipython_knows_a_task_by_its_id(tmp_path):
    inputs = [
        "%load_ext flownb",
        "%dag t",
        "%%task a\nn = 1",
        "%%task b\nprint('got', n)",
        "%%task a\nn = 2",
        "%flow run",
        "t",
    ]
    launch = f"""if 1:
        from IPython.terminal.interactiveshell import TerminalInteractiveShell
        for cell in {inputs!r}:
            TerminalInteractiveShell.instance().run_cell(cell, store_history=True).raise_error()"""
    environment = {**Kernel(tmp_path).environment, "IPY_TEST_SIMPLE_PROMPT": "1"}
    shown = subprocess.run([sys.executable, "-c", launch], env=environment, capture_output=True, text=True, check=True)
    assert "got 2" in shown.stdout
    assert "└─" in shown.stdout


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize(
    "cells",
    [
        ["%dag a --retries 1", "%dag b", "%%dag a\npass", "%%task t\nx = 1"],
        ["%dag a", "%dag b", "%dag a --retries 2", "%%task t\nx = 1", "%%task u --dag b\nx = 1"],
        ["%dag a --as first", "a = first", "b = DAG('b')", "%%task t\nx = 1", "%%task u --dag first\nx = 1"],
        ["%dag a --as first", "%dag b", "%%dag a\npass", "EmptyOperator(task_id='t', dag=a)"],
    ],
)
def test_a_kernel_and_a_file_put_each_task_in_the_same_dag(kernel, cells, ids):
    for number, cell in enumerate(cells):
        kernel.run(cell, cell=str(number) if ids else None)
    loaded = flownb.load(notebook("from flownb import DAG, EmptyOperator", *cells))
    tasks = "[(t.task_id, t.retries) for t in dag.tasks]"
    live = kernel.value(f"{{dag.dag_id: {tasks} for dag in [{', '.join(loaded)}]}}")
    assert live == {dag_id: [(t.task_id, t.retries) for t in dag.tasks] for dag_id, dag in loaded.items()}


def test_run_gives_a_dag_file_our_airflow(kernel, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from airflow import DAG\nfrom airflow.operators.dummy import DummyOperator\n"
        "with DAG('mine') as mine:\n    DummyOperator(task_id='a')\n"
    )
    for _ in range(2):
        kernel.run("%run mine.py", cell="a")
    assert kernel.value("(shape(mine), mine.dialect.version, str(mine.run().state))") == ("a", 2, "success")

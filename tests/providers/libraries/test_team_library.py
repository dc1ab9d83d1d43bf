"""A team's own wheel. It runs on Airflow 2 and 3."""

import subprocess
import sys
import textwrap
from datetime import timedelta
from pathlib import Path

import pytest

import flownb
from flownb.model.errors import FlownbError

DAY = "2025-03-10"
HEAD = "from datetime import datetime\nfrom flownb import *\nimport teamlib\nfrom teamlib import Greet\n"
MIXED = """
    with DAG("d", schedule=None, default_args={"greeting": "hi", "retries": 2}):
        @task
        def who():
            return "ada"

        @task
        def shout(text):
            return text.upper()

        greet = Greet(task_id="greet", name=who())
        greet.words.append("there")
        greet.pool = "slow"
        audit = teamlib.audit("audit")
        shout(greet.output) >> Label("then") >> audit >> EmptyOperator(task_id="end")
        with TaskGroup("ours"):
            names = task(lambda: ["a", "b"], task_id="names")()
            chain(audit, teamlib.Ready(task_id="ready"), Greet.partial(task_id="each").expand(name=names))
"""


def load(code):
    Path("dags").mkdir(exist_ok=True)
    Path("dags/d.py").write_text(HEAD + textwrap.dedent(code))
    return flownb.load("dags/d.py")


def edges(dag):
    return {(before, after) for before, afters in dag.downstream.items() for after in afters}


def succeeded(run):
    assert run.state == "success", [run.log(task_id) for task_id in run.dag.task_dict]
    return run


def test_a_librarys_operators_and_groups_join_the_graph():
    dag = load(MIXED)["d"]
    assert edges(dag) == {
        *(("who", "greet"), ("greet", "shout"), ("shout", "audit.first"), ("audit.first", "audit.second")),
        *(("audit.second", "end"), ("audit.second", "ours.ready"), ("ours.ready", "ours.each")),
        ("ours.names", "ours.each"),
    }
    greet = dag.get_task("greet")
    assert (greet.task_type, greet.retries, greet.pool, dag.get_task("audit.first").retries) == ("Greet", 2, "slow", 4)
    assert dag.get_task("ours.each").task_type == "Greet"


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_they_run_and_no_try_changes_the_next(executor):
    dag = load(MIXED)["d"]
    for _ in range(2):
        run = succeeded(dag.run(DAY, executor=executor))
        assert run.output("shout") == "HI THERE ADA"
    assert run.output("audit.second") == f"again hi {DAY}"
    assert (run.output("ours.ready"), list(run.output("ours.each"))) == (DAY, ["hi a", "hi b"])


def test_they_are_tested_mocked_and_made_stale_like_any_task():
    dag = load(MIXED)["d"]
    assert succeeded(dag.run(DAY, mock={"greet": "mocked"})).output("shout") == "MOCKED"
    assert dag.test_task("greet", upstream=True).output == "hi there ada"
    succeeded(dag.run(DAY))
    assert dag.stale_tasks() == {}
    Path("dags/d.py").write_text(Path("dags/d.py").read_text().replace('"there"', '"you"'))
    assert "greet" in dag.stale_tasks()
    assert "who" not in dag.stale_tasks()
    assert dag.run(DAY, dry_run=True).set_index("task_id").rendered["audit.first"] == {"name": DAY}


def test_a_librarys_whole_dag_is_found_and_takes_our_tasks():
    dag = load("""
        start = datetime(2025, 1, 1)
        made = teamlib.whole("w", schedule="0 6 * * *", start_date=start, params={"factor": 10}, tags=["a"])
        made.get_task("audit.second") >> EmptyOperator(task_id="end", dag=made)
    """)["w"]
    assert (dag.timetable.summary, list(dag.tags), dag.fileloc.endswith("d.py")) == ("0 6 * * *", ["a"], True)
    assert dag.upstream["end"] == {"audit.second"}
    assert succeeded(dag.run(DAY, conf={"factor": 100})).output("total") == 600
    assert dag.get_task("total").retry_delay == timedelta(minutes=5)


def test_a_subclass_in_the_dag_file_runs():
    dag = load("""
        class Loud(Greet):
            def execute(self, context):
                return super().execute(context).upper()

        dag = DAG("d", schedule=None)
        Loud(task_id="t", name="{{ ds }}", dag=dag)
    """)["d"]
    assert succeeded(dag.run(DAY)).output("t") == f"HELLO {DAY}"


def test_what_cannot_be_taken_over_is_refused_by_name():
    with pytest.raises(FlownbError, match="loose is a library's operator, and is in no DAG"):
        load("""
            loose = Greet(task_id="loose", name="x")
            with DAG("d"):
                EmptyOperator(task_id="a") >> loose
        """)


def test_export_verifies_every_task():
    load(MIXED)
    assert "9 tasks" in repr(flownb.export("dags/d.py", "out.py"))


def test_a_saved_notebook_keeps_the_line_that_has_a_library_make_its_dag():
    Path("book.py").write_text("# %%\nimport teamlib\n# %%\nw = teamlib.TeamDag.make('w')  # flownb: keep\n")
    assert list(flownb.load("book.py")["w"].task_dict) == ["greet"]


def python(script):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_cells_can_be_run_again_and_airflows_home_is_left_alone(monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(Path("airflow_home").absolute()))
    python("""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        def cell(text, id=None):
            result = shell.run_cell(text, store_history=True, cell_id=id)
            result.raise_error()
            return result.result
        cell("%load_ext flownb")
        cell("import flownb, teamlib")
        cell("%%dag d\\na = teamlib.Greet(task_id='a', name='x')")
        for name in "yz":
            cell(f"%%dag d\\nb = teamlib.Greet(task_id='b', name='{name}')\\na >> b >> teamlib.audit('audit')", id="b")
        assert cell("d.run().output('b')") == "hello z"
        assert cell("d.upstream['b'], d.upstream['audit.first']") == ({"a"}, {"b"})
        assert "4 tasks" in repr(cell("flownb.export(d, 'd.py')"))
        for factor in (1, 10):
            cell(f"w = teamlib.whole('w', schedule=None, params={{'factor': {factor}}})", id="w")
        assert cell("w.run().output('total')") == 60
        assert "5 tasks" in repr(cell("flownb.export(w, 'w.py')"))
        cell("team = teamlib.TeamDag('x', dag_id='team', schedule=None)")
        cell("%flow export --dag team -o team.py")
        assert "TeamDag" in open("team.py").read()
    """)
    assert not Path("airflow_home").exists()


@pytest.mark.parametrize("first", ["import teamlib", "import flownb"])
def test_a_plain_script_needs_no_setting(first, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(Path("airflow_home").absolute()))
    python(f"""
        {first}
        import flownb
        with flownb.DAG("d") as dag:
            import teamlib
            teamlib.Greet(task_id="t", name="x")
        assert dag.run().output("t") == "hello x"
    """)

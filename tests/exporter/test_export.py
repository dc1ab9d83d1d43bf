import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import flownb
from flownb import cli
from flownb.exporter.errors import Refused
from tests.notebook_files import file, notebook

SALES = (
    "%load_ext flownb",
    "import json, math\nimport matplotlib.pyplot as plt\nfrom flownb import BashOperator, chain, task",
    "# Per region.\nrates = {}\nrates['eu'] = 2  # since March\nrates",
    'md:# Sales\n\nWhat was """sold\\.',
    """
    %%dag sales --schedule @daily --start 2025-01-01 --retry-delay 5m
    @task
    def extract(ds):
        display(ds)
        return math.floor(2.5) * rates["eu"]

    extract() >> BashOperator(task_id="notify", bash_command='''echo one
    echo two''')
    sales
    """,
    "md:Makes the rows.",
    "%%task fetch --retries 2\nrows = [1, None]\nrows",
    "%%task clean --after notify\n# No gaps.\nrows = [row for row in rows if row]\nlen(rows)",
    "run = sales.run()\nplt.plot(open('explored', 'w'))",
)
EXPORTED = '''\
import math
from datetime import timedelta

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

# Per region.
rates = {}
rates["eu"] = 2  # since March


@task
def extract(ds):
    print(ds)
    return math.floor(2.5) * rates["eu"]


@task(retries=2, multiple_outputs=True, doc_md="Makes the rows.")
def fetch():
    rows = [1, None]
    return {"rows": rows}


@task
def clean(rows):
    # No gaps.
    rows = [row for row in rows if row]
    print(len(rows))


SALES_DOC = """\\
# Sales

What was \\"\\"\\"sold\\\\.
"""

with DAG(
    dag_id="sales",
    schedule="@daily",
    start_date=pendulum.datetime(2025, 1, 1, tz="UTC"),
    default_args={"retry_delay": timedelta(minutes=5)},
    doc_md=SALES_DOC,
) as sales:
    extract() >> BashOperator(
        task_id="notify",
        bash_command="""echo one
echo two""",
    )
    fetch_out = fetch()
    clean_done = clean(rows=fetch_out["rows"])
    sales.get_task("notify") >> clean_done
'''
SMALL = "%%dag d\nfrom flownb import task\n@task\ndef t():\n    return x\nt()"


def ruff_passes(path):
    commands = (["check"], ["check", "--extend-select", "AIR"], ["format", "--check"])
    return not any(
        subprocess.run([sys.executable, "-m", "ruff", *each, "--no-cache", path]).returncode for each in commands
    )


def test_the_file_is_what_a_person_would_have_written():
    report = flownb.export(notebook(*SALES), "dags/sales.py")
    assert Path("dags/sales.py").read_text().split("\n", 1)[1] == EXPORTED
    assert ruff_passes(report.path)
    assert not Path("explored").exists()
    assert not Path("home/flownb.db").exists()
    assert flownb.load("dags/sales.py")["sales"].doc_md == '# Sales\n\nWhat was """sold\\.\n'


def test_the_users_own_lint_and_airflow_2s_paths_still_pass_ruff():
    cell = (
        "%%dag d\nfrom flownb import EmptyOperator\nname = lambda: 'first'\nt1 = EmptyOperator(task_id='a', doc=name())"
    )
    report = flownb.export(notebook(cell), "d.py", airflow=2)
    assert "t1 = EmptyOperator(" in report.text
    assert "from airflow.operators.empty import EmptyOperator" in report.text
    assert ruff_passes("d.py")


def test_another_process_gives_the_same_bytes_and_check_notices_a_change(capsys):
    path = notebook("x = {'a', 'b', 'c'}", SMALL)
    assert cli.main(["export", "flow.ipynb", "-o", "d.py", "--check"]) == 1
    assert not Path("d.py").exists()
    command = [Path(sys.executable).with_name("flownb"), "export", path, "-o", "d.py", "--json"]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONHASHSEED": "7"}, check=True)
    assert json.loads(done.stdout)["dag_ids"] == ["d"]
    assert cli.main(["export", "flow.ipynb", "-o", "d.py", "--check"]) == 0
    notebook("x = 2", SMALL)
    assert cli.main(["export", "flow.ipynb", "-o", "d.py", "--check"]) == 1
    assert "d.py is out of date" in capsys.readouterr().out


def test_it_overwrites_only_its_own_unedited_file():
    out = file("d.py", "# mine\n")
    with pytest.raises(Refused, match="not written by an export"):
        flownb.export(notebook("x = 1", SMALL), out)
    assert out.read_text() == "# mine\n"
    flownb.export("flow.ipynb", out, force=True)
    out.write_bytes(out.read_bytes().replace(b"\n", b"\r\n"))
    flownb.export(notebook("x = 2", SMALL), out)
    out.write_text(edited := out.read_text().replace("x = 2", "x = 20"))
    with pytest.raises(Refused, match="edited since"):
        flownb.export("flow.ipynb", out)
    assert out.read_text() == edited


def test_a_read_at_the_top_level_is_refused_before_it_happens_unless_allowed():
    path = notebook("x = open('opened', 'a+').read() + open('opened').read()", SMALL)
    with pytest.raises(Refused, match=r"(?s)cell 1, line 1: `open\(…\)` reads data.*--allow top-level-read"):
        flownb.export(path, "d.py")
    assert not Path("opened").exists()
    assert [each.rule for each in flownb.export(path, "d.py", allow="top-level-read").findings] == ["top-level-read"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["import uuid\nx = uuid.uuid4().hex", SMALL], r"the value of x is '\w+' here.*cell 1, line 2"),
        (["x = []", SMALL, "%%task add\nx.append(1)"], "task add changes the global x, and task t reads it"),
        (["x = dict(password='hunter22')", SMALL], "cell 1, line 1: password is given a secret"),
        (["import flownb\nx = flownb.using", SMALL], "cell 1, line 2: a DAG uses flownb.using"),
        (
            ["from flownb import DAG\ndag = DAG('a')", "dag = DAG('b')"],
            "cell 1, line 2: Airflow would not find the DAG a",
        ),
        (["from airflow import DAG\nd = DAG('d', schedule='@daily')"], "--written-for"),
        (["from helper import x", SMALL], "helper.py, which imports flownb"),
        (["x = 1"], "defines no DAG"),
    ],
)
def test_it_refuses_a_file_that_would_behave_differently(cells, message):
    file("helper.py", "import flownb\nx = 1")
    with pytest.raises(flownb.FlownbError, match=message) as caught:
        flownb.export(notebook(*cells), "d.py")
    assert "hunter22" not in str(caught.value)
    assert not Path("d.py").exists()


def test_the_imports_of_annotations_and_a_virtualenv_task_come_along():
    imports = "from collections.abc import Mapping\nfrom flownb import DagRun, task"
    cell = "%%dag d\n@task.virtualenv\ndef t() -> 'DagRun':\n  import tiny\n  x: Mapping = {}\n  return x, tiny\nt()"
    report = flownb.export(notebook(imports, cell), "d.py")
    assert ruff_passes("d.py")
    assert report.needs.packages == []


def test_one_dag_of_several_comes_without_the_others_code():
    other = "%%dag other\nfrom flownb import EmptyOperator\nEmptyOperator(task_id=str(1 / 0))"
    path = notebook("x = 1", other, SMALL)
    assert "other" not in flownb.export(path, "d.py", dag="d").text
    with pytest.raises(flownb.FlownbError, match="Did you mean 'other'"):
        flownb.export(path, "d.py", dag="othr")


def test_a_script_exports_its_own_live_dag_whatever_the_cluster_policies_would_change():
    file("config/airflow_local_settings.py", "def task_policy(task):\n    task.retries = 7")
    script = file(
        "script.py",
        """
        import flownb

        with flownb.DAG("scripted") as scripted:
            flownb.BashOperator(task_id="hi", bash_command="echo hi >> ran")

        print(scripted.run().state)
        flownb.export(scripted, "out.py")
        """,
    )
    subprocess.run([sys.executable, script], check=True)
    assert "flownb" not in Path("out.py").read_text()
    assert list(flownb.load("out.py")["scripted"].task_dict) == ["hi"]


def test_a_bundle_holds_what_the_file_needs_and_no_secret(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://etl:very-secret@db/shop")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    file("shop_tools/__init__.py", "")
    file("shop_tools/text.py", "import yaml\nfrom .words import WORD\n")
    file("shop_tools/words.py", "WORD = 'hi'\n")
    file("shop_tools/unused.py", "")
    file("scripts/load.sh", "echo {{ var.value.region }} {% include 'scripts/more.sh' %}")
    file("scripts/more.sh", "{{ conn.lake.host }}")
    path = notebook(
        "import os\nos.environ['API_TOKEN'] = 'very-secret'\nos.environ['AIRFLOW_VAR_REGION'] = 'very-secret'",
        """
        %%dag d
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        from flownb import BashOperator, Variable, task
        from shop_tools.text import WORD

        @task
        def t():
            return WORD, Variable.get("limit"), os.environ["API_TOKEN"]

        t() >> BashOperator(task_id="load", bash_command="scripts/load.sh")
        SQLExecuteQueryOperator(task_id="query", conn_id="shop", sql="select 1")
        """,
    )
    needs = flownb.export(path, "d.py", bundle="ship").needs
    assert (needs.connections, needs.variables, needs.environment) == (
        ["lake", "shop"],
        ["limit", "region"],
        ["API_TOKEN"],
    )
    shipped = {str(each.relative_to("ship")): each.read_text() for each in Path("ship").rglob("*") if each.is_file()}
    assert set(shipped) == {
        *("d.py", "requirements.txt", ".env.example", ".exported.json", "scripts/load.sh", "scripts/more.sh"),
        *("shop_tools/__init__.py", "shop_tools/text.py", "shop_tools/words.py"),
    }
    packages = [line.partition("==")[0] for line in shipped["requirements.txt"].split()]
    assert packages == ["PyYAML", "apache-airflow-providers-common-sql"]
    assert not any("very-secret" in text for text in shipped.values())
    file("ship/shop_tools/words.py", "WORD = 'edited'\n")
    with pytest.raises(Refused, match=r"words\.py has been edited"):
        flownb.export(path, "d.py", bundle="ship")


def test_a_trial_run_shows_a_difference_and_writes_nothing():
    cell = "%%dag d\nimport os\nfrom flownb import task\n@task\ndef t():\n    return os.getpid()\nt()"
    report = flownb.export(notebook(cell), "d.py", run=True)
    assert report.failed
    assert f"d: the XCom return_value of t is {os.getpid()} here" in repr(report)
    assert not Path("d.py").exists()


def test_a_bundle_has_the_modules_of_a_folder_that_holds_only_folders():
    file("include/helpers/money.py", "x = 2")
    needs = flownb.export(notebook("from include.helpers.money import x", SMALL), bundle="ship").needs
    assert (list(needs.modules), needs.packages) == (["include/helpers/money.py"], [])

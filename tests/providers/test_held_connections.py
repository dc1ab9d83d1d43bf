import os
import sys
import textwrap
from pathlib import Path

import pytest

import flownb
from flownb import cli
from flownb.model.errors import FlownbError
from flownb.secrets import connections
from flownb.secrets.connection_uri import parse

DEV = {"connections": {"warehouse": "dev"}}


@pytest.fixture(autouse=True)
def two_connections(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "generic://prod.invalid/x")
    monkeypatch.setenv("AIRFLOW_CONN_DEV", "generic://dev.invalid/x")


def dag_file(code):
    """A DAG whose task returns `host()`."""
    head = "import functools, os, subprocess\nfrom airflow.sdk import DAG, BaseHook, task\n"
    head += "def look(): return BaseHook.get_connection('warehouse').host\n"
    Path("dags").mkdir(exist_ok=True)
    Path("dags/d.py").write_text(f"{head}{textwrap.dedent(code)}\nwith DAG('d'): task(lambda: host(), task_id='t')()")
    return "dags/d.py"


HOLDERS = {
    "top level": "HOST = look()\ndef host(): return HOST",
    "imported module": "import settings\ndef host(): return settings.HOST",
    "module imported by the task": "def host():\n import settings\n return settings.HOST",
    "functools.cache": "@functools.cache\ndef host(): return look()",
    "global": "kept = None\ndef host():\n global kept\n kept = kept or look()\n return kept",
    "dict": "kept = {}\ndef host():\n if 'w' not in kept: kept['w'] = look()\n return kept['w']",
    "default argument": "def host(kept={}):\n if not kept: kept['w'] = look()\n return kept['w']",
    "closure": """
        def make():
            kept = None
            def host():
                nonlocal kept
                kept = kept or look()
                return kept
            return host
        host = make()
    """,
    "attribute": """
        class Client:
            @functools.cached_property
            def host(self): return look()
        client = Client()
        def host(): return client.host
    """,
}


@pytest.mark.parametrize("code", HOLDERS.values(), ids=HOLDERS)
def test_a_redirect_reaches_a_connection_that_was_kept(code):
    path = dag_file(code)
    Path("dags/settings.py").write_text(
        "from airflow.sdk import BaseHook\nHOST = BaseHook.get_connection('warehouse').host"
    )
    dag = flownb.load(path)["d"]
    hosts = [dag.run(**how).output("t") for how in ({}, DEV, DEV, {})]
    assert hosts == ["prod.invalid", "dev.invalid", "dev.invalid", "prod.invalid"]


def test_a_cache_is_kept_while_runs_get_the_same_connection(capsys):
    dag = flownb.load(dag_file("@functools.cache\ndef host():\n print('connecting')\n return look()"))["d"]
    dag.run(), dag.run()
    assert capsys.readouterr().out.count("connecting") == 1


@pytest.mark.parametrize("code", [HOLDERS["top level"], HOLDERS["functools.cache"]])
def test_allow_reaches_a_kept_connection_and_ends_with_its_run(code, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_WAREHOUSE")
    connections.set_connections({"warehouse": parse("warehouse", "generic://prod.invalid/x")}, protected=True)
    assert cli.main(["run", dag_file(code), "--allow", "warehouse"]) == 0
    with flownb.using("warehouse"):
        dag = flownb.load("dags/d.py")["d"]
    assert dag.run(allow="warehouse").output("t") == "prod.invalid"
    try:
        error = dag.run().get_task_instance("t").error
    except FlownbError as refusal:
        error = str(refusal)
    assert "warehouse is protected" in error


def test_a_redirect_reaches_the_programs_that_a_task_starts_and_no_further():
    dag = flownb.load(dag_file("def host(): return subprocess.getoutput('echo $AIRFLOW_CONN_WAREHOUSE')"))["d"]
    assert "dev.invalid" in dag.run(**DEV).output("t")
    assert os.environ["AIRFLOW_CONN_WAREHOUSE"] == dag.run().output("t") == "generic://prod.invalid/x"


@pytest.mark.slow
def test_a_worker_that_imports_a_connection_is_refused():
    path = dag_file(HOLDERS["imported module"])
    Path("dags/settings.py").write_text(
        "from airflow.sdk import BaseHook\nHOST = BaseHook.get_connection('warehouse').host"
    )
    task = flownb.load(path)["d"].run(executor="subprocess", **DEV).get_task_instance("t")
    assert "settings looks up the connection warehouse while it is imported" in task.error


@pytest.mark.slow
def test_a_cell_is_refused_only_if_the_dag_needs_its_lookup():
    import subprocess

    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        def cell(text):
            result = shell.run_cell(text, store_history=True)
            return result.error_in_exec or result.result
        run = "d.run(connections={'warehouse': 'dev'}).output('t')"
        cell("%load_ext flownb\\nimport flownb\\nfrom flownb import BaseHook, task")
        cell("seen = BaseHook.get_connection('warehouse').host")
        cell("HOST = 'fixed'")
        cell("%%dag d\\ntask(lambda: HOST, task_id='t')()")
        assert cell(run) == "fixed"
        cell("HOST = BaseHook.get_connection('warehouse').host")
        assert "was looked up outside any task" in str(cell(run))
        using = "with flownb.using(connections={'warehouse': 'dev'}):"
        cell(using + "\\n    HOST = BaseHook.get_connection('warehouse').host")
        assert cell(run) == "dev.invalid"
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

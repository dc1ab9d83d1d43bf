"""What projects made with Astro or Docker Compose take for granted."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import flownb
from flownb import cli
from flownb.exporter.check import check_paths
from flownb.model.errors import FlownbError
from flownb.secrets import connections, dotenv, variables
from flownb.secrets.connection_uri import parse
from tests.notebook_files import notebook


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def load(expression, path="shop/dags/d.py", top=""):
    head = "import os\nfrom airflow.sdk import DAG, BaseHook, Variable, task\n"
    write(path, f"{head}{top}\nwith DAG('d'): task(lambda: {expression}, task_id='t')()")
    return flownb.load(path)["d"]


@pytest.fixture(autouse=True)
def forget_env_file(tmp_path):
    yield
    dotenv.apply(str(tmp_path / "nowhere"))


def test_the_env_file_sets_what_is_not_set_and_is_followed_when_edited(monkeypatch):
    monkeypatch.setenv("SHOP_MINE", "shell")
    write(
        "shop/.env",
        "SHOP_MINE=file\nexport SHOP_A=a # note\nSHOP_B=\"${SHOP_A}/b\"\nSHOP_C='${X}'\nAIRFLOW_HOME=/opt\nALONE",
    )
    dag = load("[TOP, *map(os.getenv, ['SHOP_MINE', 'SHOP_B', 'SHOP_C'])]", top="TOP = os.getenv('SHOP_A')")
    assert dag.run().output("t") == ["a", "shell", "a/b", "${X}"]
    assert os.environ.get("AIRFLOW_HOME") != "/opt"
    write("shop/.env", "SHOP_A=edited")
    assert dag.run().output("t") == ["edited", "shell", None, None]
    write("shop/.env", "SHOP_A=1\nnot a setting")
    with pytest.raises(FlownbError, match=r"\.env can't be read: line 2"):
        dag.run()


def test_its_connections_are_protected_and_yield_to_stored_ones():
    write("shop/.env", "AIRFLOW_CONN_DB=postgres://ada:opensesame@prod.invalid\nAIRFLOW_VAR_REGION=eu")
    dag = load("[BaseHook.get_connection('db').host, Variable.get('region'), os.getenv('AIRFLOW_CONN_DB')]")
    assert "db is protected" in dag.run().get_task_instance("t").error
    assert dag.run(allow="db").output("t") == ["prod.invalid", "eu", None]
    assert cli.main(["connections", "dev", "db"]) == 0
    assert dag.run().state == "success"
    write("shop/.env", "AIRFLOW_CONN_DB=postgres://elsewhere.invalid\nAIRFLOW_VAR_REGION=eu")
    assert "db is protected" in dag.run().get_task_instance("t").error
    connections.set_connections({"db": parse("db", "postgres://stored.invalid")}, protected=False)
    variables.set_variable("region", "us")
    assert dag.run().output("t") == ["stored.invalid", "us", None]


def test_tasks_of_a_dags_folder_start_in_the_projects_root(tmp_path, monkeypatch):
    monkeypatch.delenv("FLOWNB_HOME")
    variables.set_variable("region", "eu")
    assert load("[os.getcwd(), Variable.get('region')]").run().output("t") == [str(tmp_path / "shop"), "eu"]
    assert Path.cwd() == tmp_path
    assert load("os.getcwd()", "shop/notebooks/d.py").run().output("t") == str(tmp_path)
    write("cafe/pyproject.toml", '[tool.flownb]\nworking-directory = "root"')
    assert load("os.getcwd()", "cafe/notebooks/d.py").run().output("t") == str(tmp_path / "cafe")


def test_two_users_of_one_folder_each_have_their_variables(monkeypatch, tmp_path):
    for user in ("first", "second"):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / user))
        subprocess.run([sys.executable, "-m", "flownb", "variables", "set", "who", user], check=True)
    for user in ("second", "first"):
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / user))
        assert variables.get_variable("who") == user


def test_plugins_macros_and_cluster_policies_apply():
    write(
        "shop/plugins/money.py",
        """
        from airflow.plugins_manager import AirflowPlugin
        def cents(amount): return amount * 100
        class Money(AirflowPlugin):
            name, macros = "money", [cents]
        """,
    )
    write(
        "shop/config/airflow_local_settings.py",
        """
        from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
        def task_policy(task): task.retries += 3
        def dag_policy(dag):
            if dag.dag_id == "skipped": raise AirflowClusterPolicySkipDag
            if dag.dag_id == "bad": raise AirflowClusterPolicyViolation("It has no owner.")
        """,
    )
    dags = "from airflow.sdk import DAG, task\nskipped = DAG('skipped')\nwith DAG('d'):\n"
    write("shop/dags/d.py", dags + "  @task\n  def t(text): return text\n  t('{{ macros.money.cents(2) }}')")
    (dag,) = flownb.load("shop/dags").values()
    assert (dag.run().output("t"), dag.get_task("t").retries) == ("200", 3)
    write("shop/dags/bad.py", "from airflow.sdk import DAG\ndag = DAG('bad')")
    with pytest.raises(FlownbError, match="It has no owner"):
        flownb.load("shop/dags/bad.py")


def test_check_names_the_setting_that_keeps_ruff_from_deleting_an_import():
    notebook("%load_ext flownb\nimport json as j\nimport csv", "%dag d", "%%task t\nx = j.dumps(1)", name="n.ipynb")
    write("pyproject.toml", "[tool.ruff]\n")
    (finding,) = check_paths("n.ipynb")
    assert (finding.rule, "import of j:" in finding.problem) == ("ruff-deletes-import", True)
    write("pyproject.toml", finding.fix.partition(": ")[2].replace("] ", "]\n", 1))
    assert check_paths("n.ipynb") == []


@pytest.mark.slow
def test_a_run_goes_on_when_the_reader_of_its_output_has_gone():
    load("print('line\\n' * 100_000) or open('done', 'w').close()", "d.py")
    done = subprocess.run(f"{sys.executable} -m flownb run d.py | head -1", shell=True, capture_output=True, text=True)
    assert (done.stderr, Path("done").exists()) == ("", True)

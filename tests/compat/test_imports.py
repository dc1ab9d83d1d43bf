import ast
import pickle
from datetime import UTC, datetime, timedelta

import pytest

import flownb
from flownb.airflow_names import import_paths
from flownb.compat import resolve
from flownb.compat.loader.import_rewriter import rewrite
from flownb.model.errors import Unsupported


def run(source):
    names = {}
    exec(compile(rewrite(ast.parse(source)), "<cell>", "exec"), names)
    return names


def test_every_name_in_the_table_has_an_object():
    for module, names in import_paths.PATHS.items():
        for name in names:
            assert not hasattr(resolve.attribute(module, name), "_refusal")


@pytest.mark.parametrize(
    "source",
    [
        "from airflow.operators.bash import BashOperator as found",
        "import os, airflow.operators.bash, sys; found = airflow.operators.bash.BashOperator; os, sys",
        "import airflow.providers.standard.operators.bash as bash; found = bash.BashOperator",
        "from airflow.operators import bash_operator; found = bash_operator.BashOperator",
        "from airflow.operators.bash import *; found = BashOperator",
        "def f():\n try: 1 / 0\n except Exception:\n  from airflow.operators import BashOperator\n return BashOperator"
        "\nfound = f()",
    ],
)
def test_every_form_of_import_is_answered(source):
    assert run(source)["found"] is flownb.BashOperator


@pytest.mark.parametrize(
    "source",
    [
        "from airflow.operators import PostgresOperator as found",
        "from airflow.operators import postgres_operator; found = postgres_operator.PostgresOperator",
        "from airflow.providers.google.cloud.operators import gcs; found = gcs.GCSListObjectsOperator",
        "import airflow.contrib.operators.ssh_operator; found = airflow.contrib.operators.ssh_operator.SSHOperator",
    ],
)
def test_a_providers_operator_is_a_stand_in_by_any_path(source):
    assert run(source)["found"](task_id="t").task_id == "t"


def test_a_submodule_does_not_hide_the_function_of_its_name():
    names = run("import airflow.decorators.task_group\nfrom airflow.decorators import task_group")
    assert names["task_group"] is flownb.task_group


def test_a_module_that_only_starts_with_airflow_is_left_alone():
    with pytest.raises(ModuleNotFoundError, match="airflow_helpers"):
        run("import airflow_helpers")


def test_a_name_that_the_sdk_lacks_fails_at_import():
    with pytest.raises(ImportError, match=r"Import it from airflow\.providers\.standard\.operators\.bash"):
        run("from airflow.sdk import BashOperator")
    with pytest.raises(ImportError, match="Did you mean 'TaskGroup'"):
        run("from airflow.sdk import TaskGrup")


@pytest.mark.parametrize("use", ["DagModel()", "DagModel.find()", "isinstance(1, DagModel)", "Mine()", "f'{ID_LEN}'"])
def test_an_unsupported_name_says_so_where_it_is_used(use):
    prelude = "from airflow.models import ID_LEN, DagModel\nclass Mine(DagModel): ...\ndef f(m: DagModel | None): ...\n"
    placeholder = run(prelude)["DagModel"]
    assert pickle.loads(pickle.dumps(placeholder)) is placeholder
    with pytest.raises(Unsupported, match=r"does not support airflow\.models\.(DagModel|ID_LEN)"):
        run(prelude + use)


def test_what_only_airflow_can_run_is_drawn_and_fails_its_own_task(write):
    file = write(
        "d.py",
        """
        from airflow import DAG
        from airflow.decorators import task
        from airflow.io.path import ObjectStoragePath
        from airflow.operators.subdag import SubDagOperator
        from airflow.providers.acme.operators.rocket import LaunchOperator
        from airflow.utils.session import provide_session

        class Mine(LaunchOperator): ...

        with DAG("d", schedule=None):
            task(task_id="session")(provide_session(lambda session=None: session.query()))()
            task(task_id="path")(lambda: (ObjectStoragePath("s3://bucket") / "key").read_text())()
            SubDagOperator(task_id="sub", subdag=DAG("d.sub")) >> Mine(task_id="launch", fuel=3)
        """,
    )
    dags = flownb.load(file)
    assert set(dags) == {"d", "d.sub"}
    errors = dags["d"].run().task_instances.set_index("task_id").error
    assert "no Airflow database" in errors["session"]
    assert "`aws_default` isn't defined" in errors["path"]
    assert "TaskGroup" in errors["sub"]


def test_configuration_comes_from_the_environment_then_the_project(write, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SHOP__OPEN", "True")
    write("airflow.cfg", "[shop]\nopen = false\ntills = 3")
    flownb.load(write("dags/d.py", ""))
    names = run("from airflow.configuration import conf\nfrom airflow.settings import DAGS_FOLDER")
    conf = names["conf"]
    assert (conf.getboolean("shop", "open"), conf.getint("shop", "TILLS"), conf.get("a", "b", fallback=None)) == (
        True,
        3,
        None,
    )
    assert names["DAGS_FOLDER"] == conf.get("core", "dags_folder") == str(tmp_path / "dags")
    with pytest.raises(Exception, match="AIRFLOW__SHOP__NAME"):
        conf.get("shop", "name")


@pytest.mark.parametrize(("airflow", "major"), [(2, "2"), (3, "3")])
def test_the_version_follows_the_dialect(write, airflow, major):
    file = write("d.py", "import airflow\ndag = airflow.DAG('d', airflow.__version__)")
    assert flownb.load(file, airflow=airflow)["d"].description[0] == major


def test_days_ago_is_a_midnight_in_utc():
    moment = run("from airflow.utils.dates import days_ago")["days_ago"](2)
    assert timedelta(days=2) <= datetime.now(UTC) - moment < timedelta(days=3, minutes=1)
    assert moment.isoformat().endswith("T00:00:00+00:00")


@pytest.mark.parametrize(("airflow", "state"), [(2, "success"), (3, "failed")])
def test_an_operator_pushes_by_itself_only_in_airflow_2(airflow, state):
    class Push(flownb.BaseOperator):
        def execute(self, context):
            self.xcom_push(context, key="k", value=1)

    with flownb.DAG("d", schedule=None, airflow=airflow) as dag:
        Push(task_id="t")
    assert dag.run().state == state

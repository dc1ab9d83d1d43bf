import importlib.util
import sys

import pytest

import flownb
from flownb import FlownbError
from flownb.compat.loader import compile as source
from flownb.compat.loader.load import BrokenDagFile, load_source


def one_task(dag_id="d", value="1", imports=""):
    return f"""
        from airflow.sdk import DAG, task
        {imports}
        with DAG({dag_id!r}):
            task(task_id="t")(lambda: {value})()
    """


def output(dag, **options):
    return dag.run(**options).output("t")


def test_every_way_of_declaring_a_dag_is_found(write):
    file = write(
        "many.py",
        """
        from airflow.sdk import DAG, dag

        named = DAG("named")
        for region in "ab":
            with DAG(f"loop_{region}"):
                pass
        globals()["generated"] = DAG("generated")

        @dag
        def called(): ...
        @dag
        def never_called(): ...
        called()

        DAG("never_bound")
        with DAG("opted_out", auto_register=False):
            pass
        if __name__ == "__main__":
            named.test()
        """,
    )
    dags = flownb.load(file)
    assert set(dags) == {"named", "loop_a", "loop_b", "generated", "called"}
    assert {dag.fileloc for dag in dags.values()} == {str(file)}
    assert dags["named"].runs.empty
    assert "airflow" not in sys.modules


def test_a_file_for_airflow_1_10_runs(write):
    write(
        "plugins/greeting.py",
        """
        from airflow.models import BaseOperator
        from airflow.plugins_manager import AirflowPlugin
        from airflow.utils.decorators import apply_defaults

        class Greet(BaseOperator):
            @apply_defaults
            def __init__(self, whom, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.whom = whom

            def execute(self, context):
                return f"hello {self.whom}"

        class Plugin(AirflowPlugin):
            name = "greeting"
            operators = [Greet]
        """,
    )
    file = write(
        "dags/old.py",
        """
        import airflow
        from airflow.operators import Greet, PythonOperator
        from airflow.operators.greeting import Greet as Same

        dag = airflow.DAG("old", default_args={"whom": "Ada"}, schedule_interval="@daily")
        dag.start_date = airflow.utils.dates.days_ago(3)
        greet = Same(task_id="greet", dag=dag)
        late = PythonOperator(
            task_id="t", python_callable=lambda **kw: kw["ti"].xcom_pull("greet"), provide_context=True,
            schedule_interval=None,
        )
        late.dag = dag
        greet >> late
        assert Same is Greet
        """,
    )
    with pytest.warns(UserWarning, match="schedule_interval"):
        dag = flownb.load(file)["old"]
    assert dag.dialect.version == 2
    assert output(dag) == "hello Ada"


@pytest.mark.parametrize(
    ("module", "statement"),
    [
        ("dags/common/values.py", "from common.values import VALUE"),
        ("dags/common/values.py", "from dags.common.values import VALUE"),
        ("plugins/values.py", "from values import VALUE"),
        ("include/values.py", "from include.values import VALUE"),
        ("include/values.py", "from values import VALUE"),
        ("values.py", "from values import VALUE"),
    ],
)
def test_project_modules_are_found_and_get_our_airflow(write, module, statement):
    write(module, "from airflow.sdk import TriggerRule\nVALUE = str(TriggerRule.ALWAYS)")
    assert output(flownb.load(write("dags/team/d.py", one_task("d", "VALUE", statement)))["d"]) == "always"


def test_a_folder_that_the_file_puts_on_the_path_is_part_of_the_project(write, tmp_path):
    write("elsewhere/values.py", "import airflow.utils.state as s\nVALUE = str(s.State.SUCCESS)")
    imports = f"import sys; sys.path.insert(0, {str(tmp_path / 'elsewhere')!r}); from values import VALUE"
    assert output(flownb.load(write("project/dags/d.py", one_task("d", "VALUE", imports)))["d"]) == "success"


def test_dags_inside_a_package_import_it_from_the_repository(write):
    write("pyproject.toml", "")
    write("shop/plugins/values.py", "VALUE = 5")
    file = write("shop/dags/d.py", one_task("d", "VALUE", "from shop.plugins.values import VALUE"))
    assert output(flownb.load(file)["d"]) == 5


def test_a_broken_plugin_is_named(write):
    write("plugins/mine.py", "import os\nfrom airflow.plugins_manager import AirflowPlugin\nos.Greet")
    with pytest.raises(FlownbError, match=r"mine\.py is broken: .* no attribute 'Greet'"):
        flownb.load(write("dags/d.py", one_task("d", "1", "from airflow.operators.mine import Greet")))


def test_root_names_a_project_that_is_not_found_from_the_file(write, tmp_path):
    write("code/include/values.py", "VALUE = 5")
    file = write("a/b/d.py", one_task("d", "VALUE", "from include.values import VALUE"))
    with pytest.raises(FlownbError, match=r"d\.py, line 2: ModuleNotFoundError.*root="):
        flownb.load(file)
    assert output(flownb.load(file, root=tmp_path / "code")["d"]) == 5


def test_two_projects_can_each_have_a_module_of_one_name(write):
    dags = {}
    for name in "ab":
        write(f"{name}/dags/values.py", f"VALUE = {name!r}")
        dags[name] = flownb.load(write(f"{name}/dags/d.py", one_task(name, "__import__('values').VALUE")))[name]
    assert [output(dags[name]) for name in "abab"] == list("abab")


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_edits_to_the_file_and_its_modules_reach_the_next_run(write, executor):
    write("dags/pack/__init__.py", "from .values import value")
    write("dags/pack/values.py", "def value():\n    from airflow.sdk import Variable\n    return Variable.get('x', 1)")
    write("dags/late.py", "from airflow.sdk import DAG\nADD = 0")
    code = "pack.value() + __import__('late').ADD"
    dag = flownb.load(write("dags/d.py", one_task("d", code, "import pack")))["d"]
    assert output(dag, executor=executor) == 1
    write("dags/pack/values.py", "def value():\n    return 2")
    assert output(dag, executor=executor) == 2
    write("dags/late.py", "from airflow.sdk import DAG\nADD = 5")
    assert output(dag, executor=executor) == 7
    write("dags/d.py", one_task("d", "-1"))
    assert dag.test_task("t").output == -1
    assert dag.get_task("t").dag is dag


def test_an_unchanged_file_is_not_run_again(write, capsys):
    dag = flownb.load(write("d.py", one_task(imports="print('loading')")))["d"]
    dag.run(), dag.run()
    assert capsys.readouterr().out.count("loading") == 1


def test_compiled_code_is_reused_only_for_the_same_content(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    path = str(tmp_path / "d.py")
    first = source.compile_file(b"from airflow.sdk import DAG", path)
    (cache,) = (tmp_path / "__pycache__").iterdir()
    assert str(cache) != importlib.util.cache_from_source(path)
    with monkeypatch.context() as patch:
        patch.delattr(source, "compile_source")
        assert source.compile_file(b"from airflow.sdk import DAG", path) == first
    cache.write_bytes(cache.read_bytes()[:30])
    assert source.compile_file(b"from airflow.sdk import DAG", path) == first
    assert source.compile_file(b"from airflow.sdk import dag", path).imports == ["airflow.sdk.dag"]


def test_a_bad_edit_stops_the_run_until_it_is_mended(write):
    file = write("d.py", one_task())
    dag = flownb.load(file)["d"]
    for text, message in [(one_task(value="1 +"), "line 4: SyntaxError"), (one_task("e"), "no longer defines d.* e")]:
        write("d.py", text)
        for _ in range(2):
            with pytest.raises(FlownbError, match=message):
                dag.run()
    file.unlink()
    with pytest.raises(FlownbError, match="no longer there"):
        dag.run()
    write("d.py", one_task(value="3"))
    assert output(dag) == 3


def test_broken_files_are_reported_with_their_lines_and_hide_no_other(write, tmp_path):
    write("dags/a_open_block.py", "from airflow import DAG\nDAG('open').__enter__()\n1 / 0")
    write("dags/b_syntax.py", "from airflow import DAG\n\nwith DAG('x':")
    write("dags/c_exit.py", "import sys  # airflow dag\nsys.exit(1)")
    write("dags/d_variable.py", "from airflow.sdk import DAG, Variable\nVariable.get('bucket')")
    write("dags/e_helper.py", "from airflow import DAG\nimport helper")
    write("dags/helper.py", "#\n\n{}['key']")
    write("dags/good.py", one_task("good"))
    write("dags/z_twin.py", one_task("good", "2"))
    with pytest.warns(BrokenDagFile) as warned:
        dags = flownb.load(tmp_path / "dags")
    assert list(dags) == ["good"]
    assert output(dags["good"]) == 1
    expected = [
        "a_open_block.py, line 3: ZeroDivisionError",
        "b_syntax.py, line 3: SyntaxError",
        "c_exit.py, line 2: SystemExit",
        "d_variable.py, line 2: The Variable 'bucket' has no value",
        "e_helper.py, line 2 (in dags/helper.py, line 3): KeyError",
        "'good' is taken by the DAG in",
    ]
    for message, warning, part in zip(dags.errors.values(), warned, expected, strict=True):
        assert part in message == str(warning.message)
    with pytest.raises(KeyError, match=r"(?s)Did you mean 'good'.*b_syntax"):
        dags["god"]


def test_a_load_error_shows_no_secret(write, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_API_KEY", "open-sesame")
    with pytest.raises(FlownbError, match="ValueError") as raised:
        flownb.load(write("d.py", "from airflow.sdk import Variable\nint(Variable.get('api_key'))"))
    assert "open-sesame" not in str(raised.value)


def test_a_dag_made_by_an_imported_module_belongs_to_every_importer_once(write, tmp_path):
    made = write("dags/made.py", one_task("made"))
    user = write("dags/a_user.py", one_task("user", imports="import made"))
    for _ in range(2):
        assert set(flownb.load(user)) == {"made", "user"}
    dags = flownb.load(tmp_path / "dags")
    assert (dags.errors, dags["made"].fileloc) == ({}, str(made))


def test_two_dags_with_one_id_in_a_file_give_a_warning(write):
    with pytest.warns(UserWarning, match="Two DAGs have the id 'd'"):
        dags = flownb.load(write("d.py", "from airflow import DAG\na, b = DAG('d'), DAG('d', 'later')"))
    assert dags["d"].description == "later"


@pytest.mark.parametrize(
    ("patterns", "airflow", "kept"),
    [
        ("old/\n*_wip.py  # drafts\n", None, "latest team/keep test"),
        ("team/*\n!team/keep.py\r\n", None, "latest new_wip old/a team/keep test"),
        ("team/\n!team/keep.py\n!keep.py", None, "latest new_wip old/a test"),
        ("*\n!*.py\n!old/", None, "latest new_wip old/a test"),
        (r".*_wip\.py$" "\n^old\\d*", None, "latest team/keep test"),
        ("\ufefftest.py", 3, "latest new_wip old/a team/b_wip team/keep"),
        ("test.py", 2, "new_wip old/a team/b_wip team/keep"),
    ],
)
def test_airflowignore(write, tmp_path, patterns, airflow, kept):
    for name in ["latest", "new_wip", "old/a", "team/b_wip", "team/keep", "test", ".ipynb_checkpoints/latest"]:
        write(f"dags/{name}.py", f"from airflow import DAG\ndag = DAG({name.replace('/', '-')!r})")
    write("dags/script.py", "raise SystemExit('this is not a workflow')")
    write("dags/.airflowignore", patterns)
    (tmp_path / "dags/loop").symlink_to(tmp_path / "dags")
    assert sorted(flownb.load("dags", airflow=airflow)) == kept.replace("/", "-").split()
    assert sorted(flownb.load("dags/team")) == [name for name in kept.replace("/", "-").split() if "team" in name]


@pytest.mark.parametrize(
    ("imports", "arguments", "version", "is_open"),
    [
        ("from airflow.sdk import DAG", "", 3, False),
        ("from flownb import DAG", "", 3, False),
        ("from airflow.sdk import DAG; from airflow.models import Variable", "", 3, False),
        ("from airflow import DAG", "schedule_interval=None", 2, False),
        ("from airflow import DAG; from airflow.decorators import task", "", 2, False),
        ("from airflow import DAG; import airflow.providers.standard, airflow.operators.dummy", "", 2, False),
        ("from airflow import DAG  # schedule_interval=None", "", 3, True),
        ("from airflow.models import DAG; import airflow.providers.standard.operators.bash", "", 3, True),
        ("from for_2 import DAG", "", 2, False),
        ("from airflow import DAG; import for_3", "", 3, False),
    ],
)
def test_spelling_chooses_the_dialect(write, imports, arguments, version, is_open):
    write("for_2.py", "from airflow.models import DAG")
    write("for_3.py", "from airflow.sdk import task")
    dag = flownb.load(write("d.py", f"{imports}\ndag = DAG('d', {arguments})"))["d"]
    assert (dag.dialect.version, dag.dialect_is_open) == (version, is_open)


def test_the_argument_beats_the_project_which_beats_the_spelling(write):
    file = write("shop/dags/d.py", "from airflow.models import DAG\ndag = DAG('d')")
    write("shop/requirements.txt", "apache-airflow==3.1.0")
    assert flownb.load(file)["d"].dialect.version == 3
    assert flownb.load(file, airflow="1.10")["d"].dialect.version == 2


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbffrom airflow import DAG\r\ndag = DAG('d', 'caf\xc3\xa9')\r\n",
        b"# coding: latin-1\nfrom airflow import DAG\ndag = DAG('d', 'caf\xe9')",
    ],
)
def test_files_load_as_editors_save_them(tmp_path, content):
    (tmp_path / "my dag-1.0.py").write_bytes(content)
    assert flownb.load("my dag-1.0.py")["d"].description == "café"


def test_a_missing_path_offers_the_nearest(write):
    write("sales.py", "")
    with pytest.raises(FlownbError, match=r"Did you mean 'sales\.py'"):
        flownb.load("sale.py")


def test_a_file_of_another_kind_is_refused(write):
    with pytest.raises(FlownbError, match="Unzip it"):
        flownb.load(write("dags.zip", "PK"))


def test_loading_inside_a_with_block_leaves_that_dag_alone(write):
    file = write("d.py", "from airflow.operators.empty import EmptyOperator\nEmptyOperator(task_id='loose')")
    with flownb.DAG("outer") as outer:
        flownb.load(file)
    assert outer.task_ids == []


def test_text_is_loaded_as_if_it_were_a_file(write):
    write("dags/values.py", "VALUE = 4")
    assert load_source("import flownb, values\nd = flownb.DAG(f'd{values.VALUE}')", "dags/new.py").keys() == {"d4"}
    with pytest.raises(FlownbError, match=r"^cell 2: NameError"):
        load_source("\nnope", "dags/new.py", where="cell {}".format)

import sys
import zipfile

import pytest

from flownb import DAG, EmptyOperator, PythonVirtualenvOperator, task

OUTSIDE = 1


def test_a_function_runs_in_another_python_with_its_arguments_and_plain_context():
    with DAG("d") as dag:

        @task.external_python(
            python=sys.executable,
            env_vars={"GREETING": "hello"},
        )
        def greet(name, **context):
            import os

            print("""from
afar""")
            return os.environ["GREETING"], name, context["ds"], context["logical_date"].year, "ti" in context

        greet("Ada")
    run = dag.run("2025-03-10")
    assert run.output("greet") == ("hello", "Ada", "2025-03-10", 2025, False)
    assert "from\nafar" in run.log("greet")


def test_exit_codes_and_names_from_outside_end_the_task_as_on_airflow():
    with DAG("d") as dag:

        @task.external_python(python=sys.executable, skip_on_exit_code=3)
        def leave(code):
            sys.exit(code)

        @task.external_python(python=sys.executable)
        def outside():
            return OUTSIDE

        @task.branch_external_python(python=sys.executable)
        def choose():
            return "left"

        leave.expand(code=[3, 4]), outside()
        choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    run = dag.run()
    states = run.task_instances.groupby("task_id").state.agg(list).to_dict()
    assert states == {
        "leave": ["skipped", "failed"],
        "outside": ["failed"],
        "choose": ["success"],
        "left": ["success"],
        "right": ["skipped"],
    }
    assert f'"{__file__}", line {outside.function.__code__.co_firstlineno + 2}' in run.log("outside")
    assert "import what it needs inside it" in run.log("outside")


def test_requirements_are_installed_in_an_environment_of_their_own_once(tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")

    def ask():
        import importlib.util

        import tiny

        return tiny.ANSWER, importlib.util.find_spec("pandas")

    options = {"system_site_packages": False, "index_urls": [], "pip_install_options": ["-f", str(tmp_path)]}
    with DAG("d") as dag:
        PythonVirtualenvOperator(task_id="ask", python_callable=ask, requirements="tiny=={{ 1.0 }}", **options)
    first, second = dag.run(), dag.run()
    assert first.output("ask") == second.output("ask") == (42, None)
    assert "Successfully installed" in first.log("ask")
    assert "install" not in second.log("ask")


def test_a_lambda_is_refused():
    with pytest.raises(ValueError, match="written with def"):
        PythonVirtualenvOperator(task_id="t", python_callable=lambda: 1)

"""Functions that run in another Python."""

from words import *

with quick_dag("other_pythons", params={"a": 1}):

    @task.external_python(python=sys.executable, expect_airflow=False)
    def ext(x, ds=None, params=None):
        import os

        return (x, ds, params, os.environ.get("A"), virtualenv_string_args)

    ext({1: 2})
    ext.override(task_id="env", env_vars={"A": "b"}, string_args=["s", 1])(step("v"))
    ext.override(task_id="m").expand(x=[1, 2])

    @task.external_python(python=sys.executable, expect_airflow=False)
    def outer():
        return START

    outer()

    @task.external_python(python=sys.executable, expect_airflow=False, skip_on_exit_code=3)
    def leave(code):
        import sys

        sys.exit(code)

    leave(3)
    leave(4)
    leave(0)
    ext.override(task_id="nopython", python="/nope")(1)
    ext.override(task_id="relative", python="python")(1)

    @task.virtualenv(system_site_packages=False)
    def venv(n: int, ds=None, logical_date=None) -> dict[str, int]:
        import importlib.util

        return {"n": n, "ds": ds, "ld": logical_date, "pandas": bool(importlib.util.find_spec("pandas"))}

    show("n", venv(2)["n"])

    @task.branch_external_python(python=sys.executable, expect_airflow=False)
    def br():
        return "x"

    br() >> [step("x"), step("y")]

    def classic(a, templates_dict=None, **k):
        return [a, templates_dict, k["ds"], str(k["logical_date"]), "ti" in k]

    ExternalPythonOperator(
        task_id="classic",
        python=sys.executable,
        python_callable=classic,
        op_args=["{{ ds }}"],
        templates_dict={"k": "{{ ds }}"},
        expect_airflow=False,
    )

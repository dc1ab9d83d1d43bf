"""Cosmos, with dbt on DuckDB, and dag-factory."""

import textwrap
from pathlib import Path

import flownb
from tests.providers.examples import execute
from tests.services import programs

DAY = "2025-03-10"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip())


def succeeded(run):
    assert run.state == "success", "\n".join(run.log(task_id) for task_id in run.dag.task_dict)
    return run


def test_a_file_with_cosmos_loads_and_exports():
    write(
        {
            "shop/dbt_project.yml": "name: shop\nprofile: shop\n",
            "shop/profiles.yml": f"shop:\n  outputs:\n    dev: {{type: duckdb, path: {Path.cwd()}/shop.duckdb}}\n",
            "shop/models/orders.sql": "select 2 as amount",
            "shop/models/totals.sql": "select sum(amount) as total from {{ ref('orders') }}",
            "dags/shop.py": f"""
                from pathlib import Path
                from airflow.sdk import DAG, task
                from cosmos import DbtDag, DbtTaskGroup, ExecutionConfig, ProfileConfig, ProjectConfig, RenderConfig
                from cosmos.constants import LoadMode

                shop = Path(__file__).parents[1] / "shop"
                dbt = dict(
                    project_config=ProjectConfig(shop, install_dbt_deps=False),
                    profile_config=ProfileConfig("shop", "dev", shop / "profiles.yml"),
                    execution_config=ExecutionConfig(dbt_executable_path="{programs.dbt()}"),
                    render_config=RenderConfig(load_method=LoadMode.CUSTOM),
                )
                whole = DbtDag(dag_id="whole", schedule="@daily", **dbt)

                @task
                def total():
                    return 1

                with DAG("grouped"):
                    DbtTaskGroup("dbt", **dbt) >> total()
            """,
        }
    )
    dags = flownb.load("dags")
    assert dags["whole"].downstream == {"orders_run": {"totals_run"}, "totals_run": set()}
    assert dags["grouped"].upstream["total"] == {"dbt.totals_run"}
    assert "5 tasks" in repr(flownb.export("dags/shop.py", "dags/exported.py"))


def test_in_the_tutorial_an_edited_model_makes_only_what_follows_stale(monkeypatch):
    monkeypatch.setenv("DBT", str(programs.dbt()))
    checks = """
assert (run.output("report"), again.output("report")) == (40, 80)
assert set(again.task_instances.query("origin.isna()").task_id) == {"dbt.totals_run", "report"}
import flownb
assert "5 tasks" in repr(flownb.export(shop, "shop_dag.py"))
"""
    execute("09-dbt-with-cosmos.ipynb", checks)


def test_dag_factorys_dags_are_found_and_run():
    write(
        {
            "dags/steps.py": "def double(n):\n    return 2 * int(n)\n\ndef choose():\n    return 'work.twice'\n",
            "dags/made.yml": """
                made:
                  schedule: "0 6 * * *"
                  default_args: {start_date: 2025-01-01, retries: 3}
                  task_groups:
                    - group_name: work
                  tasks:
                    - task_id: day
                      operator: airflow.providers.standard.operators.bash.BashOperator
                      bash_command: "echo {{ logical_date.day }}"
                    - task_id: choose
                      operator: airflow.providers.standard.operators.python.BranchPythonOperator
                      python_callable: steps.choose
                      dependencies: [day]
                    - task_id: twice
                      operator: airflow.providers.standard.operators.python.PythonOperator
                      python_callable: steps.double
                      op_args: ["{{ ti.xcom_pull('day') }}"]
                      task_group_name: work
                      dependencies: [choose]
                    - task_id: never
                      operator: airflow.providers.standard.operators.empty.EmptyOperator
                      dependencies: [choose]
                    - task_id: each
                      operator: airflow.providers.standard.operators.bash.BashOperator
                      expand:
                        bash_command: [echo a, echo b]
            """,
            "dags/load.py": """
                # For Airflow.
                from pathlib import Path
                from dagfactory import load_yaml_dags

                load_yaml_dags(globals_dict=globals(), dags_folder=str(Path(__file__).parent))
            """,
        }
    )
    dag = flownb.load("dags")["made"]
    run = succeeded(dag.run(DAY))
    assert (run.output("work.twice"), list(run.output("each"))) == (20, ["a", "b"])
    assert (run.get_task_instance("never").state, dag.get_task("day").retries) == ("skipped", 3)
    assert "5 tasks" in repr(flownb.export("dags/load.py", "dags/exported.py"))

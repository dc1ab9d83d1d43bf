"""Names from Airflow's insides that public projects use as they are loaded."""

from pathlib import Path

import flownb


def load(source):
    Path("d.py").write_text(f"from airflow.decorators import task\nfrom airflow import DAG\n{source}")
    return flownb.load("d.py", airflow=2)["d"]


def test_a_name_can_come_from_the_model_module_that_imports_it():
    dag = load("from airflow.models.dataset import Dataset\ndag = DAG('d', schedule=[Dataset('s3://a/b')])")
    assert type(dag.timetable).__name__ == "AssetTriggeredTimetable"


def test_a_dag_that_cleans_the_database_loads_and_its_task_fails_by_name():
    dag = load(
        "from airflow.models import DagRun\n"
        "KEPT = [DagRun.dag_id, DagRun.external_trigger.is_(False)]\n"
        "with DAG('d', schedule=None):\n"
        "    task(lambda: DagRun.find(KEPT), task_id='clean')()"
    )
    assert "flownb does not support airflow.models.DagRun" in dag.run().log("clean")

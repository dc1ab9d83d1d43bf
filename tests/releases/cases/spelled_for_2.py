"""What a change of dialect rewrites into Airflow 3's classes."""

from datetime import datetime, timedelta

from airflow import DAG, Dataset
from airflow.hooks.base_hook import BaseHook
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import PythonOperator
from airflow.utils.state import State
from airflow.utils.trigger_rule import TriggerRule

for number, schedule in enumerate(["@daily", timedelta(hours=5), [Dataset("s3://lake/a")], None]):
    with DAG(f"converted_{number}", schedule_interval=schedule, start_date=datetime(2025, 1, 1), catchup=False):
        first = DummyOperator(task_id="first", trigger_rule=TriggerRule.DUMMY, outlets=[Dataset("s3://lake/b")])
        first >> PythonOperator(task_id="name", python_callable=lambda: [BaseHook.__name__, State.SUCCESS.value])

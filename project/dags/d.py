from datetime import datetime, timedelta

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.utils.trigger_rule import TriggerRule

with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1)):
    BashOperator(task_id="a", bash_command="ls", sla=timedelta(hours=1), trigger_rule=TriggerRule.ALL_DONE)

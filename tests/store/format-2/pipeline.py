"""The DAG whose runs this store holds."""

from datetime import datetime

import pandas as pd

from flownb import DAG, Asset, BaseHook, Variable, task

with DAG("kept", schedule="@daily", start_date=datetime(2025, 1, 1), airflow=3) as dag:

    @task(outlets=[Asset("rows")])
    def extract():
        print("y" * 20_000)
        Variable.set("mark", int(Variable.get("mark")) + 1)
        return {"frame": pd.DataFrame({"a": [1, 2]}), "long": "x" * 70_000}

    @task
    def load(rows, ti, dag_run):
        assert ti.try_number > 1 or not dag_run.conf
        return [len(rows["frame"]), BaseHook.get_connection("warehouse").host, Variable.get("mark")]

    @task
    def finish():
        return "done"

    load(extract()) >> finish()

"""The DAG that fails on the servers, and its fix."""

from contextlib import contextmanager
from pathlib import Path

from tests.referee import server

IMPORTS = {
    3: "from airflow.sdk import DAG, Variable, task",
    2: "from airflow import DAG\nfrom airflow.decorators import task\nfrom airflow.models import Variable",
}
TEXT = """\
from datetime import datetime, timedelta

import pandas as pd
{imports}


@task
def extract(ds, params):
    print("orders of", ds)
    return pd.DataFrame({{"region": ["eu", "us", "UK"], "amount": [10.0, 20.0, 30.0]}}).head(params["limit"])


@task
def regions(orders):
    return list(orders.region)


@task(retries=1, retry_delay=timedelta(0))
def convert(region, orders):
    rates = Variable.get("fx", deserialize_json=True)
    return float(orders[orders.region == region].amount.sum()) * rates[region]


@task
def total(amounts):
    return sum(amounts)


with DAG("revenue", schedule=None, start_date=datetime(2025, 1, 1), params={{"limit": 2}}):
    orders = extract()
    total(convert.partial(orders=orders).expand(region=regions(orders)))
"""
FX = '{"eu": 1.0, "us": 0.5, "uk": 2.0}'
DATE = "2025-01-03T00:00:00+00:00"
RUN_ID = f"manual__{DATE}"


def text(version):
    return TEXT.format(imports=IMPORTS[version])


def write(version, folder="dags"):
    path = Path(folder, "revenue.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text(version))
    return path


def fix(path):
    path.write_text(path.read_text().replace("rates[region]", "rates[region.lower()]"))


@contextmanager
def failed_on_airflow(version, folder):
    """A real server that has the DAG in `folder`, and one failed run of it."""
    write(version, folder)
    with server.running(version, folder, env={"AIRFLOW__API__ENABLE_XCOM_DESERIALIZE_SUPPORT": "True"}) as running:
        running.call("POST", "/variables", {"key": "fx", "value": FX})
        running.trigger("revenue", RUN_ID, DATE, {"limit": 3})
        assert running.wait("revenue", RUN_ID) == "failed"
        yield running

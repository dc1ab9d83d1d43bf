"""Takes the pictures in this folder: `python -m docs.screenshots`."""

import os
import tempfile
from pathlib import Path

import flownb
from flownb.store.database import open_store
from tests.browser import Lab, until
from tests.views.graph_page import GraphOnPage
from tests.webserver.clients import served

HERE = Path(__file__).parent

SALES = """%%dag sales --schedule @daily --start 2025-01-01
import time
import pandas as pd
from flownb import BashOperator, Label, TaskGroup, task

@task
def orders(region, ds):
    time.sleep(0.03)
    products = ["kettle", "teapot"] * {"EU": 612, "US": 845, "APAC": 390}[region]
    return pd.DataFrame({"day": ds, "region": region, "product": products, "amount": 12.5})

@task
def prices():
    time.sleep(0.05)
    return {"kettle": 1.0, "teapot": 2.4}

@task
def revenue(parts, prices):
    sold = pd.concat(list(parts))
    sold["amount"] *= sold["product"].map(prices)
    return sold.groupby(["day", "region"], as_index=False).agg(orders=("amount", "size"), revenue=("amount", "sum"))

@task.branch
def check(table):
    return "publish" if table.revenue.min() > 0 else "quarantine"

@task
def publish(ds):
    time.sleep(3600 if ds == "2025-03-10" else 0.1)

with TaskGroup("extract"):
    parts, price_list = orders.expand(region=["EU", "US", "APAC"]), prices()
verdict = check(revenue(parts, price_list))
verdict >> Label("clean") >> publish() >> BashOperator(task_id="notify", bash_command="echo {{ ds }}")
verdict >> Label("suspect") >> BashOperator(task_id="quarantine", bash_command="echo held")
"""
RUNS = """
for day in range(1, 10):
    sales.run(f"2025-03-{day:02}", mock={"extract.prices": OSError("no reply")} if day == 4 else None)
run = sales.run("2025-03-10", background=True)
"""
SCHEDULED = """from datetime import datetime
from flownb import DAG, BashOperator, task

with DAG("orders", schedule="@daily", start_date=datetime(2025, 3, 1), end_date=datetime(2025, 3, 20), catchup=True):

    @task
    def fetch(region, ds):
        print(f"Asking the {region} shop for the orders of {ds}")
        if (region, ds) == ("US", "2025-03-14"):
            raise TimeoutError("the shop did not answer")
        return 120

    @task
    def total(counts):
        return sum(counts)

    total(fetch.expand(region=["EU", "US", "APAC"])) >> BashOperator(task_id="publish", bash_command="true")
"""


def dashboard(lab):
    (lab.folder / "dags").mkdir()
    (lab.folder / "dags/orders.py").write_text(SCHEDULED)
    os.environ["FLOWNB_HOME"] = str(lab.folder / "scheduled")
    with flownb.start_scheduler(lab.folder / "dags", "orders", executor="kernel"), served() as address:
        until(lambda: sum(bool(run.end) for run in open_store().runs()) == 20)
        (failed,) = open_store().runs(state="failed")
        page = lab.browser.new_page(viewport={"width": 1366, "height": 540}, device_scale_factor=1.5)
        page.goto(f"{address}&dag=orders&run={failed.key}")
        page.add_style_tag(
            content="body { --jp-ui-font-family: 'Liberation Sans', Arial } .fnb-folder { display: none }"
        )
        page.get_by_text("did not answer").wait_for()
        page.screenshot(path=HERE / "dashboard.png")


def main():
    with tempfile.TemporaryDirectory() as folder, Lab(folder, width=1366, height=768, scale=2) as lab:
        dashboard(lab)
        notebook = lab.open(["%load_ext flownb", SALES, RUNS])
        notebook.page.add_style_tag(content=".fnb-view { --jp-ui-font-family: 'Liberation Sans', Arial }")
        notebook.run(0, 1, 2)
        graph = GraphOnPage(notebook, 1).wait_for(publish="running")
        graph.click("revenue")
        graph.press("XComs")
        graph.read("3 rows")
        graph.root.screenshot(path=HERE / "graph.png")
        notebook.set_theme("Dark")
        until(lambda: graph.root.get_attribute("data-theme") == "dark")
        graph.press("Grid")
        graph.chart.locator("g[data-task='extract.prices']").nth(3).click()
        graph.read("no reply")
        graph.root.screenshot(path=HERE / "grid.png")


if __name__ == "__main__":
    main()

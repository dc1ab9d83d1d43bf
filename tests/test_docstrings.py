"""Every `>>>` example in the source runs. One that shows its output must give that output."""

import doctest
import importlib
from datetime import datetime, timedelta
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import flownb
from tests.pull.stand_in import TOKEN, StandIn

ROOT = Path(__file__).parents[1]
SALES = """\
from datetime import datetime

from airflow.sdk import DAG, task


@task
def extract():
    return [12.5, 30]


@task
def total(orders):
    return sum(orders)


with DAG("sales", schedule="@daily", start_date=datetime(2025, 1, 1)) as sales:
    total(extract())
"""


def extract(region="eu"):
    return [12.5, 30]


def total(orders):
    return sum(orders)


def docstrings():
    files = [path for path in sorted((ROOT / "flownb").rglob("*.py")) if ">>> " in path.read_text()]
    modules = [importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)) for path in files]
    return [found for module in modules for found in doctest.DocTestFinder().find(module) if found.examples]


class ShownOutputOnly(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


@pytest.fixture
def names(monkeypatch):
    """What examples may take for granted: flownb's names, the DAG `sales`, dags/sales.py and analysis.ipynb."""
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "postgres://db.example.com/shop")
    Path("dags").mkdir()
    Path("dags/sales.py").write_text(SALES)
    cells = ["# Load", "rows = [1, 2]", "# Add up", "total = sum(rows)"]
    made = [(new_markdown_cell if text.startswith("#") else new_code_cell)(text) for text in cells]
    nbformat.write(new_notebook(cells=made), "analysis.ipynb")
    found = {name: getattr(flownb, name) for name in flownb.__all__}
    found |= {"flownb": flownb, "datetime": datetime, "timedelta": timedelta, "__name__": "__main__"}
    found["sales"] = flownb.load("dags/sales.py")["sales"]
    return found | {"extract": flownb.task(extract), "total": flownb.task(total)}


@pytest.fixture
def server(monkeypatch):
    """Stands for the Airflow that examples pull from."""
    monkeypatch.setenv("FLOWNB_AIRFLOW_TOKEN", TOKEN)
    with StandIn() as running:
        running.run["dag_id"] = "sales"
        yield running


@pytest.mark.parametrize("docstring", docstrings(), ids=lambda docstring: docstring.name)
def test_the_example_runs(docstring, names, server):
    report = []
    for example in docstring.examples:
        example.source = example.source.replace("https://airflow.example.com", server.base)
    docstring.globs = docstring.globs | names
    runner = doctest.DocTestRunner(ShownOutputOnly(), optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(docstring, out=report.append).failed, "".join(report)

from pathlib import Path

import flownb
from flownb.exporter.draft import draft
from tests.exporter.test_export import SALES
from tests.notebook_files import notebook


def test_a_draft_has_the_text_that_export_writes_and_writes_nothing():
    text = draft(notebook(*SALES), "d.py").text
    assert not Path("d.py").exists()
    assert text == flownb.export("flow.ipynb", "d.py").text


def test_each_exported_statement_names_its_cell_and_line():
    made = draft(notebook(*SALES), "d.py", airflow=2)
    lines = made.text.split("\n")
    places = {
        lines[each.first - 1].strip()[:22]: each.statement and (each.statement.cell.number, each.statement.node.lineno)
        for each in made.origins()
    }
    assert places["import math"] == (2, 1)
    assert places['rates["eu"] = 2  # sin'] == (3, 3)
    assert places["with DAG("] == (5, 1)
    assert places["extract() >> BashOpera"] == (5, 7)
    assert places["@task(retries=2, multi"][0] == places["fetch_out = fetch()"][0] == 7
    assert places['SALES_DOC = """\\'] is None
    heading = next(each for each in made.origins() if lines[each.first - 1] == "with DAG(")
    assert lines[heading.last - 1] == ") as sales:"

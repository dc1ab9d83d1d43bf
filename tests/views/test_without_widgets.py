"""Runs and task instances as text and HTML, the commands, a terminal, and notebooks that a program runs."""

import json
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pendulum
import pytest
from nbconvert import HTMLExporter

from flownb import DAG, BashOperator, task
from flownb.cli import main

SOURCE = """
from flownb import DAG, task

with DAG("sales", schedule="@daily") as sales:
    @task
    def extract():
        return 1

    @task
    def total(orders):
        return orders + 1

    total(extract())
"""


@pytest.fixture
def failed_run():
    start = pendulum.datetime(2025, 1, 1, tz="Europe/Paris")
    with DAG("sales", schedule="@daily", start_date=start, airflow=2) as dag:

        @task
        def extract():
            return pd.DataFrame({"amount": [1.5]})

        @task(retries=1)
        def total(orders):
            return orders["amont"].sum()

        total(extract())
        BashOperator(task_id="shell", bash_command="echo no such table; exit 3")
    return dag.run("2025-03-10")


def test_a_run_and_a_task_show_date_interval_dialect_notes_and_the_users_frames(failed_run):
    ti = failed_run.get_task_instance("total")
    for shown in (failed_run.summary(), failed_run._repr_html_(), ti.summary(), ti._repr_html_()):
        assert "2025-03-10 00:00 Europe/Paris · interval 2025-03-10 00:00 → 2025-03-11 00:00 · Airflow 2" in shown
        assert "total was retried at once" in shown
        assert shown.count("Traceback") >= 1 and "amont" in shown and ".sum()" in shown
        assert "site-packages" not in shown and "flownb/engine" not in shown
    assert "site-packages" in ti.log


def test_a_shell_failure_shows_the_end_of_its_output(failed_run):
    assert "no such table" in failed_run.get_task_instance("shell").summary()


def test_a_task_shows_its_frame_as_a_table(failed_run):
    ti = failed_run.get_task_instance("extract")
    assert "<th>amount</th>" in ti._repr_html_() and "<td>1.5</td>" in ti._repr_html_()
    assert ti.summary().endswith("   amount\n0     1.5\n[1 row × 1 column]")


def test_the_test_of_a_mapped_task_shows_all_its_instances_unless_one_was_picked():
    with DAG("mapped") as dag:
        task(lambda x: x * 2, task_id="double").expand(x=[1, 2])
    whole, one = dag.test_task("double").summary(), dag.test_task("double", map_index=1).summary()
    assert whole.startswith("✓ double: 2 success") and whole.endswith("[2, 4]")
    assert one.startswith("✓ double[1]: success") and one.endswith("4")


def test_many_failures_of_one_kind_are_told_once():
    with DAG("many") as dag:
        task(lambda x: 1 / 0, task_id="divide").expand(x=list(range(50)))
    summary = dag.run().summary()
    assert summary.count("ZeroDivisionError") == 1 and "49 more failed" in summary


def test_the_commands_draw_as_text_json_and_svg(capsys):
    Path("sales.py").write_text(SOURCE)
    main(["run", "sales.py", "--date", "2025-03-10"])
    capsys.readouterr()
    assert main(["graph", "sales.py"]) == 0
    assert capsys.readouterr().out.endswith("✓ extract  (@task)\n└─ ✓ total  (@task)\n")
    main(["graph", "sales.py", "--upstream-of", "extract", "--json"])
    assert [(t["task_id"], t["states"]) for t in json.loads(capsys.readouterr().out)["tasks"]] == [
        ("extract", {"success": 1})
    ]
    for command in ("graph", "grid", "gantt", "durations"):
        assert main([command, "sales.py"]) == 0
        assert "total" in capsys.readouterr().out
        assert main([command, "sales.py", "-o", f"out/{command}.svg"]) == 0
        assert {"extract", "total"} <= {element.text for element in ElementTree.parse(f"out/{command}.svg").iter()}


def test_a_large_dag_is_written_in_part_unless_it_is_asked_for_whole(capsys):
    Path("wide.py").write_text(SOURCE.replace("total(extract())", "[extract() for _ in range(400)]"))
    main(["graph", "wide.py", "-o", "part.svg"])
    assert "150 of 400 tasks" in capsys.readouterr().out
    main(["graph", "wide.py", "-o", "whole.svg", "--whole"])
    assert [Path(name).read_text().count(": not run</title>") for name in ("part.svg", "whole.svg")] == [150, 400]


def test_a_picture_is_not_written_over_a_file_of_another_kind(capsys):
    Path("sales.py").write_text(SOURCE)
    assert main(["graph", "sales.py", "-o", "sales.py"]) == 2
    assert ".svg" in capsys.readouterr().err
    assert Path("sales.py").read_text() == SOURCE


def test_terminal_ipython_shows_a_tree_and_loads_no_widget_code(tmp_path):
    lines = f"exec({SOURCE!r})\nsales\nsales.run('2025-03-10')\n[sales]\nimport sys; 'ipywidgets' in sys.modules\n"
    command = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", f"--ipython-dir={tmp_path}"]
    shown = subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout
    assert "sales (daily at 00:00 UTC" in shown
    assert "2 tasks · Airflow 3)\n○ extract  (@task)\n└─ ○ total  (@task)" in shown
    assert "✓ sales: success" in shown and "[<DAG: sales>]" in shown and ": False" in shown


@pytest.mark.slow
def test_papermill_leaves_pictures_with_the_final_states_and_no_widget():
    cells = [SOURCE + "sales", "sales.run()", "sales.grid()", "sales.graph(upstream_of='extract')"]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), "in.ipynb")
    done = papermill.execute_notebook(
        "in.ipynb", "out.ipynb", kernel_name="python3", language="python", progress_bar=False
    )
    first, _, grid, focused = (cell.outputs[-1].data for cell in done.cells)
    assert "total: success" in first["image/svg+xml"]
    assert "Runs by tasks" in grid["image/svg+xml"]
    assert "1 of 2 tasks" in focused["image/svg+xml"]
    page = HTMLExporter().from_filename("out.ipynb")[0]
    assert page.count('src="data:image/svg+xml') == 4
    assert '<script type="application/vnd.jupyter.widget-view+json"' not in page

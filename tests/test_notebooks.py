"""The tutorials that need no server run under papermill, and the quickstart gives the same results on Airflow."""

import json
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import papermill
import pytest

from tests import referee

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
QUICKSTART = NOTEBOOKS / "01-quickstart.ipynb"


def flownb(*words):
    done = subprocess.run([sys.executable, "-m", "flownb", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("notebook", sorted(NOTEBOOKS.glob("0[1-4]-*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_runs_and_its_saved_copy_has_a_picture(notebook, tmp_path):
    papermill.execute_notebook(notebook, tmp_path / notebook.name, progress_bar=False, cwd=tmp_path)
    assert "<svg" in (tmp_path / notebook.name).read_text()


def test_the_quickstart_runs_headless():
    run = json.loads(flownb("run", QUICKSTART, "--date", "2025-03-10", "--json"))
    assert [ti["state"] for ti in run["task_instances"]] == ["success"] * 6
    islands = sqlite3.connect("penguins.db").execute("SELECT * FROM islands").fetchall()
    assert islands == [("Biscoe", 167, "2025-03-10"), ("Dream", 124, "2025-03-10"), ("Torgersen", 51, "2025-03-10")]


def test_the_quickstarts_export_gives_the_same_states_and_xcoms_on_airflow(tmp_path):
    exported = tmp_path / "penguins.py"
    flownb("export", QUICKSTART, "-o", exported)
    there = referee.on_airflow([exported])[exported]
    assert there["dags"]["penguins"]["state"] == "success"
    assert referee.differences(there, referee.on_flownb(QUICKSTART)) == []


@pytest.mark.parametrize("notebook", sorted(NOTEBOOKS.glob("[0-9]*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_is_saved_with_outputs_that_name_no_folder_of_a_machine(notebook):
    cells = [cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"]
    assert all(cell["execution_count"] for cell in cells), "Run `make tutorials`."
    assert (
        re.findall(r"(?<![\w/.:])/(?:root|home|work|tmp|Users)/\S*", json.dumps([cell["outputs"] for cell in cells]))
        == []
    )

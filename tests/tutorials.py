"""Runs the tutorials and saves them with their outputs, so that they read on GitHub: `make tutorials`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import nbformat

from tests.pull import revenue
from tests.services import programs, servers

NOTEBOOKS = programs.PROJECT / "notebooks"


def execute(notebook, folder):
    """In a project of its own, beside the servers that it needs."""
    shutil.copytree(NOTEBOOKS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    python, variables = Path(sys.executable), {}
    with ExitStack() as stack:
        if "AIRFLOW_URL" in notebook.read_text():
            dags = stack.enter_context(tempfile.TemporaryDirectory())
            variables = stack.enter_context(revenue.failed_on_airflow(3, dags)).variables()
        elif "from cosmos" in notebook.read_text():
            python, variables = programs.libraries_python(), {"DBT": str(programs.dbt())}
        elif re.search(r"airflow\.providers\.(?!standard)", notebook.read_text()):
            python = programs.providers_python()
            variables = stack.enter_context(servers.running(*servers.FOR_TUTORIALS))
        variables |= {"FLOWNB_HOME": f"{folder}/.flownb", "XDG_CONFIG_HOME": f"{folder}/.config"}
        variables["PATH"] = f"{python.parent}{os.pathsep}{variables.get('PATH', os.environ['PATH'])}"
        command = [python, "-m", "papermill", "--no-progress-bar", notebook.name, "executed.ipynb"]
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
    return Path(folder, "executed.ipynb").read_text()


def without_this_machine(text, folder):
    text = re.sub(r"/[^\s\"']*/(?=site-packages/)", "", text)
    for path in (folder, programs.PROJECT):
        text = text.replace(f"{path}/", "").replace(str(path), ".")
    return re.sub(rf"{tempfile.gettempdir()}/[\w-]+", "…", text)


def save(notebook):
    with tempfile.TemporaryDirectory() as folder:
        executed = nbformat.reads(without_this_machine(execute(notebook, folder), folder), 4)
    saved = nbformat.read(notebook, 4)
    for cell, ran in zip(saved.cells, executed.cells, strict=True):
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = ran.outputs, ran.execution_count
    nbformat.write(saved, notebook)


if __name__ == "__main__":
    for each in map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(NOTEBOOKS.glob("[0-9]*.ipynb")):
        save(each)

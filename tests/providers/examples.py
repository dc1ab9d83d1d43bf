"""Running an example notebook under papermill."""

import shutil

import nbformat
import papermill

from tests.services.programs import PROJECT


def execute(name, checks):
    """Run a notebook in the working directory, then the code `checks`. Returns each cell's outputs, as text."""
    shutil.copytree(PROJECT / "notebooks", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    notebook = nbformat.read(name, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    nbformat.write(notebook, "checked.ipynb")
    done = papermill.execute_notebook("checked.ipynb", "executed.ipynb", progress_bar=False)
    return {cell.source: str(cell.outputs) for cell in done.cells if cell.cell_type == "code"}

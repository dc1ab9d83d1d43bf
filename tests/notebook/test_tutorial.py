import json
from pathlib import Path

from tests import referee

TUTORIAL = Path(__file__).parents[2] / "notebooks/02-from-analysis-to-pipeline.ipynb"


def test_the_tutorials_task_cells_give_here_what_their_export_gives_on_airflow(kernel, tmp_path):
    cells = [cell for cell in json.loads(TUTORIAL.read_text())["cells"] if cell["cell_type"] == "code"]
    shown = "".join(kernel.run("".join(cell["source"]), cell=cell["id"]).text for cell in cells)
    assert "Rerun" not in shown
    assert "Every task is fresh" in shown

    kernel.run(f"import sys\nsys.path.append({str(TUTORIAL.parents[1])!r})\nfrom tests import referee")
    here = kernel.value("referee.of_run(weights, weights.run('2025-03-10'))")
    there = referee.on_airflow([tmp_path / "weights.py"])[tmp_path / "weights.py"]
    assert there["dags"]["weights"]["state"] == "success"
    assert referee.differences(there, {"error": None, "dags": {"weights": here}}) == []

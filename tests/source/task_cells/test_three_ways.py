"""Random notebooks give the same answer as plain Python, as a flownb run and as an exported file, or are refused."""

import os
import re

import pytest

import flownb
from tests.notebook_files import notebook
from tests.source.task_cells import generated, ways
from tests.source.task_cells.ways import Refused, in_new_process

# For a longer search: THREE_WAYS_SEEDS=200 pytest tests/source/task_cells/test_three_ways.py
SEEDS = range(int(os.environ.get("THREE_WAYS_SEEDS", "5")))
NAMES_ITS_CELL = re.compile(r"cell \[?\d+|step_\d")
# What the user's own code raises when it is given the wrong value, or none.
PYTHON_ERROR = re.compile(r"failed: (?!Flownb|AirflowFail|.* in place|.*one object twice)|In the exported file")


def agrees(outcome, expected, sources):
    """Whether the notebook was accepted. It must be right if so, and say where the trouble is if not."""
    shown = "\n\n".join(sources)
    if isinstance(outcome, Refused):
        assert NAMES_ITS_CELL.search(outcome.message), f"{outcome.message}\n\n{shown}"
        assert not PYTHON_ERROR.search(outcome.message), f"{outcome.message}\n\n{shown}"
        return False
    assert outcome == expected, shown
    return True


@pytest.mark.slow
def test_task_cells_mean_what_plain_cells_do(tmp_path, monkeypatch):
    accepted = 0
    for seed in SEEDS:
        monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / f"home{seed}"))
        cells = generated.generate(seed)
        sources, expected = generated.as_task_cells(cells), in_new_process(ways.plain, cells)
        path = notebook(*sources, name=f"seed{seed}.ipynb")
        outcomes = [in_new_process(ways.in_kernel, sources), in_new_process(ways.from_file, path)]
        accepted += sum(agrees(outcome, expected, sources) for outcome in [*outcomes, ways.exported(path)]) == 3
    assert accepted > len(SEEDS) / 3


@pytest.mark.slow
def test_a_split_notebook_means_what_the_analysis_did(tmp_path, monkeypatch):
    tasks = 0
    for seed in SEEDS:
        monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / f"home{seed}"))
        cells = generated.generate(seed)
        sources, expected = generated.as_analysis(cells), in_new_process(ways.plain, cells)
        report = flownb.split(notebook(*sources), f"seed{seed}.ipynb", dag="generated")
        assert ways.exported(report.path.absolute()) == expected, "\n\n".join(sources)
        tasks += len(report.tasks)
    assert tasks > 2 * len(SEEDS)

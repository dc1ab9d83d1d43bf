import json
import re

import pytest

import flownb
from flownb.splitter.pipeline import split
from tests.notebook_files import notebook


class Result:
    """The split of some cells. One that starts with `## ` is a heading."""

    def __init__(self, *cells, **options):
        saved = [f"md:{cell}" if cell.startswith("## ") else cell for cell in cells]
        self.report = split(notebook(*saved, name="analysis.ipynb"), "pipeline.ipynb", **{"force": True, **options})
        self.tasks = [task.task_id for task in self.report.tasks]
        self.reasons = " | ".join(reason for task in self.report.tasks for reason in task.reasons)
        self.cells = json.loads(self.report.path.read_text(encoding="utf-8"))["cells"]
        self.code = ["".join(cell["source"]) for cell in self.cells if cell["cell_type"] == "code"][1:]

    def dag(self):
        return flownb.load(self.report.path)[self.report.dag_id]

    def answers(self):
        """What follows `answer` in the lines that a run prints."""
        run = self.dag().run()
        assert run.state == "success", run.summary()
        return re.findall(r"answer (.*)", "\n".join(run.log(task) for task in self.tasks))


@pytest.fixture
def split_of():
    return Result

import sys
from textwrap import dedent
from types import ModuleType

import pytest

HEADER = "import os, sys\nfrom flownb import DAG, BaseOperator, BashOperator, PythonOperator, task\n"


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    """Runs code as a notebook's cells: a test's own variables would be left alone."""
    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    monkeypatch.chdir(tmp_path)

    def run(source):
        exec(HEADER + dedent(source), vars(module))
        return module

    return run

import subprocess
import sys
from pathlib import Path

USERS_TESTS = """
import pytest
from flownb import DAG, EmptyOperator

@pytest.mark.parametrize("time", [1, 2])
def test_each_test_starts_with_no_runs(flownb_home, time):
    with DAG("d") as dag:
        EmptyOperator(task_id="a")
    assert dag.run().store.home == flownb_home
    assert len(dag.runs) == 1
"""


def test_the_fixture_is_there_for_any_project(home):
    Path("test_dags.py").write_text(USERS_TESTS)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout
    assert not home.exists()

"""Testing a task again and again must not fill the disk, nor take away a value that is still needed."""

import itertools

import numpy as np
import pandas as pd
import pytest

from flownb import DAG, task
from flownb.store.files import DamagedFile

ROWS = 200_000
COLUMN = ROWS * 8


@pytest.fixture
def dag():
    def add(frame, name):
        return frame.assign(**{name: np.random.default_rng().random(ROWS)})

    with DAG("columns") as dag:
        made = task(lambda: pd.DataFrame({"a": range(ROWS), "b": 0.5}), task_id="made")()
        task(add, task_id="last")(task(add, task_id="middle")(made, "c"), "d")
    return dag


def columns_on_disk(home):
    return sum(path.stat().st_size for path in (home / "files").iterdir()) // COLUMN


def test_the_last_two_tests_keep_their_values_and_so_does_every_run(dag, home):
    run = dag.run()
    tests = [dag.test_task("last") for _ in range(5)]
    assert columns_on_disk(home) == 4 + 2
    assert run.output("last").shape == tests[-2].output.shape == tests[-1].output.shape == (ROWS, 4)
    with pytest.raises(DamagedFile, match="tested twice more"):
        _ = tests[0].output


def test_a_column_stays_until_no_result_takes_it(dag, home):
    reader = dag.test_task("last", upstream=True)
    for _ in range(3):
        dag.test_task("middle")
    assert list(reader.output) == ["a", "b", "c", "d"]
    dag.test_task("last"), dag.test_task("last")
    assert columns_on_disk(home) == 2 + 2 + 2


def test_a_run_that_reused_a_tests_value_keeps_it(dag):
    dag.test_task("middle", upstream=True)
    run = dag.run(changed=True)
    for _ in range(3):
        dag.test_task("middle")
    assert run.output("middle").shape == (ROWS, 3)


def test_tests_of_another_date_or_conf_replace_nothing(dag):
    asked = itertools.product(["2025-01-01", "2025-01-02", "2025-01-03"], [{"n": 1}, {"n": 2}, {"n": 3}])
    tests = [dag.test_task("made", date, conf) for date, conf in asked]
    assert all(len(test.output) == ROWS for test in tests)

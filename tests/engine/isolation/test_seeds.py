"""On Airflow each task starts from the seed that the DAG file sets, and an unseeded generator differs in each."""

from pathlib import Path

import pytest

import flownb

FILE = """
import random
import numpy as np
from airflow.sdk import DAG, task

own = random.Random({own})
{seeding}

with DAG("d"):
    @task
    def draw(n):
        return [random.random(), np.random.rand(), own.random()]
    draw.expand(n=[1, 2])
"""


@pytest.mark.parametrize(
    ("seeding", "own", "repeats"),
    [
        ("random.seed(1)", "", [True, False, False]),
        ("np.random.seed(1)", "2", [False, True, True]),
        ("def set_seed(n):\n    random.seed(n)\n    np.random.seed(n)\nset_seed(1)", "", [True, True, False]),
        ("", "None", [False, False, False]),
    ],
)
def test_only_seeded_generators_repeat(seeding, own, repeats):
    Path("d.py").write_text(FILE.format(seeding=seeding, own=own))
    dag = flownb.load("d.py")["d"]
    first, second = dag.run().output("draw")
    assert [one == other for one, other in zip(first, second, strict=True)] == repeats
    first, second = dag.run(executor="subprocess", workers=1).output("draw")
    assert [first[0] == second[0], first[1] == second[1]] == repeats[:2]

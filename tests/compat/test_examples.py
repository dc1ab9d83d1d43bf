import pytest

from tests.referee import examples

#: Task loops.
UNSUPPORTED = {3: {"example_task_loops.py"}, 2: set()}


@pytest.mark.parametrize("version", [3, 2])
def test_airflows_own_examples_load_with_the_same_tasks_and_edges(version):
    total, different = examples.compare(version)
    assert total > 50
    assert {name for name, _ in different} == UNSUPPORTED[version], different
    assert len(different) <= total * 0.05

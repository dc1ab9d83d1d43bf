import pytest

from flownb.checks.seeds import shared_seeds
from flownb.checks.tasks import work_of
from flownb.exporter.draft import load_dags, read_source
from tests.notebook_files import notebook


@pytest.mark.parametrize(
    ("top", "second", "count"),
    [("random.seed(1)", "pass", 1), ("random.seed(1)", "random.seed(2)", 0), ("", "pass", 0)],
)
def test_two_tasks_that_draw_from_one_seed_are_found(top, second, count):
    tasks = f"@task\ndef a(): return random.random()\n@task\ndef b(): {second}; return random.random()\na() >> b()"
    path = notebook(f"import random\nfrom flownb import task\n{top}", f"%%dag d\n{tasks}")
    loaded = load_dags(read := read_source(path, allow="shared-global"))
    found = list(shared_seeds(work_of(loaded.dags["d"], read.source), read.source))
    assert [("a and b both draw" in each.problem, each.blocks) for each in found] == [(True, True)] * count

"""After any edits the DAG is that of Restart and Run All, or flownb names the cell to run."""

import os

import pytest

from tests.notebook.front_ends import Editor, Extension, VSCode, VSCodeWithoutIds
from tests.notebook.random_edits import CELLS, RandomUser, run_all

SEEDS = range(int(os.environ.get("FLOWNB_TEST_SEEDS", 3)))


@pytest.mark.parametrize("front_end", [Extension, Editor, VSCode, VSCodeWithoutIds])
def test_random_edits(kernel, restart, tmp_path, front_end):
    green = 0
    for seed in SEEDS:
        restart()
        editor = front_end(kernel, tmp_path, *CELLS)
        editor.run()
        user = RandomUser(editor, f"{front_end.__name__} {seed}")
        for step, action in enumerate(user.actions()):
            user.act(action)
            if step % 3 == 0:
                editor.ask() if front_end is Extension else editor.save()
        live, sources = user.result(), [cell.source for cell in editor.cells]
        restart()
        assert live == run_all(kernel, sources), "\n".join([*user.story, *map(repr, sources)])
        green += bool(live)
    assert green >= len(SEEDS) / 4

"""What the kernel answers the extension."""

import pytest

from tests.browser import until
from tests.notebook.front_ends import Extension


@pytest.fixture
def editor(kernel, tmp_path):
    cells = "%dag d", "k = 1", "%%task a\nran('a')\nx = 1", "%%task b\nran('b')\ny = x + k", "%%task c\nran('c')\n1 / 0"
    editor = Extension(kernel, tmp_path, *cells, "d.run();")
    editor.run()
    return editor


def badges(editor):
    return {cell: (badge["text"], badge["mark"]) for cell, badge in editor.ask()["badges"]["d"].items()}


def test_each_task_cell_has_its_state_and_says_why_it_is_stale(editor):
    assert badges(editor) == {"id2": ("success", ""), "id3": ("success", ""), "id4": ("failed", "")}
    editor.edit(1, "k = 2")
    assert [(cell, label) for cell, label, _ in editor.ask()["to_run"]] == [("id1", "edited")]
    editor.run(1)
    answer = editor.ask()
    assert (answer["to_run"], answer["badges"]["d"]["id3"]["why"]) == ([], "b is stale: k changed.")


def test_only_the_stale_tasks_are_run(editor, ran):
    editor.edit(1, "k = 2")
    editor.delete(4)
    editor.run(1)
    ran()
    assert editor.ask(run_stale="")["said"] == "Running the stale tasks of d."
    until(lambda: badges(editor)["id3"] == ("success", "") and editor.kernel.value("d.get_run().state == 'success'"))
    assert ran() == ["b"]
    until(lambda: editor.ask(run_stale="d").get("said") == "Every task of d is fresh.")


def test_the_docked_graph_follows_a_deletion_with_no_cell_run(editor):
    view = editor.ask(dock="")["graph"]["view"]
    editor.delete(4)
    assert editor.ask()["tasks"] == {"d": {"id2": ["a"], "id3": ["b"]}}
    widget = f"__import__('ipywidgets').widgets.widget._instances[{view['model_id']!r}]"
    assert editor.kernel.value(f"list({widget}.view_model.tracker.outline.tasks)") == ["a", "b"]

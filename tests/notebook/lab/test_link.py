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
    editor.ask()
    return {cell: (badge["text"], badge["mark"]) for cell, badge in editor.known["badges"]["d"].items() if badge}


def test_each_task_cell_has_its_state_and_says_why_it_is_stale(editor):
    assert badges(editor) == {"id2": ("success", ""), "id3": ("success", ""), "id4": ("failed", "")}
    editor.edit(1, "k = 2")
    assert [(cell, label) for cell, label, _ in editor.ask()["to_run"]] == [("id1", "edited")]
    editor.run(1)
    assert (editor.ask()["to_run"], editor.known["badges"]["d"]["id3"]["why"]) == ([], "b is stale: k changed.")


def test_all_is_sent_again_only_to_a_page_that_has_missed_something(editor):
    before = badges(editor)
    assert "whole" not in editor.ask()
    editor.edit(1, "k = 2")
    editor.run(1)
    editor.kernel.silently({"flownb": editor.news()})
    assert badges(editor) == before | {"id3": ("success", "stale")}
    editor.reload()
    assert badges(editor) == before | {"id3": ("success", "stale")}


def test_what_is_stale_after_a_test_follows_edits_files_and_plain_cells(kernel, tmp_path):
    (tmp_path / "k.txt").write_text("1")
    tasks = "%%task a\nx = int(open('k.txt').read())", "%%task b\ny = 1 + k[0]", "%%task c\nz = y"
    editor = Extension(kernel, tmp_path, "%dag d", "k = [1]", *tasks, "%%task e\nx + z", "d.run();")

    def stale_after(change):
        editor.run(6)
        run_edited(5, "%%task e --run\nx + z")
        assert {mark for _, mark in badges(editor).values()} == {""}
        change()
        editor.reload()
        return sorted(cell for cell, (_, mark) in badges(editor).items() if mark == "stale")

    def run_edited(index, source):
        editor.edit(index, source)
        editor.run(index)

    editor.run()
    assert stale_after(lambda: (tmp_path / "k.txt").write_text("22")) == ["id2", "id5"]
    assert stale_after(lambda: run_edited(4, "%%task c\nz = y + 1")) == ["id4", "id5"]
    assert stale_after(lambda: run_edited(1, "k = [5]")) == ["id3", "id4", "id5"]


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
    assert editor.ask()["whole"]["tasks"] == {"d": {"id2": ["a"], "id3": ["b"]}}
    widget = f"__import__('ipywidgets').widgets.widget._instances[{view['model_id']!r}]"
    assert editor.kernel.value(f"list({widget}.view_model.tracker.outline.tasks)") == ["a", "b"]

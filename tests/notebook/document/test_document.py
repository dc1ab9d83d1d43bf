"""The DAG follows the notebook as it is written: by our extension's word, or else by the saved file."""

import pytest

from tests.notebook.front_ends import Editor, Extension, VSCode, VSCodeWithoutIds

LOAD, TOTAL, RUN = "%%task load\ndf = [10, 12, 100]", "%%task total --out n\nn = sum(df)", "run = d.run()"
SMALL = "%%task small\ndf = [each for each in df if each < 50]"
EXPORT = "%flow export -o dag.py"
TWO_TASKS = "%%dag d --retries 1\ntask(lambda: ran('a'), task_id='a')()\ntask(lambda: ran('b'), task_id='b')()"
WITHOUT_EXTENSION = [Editor, VSCode, VSCodeWithoutIds]


@pytest.fixture(params=[Extension, VSCode])
def front_end(request):
    return request.param


@pytest.fixture
def opened(kernel, tmp_path, front_end):
    """Gives a saved notebook of these cells, all of them run."""

    def open_and_run(*sources):
        editor = front_end(kernel, tmp_path, *sources)
        editor.run()
        return editor

    return open_and_run


def settle(editor):
    """What the extension needs no save for."""
    if not isinstance(editor, Extension):
        editor.save()


def total(editor):
    return editor.kernel.value("run.output('total')['n']")


def test_an_inserted_task_cell_takes_its_place_here_and_in_the_export(opened, tmp_path):
    editor = opened("%dag d", LOAD, TOTAL, RUN)
    editor.insert(2, SMALL)
    editor.insert(5, EXPORT)
    editor.run(2)
    settle(editor)
    assert "Rerun" not in editor.run(4)
    assert total(editor) == 22
    editor.run(5)
    assert editor.kernel.value("__import__('flownb').load('dag.py')['d'].run().output('total')") == {"n": 22}


def test_a_move_needs_no_cell_to_be_run(opened):
    editor = opened("%dag d", LOAD, SMALL, TOTAL, RUN)
    editor.move(2, 3)
    settle(editor)
    assert "total now takes df from load" in editor.run(4)
    assert total(editor) == 122


def test_a_cell_that_is_cut_and_pasted_is_the_same_cell(opened):
    editor = opened("%dag d", LOAD, SMALL, TOTAL, RUN)
    editor.delete(2)
    editor.insert(3, SMALL)
    settle(editor)
    editor.run(3, 4)
    assert total(editor) == 122


def test_a_task_cell_reads_a_plain_cell_from_its_new_place(opened):
    editor = opened("%dag d", "k = 1", "%%task total --out n\nn = k", "k = 2", RUN)
    editor.move(3, 2)
    settle(editor)
    editor.run(4)
    assert total(editor) == 2


@pytest.mark.parametrize("remove", ["delete", "make_markdown"])
def test_a_cell_that_is_gone_after_a_reload_neither_runs_nor_is_exported(opened, remove, tmp_path):
    editor = opened("%dag d", LOAD, SMALL, TOTAL, RUN, EXPORT)
    getattr(editor, remove)(2)
    editor.reload()
    assert "Removed small from d." in editor.run(-2)
    editor.run(-1)
    assert total(editor) == 122
    assert "def small" not in (tmp_path / "dag.py").read_text()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_dag_cell_that_is_split_and_merged_again_has_each_task_once(opened, ran, order):
    editor = opened(TWO_TASKS, RUN)
    editor.split(0, 2)
    editor.edit(1, f"%%dag d\n{editor.cells[1].source}")
    settle(editor)
    ran()
    editor.run(*order, 2)
    assert (ran(), editor.kernel.value("[task.retries for task in d.tasks]")) == (["a", "b"], [1, 1])
    editor.merge(0)
    editor.edit(0, TWO_TASKS)
    settle(editor)
    editor.run(0, 1)
    assert ran() == ["a", "b"]


def test_a_run_names_the_edited_cells_that_it_depends_on_and_export_refuses(opened):
    editor = opened("%dag d", "k = 1", "def f():\n    return k", "other = 1", "%%task total --out n\nn = f()", RUN)
    editor.insert(6, EXPORT)
    editor.edit(1, "k = 2")
    editor.edit(3, "other = 2")
    editor.edit(4, "%%task total --out n\nn = f()  # Only a comment is new.")
    settle(editor)
    named = f"Rerun cell [{editor.cells[1].number}]: it sets k, and was edited and not run."
    assert editor.run(5).strip() == named
    assert named in editor.kernel.value("run.notes")[0]
    assert named in editor.fail(6)
    assert editor.run(1, 5) == ""
    editor.run(6)


def test_a_run_names_a_new_cell_with_what_that_needs_but_not_those_still_to_come(opened):
    editor = opened("%dag d", LOAD, TOTAL, RUN)
    editor.insert(2, "limit = 50")
    editor.insert(3, SMALL.replace("50", "limit"))
    editor.insert(6, "%%task later\nm = n")
    settle(editor)
    assert editor.run(5).splitlines() == [
        "Run cell 3: it sets limit, and has not been run.",
        "Run cell 4: it is the task small, and has not been run.",
    ]


@pytest.mark.parametrize("reader", ["%%task total --out n\nn = k", "%%dag d\ntask(lambda: k, task_id='t')()"])
def test_a_run_names_the_deleted_cell_whose_variable_it_still_finds(opened, reader):
    editor = opened("%dag d", "k = 1", reader, RUN)
    named = f"d reads k, which no cell defines: cell [{editor.cells[1].number}] was deleted."
    editor.delete(1)
    editor.insert(3, EXPORT)
    settle(editor)
    assert named in editor.run(2)
    assert named in editor.fail(3)


def test_a_task_cell_that_is_moved_below_another_dag_joins_that_once_it_is_run(opened):
    editor = opened("%dag d", LOAD, "%dag e", RUN)
    editor.move(1, 2)
    settle(editor)
    assert "it is now below the DAG e" in editor.run(3)
    assert "Task load of e" in editor.run(2)


def test_a_task_whose_new_input_would_close_a_cycle_is_refused_until_the_cycle_is_gone(opened):
    edge = "d.get_task('total') >> d.get_task('load')"
    editor = opened("%dag d", "df = [1]", TOTAL, LOAD, "%%task last --out n\nn = len(df)", edge, RUN, EXPORT)
    editor.move(3, 2)
    settle(editor)
    refusal = "Task total reads df from load, but load >> total would close a cycle"
    assert refusal in editor.run(6)
    assert editor.kernel.value("run.state.value, sorted(d.upstream['last'])") == ("failed", ["load"])
    assert refusal in editor.fail(7)
    editor.edit(5, "pass")
    editor.run(5, 6, 7)
    assert total(editor) == 122


def test_a_move_that_run_all_would_fail_on_is_named(opened):
    editor = opened("%dag d", LOAD, "%%task after --after load\npass", RUN)
    editor.move(2, 1)
    settle(editor)
    assert "after is --after load, but its cell is above that one" in editor.run(3)


@pytest.mark.parametrize("front_end", WITHOUT_EXTENSION)
def test_an_unsaved_cell_whose_place_changes_the_wiring_needs_a_save_or_after(opened):
    editor = opened("%dag d", LOAD, TOTAL, RUN, EXPORT)
    editor.insert(2, SMALL)
    asked = "Save the notebook, or give the lower one --after: `total --after small` or `small --after total`."
    assert asked in editor.run(2)
    assert asked in editor.fail(4)
    assert asked in editor.fail(5)
    editor.edit(3, "%%task total --after small --out n\ndf = df[:]\nn = sum(df)")
    editor.run(3, 4)
    assert total(editor) == 22


@pytest.mark.parametrize("front_end", [Editor, VSCode])
def test_an_unsaved_cell_that_means_the_same_anywhere_needs_no_save(opened):
    editor = opened("%dag d", LOAD, RUN)
    for source in (TOTAL, "import json", "import json, os", "%%task report --out text\ntext = json.dumps(n)"):
        editor.insert(len(editor.cells) - 1, source)
        assert "Save" not in editor.run(-2)
    assert editor.run(-1) == ""


@pytest.mark.parametrize("front_end", [Editor])
def test_an_unsaved_half_of_a_dag_cell_does_not_run_its_tasks_twice(opened):
    editor = opened(TWO_TASKS, RUN)
    editor.split(0, 2)
    editor.run(0)
    assert "Save the notebook" in editor.fail(2)


@pytest.mark.parametrize("front_end", [Editor])
def test_another_notebook_that_takes_the_old_name_deletes_nothing(opened):
    editor = opened("%dag d", LOAD, TOTAL, RUN)
    editor.path.write_text('{"cells": [{"id": "other", "cell_type": "code", "source": "%dag d"}]}')
    assert editor.run(3) == ""
    assert total(editor) == 122


@pytest.mark.parametrize("front_end", [Editor])
def test_a_damaged_file_changes_nothing(opened):
    editor = opened("%dag d", LOAD, TOTAL, RUN)
    editor.path.write_text('{"cells": [')
    assert editor.run(3) == ""


def test_with_no_file_the_order_of_first_runs_holds(kernel):
    for number, source in enumerate(["%dag d", LOAD, TOTAL, SMALL, RUN]):
        assert "Save" not in kernel.run(source, cell=f"c{number}").text
    assert kernel.value("run.output('total')") == {"n": 122}


@pytest.mark.parametrize("front_end", [Extension])
def test_a_lost_message_is_asked_for_again_and_nothing_runs_meanwhile(opened):
    editor = opened("%dag d", LOAD, SMALL, TOTAL, RUN)
    editor.move(2, 3)
    editor.news()
    assert "have not reached the kernel" in editor.fail(4)
    assert editor.ask()["resend"]
    editor.version = 0
    editor.run(4)
    assert total(editor) == 122


@pytest.mark.parametrize("front_end", [Extension])
def test_what_a_console_sets_applies_to_every_task_and_outlasts_edits(opened):
    editor = opened("%dag d", "k = 1", "%%task total --out n\nn = k", RUN)
    editor.kernel.run("k = 5", metadata={"cellId": "of a console"})
    editor.insert(0, "")
    assert editor.run(4) == ""
    assert total(editor) == 5

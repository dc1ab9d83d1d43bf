import pytest

FIT = "%%task fit --run\nran('one')\nmodel = type('Model', (), {'k': 2})()\nprint('first')\n'a'"
USE = "%%task fit --append --run\nran('two')\nscore = model.k * 3\nprint('second')\nscore"


@pytest.fixture
def kernel(kernel):
    kernel.run("%dag d --schedule @daily --start 2025-01-01", cell="dag")
    return kernel


def shown(output):
    return [data["text/plain"] for data in output.displays]


@pytest.mark.parametrize("ids", [True, False])
def test_appended_cells_share_what_could_not_be_stored_and_each_runs_once(kernel, ran, ids):
    for _ in range(2):
        assert shown(kernel.run(FIT, cell="one" if ids else None)) == ["'a'"]
        second = kernel.run(USE, cell="two" if ids else None)
        assert (shown(second), "second" in second.text, "first" in second.text) == (["6"], True, False)
        assert shown(kernel.run("%%task report --run\nscore + 1", cell="three" if ids else None)) == ["7"]
        assert ran() == ["one", "two"]
    assert kernel.value("shape(d)") == "fit report fit>report"
    assert kernel.value("d.run().output('fit')") == {"score": 6}


def test_a_cell_that_is_run_again_starts_from_the_tasks_first_and_shows_only_its_own(kernel):
    kernel.run("%%task t --run\nrows = [1]\nprint('first')\ndisplay('table')", cell="one")
    for _ in range(2):
        output = kernel.run("%%task t --append --run\nrows.append(2)\nprint('second')\nrows", cell="two")
        assert (shown(output), "first" in output.text, "second" in output.text) == (["[1, 2]"], False, True)


def test_what_is_explored_between_two_cells_does_not_reach_the_task(kernel):
    kernel.run("%%task t --run\nrows = [1]", cell="one")
    kernel.run("rows.clear()")
    assert shown(kernel.run("%%task t --append --run\nrows", cell="two")) == ["[1]"]


def test_a_function_sees_what_a_later_cell_assigns(kernel):
    kernel.run("%%task t --run\nk = 1\ndef scale(x):\n    return k * x", cell="one")
    assert shown(kernel.run("%%task t --append --run\nk = 5\nscale(2)", cell="two")) == ["10"]


def test_part_of_a_task_is_not_its_result(kernel):
    kernel.run("%%task t --run\nx = 1", cell="one")
    kernel.run("%%task t --append --run\nx += 1", cell="two")
    assert "Ran 1 of its 2 cells" in kernel.run("%%task t --run\nx = 1", cell="one").text
    assert "needs the output of t" in kernel.fail("%%task u --run\nx", cell="three")


def test_each_cell_draws_its_own_figure(kernel):
    kernel.run("import matplotlib.pyplot as plt")
    for cell, line in [("one", "t --run"), ("two", "t --append --run"), ("two", "t --append --run --out lines")]:
        output = kernel.run(f"%%task {line}\nplt.plot([1]);\nlines = len(plt.gca().lines)", cell=cell)
        assert sum("image/png" in data for data in output.displays) == 1
    assert kernel.value("d.run().output('t')") == {"lines": 1}


def test_deleting_an_appended_cell_takes_it_out(kernel):
    kernel.run("%%task t --out x\nx = 1", cell="one")
    kernel.run("%%task t --append\nx += 1", cell="two")
    kernel.run("%%task t --append\nx *= 10", cell="three")
    kernel.run("pass", cell="four", deleted=["two"])
    assert kernel.value("d.run().output('t')") == {"x": 10}


def test_mistakes_are_refused(kernel):
    kernel.run("%%task shell --bash\nls")
    assert "no task cell fit to append to" in kernel.fail("%%task fit --append\npass")
    assert "only a Python task" in kernel.fail("%%task shell --append\npass")
    assert "first cell of fit" in kernel.fail("%%task fit --append --retries 2\npass")

"""A task cell that is edited again and again is tested on what the last test knew. None of that may be out of date."""

import random
import sqlite3
from contextlib import closing

import pytest

PLAIN = """
import os
from pathlib import Path
from flownb import Variable
RATES = [1]
Path("base.txt").write_text("1")
os.environ["EDIT_BASE"] = "1"
Variable.set("base", "1")
"""
SOURCES = ("RATES[0]", "int(Path('base.txt').read_text())", "int(os.environ['EDIT_BASE'])", "int(Variable.get('base'))")


def cell(number, step, run=True, first="1"):
    return f"%%task t{number} --out n{' --run' * run}\nn = {'n' if number else first} + {step}\nn"


@pytest.fixture
def chain(kernel):
    """Makes four chained cells, of which the last has been edited and tested twice."""

    def make(first="1"):
        kernel.run(PLAIN, cell="plain")
        kernel.run("%dag d --schedule @daily --start 2025-01-01", cell="dag")
        for number in range(4):
            kernel.run(cell(number, 1, first=first), cell=f"t{number}")
        for step in (2, 3):
            assert edit(kernel, step).text.split()[-1] == str(4 + step)
        return kernel

    return make


def edit(kernel, step, number=3):
    return kernel.attempt(cell(number, step), cell=f"t{number}")


def refusal(kernel):
    reply = edit(kernel, 9)
    assert reply.error, reply.text
    return reply.text + reply.error


def test_the_task_keeps_its_place_and_edges_and_its_new_code_runs_in_the_whole_dag(chain):
    kernel = chain()
    assert not edit(kernel, 10, number=1).error
    assert kernel.value("shape(d)") == "t0 t1 t2 t3 t0>t1 t1>t2 t2>t3"
    assert kernel.value("d.run().output('t3')") == {"n": 16}


@pytest.mark.parametrize(
    ("first", "change", "why"),
    [
        (SOURCES[0], "RATES.insert(0, 5)", "RATES changed"),
        (SOURCES[0], "globals().update(RATES=[5])", "RATES changed"),
        (SOURCES[1], "Path('base.txt').write_text('22')", "the file base.txt changed"),
        (SOURCES[2], "os.environ.update(EDIT_BASE='2')", "the environment variable EDIT_BASE changed"),
        (SOURCES[3], "Variable.set('base', '2')", "the variable base changed"),
        ("1", "setattr(d.get_task('t0'), 'retries', 3)", "its arguments or upstream tasks changed"),
    ],
)
def test_a_change_that_no_cell_made_is_seen(chain, first, change, why):
    kernel = chain(first)
    kernel.value(f"bool({change})")  # As a thread or a debugger would make it.
    assert why in refusal(kernel)


def test_a_change_inside_a_task_by_a_plain_cell_is_seen(chain):
    kernel = chain()
    kernel.run("d.get_task('t1').op_kwargs['n'] = 50", cell="meddle")
    assert "t1, which is stale" in refusal(kernel)


@pytest.mark.parametrize(("run", "why"), [(False, "t1, which is stale: its code changed"), (True, "t1 has run again")])
def test_an_edit_above_is_seen(chain, run, why):
    kernel = chain()
    kernel.run(cell(1, 7, run), cell="t1")
    assert why in refusal(kernel)


def test_what_another_process_has_deleted_is_seen(chain, tmp_path):
    kernel = chain()
    with closing(sqlite3.connect(tmp_path / "home/flownb.db")) as database, database:
        database.execute("DELETE FROM runs WHERE key = 1")
    assert "t0, which has not run" in refusal(kernel)


def test_an_edit_that_does_not_compile_leaves_the_task_as_it_was(chain):
    kernel = chain()
    assert "so d is as it was" in kernel.fail(cell(3, "1 +"), cell="t3")
    assert kernel.value("d.test_task('t3').output") == {"n": 7}


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_edited_a_result_is_that_of_the_cells_as_they_are(chain, seed):
    kernel, chance = chain(SOURCES[0]), random.Random(seed)
    rate, steps, shown = 1, [1, 1, 1, 3], 0
    for _ in range(60):
        number = chance.randrange(4)
        if chance.random() < 0.1:
            kernel.value(f"RATES.insert(0, {(rate := chance.randrange(3))})")
        steps[number] = chance.choice([steps[number], chance.randrange(3)])
        is_tested = chance.random() < 0.9
        reply = kernel.attempt(cell(number, steps[number], is_tested, SOURCES[0]), cell=f"t{number}")
        if reply.error:
            assert "needs the output of" in reply.error
        elif is_tested:
            assert reply.text.split()[-1] == str(rate + sum(steps[: number + 1]))
            shown += 1
    assert shown > 15


def test_an_edit_that_reads_another_variable_of_the_task_above_has_that_task_store_it(kernel):
    kernel.run("%dag d", cell="dag")
    kernel.run("%%task first --run\nx, y = 1, 20", cell="first")
    kernel.run("%%task second --run\nz = x", cell="second")
    assert kernel.run("%%task second --run\nz = x + y\nz", cell="second").text.split()[-1] == "21"
    assert kernel.value("d.run().output('first')") == {"x": 1, "y": 20}
    kernel.run("%%task second --run\nz = y", cell="second")
    assert kernel.value("d.run().output('first')") == {"y": 20}


def test_an_edit_that_stops_assigning_a_variable_moves_its_readers_even_after_a_failed_edit(chain):
    kernel = chain()
    assert "cycle" in kernel.fail("%%task t1 --after t3\nn = n + 1", cell="t1")
    assert "t3 now takes n from t1" in kernel.run("%%task t2\nother = n", cell="t2").text
    assert kernel.value("shape(d)") == "t0 t1 t2 t3 t0>t1 t1>t2 t1>t3"


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_view_that_a_plain_cell_takes_after_the_tasks_were_linked_is_watched(kernel, is_edited):
    kernel.run("%dag d\nimport numpy as np\nrows = np.zeros(3)", cell="dag")
    kernel.run("part = None", cell="view")
    kernel.run("%%task first\nrows[0] = 5", cell="first")
    if is_edited:
        kernel.run("%%task second\nseen = 0", cell="second")
    kernel.run("part = rows[:2]", cell="view")
    kernel.run("%%task second\nseen = float(part[0])", cell="second")
    assert "first changes part in place" in kernel.value("d.run().get_task_instance('first').error or ''")


def test_a_task_of_two_cells_may_read_what_a_plain_cell_between_them_only_changes(kernel):
    kernel.run("%dag d\nglobals().update(rows=[1])", cell="dag")
    kernel.run("%%task first\nx = 1", cell="first")
    kernel.run("rows.append(2)", cell="change")
    kernel.run("%%task first --append\ny = rows", cell="second")
    kernel.run("rows = [3]", cell="set")
    assert kernel.value("shape(d)") == "first"


@pytest.mark.parametrize("has_other_cell", [False, True])
def test_a_module_that_was_edited_between_two_tests_is_refused(kernel, tmp_path, has_other_cell):
    name = f"rates_{int(has_other_cell)}"
    (tmp_path / f"{name}.py").write_text("def rate():\n    return 1\n")
    kernel.run(f"%dag d\nfrom {name} import rate", cell="dag")
    kernel.run("%%task first --run\nx = rate()", cell="first")
    second = "%%task second --after first --run\nrate() + {}"
    for step in (1, 2):
        kernel.run(second.format(step), cell="second")
    (tmp_path / f"{name}.py").write_text("def rate():\n    return 100\n")
    if has_other_cell:
        kernel.run("0", cell="other")
    assert "was edited after it was imported" in kernel.fail(second.format(3), cell="second")


@pytest.mark.parametrize("action", ["d.run()", "d.test_task('show')"])
def test_a_macro_from_a_module_that_was_edited_is_refused(kernel, tmp_path, action):
    name = f"macros_{len(action)}"
    (tmp_path / f"{name}.py").write_text("def rate():\n    return 1\n")
    kernel.run(
        f"from flownb import DAG, PythonOperator\nfrom {name} import rate\n"
        "with DAG('d', user_defined_macros={'rate': rate}) as d:\n"
        "    PythonOperator(task_id='show', python_callable=lambda text: text, op_args=['{{ rate() }}'])",
        cell="dag",
    )
    kernel.run(action, cell="action")
    (tmp_path / f"{name}.py").write_text("def rate():\n    return 100\n")
    assert "was edited after it was imported" in kernel.fail(action, cell="action")

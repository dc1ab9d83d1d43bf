"""The edit loop: beside a warm one-task run on Airflow, and in a real kernel beside the same kernel without flownb.

In a kernel the time is from request to idle, with a live graph and the messages of our JupyterLab extension.
"""

import contextlib
import functools
import io
import itertools
import operator
import os
import statistics
import tempfile
import time
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks.measure import interleaved, report, seconds
from benchmarks.tasks import chain, python_for
from tests.kernel import Kernel
from tests.notebook.front_ends import Extension

LENGTH = 200
EDITS = 15


def task_cell(index, step):
    return f"%%task t{index} --dag task_cells --out n{' --run' * (step > 1)}\nn = {'n' if index else 0} + {step}\nn"


def with_new_variable(index, step):
    return task_cell(index, step).replace("\nn =", f"\nspare_{step} = 0\nn =")


def function(index, step):
    before = f"r{index - 1}" if index else "0"
    return f"@task(dag=plain_cells)\ndef t{index}(n):\n    return n + {step}\nr{index} = t{index}({before})\n"


def plain_cell(index, step):
    return function(index, step) + f"plain_cells.test_task('t{index}').output" * (step > 1)


def whole_dag_cell(index, step):
    functions = f"@task\ndef before(n):\n    return n + 1\n@task\ndef last(n):\n    return n + {step}\n"
    loop = f"    n = 0\n    for _ in range({index}):\n        n = before(n)\n"
    wiring = f"with DAG('one_cell') as one_cell:\n{loop}    last(n)\n"
    return functions + wiring + "one_cell.test_task('last').output" * (step > 1)


def editing(shell, dag_id, cell, first=0):
    """Runs the cells from `first` and then the DAG. Gives a function that times edits, IPython's own work included."""
    steps = itertools.count(2)

    def run(source, cell_id):
        with contextlib.redirect_stdout(io.StringIO()):
            outcome = shell.run_cell(source, store_history=True, cell_id=f"{dag_id} {cell_id}")
        outcome.raise_error()
        return outcome.result

    def edit():
        step = next(steps)
        assert run(cell(LENGTH - 1, step), LENGTH - 1) == LENGTH - 1 + step

    run(f"%load_ext flownb\nfrom flownb import DAG, task\n{dag_id} = DAG('{dag_id}')", "dag")
    for index in range(first, LENGTH):
        run(cell(index, 1), index)
    run(f"{dag_id}.run();", "run")
    return lambda: statistics.median(seconds(edit) for _ in range(EDITS))


def new_shell(folder):
    os.environ.update(FLOWNB_HOME=folder, IPYTHONDIR=folder)
    return InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))


def beside_airflow():
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        shell = new_shell(folder)
        contenders = {
            "flownb, %%task --run": editing(shell, "task_cells", task_cell),
            "flownb, @task cell and test_task": editing(shell, "plain_cells", plain_cell),
            "flownb, one cell that makes all 200": editing(shell, "one_cell", whole_dag_cell, LENGTH - 1),
            "Airflow 2.11, one-task dag.test()": stack.enter_context(chain(python_for("airflow2"), "airflow", 1)),
            "Airflow 3.4, one-task dag.test()": stack.enter_context(chain(python_for("airflow3"), "airflow", 1)),
        }
        report(f"Edit one task of {LENGTH} and have its result", interleaved(contenders), "10× faster than Airflow")


@contextlib.contextmanager
def notebook(*cells):
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        yield Extension(kernel, Path(folder), *cells)


def run(editor, index):
    cell = editor.cells[index]
    return editor.kernel.timed(cell.source, editor.metadata(cell))


def edits(editor, index, source, shows=lambda step: step, prepare=None, pauses=True, idle=0.0):
    """A function that times runs of one cell, each time with another `source(step)`.

    Where the user `pauses`, the graph catches up just before the run, which then finds the processor's caches cold.
    The kernel is then left `idle` for so many seconds, which slows a plain cell too.
    """
    steps = itertools.count(2)

    def edit():
        step = next(steps)
        editor.edit(index, source(step))
        if pauses:
            editor.ask()
        if idle:
            time.sleep(idle)
        if prepare:
            prepare(step)
        taken, reply = run(editor, index)
        assert reply.text.split()[-1] == str(shows(step)), reply.text
        return taken

    def some_edits():
        time.sleep(0.3)  # The kernel that was timed last redraws its graph when idle, on one of only two cores.
        return statistics.median(edit() for _ in range(EDITS))

    return some_edits


def one_line(step):
    return f"{step} + 0"


def with_task_cells(stack, length):
    """A notebook of chained task cells that have all run, and the seconds that defining one took."""
    cells = [task_cell(index, 1) for index in range(length)]
    editor = stack.enter_context(notebook("%load_ext flownb", "%dag task_cells", *cells, "task_cells.run();", "0"))
    times = [run(editor, index)[0] for index in range(len(editor.cells))]
    return editor, sum(times[2:-2]) / length


def catching_up(editor, index):
    """What follows a cell, while the kernel would be idle: redrawing the graph and the cells' states."""
    run(editor, index)
    return seconds(editor.ask)


def task_edits(editor, index, cell=task_cell, **options):
    return edits(editor, index + 2, functools.partial(cell, index), functools.partial(operator.add, index), **options)


def task_cells_in_a_kernel():
    with contextlib.ExitStack() as stack:
        plain = stack.enter_context(notebook("0"))
        made = {length: with_task_cells(stack, length) for length in (LENGTH, 10 * LENGTH)}

        def compare(title, timer, goal="", rounds=7, **timing):
            contenders = {"a one-line cell without flownb": edits(plain, 0, one_line, **timing)}
            contenders |= {f"{length} task cells": timer(editor, length) for length, (editor, _) in made.items()}
            report(f"{title}, in a kernel", interleaved(contenders, rounds), goal)

        compare("An unrelated cell", lambda editor, _: edits(editor, -1, one_line), "within 1.3×")
        compare("Edit the last task cell and have its result", lambda editor, n: task_edits(editor, n - 1), "within 2×")
        compare("The same with no pause", lambda editor, n: task_edits(editor, n - 1, pauses=False), pauses=False)
        compare("The same after 0.3 s idle", lambda editor, n: task_edits(editor, n - 1, idle=0.3), rounds=3, idle=0.3)
        compare(
            "The same after another cell",
            lambda editor, n: task_edits(editor, n - 1, prepare=lambda _: run(editor, -1)),
            rounds=3,
        )
        compare("Give the middle cell a new variable", lambda editor, n: task_edits(editor, n // 2, with_new_variable))
        after = {f"{length} task cells": functools.partial(catching_up, each, -1) for length, (each, _) in made.items()}
        report("The graph catches up after a cell", interleaved(after))
        defined = {f"among {length}": [seconds_each] for length, (_, seconds_each) in made.items()}
        report("Define one task cell, in a kernel", defined, "within 1.5×")


def as_dag(step, library="flownb"):
    """200 chained functions, of which the last depends on `step`."""
    bodies = (f"@task\ndef t{n}(n):\n    return n + {step if n == LENGTH - 1 else 1}\n" for n in range(LENGTH))
    calls = "".join(f"    n = t{n}(n)\n" for n in range(LENGTH))
    return f"from {library} import DAG, task\n{''.join(bodies)}with DAG('many') as many:\n    n = 0\n{calls}"


def functions_in_a_kernel():
    test, result = f"many.test_task('t{LENGTH - 1}').output", functools.partial(operator.add, LENGTH - 1)
    with (
        notebook("0") as plain,
        notebook("%load_ext flownb", as_dag(1), "many.run();\nmany") as cell,
        notebook("%load_ext flownb", "%flow open many.py", "many.run();\nmany", test) as file,
    ):

        def write(editor, text):
            (editor.path.parent / "many.py").write_text(text)

        write(file, as_dag(1))
        for editor in (cell, file):
            for index in range(3):
                run(editor, index)
        (plain.path.parent / "nothing.py").write_text("from contextlib import nullcontext as DAG\ntask = lambda f: f")
        as_python = functools.partial(as_dag, library="nothing")
        in_a_cell = {
            "the same text, with a @task that does nothing": edits(
                plain, 0, lambda step: f"{as_python(step)}n", result
            ),
            "flownb": edits(cell, 1, lambda step: as_dag(step) + test, result),
        }
        rerun = "__import__('runpy').run_path('many.py')['n']"
        in_a_file = {
            "running the file as plain Python": edits(
                plain, 0, lambda _: rerun, result, lambda step: write(plain, as_python(step))
            ),
            "flownb": edits(file, 3, lambda _: test, result, lambda step: write(file, as_dag(step))),
        }
        report(f"Edit one function in a cell that makes {LENGTH} tasks", interleaved(in_a_cell), "within 1.5×")
        report(f"Edit one function in a file that makes {LENGTH} tasks", interleaved(in_a_file), "within 1.5×")


def main():
    task_cells_in_a_kernel()
    functions_in_a_kernel()
    beside_airflow()


if __name__ == "__main__":
    main()

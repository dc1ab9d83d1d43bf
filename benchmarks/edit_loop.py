"""From editing the last of 200 chained tasks to having its result, beside a warm one-task run on Airflow."""

import contextlib
import io
import itertools
import os
import statistics
import tempfile

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks.measure import interleaved, report, seconds
from benchmarks.tasks import chain, python_for

LENGTH = 200
EDITS = 15


def task_cell(index, step):
    return f"%%task t{index} --dag task_cells --out n{' --run' * (step > 1)}\nn = {'n' if index else 0} + {step}\nn"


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


def main():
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


if __name__ == "__main__":
    main()

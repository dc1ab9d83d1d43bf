"""The ways of running a notebook. Each is given a new process, and returns the printed lines that start with `seen`."""

import contextlib
import io
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import flownb
from flownb.model.errors import FlownbError

_SEEN = re.compile(r"seen \w+ .*")


class Refused(NamedTuple):
    message: str


def in_new_process(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pandas", "pyarrow.parquet", "IPython", "flownb.notebook.extension", "flownb.exporter.pipeline"]
    )
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call, dict(os.environ), os.getcwd(), function, arguments).result()


def _call(environment, folder, function, arguments):
    os.environ.update(environment)
    os.chdir(folder)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return function(*arguments)
    except FlownbError as error:
        return Refused(str(error))


def plain(cells):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec("\n".join(cell.code for cell in cells), {})
    return sorted(_SEEN.findall(printed.getvalue()))


def in_kernel(sources):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    for number, source in enumerate(sources, 1):
        result = shell.run_cell(source, store_history=True)
        # A task's variables don't exist in a plain cell until the task has been tested.
        if isinstance(result.error_in_exec, NameError | FlownbError):
            return Refused(f"cell {number}: {result.error_in_exec}")
        result.raise_error()
    return _run(shell.user_ns["generated"])


def from_file(path):
    return _run(flownb.load(path)["generated"])


def _run(dag):
    run = dag.run("2025-03-10")
    return _outcome([run.get_task_instance(task_id) for task_id in dag.task_ids])


def _outcome(instances):
    if failed := [f"{each.task_id} failed: {each.error}" for each in instances if each.state == "failed"]:
        return Refused(failed[0])
    return sorted(line for each in instances for line in _SEEN.findall(each.log))


def exported(path):
    """The notebook's DAG file, with a process for each task."""
    order = in_new_process(_export, path, path.with_suffix(".py"))
    if isinstance(order, Refused):
        return order
    lines = []
    for task_id in order:
        if isinstance(outcome := in_new_process(_one_task, path.with_suffix(".py"), task_id), Refused):
            return Refused(f"In the exported file, {outcome.message}")
        lines += outcome
    return sorted(lines)


def _export(path, target):
    flownb.export(path, target)
    return [task.task_id for task in flownb.load(target)["generated"].topological_sort()]


def _one_task(path, task_id):
    return _outcome([flownb.load(path)["generated"].test_task(task_id, "2025-03-11")])

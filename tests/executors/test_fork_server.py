"""A worker is forked from a server that has only imported, and must be as good as a new process."""

import os
import signal
import sys

import numpy as np
import pytest

from flownb import DAG, task
from flownb.executors.worker import protocol
from tests.executors.clusters import is_gone, until

pytestmark = pytest.mark.slow


def in_new_processes(*functions, **options):
    with DAG("fresh") as dag:
        made = [task(function, task_id=f"t{number}", **options)() for number, function in enumerate(functions)]
    run = dag.run(executor="subprocess", fresh=True, workers=1)
    assert run.state == "success", run
    return [run.output(each.task_id) for each in made]


def test_workers_start_with_libraries_imported_but_share_no_state():
    def look():
        had_numpy, seen = "numpy" in sys.modules, getattr(np, "seen", False)
        np.seen = True
        return [had_numpy, seen, float(np.random.random()), os.getpid()]

    np.random.random()
    first, second = in_new_processes(look, look)
    assert first[:2] == second[:2] == [True, False] and first[2] != second[2] and first[3] != second[3]


def test_what_one_task_imported_the_next_finds_imported(monkeypatch):
    def imports():
        was_there = "jinja2" in sys.modules
        import jinja2  # noqa: F401

        return was_there

    monkeypatch.setenv("FOR_A_NEW_SERVER", "1")
    monkeypatch.setattr(protocol, "preloadable", list)  # As in a kernel that has imported nothing.
    assert in_new_processes(imports, imports) == [False, True]


def test_a_changed_environment_gets_another_server_and_the_old_one_ends(monkeypatch):
    (before,) = in_new_processes(lambda: os.getppid())
    assert in_new_processes(lambda: os.getppid()) == [before]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert in_new_processes(lambda: os.getppid()) != [before]
    until(lambda: is_gone(before))


def test_a_dead_server_is_replaced():
    (server,) = in_new_processes(lambda: os.getppid())
    os.kill(server, signal.SIGKILL)
    until(lambda: is_gone(server))
    assert in_new_processes(lambda: 1) == [1]

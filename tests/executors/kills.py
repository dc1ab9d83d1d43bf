"""Kills a kernel again and again at random moments, and checks what each left: `python -m tests.executors.kills 200`.

The kernels are forks of this process, which has done their imports and has never opened their stores.
"""

import os
import random
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

from flownb import DAG, task
from flownb.store.database import open_store
from tests.executors.clusters import is_gone, until

STEPS = 30


def value_of(number):
    return "v" * (70_000 if number % 5 == 0 else number)  # Long values and logs go to files.


def chain(trace):
    def step(number, before):
        with open(trace, "a") as file:
            file.write(f"{number} {os.getpid()}\n")
        assert before == (value_of(number - 1) if number else None)
        print(value_of(number))
        return value_of(number)

    with DAG("chain") as dag:
        value = None
        for number in range(STEPS):
            value = task(step, task_id=f"step_{number}")(number, value)
    return dag


def forked(work):
    """The id of a process whose exit status is what `work` returns."""
    if pid := os.fork():
        return pid
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(work() or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def started(trace):
    return [tuple(map(int, line.split())) for line in trace.read_text().splitlines()]


def inspect(dag, trace, earlier_runs):
    """Returns 10 if the kill came before the run was stored, 11 if it cut the run short, and 12 if it came after."""
    store, seen = open_store(), started(trace)
    with closing(sqlite3.connect(store.home / "flownb.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    runs = store.runs()
    assert [run.state for run in runs[len(runs) - earlier_runs :]] == ["success"] * earlier_runs
    if len(runs) == earlier_runs:
        assert not seen
        return 10
    run = dag.get_run()
    state, stored = run.state, {ti.task_id for ti in run.get_task_instances("success")}
    assert state in ("interrupted", "success")
    assert not run.get_task_instances("running")
    for number in range(len(seen) - 1):
        assert run.output(f"step_{number}") == run.log(f"step_{number}").strip() == value_of(number)
    until(lambda: all(is_gone(pid) for _, pid in seen))
    trace.write_text("")
    assert (run.resume() if state == "interrupted" else run).state == "success"
    assert [number for number, _ in started(trace)] == list(range(len(stored), STEPS))
    return 11 if state == "interrupted" else 12


def main(count, folder):
    dice, trace, found = random.Random(0), folder / "trace", Counter()
    dag = chain(trace)

    def run(executor="kernel"):
        dag.run(executor=executor)

    os.environ["FLOWNB_HOME"] = str(folder / "warm-up")
    run()
    began = time.perf_counter()
    os.environ["FLOWNB_HOME"] = str(folder / "timing")
    status_of(forked(run))
    lifetime = time.perf_counter() - began
    for number in range(count):
        if number % 4 == 0:  # So that some kills land while a store is being made.
            os.environ["FLOWNB_HOME"], earlier_runs = str(folder / f"home-{number}"), 0
        trace.write_text("")
        executor = "subprocess" if number % 10 == 9 else "kernel"
        kernel = forked(lambda: run(executor))  # noqa: B023
        if executor == "subprocess":
            until(lambda: trace.stat().st_size, pause=0.001)
        time.sleep(dice.uniform(0, lifetime))
        os.kill(kernel, signal.SIGKILL)
        status_of(kernel)
        status = status_of(forked(lambda: inspect(dag, trace, earlier_runs)))  # noqa: B023
        found[{10: "before the run", 11: "in the run", 12: "after the run"}[status]] += 1
        earlier_runs += status != 10
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, open(os.devnull, "w") as sys.stdout:
        print(dict(main(int(sys.argv[1]), Path(scratch))), file=sys.__stdout__)

"""Whatever dies, it costs one try, and nothing is left running."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from textwrap import dedent

import pytest

import flownb
from flownb import DAG, BashOperator, task
from tests.executors import clusters
from tests.executors.clusters import is_gone, until

PROJECT = Path(__file__).parents[2]


def table(run):
    return {row.task_id: (row.state, row.try_number) for row in run.task_instances.itertuples()}


def pids_in(path):
    return until(lambda: path.exists() and path.read_text().endswith("\n") and list(map(int, path.read_text().split())))


def test_a_crash_costs_only_its_own_try(in_workers, tmp_path):
    def segfault():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    with DAG("crashes") as dag:
        BashOperator(task_id="neighbour", bash_command=f"until [ -e {tmp_path}/over ]; do sleep 0.05; done")
        crashes = [
            task(segfault)(),
            task(lambda: os._exit(3), task_id="hard_exit")(),
            task(lambda: sys.exit(1), task_id="exit")(),
            task(lambda ti: ti.try_number > 1 or os.kill(os.getpid(), signal.SIGKILL), task_id="killed", retries=1)(),
        ]
        crashes >> BashOperator(task_id="over", bash_command=f"touch {tmp_path}/over", trigger_rule="all_done")
    run = dag.run(executor=in_workers, workers=3)
    failed = dict.fromkeys(["segfault", "hard_exit", "exit"], ("failed", 1))
    assert table(run) == {"neighbour": ("success", 1), "over": ("success", 1), "killed": ("success", 2), **failed}
    assert "in segfault" in run.log("segfault")
    assert "signal 11" in run.log("segfault")
    assert "status 3" in run.log("hard_exit")
    assert "SIGKILL" in run.log("killed")


def test_a_task_stuck_in_c_past_its_timeout_is_killed():
    with DAG("stuck") as dag:
        task(lambda: sum(range(10**14)), task_id="stuck", execution_timeout=timedelta(seconds=0.1))()
        task(lambda: time.sleep(600), task_id="asleep", execution_timeout=timedelta(seconds=0.1))()
    errors = dag.run(executor="subprocess").task_instances.set_index("task_id").error
    assert "would not stop" in errors["stuck"]
    assert errors["asleep"].startswith("AirflowTaskTimeout")


def test_the_programs_of_a_dead_worker_die_too(tmp_path):
    with DAG("orphans") as dag:
        BashOperator(task_id="long", bash_command=f"sleep 600 & echo $PPID $$ $! > {tmp_path}/pids; wait")
    run = dag.run(executor="subprocess", background=True)
    worker, *programs = pids_in(tmp_path / "pids")
    os.kill(worker, signal.SIGKILL)
    assert run.wait().state == "failed"
    until(lambda: all(map(is_gone, programs)))


def test_what_a_finished_task_left_running_outlives_a_later_crash(tmp_path):
    with DAG("server") as dag:
        start = BashOperator(task_id="start", bash_command="sleep 600 > /dev/null 2>&1 & echo $!")
        start >> task(lambda: os._exit(1), task_id="crash")()
    server = int(dag.run(executor="subprocess").output("start"))
    assert not is_gone(server)
    os.kill(server, signal.SIGKILL)


LONG = """
    import os, subprocess, time
    from pathlib import Path
    from airflow.sdk import DAG, BaseOperator, task

    HERE = Path(__file__).parent

    class Long(BaseOperator):
        def execute(self, context):
            if not (HERE / "pids").exists():
                child = subprocess.Popen(["sleep", "600"], start_new_session=True)
                (HERE / "pids").write_text(f"{os.getpid()} {child.pid}\\n")
                time.sleep(600)

        def on_kill(self):
            self.log.info("Stopping.")
            (HERE / "killed").touch()

    with DAG("long"):
        long = Long(task_id="long", on_failure_callback=lambda _: (HERE / "paged").touch())
        task(lambda: 1, task_id="first")() >> long
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("name", ["subprocess", "dask", "celery"])
def test_a_stopped_or_killed_kernel_leaves_no_process_and_a_run_that_resumes(name, ending, tmp_path, broker):
    (tmp_path / "long.py").write_text(dedent(LONG))
    command = [sys.executable, "-m", "flownb", "run", "long.py", "--callbacks", "--executor", name]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as kernel:
        pids = pids_in(tmp_path / "pids")
        kernel.send_signal(ending)
    until(lambda: all(map(is_gone, pids)))
    assert (tmp_path / "killed").exists()
    assert not (tmp_path / "paged").exists()
    run = flownb.load("long.py")["long"].get_run()
    assert run.state == "interrupted"
    assert table(run.resume())["first"] == ("success", 1)
    assert run.state == "success"


def test_a_worker_that_c_code_holds_exits_after_its_kernel(tmp_path):
    program = """
        import os
        from flownb import DAG, task
        with DAG("held") as dag:
            task(lambda: print(os.getpid(), file=open("pids", "w"), flush=True) or sum(range(10**14)), task_id="t")()
        dag.run(executor="subprocess")
    """
    with subprocess.Popen([sys.executable, "-c", dedent(program)]) as kernel:
        [worker] = pids_in(tmp_path / "pids")
        kernel.kill()
    until(lambda: is_gone(worker))


def test_a_task_waits_for_a_celery_worker_that_serves_its_queue(broker, tmp_path):
    with DAG("queued") as dag:
        task(lambda: 1, task_id="train", queue="gpu")()
    run = dag.run(executor="CeleryExecutor", background=True)
    until(lambda: "flownb worker --queues gpu" in run.log("train"))
    with clusters.celery_worker(tmp_path, broker, "--queues", "other,gpu", "--workers", "1"):
        assert table(run.wait()) == {"train": ("success", 1)}


def test_kills_at_random_moments_lose_nothing():
    done = subprocess.run([sys.executable, "-m", "tests.executors.kills", "200"], cwd=PROJECT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"in the run" in done.stdout


def test_a_value_that_the_disk_cannot_take_fails_its_task_and_leaves_no_file(home):
    def frame():
        import pandas

        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
        return pandas.DataFrame({"n": range(10**6)})

    with DAG("full") as dag:
        task(frame)()
    assert f"can't write in {home}" in dag.run(executor="subprocess", fresh=True).task_instances.error[0]
    assert not list((home / "files").iterdir())

"""A chain of trivial tasks in flownb and in each peer, written as its users would.

`python peers.py NAME LENGTH` builds one, then for each line on stdin runs it once and prints the seconds it took.
It runs in the peer's own environment, in an empty folder, so it imports nothing of the project's.
"""

import contextlib
import datetime
import itertools
import os
import sys
import time
from pathlib import Path

fresh = itertools.count(1)

AIRFLOW_FILE = """\
from {module} import task
from airflow import DAG

@task
def step(x):
    return x + 1

with DAG("chain", schedule=None) as chain:
    value = 0
    for i in range({length}):
        value = step.override(task_id=f"t{{i}}")(value)
"""


def flownb(length):
    import flownb

    Path("chain.py").write_text(AIRFLOW_FILE.format(module="airflow.sdk", length=length))
    dag = flownb.load("chain.py")["chain"]
    return lambda: dag.run().output(f"t{length - 1}") == length


def airflow(length):
    os.environ.update(AIRFLOW_HOME=os.getcwd(), AIRFLOW__CORE__LOAD_EXAMPLES="False")
    Path("dags").mkdir()
    import airflow
    from airflow.utils.db import initdb

    is_2 = airflow.__version__.startswith("2.")
    module = "airflow.decorators" if is_2 else "airflow.sdk"
    Path("dags/chain.py").write_text(AIRFLOW_FILE.format(module=module, length=length))
    initdb()
    sys.path.insert(0, os.path.abspath("dags"))
    from chain import chain

    def run():
        date = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(next(fresh))
        return (chain.test(execution_date=date) if is_2 else chain.test(logical_date=date)).state == "success"

    return run


def hamilton(length, cache=True):
    from hamilton import driver

    steps = (f"def t{i + 1}(t{i}: int) -> int:\n    return t{i} + 1\n" for i in range(length))
    Path("steps.py").write_text("\n".join(steps))
    sys.path.insert(0, os.getcwd())
    import steps

    builder = driver.Builder().with_modules(steps)
    runner = (builder.with_cache() if cache else builder).build()

    def run():
        start = next(fresh) * 10**6  # A new input, so that every step runs and is stored.
        return runner.execute([f"t{length}"], inputs={"t0": start})[f"t{length}"] == start + length

    return run


def hamilton_plain(length):
    return hamilton(length, cache=False)


def dask(length):
    import dask

    def run():
        value = 0
        for _ in range(length):
            value = dask.delayed(int.__add__)(value, 1)
        return value

    graph = run()
    return lambda: graph.compute(scheduler="synchronous") == length


def luigi(length):
    import luigi

    class Step(luigi.Task):
        batch = luigi.IntParameter()
        index = luigi.IntParameter()

        def requires(self):
            return Step(self.batch, self.index - 1) if self.index else []

        def output(self):
            return luigi.LocalTarget(f"{self.batch}-{self.index}")

        def run(self):
            before = int(Path(self.input().path).read_text()) if self.index else 0
            with self.output().open("w") as file:
                file.write(str(before + 1))

    return lambda: luigi.build([Step(next(fresh), length - 1)], local_scheduler=True, log_level="ERROR")


def dagster(length):
    import dagster

    Path("dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    os.environ["DAGSTER_HOME"] = os.getcwd()

    @dagster.op
    def step(x: int = 0) -> int:
        return x + 1

    @dagster.job
    def chain():
        value = step()
        for _ in range(length - 1):
            value = step(value)

    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    return lambda: chain.execute_in_process(quiet).success


def prefect(length):
    os.environ.update(PREFECT_HOME=os.getcwd(), PREFECT_LOGGING_LEVEL="ERROR", DO_NOT_TRACK="1")
    os.environ.update(PREFECT_SERVER_ANALYTICS_ENABLED="false", PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120")
    import prefect

    @prefect.task
    def step(x):
        return x + 1

    @prefect.flow
    def chain():
        value = 0
        for _ in range(length):
            value = step(value)
        return value

    return lambda: chain() == length


def serve(name, length):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.setrecursionlimit(50_000)
    run = globals()[name](int(length))
    for _ in sys.stdin:
        start = time.perf_counter()
        succeeded = run()
        elapsed = time.perf_counter() - start
        assert succeeded, f"{name} did not finish its chain"
        with contextlib.suppress(BrokenPipeError):
            print(elapsed, file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])

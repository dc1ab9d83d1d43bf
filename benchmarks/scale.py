"""Cost and memory per task instance as runs grow, by kind of task, and with a big store."""

import contextlib
import gc
import io
import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc

from benchmarks.measure import interleaved, report, seconds
from flownb import DAG, BaseOperator, BashOperator, EmptyOperator, PythonOperator, PythonSensor, TaskGroup, chain, task


@task
def step(x=0, *others):
    return x + 1


def chained(count):
    value = 0
    for _ in range(count):
        value = step(value)


def fan(count):
    first = step()
    [step(first) for _ in range(count - 2)] >> step()


def layers(count):
    layer = [step() for _ in range(20)]
    for _ in range(count // 20 - 1):
        layer = [step(*(layer[(i + k) % 20] for k in range(3))) for i in range(20)]


def groups(count):
    for outer in range(count // 20):
        with contextlib.ExitStack() as stack:
            value = 0
            for depth in range(20):
                stack.enter_context(TaskGroup(f"g{depth or outer}"))
                value = step(value)


def mapped(count):
    step.expand(x=list(range(count)))


class Custom(BaseOperator):
    def execute(self, context):
        return context["ds"]


KINDS = {
    "@task": lambda name: step.override(task_id=name)(),
    "PythonOperator with **context": lambda name: PythonOperator(task_id=name, python_callable=lambda **context: 1),
    "a task that prints": lambda name: PythonOperator(task_id=name, python_callable=lambda: print("a line")),
    "a templated argument": lambda name: PythonOperator(task_id=name, python_callable=len, op_args=["{{ ds }}"]),
    "a custom operator": lambda name: Custom(task_id=name),
    "EmptyOperator": lambda name: EmptyOperator(task_id=name),
    "PythonSensor": lambda name: PythonSensor(task_id=name, python_callable=lambda: True),
    "BashOperator": lambda name: BashOperator(task_id=name, bash_command="true"),
}


def built(shape, count):
    with DAG(f"{shape.__name__}_{count}") as dag:
        shape(count)
    return dag


def per_task(dag, count):
    def run():
        with contextlib.redirect_stdout(io.StringIO()):
            assert dag.run().state == "success"

    return lambda: seconds(run) / count


def shapes():
    for shape in (chained, fan, layers, groups, mapped):
        dags = {count: built(shape, count) for count in (1_000, 10_000, 100_000)}
        contenders = {f"{count:,} instances": per_task(dag, count) for count, dag in dags.items()}
        samples = interleaved(contenders, rounds=1, warm_ups=0)  # First runs, which recall no fingerprints.
        report(f"Cost per task, {shape.__name__}", samples, "within 1.5×")
        del dags
        gc.collect()
        tracemalloc.start()
        built(shape, 10_000).run()
        print(f"  peak memory, DAG and run together: {tracemalloc.get_traced_memory()[1] / 1e7:.2f} kB each (goal: 3)")
        tracemalloc.stop()


def kinds():
    contenders = {}
    for label, make in KINDS.items():
        with DAG(f"kind{len(contenders)}") as dag:
            chain(*(make(f"t{i}") for i in range(200)))
        contenders[label] = per_task(dag, 200)
    contenders["subprocess.run of bash, alone"] = lambda: seconds(lambda: subprocess.run(["bash", "-c", "true"]))
    report("Cost per task, by kind", interleaved(contenders))


def big_store(folder):
    contenders = {}
    for runs in (1, 1000):
        env = {**os.environ, "FLOWNB_HOME": f"{folder}/{runs}"}
        os.environ["FLOWNB_HOME"], dag = env["FLOWNB_HOME"], built(mapped, 1000)
        for _ in itertools.repeat(None, runs):
            dag.run()
        contenders[f"{runs * 1000:,} task instances stored"] = lambda env=env: seconds(
            lambda: subprocess.run([sys.executable, "-m", "benchmarks.scale", "--look"], env=env, check=True)
        )
    report("A new process opens the store and shows the last run", interleaved(contenders), "no slower")


def look():
    """Runs belong to the program that defines their DAG, so the new process is this one again."""
    assert len(built(mapped, 1000).get_run().task_instances) == 1000


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOWNB_HOME"] = folder
        for name in sys.argv[1:] or ["kinds", "shapes", "big_store"]:
            {"kinds": kinds, "shapes": shapes, "big_store": lambda: big_store(folder)}[name]()


if __name__ == "__main__":
    look() if "--look" in sys.argv else main()

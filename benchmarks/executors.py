"""Worker processes beside bare loky, two cores beside one, and a 1 GB frame beside Parquet.

python -m benchmarks.executors [tasks] [cores] [frame]
"""

import os
import queue
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import interleaved, report, seconds
from flownb import DAG, task

ROWS = 12_500_000


def succeed(dag, **how):
    run = dag.run(**how)
    assert run.state == "success", run
    return run


def chain(length):
    with DAG(f"chain_{length}") as dag:
        value = 0
        for number in range(length):
            value = task(lambda value: value + 1, task_id=f"step_{number}")(value)
    return dag


def tasks():
    from loky import ProcessPoolExecutor

    def step(value):
        return value + 1

    def round_trips(count=200):
        value = 0
        for _ in range(count):
            value = pool.submit(step, value).result()
        return count

    def per_task(dag):
        return lambda: seconds(lambda: succeed(dag, executor="subprocess")) / len(dag.tasks)

    with ProcessPoolExecutor(1) as pool:
        contenders = {"bare loky round trip": lambda: seconds(round_trips) / 200}
        contenders |= {f"flownb, chain of {length:,}": per_task(chain(length)) for length in (50, 1000, 10_000)}
        report("Cost per task in a warm subprocess", interleaved(contenders, 3), "within 3× of loky")


def cores():
    with DAG("busy") as dag:
        task(lambda seed: sum(n * n for n in range(5_000_000)) % seed, task_id="count").expand(seed=list(range(1, 9)))
    contenders = {
        "subprocess, 2 workers": lambda: seconds(lambda: succeed(dag, executor="subprocess", workers=2)),
        "in the kernel": lambda: seconds(lambda: succeed(dag)),
    }
    report("Eight CPU-bound tasks", interleaved(contenders, 3), "the kernel takes 1.8× as long or more")


def big_frame():
    """1 GB of floats, integers, times and text, made without large temporaries."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    random = np.random.default_rng(0)
    columns = {f"measure_{number}": random.random(ROWS) for number in range(5)}
    columns["measure_0"][::100] = np.nan
    columns |= {"count": random.integers(0, 1000, ROWS), "id": np.arange(ROWS)}
    columns["at"] = np.arange(ROWS).view("datetime64[ms]")
    names = pa.array([f"name{number:04}" for number in range(1000)], pa.large_string())
    columns["name"] = pd.array(names.take(columns["count"]), dtype="string[pyarrow]")
    return pd.DataFrame(columns, copy=False)


def read_all(frame):
    """Touches every page of every column, so that a lazy read gets no credit."""
    return frame.iloc[::256].copy().shape[0]


def handing_on(make):
    with DAG("frame") as dag:
        task(read_all)(task(make, task_id="make")())
    return dag


def frame():
    import pandas as pd

    made, home = big_frame(), Path(os.environ["FLOWNB_HOME"])

    def ours():
        # Through a queue: a task that held the frame itself would have it fingerprinted, which is other work.
        source = queue.SimpleQueue()
        source.put(made)
        taken = seconds(lambda: succeed(handing_on(lambda: source.get())))
        for path in (home / "files").iterdir():
            path.unlink()
        return taken

    def parquet():
        made.to_parquet(home / "frame.parquet")
        read_all(pd.read_parquet(home / "frame.parquet"))

    size = made.memory_usage(deep=True).sum()
    contenders = {"flownb, from task to task": ours, "Parquet, written and read": lambda: seconds(parquet)}
    report(f"A {size / 1e9:.2f} GB DataFrame", interleaved(contenders, 3), "Parquet takes 4× as long or more")
    for executor in ("kernel", "subprocess"):
        command = [sys.executable, "-m", "benchmarks.executors", "--peak", executor]
        kernel, worker = map(int, subprocess.check_output(command).split())
        peaks = f"{kernel / size:.2f}× in the kernel" + (f", {worker / size:.2f}× in the worker" if worker else "")
        print(f"  peak memory with executor={executor!r}: {peaks} (goal: under 2.5× the frame)")


def peak(executor):
    def highest():
        if sys.platform == "darwin":
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        # Linux's ru_maxrss starts from that of the parent.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024

    with handing_on(big_frame) as dag:
        dag["read_all"] >> task(highest)()
    in_task = succeed(dag, executor=executor, workers=1).output("highest")
    print(highest(), in_task if executor != "kernel" else 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FLOWNB_HOME"] = folder
        if sys.argv[1:2] == ["--peak"]:
            peak(sys.argv[2])
        else:
            for part in (tasks, cores, frame):
                if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                    part()

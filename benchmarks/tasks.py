"""Cost per task of a chain of trivial Python tasks, beside each peer in an environment of its own."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.measure import interleaved, report
from tests import environments

SCRIPT = Path(__file__).with_name("peers.py")
#: The function in peers.py, and the package to install.
PEERS = {
    "Hamilton with its cache": ("hamilton", "apache-hamilton"),
    "Luigi": ("luigi", "luigi"),
    "Dagster": ("dagster", "dagster"),
    "Prefect": ("prefect", "prefect"),
    "Airflow 2.11 dag.test()": ("airflow", "airflow2"),
    "Airflow 3.4 dag.test()": ("airflow", "airflow3"),
    "Hamilton (stores nothing)": ("hamilton_plain", "apache-hamilton"),
    "Dask synchronous (stores nothing)": ("dask", "dask"),
}


def python_for(package):
    if package in environments.REQUIREMENTS:
        return environments.python(package)
    return environments.ensure(f"peer-{package.split()[0].removeprefix('apache-')}", package.split())


@contextmanager
def chain(python, name, length):
    """A warm process that holds the chain, as a function that times one run of it, per task."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        env = {**os.environ, "FLOWNB_HOME": folder, "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen([python, "-P", SCRIPT, name, str(length)], cwd=folder, env=env, **pipes) as process:

            def measure():
                print(file=process.stdin, flush=True)
                if answer := process.stdout.readline():
                    return float(answer) / length
                log.seek(0)
                raise RuntimeError(f"{name} stopped:\n{log.read()[-3000:]}")

            yield measure


def compare(length, peers, rounds=5, warm_ups=1):
    with ExitStack() as stack:
        contenders = {"flownb, storing everything": stack.enter_context(chain(sys.executable, "flownb", length))}
        for label in peers:
            name, package = PEERS[label]
            contenders[label] = stack.enter_context(chain(python_for(package), name, length))
        samples = interleaved(contenders, rounds, warm_ups)
    report(f"Cost per task, chain of {length:,}", samples, "12× faster than Hamilton with its cache")


def main():
    if "--long" in sys.argv:  # Airflow needs some ten minutes for one run of this chain.
        compare(1000, [label for label in PEERS if label.startswith("Airflow")], rounds=1, warm_ups=0)
    else:
        compare(50, ["Hamilton with its cache"], rounds=31, warm_ups=2)
        compare(50, list(PEERS)[1:], rounds=3)
        compare(1000, [label for label in PEERS if label.startswith(("Hamilton", "Luigi", "Dask"))], 3, 2)


if __name__ == "__main__":
    main()

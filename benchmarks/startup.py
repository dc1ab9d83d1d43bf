"""From a new process to the first finished run of a 50-task DAG file, with no state left from before."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import interleaved, report, seconds
from benchmarks.tasks import SCRIPT, python_for

# Classic operators, since dagprobe and flownb both run them from the same file.
FILE = """\
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

with DAG("chain", schedule=None):
    tasks = [PythonOperator(task_id=f"t{i}", python_callable=lambda: 1) for i in range(50)]
    for before, after in zip(tasks, tasks[1:]):
        before >> after
"""
IN_PYTHON = "import flownb; assert flownb.load('source/chain.py')['chain'].run().state == 'success'"


def cold(*command):
    def measure():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "source").mkdir()
            Path(folder, "source/chain.py").write_text(FILE)
            options = {"cwd": folder, "env": os.environ | {"FLOWNB_HOME": f"{folder}/home"}, "capture_output": True}
            return seconds(lambda: subprocess.run(command, input=b"\n", check=True, **options))

    return measure


def standard_modules():
    """Those that `flownb run` imports."""
    names = "(name for name in sys.modules if name.partition('.')[0] in sys.stdlib_module_names)"
    script = f"import sys, flownb.cli; flownb.cli.main(['run', 'chain.py']); print(*{names}, sep=', ')"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chain.py").write_text(FILE)
        settings = os.environ | {"FLOWNB_HOME": f"{folder}/home"}
        return subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=settings, text=True).split("\n")[
            -2
        ]


def main():
    probe = python_for("dagprobe pendulum").with_name("dagprobe")
    quick = {
        "flownb run": cold(Path(sys.executable).with_name("flownb"), "run", "source/chain.py"),
        "flownb from Python": cold(sys.executable, "-c", IN_PYTHON),
        "dagprobe (stores nothing)": cold(probe, "run", "--dags-folder", "source", "--dag-id", "chain"),
        "only the standard library that flownb uses": cold(sys.executable, "-c", f"import {standard_modules()}"),
        "python -c pass": cold(sys.executable, "-c", "pass"),
    }
    slow = {f"Airflow {n}, one task": cold(python_for(f"airflow{n}"), "-P", SCRIPT, "airflow", "1") for n in (2, 3)}
    samples = interleaved(quick, rounds=15) | interleaved(slow, rounds=1)
    report("New process to first finished run", samples, "3× faster than dagprobe")


if __name__ == "__main__":
    main()

"""From a new process to the first finished run of a 50-task DAG file, with no state left from before."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import interleaved, report, seconds
from benchmarks.tasks import SCRIPT, python_for
from flownb.store.sqlite import schema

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
# It reads flownb's modules without running a line of them, makes the store, and commits a row for each task.
FLOOR = """
from importlib.machinery import SourceFileLoader
code = [SourceFileLoader(name, file).get_code(name) for name, file in {modules}.items()]
store = sqlite3.connect("flownb.db", isolation_level=None)
for statement in ["PRAGMA synchronous = OFF", "PRAGMA journal_mode = WAL", "BEGIN", *{tables}, "COMMIT"]:
    store.execute(statement)
store.execute("PRAGMA synchronous = NORMAL")
for task in range(50):
    store.execute("INSERT INTO sla_misses VALUES (1, ?)", [task])
"""


def cold(*command):
    def measure():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "source").mkdir()
            Path(folder, "source/chain.py").write_text(FILE)
            options = {"cwd": folder, "env": os.environ | {"FLOWNB_HOME": f"{folder}/home"}, "capture_output": True}
            return seconds(lambda: subprocess.run(command, input=b"\n", check=True, **options))

    return measure


def floors():
    """Two programs: one imports the standard modules that `flownb run` does, and the other is also `FLOOR`."""
    files = "{name: getattr(module, '__file__', None) for name, module in sys.modules.items()}"
    script = f"import json, sys, flownb.cli; flownb.cli.main(['run', 'chain.py']); print(json.dumps({files}))"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "chain.py").write_text(FILE)
        settings = os.environ | {"FLOWNB_HOME": f"{folder}/home"}
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=settings, text=True)
    modules = json.loads(printed.splitlines()[-1])
    standard = [name for name in modules if name.partition(".")[0] in sys.stdlib_module_names]
    imports = f"import gc; gc.disable(); import {', '.join(standard)}; gc.freeze()"
    ours = {name: file for name, file in modules.items() if name.partition(".")[0] == "flownb" and file}
    return imports, imports + FLOOR.format(modules=ours, tables=schema.TABLES)


def main():
    probe = python_for("dagprobe pendulum").with_name("dagprobe")
    imports, floor = floors()
    quick = {
        "flownb run": cold(Path(sys.executable).with_name("flownb"), "run", "source/chain.py"),
        "flownb from Python": cold(sys.executable, "-c", IN_PYTHON),
        "dagprobe (stores nothing)": cold(probe, "run", "--dags-folder", "source", "--dag-id", "chain"),
        "only the standard library that flownb uses": cold(sys.executable, "-c", imports),
        "that, reading flownb's bytecode, and SQLite": cold(sys.executable, "-c", floor),
        "python -c pass": cold(sys.executable, "-c", "pass"),
    }
    slow = {f"Airflow {n}, one task": cold(python_for(f"airflow{n}"), "-P", SCRIPT, "airflow", "1") for n in (2, 3)}
    samples = interleaved(quick, rounds=15) | interleaved(slow, rounds=1)
    report("New process to first finished run", samples, "3× faster than dagprobe")


if __name__ == "__main__":
    main()

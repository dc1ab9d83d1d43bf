"""The commands, in a shell and as magics in a real kernel, on a project of 30 tasks and on one of 300."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import interleaved, seconds
from tests.kernel import Kernel

SIZES = (30, 300)
DAG_START = (
    "from airflow.sdk import dag, task\n\nLEAST = 2\n\n\n@dag(schedule=None)\ndef shop():\n    rows = [1, 2, 3]\n"
)
TASK = """
    @task(retries=1)
    def step_{n}(rows):
        kept = [row + {n} for row in rows if row >= LEAST]
        return sorted(kept)[:5]

    rows = step_{n}(rows)
"""
TASK_CELL = "%%task step_{n}\nkept = [row + {n} for row in rows if row >= LEAST]\nrows = sorted(kept)[:5]\nrows"
SECTION = (
    ("markdown", "## Step {n}"),
    ("code", "by_day_{n} = orders.groupby('day').agg(total=('amount', 'sum')).reset_index()\nby_day_{n}.head()"),
    (
        "code",
        "orders = orders.merge(by_day_{n}.rename(columns={{'total': 'total_{n}'}}), on='day')\nprint(len(orders))",
    ),
)
#: `{file}` is left out in a kernel, where the file has been opened.
COMMANDS = (
    "run {file}",
    "test {file} step_{last}",
    "list {file}",
    "runs {file}",
    "pools",
    "stale {file}",
    "compare {file}",
    "graph {file} -o graph.svg",
    "check shop.py",
    "export shop.py -o exported.py",
    "export cells.ipynb -o edited.py --diff",
    "sync cells.ipynb -o edited.py --diff",
    "mark cells.ipynb",
    "split analysis.ipynb -o split.ipynb --force",
)
FLOWNB = Path(sys.executable).with_name("flownb")


def write_notebook(path, cells):
    saved = [{"cell_type": kind, "source": text, "metadata": {}} for kind, text in cells]
    path.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": saved}))


def project(folder, size):
    (folder / "shop.py").write_text(DAG_START + "".join(TASK.format(n=n) for n in range(size)) + "\n\nshop()\n")
    cells = ["%load_ext flownb\nLEAST = 2", "%dag cells", "%%task fetch\nrows = [1, 2, 3]"]
    cells += [TASK_CELL.format(n=n) for n in range(size)]
    write_notebook(folder / "cells.ipynb", [("code", text) for text in cells])
    start = ("code", "import pandas as pd\norders = pd.read_csv('orders.csv')")
    sections = [(kind, text.format(n=n)) for n in range(size) for kind, text in SECTION]
    write_notebook(folder / "analysis.ipynb", [start, *sections])
    for command in ("run shop.py", "run shop.py", "export cells.ipynb -o edited.py"):
        in_shell(folder, command)
    edited = folder / "edited.py"
    edited.write_text(edited.read_text().replace("row + 7 ", "row + 70 "))


def in_shell(folder, command):
    settings = os.environ | {"FLOWNB_HOME": str(folder / "home")}
    done = subprocess.run([FLOWNB, *command.split()], cwd=folder, env=settings, capture_output=True, text=True)
    assert not done.returncode, f"{command}: {done.stdout[-500:]}{done.stderr}"


def editing(kernel, last):
    """Edit one task of the opened file in a cell, test it and save it."""
    kernel.run("import flownb")
    checksum, code = kernel.value(f"((edit := flownb.edit(shop, 'step_{last}')).checksum, edit.code)")
    cell = f"%%edit step_{last} --dag shop --from {checksum}\n{code}"
    changed = cell.replace("[:5]", "[:6]") if "[:5]" in cell else cell.replace("[:6]", "[:5]")
    cells = f"%flow edit step_{last}", changed, f"%flow test step_{last}", "%flow save"
    return sum(kernel.timed(each, {"cellId": str(number)})[0] for number, each in enumerate(cells))


def timings(size):
    with tempfile.TemporaryDirectory() as scratch, Kernel(folder := Path(scratch)) as kernel:
        project(folder, size)
        kernel.run("%load_ext flownb")
        kernel.run("%flow open shop.py")
        contenders = {}
        for command in COMMANDS:
            shell, magic = (command.format(file=file, last=size - 1) for file in ("shop.py", ""))
            contenders[command, "shell"] = lambda shell=shell: seconds(lambda: in_shell(folder, shell))
            contenders[command, "magic"] = lambda magic=magic: kernel.timed(f"%flow {magic}", {"cellId": "a"})[0]
        contenders["edit, test and save", "magic"] = lambda: editing(kernel, size - 1)
        return {key: sorted(samples)[1] for key, samples in interleaved(contenders, 3).items()}


def main():
    found = {size: timings(size) for size in SIZES}
    columns = [(where, size) for where in ("shell", "magic") for size in SIZES]
    print("\nCommands, in ms (goals: listing no slower than a run, and 10× the tasks within 15× the time)")
    print(f"  {'':<46}" + "".join(f"{f'{where}, {size}':>12}" for where, size in columns))
    for command in dict.fromkeys(command for command, _ in found[SIZES[0]]):
        times = (found[size].get((command, where)) for where, size in columns)
        print(f"  {command:<46}" + "".join(f"{each * 1e3:>12.0f}" if each else " " * 12 for each in times))


if __name__ == "__main__":
    main()

"""Heavy tasks in a real kernel with the graph on screen, each timed from the request until the kernel is idle.

python -m benchmarks.in_kernel [process] [frame] [provider] [values]
"""

import itertools
import json
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import interleaved, report
from tests.kernel import Kernel
from tests.services.programs import providers_python

TASKS = 20
BARE_FORKS = f"""
for _ in range({TASKS}):
    if not (pid := os.fork()):  # flownb: skip
        os._exit(0)
    os.waitpid(pid, 0)
"""
CHAIN = f"""
%%dag chain
@task
def step(before):
    return int(pd.Series([before, 1]).sum())
value = 0
for number in range({TASKS}):
    value = step.override(task_id=f"t{{number}}")(value)
"""
#: 200 MB of floats, integers and text.
FRAME = """
def make(rows=3_125_000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"c{number}": random.random(rows) for number in range(5)})
    return frame.assign(id=np.arange(rows), name=pd.array(["name0001", "name0002"], "str").take(np.arange(rows) % 2))
"""
QUERY = """
%%dag query
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
SQLExecuteQueryOperator(task_id="one", conn_id="bench", sql="select '{{ ds }}'")
"""
IMPORT = "import airflow.providers.common.sql.operators.sql, airflow.providers.sqlite.hooks.sqlite"
SECONDS_TYPING = 5
ROWS = "[{'id': number, 'tags': ['a']} for number in range(50_000)]"


@contextmanager
def notebook(*cells):
    with tempfile.TemporaryDirectory() as folder:
        connection = json.dumps({"conn_type": "sqlite", "host": f"{folder}/bench.db"})
        with Kernel(Path(folder), AIRFLOW_CONN_BENCH=connection, AIRFLOW_HOME=folder) as kernel:
            for number, cell in enumerate(cells):
                kernel.run(cell, cell=f"cell {number}")
            yield kernel


def timed(kernel, source, cell, count=1):
    """A contender that runs the cell, with another number for `NUMBER` each time."""
    numbers = itertools.count()
    return lambda: kernel.timed(source.replace("NUMBER", str(next(numbers))), {"cellId": cell})[0] / count


def process():
    with notebook("%load_ext flownb", "import os, pandas as pd\nfrom flownb import task", CHAIN, "chain") as kernel:
        run = 'assert chain.run(executor="subprocess", fresh=True).state == "success"'
        contenders = {
            "a bare fork and wait of the kernel": timed(kernel, f"# flownb: skip{BARE_FORKS}", "forks", TASKS),
            "flownb, fresh=True": timed(kernel, run, "run", TASKS),
        }
        report("A task that uses pandas, in a new process of its own", interleaved(contenders), "within 3×")


def frame():
    cells = ["%load_ext flownb", "import numpy as np, pandas as pd", FRAME, "plain = make()", "%dag big"]
    with notebook(*cells, "%%task made --run\ndf = make()", "big") as kernel:

        def stored():
            return sum(path.stat().st_size for path in (kernel.folder / "home/files").iterdir()) / 1e6

        before = stored()
        contenders = {
            "a plain cell": timed(kernel, 'plain["new"] = plain.c0 * plain.c1 + NUMBER', "plain"),
            "%%task --run": timed(kernel, '%%task added --run\ndf["new"] = df.c0 * df.c1 + NUMBER', "added"),
        }
        report("Add a column to a 200 MB frame", interleaved(contenders, 15, 3), "within 5×")
        print(f"  on disk: {before:.0f} MB for the frame, and {stored() - before:.0f} MB more after all those tests")


def provider():
    def importing():
        with notebook() as kernel:
            return timed(kernel, IMPORT, "import")()

    def first_task():
        with notebook("%load_ext flownb", QUERY, "query") as kernel:
            time.sleep(SECONDS_TYPING)
            return timed(kernel, 'assert query.test_task("one").state == "success"', "test")()

    own, sys.executable = sys.executable, str(providers_python())
    try:
        contenders = {"importing Airflow and the provider": importing, "flownb's first task": first_task}
        report(f"A provider's task, {SECONDS_TYPING} s after its cell", interleaved(contenders, 3, 0), "a tenth")
    finally:
        sys.executable = own


def values():
    cells = [
        "%load_ext flownb",
        "import io, contextlib, numpy as np\nfrom flownb import task\nBIG = np.ones(125_000_000)",
        f"%%dag functions\ntask(lambda rows: len(rows), task_id='count')(task(lambda: {ROWS}, task_id='make')())",
        "functions.run();",
        "%%dag large\n@task\ndef peek():\n    return float(BIG[0])\npeek()",
        "def talk():\n    for number in range(50_000):\n        print('row', number)",
        "%%dag prints\ntask(talk)()",
        "%dag cells",
        f"%%task make --run\nrows = {ROWS}",
    ]
    pairs = {
        "Test a task that is handed 1.5 MB of JSON": {
            "a @task": "functions.test_task('count');",
            "a task cell": "%%task count --run\ntotal = len(rows) + NUMBER",
        },
        "A task that reads a 1 GB global": {"summing it": "BIG.sum();", "a run": "large.run();"},
        "50,000 prints": {
            "into a buffer": "with contextlib.redirect_stdout(io.StringIO()):\n    talk()",
            "in a task, logged and shown": "prints.run();",
        },
    }
    with notebook(*cells) as kernel:
        for title, sources in pairs.items():
            report(title, interleaved({name: timed(kernel, source, name) for name, source in sources.items()}, 5))


if __name__ == "__main__":
    for part in (process, frame, provider, values):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()

"""A notebook exported and verified by a new process, beside a new process that only imports `airflow.sdk`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from tests import environments

# Five cells: a note, a constant, a helper, a task, and exploration.
STEP = (
    ("markdown", "Step {n} scales the rows and drops the small ones."),
    ("code", "limits_{n} = {{'low': {n}}}\nlimits_{n}['high'] = {n} + 100"),
    ("code", "def keep_{n}(row):\n    # Both ends count.\n    return limits_{n}['low'] <= row <= limits_{n}['high']"),
    ("code", "%%task step_{n} --retries 1\nrows = [row * 2 for row in rows if keep_{n}(row)]\nrows"),
    ("code", "ti = pipeline.test_task('step_{n}')\npd.Series(ti.output['rows']).plot()\n!ls"),
)
START = (
    ("code", "%load_ext flownb\nimport pandas as pd"),
    ("code", "%dag pipeline --schedule @daily --start 2025-01-01"),
    ("code", "%%task fetch\nrows = list(range(1000))"),
)


def notebook(path, size):
    cells = [*START, *((kind, text.format(n=n)) for n in range(size // len(STEP)) for kind, text in STEP)][:size]
    saved = [{"cell_type": kind, "source": text, "metadata": {}} for kind, text in cells]
    path.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": saved}))
    return path


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = {**os.environ, "AIRFLOW_HOME": str(folder / "airflow"), "FLOWNB_HOME": str(folder / "home")}

        def timer(*command):
            def work():
                subprocess.run(command, cwd=folder, env=settings, check=True, stdout=subprocess.DEVNULL)

            return lambda: measure.seconds(work)

        def export(size):
            source = notebook(folder / f"cells_{size}.ipynb", size)
            return timer(Path(sys.executable).with_name("flownb"), "export", source, "-o", f"dag_{size}.py")

        contenders = {
            "flownb export, 500 cells": export(500),
            "import airflow.sdk": timer(environments.python("airflow3"), "-c", "import airflow.sdk"),
            "flownb export, 50 cells": export(50),
            "flownb export, 5,000 cells": export(5000),
        }
        samples = measure.interleaved(contenders, rounds=3)
        measure.report("Export, verified, in a new process", samples, "500 cells in less time than the import")


if __name__ == "__main__":
    main()

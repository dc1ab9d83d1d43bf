"""What is outside any task and changes a task's result must reach the file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import flownb
from tests.notebook_files import file, notebook

# The cells above a task, what the task returns, and the value that the cells give as plain Python.
CASES = {
    "decimal": (["from decimal import *\ngetcontext().prec = 3"], "str(Decimal(1) / 3)", "0.333"),
    "numpy": (["import numpy as np\nnp.set_printoptions(precision=1)"], "str(np.array([1.23]))", "[1.2]"),
    "option": (
        ["import pandas as pd\npd.set_option('display.precision', 1)"],
        "pd.Series([1.23]).to_string()",
        "0    1.2",
    ),
    "accessor": (["import pandas as pd\nimport accessor"], "pd.Series([2]).shop", 4),
    "tqdm": (
        ["import pandas as pd\nfrom tqdm import tqdm\ntqdm.pandas()"],
        "list(pd.Series([1]).progress_map(str))",
        ["1"],
    ),
    "submodule": (["import wsgiref.headers\nimport wsgiref"], "len(wsgiref.headers.Headers())", 0),
    "from_submodule": (["import wsgiref\nfrom wsgiref import util"], "wsgiref.util.guess_scheme({})", "http"),
    "seed": (["import random\nrandom.seed(4)", "random.random()"], "random.randrange(100)", 13),
    "generator": (["import random\nrng = random.Random(4)", "a = rng.random()"], "rng.randrange(100)", 13),
    "env": (
        ["import os\nw = 'eu'", "%env A=$w-{w.upper()}\n%env B=$nothing"],
        "os.getenv('A') + os.getenv('B')",
        "eu-EU$nothing",
    ),
    "module_env": (["import os\nos.environ['SHOP_MODE'] = 'm'", "import settings"], "settings.MODE", "m"),
    "module_state": (["import registry\nregistry.add('a')", "registry.choose('b')"], "registry.state()", [["a"], "b"]),
    "plugin": (["from registry import state\nimport plugin"], "state()", [["plugin"], None]),
    "main": (
        ["x = 0", "if __name__ == '__main__':\n    x = '''\n    1'''"],
        "[x, __name__ == '__main__']",
        ["\n    1", True],
    ),
    "future": (["import os", "from __future__ import annotations\ndef f(x: os.Missing): return x"], "f(2)", 2),
    "fallback": (
        ["try:\n    import nothing_like_it as json\nexcept ImportError:\n    import json"],
        "json.dumps(1)",
        "1",
    ),
    "dispatch": (
        [
            "from functools import singledispatch\n@singledispatch\ndef f(x): return 0",
            "@f.register\ndef _(x: int): return 1",
        ],
        "[f(1), f('')]",
        [1, 0],
    ),
    "subclass": (
        ["class A:\n    known = []\n    def __init_subclass__(cls): cls.known.append(cls.__name__)", "class B(A): ..."],
        "A.known",
        ["B"],
    ),
    "query": (["import pandas as pd\nLOW = 1", "Q = 'a > @LOW'"], "len(pd.DataFrame({'a': [1, 2]}).query(Q))", 1),
    "sql": (
        ["import duckdb, pandas as pd\nrates = pd.DataFrame({'a': [1]})", "rates['a'] += 2"],
        "duckdb.sql('select a from rates').fetchall()[0][0]",
        3,
    ),
    "at_once": (["import math\nn = 4", "x = eval('math.sqrt(n)')  # flownb: keep", "n = 9"], "x", 2.0),
}
# One process runs them all, each in a fork, so that no file gets another's settings.
RUN_EACH = """
import json, os, sys, flownb.api.dag, pandas
for name in sys.argv[1:]:
    if not os.fork():
        run = flownb.load(f"{name}_dag.py")[f"{name}_"].run()
        open(f"{name}.json", "w").write(json.dumps(run.output("t") if run.state == "success" else str(run)))
        os._exit(0)
    os.wait()
"""
EXPORT_EACH = """
import os, sys, pandas
from flownb.exporter.draft import draft
for name in sys.argv[1:]:
    if not os.fork():
        made = draft(f"{name}.ipynb", f"{name}_dag.py")
        made.path.write_text(made.text)
        os._exit(0)
    os.wait()
"""


@pytest.mark.slow
def test_the_file_gives_what_the_cells_give_as_plain_python():
    file("accessor.py", "import pandas as pd\npd.Series.shop = property(lambda self: int(self.sum()) * 2)")
    file("settings.py", "import os\nMODE = os.getenv('SHOP_' + 'MODE')")
    file("plugin.py", "import registry\nregistry.add('plugin')")
    file(
        "registry.py",
        """
        NAMES, CHOSEN = [], None
        def add(name): NAMES.append(name)
        def state(): return [NAMES, CHOSEN]
        def choose(name):
            global CHOSEN
            CHOSEN = name
        """,
    )
    for name, (cells, result, _) in CASES.items():
        task = f"%%dag {name}_\nfrom flownb import task\n@task\ndef t():\n    return {result}\nt()"
        notebook(*cells, task, name=f"{name}.ipynb")
    for script in (EXPORT_EACH, RUN_EACH):
        subprocess.run([sys.executable, "-c", script, *CASES], check=True)
    results = {path.stem: json.loads(path.read_text()) for path in Path().glob("*.json")}
    assert results == {name: case[2] for name, case in CASES.items()}


def test_secrets_and_this_machines_paths_stay_out_and_are_reported(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    cells = ["import os\nos.environ['STRIPE_KEY'] = 'k'\nos.environ['PATH'] += ':/x'\n%env OMP_NUM_THREADS=1", "%dag d"]
    report = flownb.export(notebook(*cells), "d.py")
    assert [line for line in report.text.split("\n") if "environ" in line] == ['os.environ["OMP_NUM_THREADS"] = "1"']
    assert report.left_out == [
        "flow.ipynb, cell 1, line 2: `os.environ['STRIPE_KEY'] = …` (a setting of this process)",
        "flow.ipynb, cell 1, line 3: `os.environ['PATH'] = …` (a setting of this process)",
    ]


def test_the_report_says_what_was_compared_and_what_was_not():
    cell = "%%dag d\nimport threading, flownb\nready = threading.Event()\nflownb.task(lambda: ready, task_id='t')()"
    assert repr(flownb.export(notebook(cell), "d.py")).split("\n")[1:3] == [
        "Verified: loaded in a fresh process, the file has the same 1 task, edges, schedule, arguments and values as "
        "flow.ipynb gives from its needed statements.",
        "Not compared: what the tasks compute (add --run); how Airflow itself reads the file (add --verify-with); "
        "the state inside objects of the type Event.",
    ]

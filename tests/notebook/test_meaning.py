"""Task cells give what the same cells give as plain Python, in a kernel and from a file, or are refused in both.

A cell that starts with `a:` is the task `a`. The last cell's `result` is compared.
"""

import re

import pytest

import flownb
from tests.notebook_files import notebook

PANDAS = "import pandas as pd"
DUCKDB = "import duckdb, pandas as pd"
ORDERS = "orders = pd.DataFrame({'n': [1, 2, 3]})"
TOTAL = "duckdb.sql('select sum(n) from orders').fetchall()[0][0]"
SAME = {
    "a table of a task": (6, DUCKDB, f"a: {ORDERS}", f"z: result = {TOTAL}"),
    "a table of a plain cell": (6, DUCKDB, ORDERS, f"z: result = {TOTAL}"),
    "a table in an inner scope": ([6], DUCKDB, f"a: {ORDERS}", f"z: result = [{TOTAL} for _ in 'a']"),
    "SQL through a helper": (
        3,
        f"{DUCKDB}\nSQL = 'select max(n) from orders'\n",
        "def one(sql):\n    '''Doc.'''\n    return duckdb.sql(sql).fetchall()[0][0]",
        f"a: {ORDERS}",
        "z: result = one(SQL)",
    ),
    "a condition in a variable": (
        [3],
        f"{PANDAS}\nLOW = 1",
        f"a: {ORDERS}\nhigh = 2\ncond = 'n > @LOW and n > @high'",
        "z: result = orders.query(cond).n.tolist()",
    ),
    "eval": (3, "k = 1", "a: n = 2", "z: result = eval('n + k')"),
    "locals": (True, "a: df = 1", "z: result = 'df' in locals()"),
    "a helper and a new value": (6, "k = 1\ndef scale(x):\n    return x * k", "z: k = 3\nresult = scale(2)"),
    "a helper and a task's variable": (
        7,
        "def scale(x):\n    return x * k\nclass Adder:\n    def go(self):\n        return scale(2) + 1",
        "a: k = 3",
        "z: result = Adder().go()",
    ),
    "a helper that changes a global": (
        [1, 2],
        "def add():\n    rows.append(2)",
        "a: rows = [1]",
        "b: add()",
        "z: result = rows",
    ),
    "a helper that changes its argument": (
        ["n", "m"],
        f"{PANDAS}\ndef put(f):\n    f['m'] = 1\ndef tag(frame):\n    put(f=frame)",
        f"a: {ORDERS}",
        "b: tag(orders)",
        "z: result = list(orders)",
    ),
    "a change through a loop": (
        [[9], [9]],
        "a: x, y = [1], [2]",
        "b: for part in (x, y):\n    part[0] = 9",
        "z: result = [x, y]",
    ),
    "a task's function": (8, "a: k = 2\ndef f(x, n=k):\n    return x * n * k\ng = lambda: f(2)", "z: result = g()"),
    "a value at its position": ([1, 2], "k = 1", "a: first = k", "k = 2", "z: result = [first, k]"),
    "a helper's value at its position": (
        [1, 2, 30],
        "k = 1\ndef get():\n    return k",
        "a: first = get()",
        "k = 2",
        "b: second = get()",
        "def get():\n    return 30",
        "z: result = [first, second, get()]",
    ),
    "a later change in place": (
        [1, 2],
        "rows = [0]",
        "a: n = len(rows)",
        "rows.append(0)",
        "z: result = [n, len(rows)]",
    ),
    "a value that is deleted later": (1, "k = 1", "a: n = k", "del k", "z: result = n"),
    "a plain cell after a task": (5, "a: k = 1", "k = 5", "z: result = k"),
    "a name of Airflow's context": ([1, 2], "conn = 1", "a: n = conn", "conn = 2", "z: result = [n, conn]"),
    "a value on some paths": (1, "k = 1", "a: if not ds:\n    k = 2", "z: result = k"),
    "suppress": (
        1,
        "from contextlib import suppress",
        "a: x = 1",
        "b: with suppress(ValueError):\n    x = int('z')",
        "z: result = x",
    ),
    "an import in a try": (
        [1],
        "a: try:\n    import no_such_json as json\nexcept ImportError:\n    import json\ntext = json.dumps([1])",
        "z: result = json.loads(text)",
    ),
    "two submodules": (
        "a",
        "a: import xml.dom.minidom\nimport xml.sax",
        "z: result = xml.dom.minidom.Element('a').tagName",
    ),
    "lazy annotations of a plain cell": (
        2,
        "from __future__ import annotations",
        "z: def f(x: Missing): return x\nresult = f(2)",
    ),
    "lazy annotations of a task": (
        2,
        "z: from __future__ import annotations\ndef f(x: Missing): return x\nresult = f(2)",
    ),
    "an indented cell": (1, "z:     x = 1\n    result = x"),
    "a main block and a pool": (
        [3, 6],
        "from multiprocessing import Pool",
        "a: k = 3",
        "z: def times(v): return v * k\nif __name__ == '__main__':\n"
        "    with Pool(1) as p:\n        result = p.map(times, [1, 2])",
    ),
    "a setting": (
        "0.333",
        "import decimal",
        "a: digits = 3\ncontext = decimal.getcontext()\ncontext.prec = digits",
        "z: result = str(decimal.Decimal(1) / 3)\ndecimal.getcontext().prec = 28",
    ),
    "a seed": (0.8444, "import random", "a: random.seed(0)", "z: result = round(random.random(), 4)"),
    "a later change through an alias": ([1, 2], "x = [1]\ny = x", "a: n = x[0]", "y[0] = 2", "z: result = [n, x[0]]"),
    "a private variable": (1, "a: _x = 1", "z: result = _x"),
    "a deleted variable": (False, "a: x = 1", "b: del x", "z: result = 'x' in dir()"),
    "the module's name": ("__main__", "z: result = __name__"),
    "a plain cell's seed, whatever is drawn below": (
        0.8444,
        "import random\nrandom.seed(0)",
        "a: x = round(random.random(), 4)",
        "random.random()",
        "z: result = x",
    ),
    "a generator that a cell below draws from": (
        0.8444,
        "import random\nrng = random.Random(0)",
        "a: x = round(rng.random(), 4)",
        "rng.random()",
        "z: result = x",
    ),
    "a registry that a cell below adds to": (
        [0, 1],
        "steps = {}\ndef step(f):\n    steps[f.__name__] = f\n    return f",
        "a: n = len(steps)",
        "@step\ndef one(): return 1",
        "b: m = one()",
        "z: result = [n, len(steps) * m]",
    ),
    "a task's generator": (
        [85, 63, 51],
        "import numpy as np",
        "a: rng = np.random.default_rng(0)\nx = [int(rng.integers(100))]",
        "b: x = [*x, int(rng.integers(100))]",
        "z: result = [*x, int(rng.integers(100))]",
    ),
    "a pattern and a named tuple's class": (
        "aa",
        "import collections, re",
        "a: word = re.compile('a+')\nFound = collections.namedtuple('Found', 'text')",
        "z: result = Found(word.findall('baa')[0]).text",
    ),
    "a display of the notebook's own": (2, "class display:\n    n = 2", "z: result = display().n"),
    "a builtin that a cell below replaces": ([3, 5], "a: n = max(2, 3)", "max = 5", "z: result = [n, max]"),
    "a builtin that the task replaces": (3, "z: sum = sum([1, 2])\nresult = sum"),
    "a builtin that import * replaces": ("4.0", "from math import *", "z: result = str(pow(2, 2))"),
    "a task's dataclass": (
        "Point(x=1)",
        "a: from dataclasses import dataclass\n@dataclass\nclass Point:\n    x: int",
        "z: result = repr(Point(1))",
    ),
    "a cache": (
        4,
        "known = {}\ndef twice(n):\n    if n not in known:\n        known[n] = 2 * n\n    return known[n]",
        "a: x = twice(1)",
        "z: result = twice(x)",
    ),
    "an object that counts its calls": (
        4,
        "class Scale:\n    def __init__(self):\n        self.by, self.calls = 2, 0\n"
        "    def of(self, n):\n        self.calls += 1\n        return n * self.by\nscale = Scale()",
        "a: x = scale.of(1)",
        "z: result = scale.of(x)",
    ),
    "a copy of a part of a plain cell's list": ([1, 2], "x = [1, 2]", "a: y = x[:1]\ny[0] = 9", "z: result = x"),
    "a log that tasks only add to": (1, "log = []", "a: log.append(1)", "z: log.append(2)\nresult = 1"),
}
REFUSED = {
    "what n holds, in bump": ("n = 0\ndef bump():\n    global n\n    n += 1", "a: bump()", "z: result = n"),
    "notebook's x in place": ("x = [1]\nboth = [x]", "a: for part in both:\n    part[0] = 2", "z: result = x"),
    "reads params, which both": ("params = {'depth': 1}", "z: result = params.get('depth')"),
    "a and z both take values from rng": (
        "import random\nrng = random.Random(1)",
        "a: x = rng.random()",
        "z: result = rng.random()",
    ),
    r"what C holds, in __init__\(\)": (
        "class C:\n    n = 0\n    def __init__(self):\n        C.n += 1",
        "a: C()",
        "z: result = C.n",
    ),
    "what Base holds, in __init_subclass__": (
        "class Base:\n    all = []\n    def __init_subclass__(cls):\n        cls.all.append(cls)",
        "a: class One(Base): pass",
        "z: result = len(Base.all)",
    ),
    "what total holds, in put": (
        "class Total:\n    def __init__(self): self.n = 0\n    def put(self, n): self.n += n\ntotal = Total()",
        "a: total.put(2)",
        "z: result = total.n",
    ),
    "what take holds, in step": (
        "def counter():\n    n = 0\n    def step():\n        nonlocal n\n        n += 1\n        return n\n"
        "    return step\ntake = counter()",
        "a: take()",
        "z: result = take()",
    ),
    "what f holds, in f": ("a: def f(seen=[]):\n    seen.append(1)\n    return len(seen)\nf()", "z: result = f()"),
    "what dice holds, in roll": (
        "import random\nclass Dice:\n    def __init__(self): self.rng = random.Random(1)\n"
        "    def roll(self): return self.rng.random()\ndice = Dice()",
        "a: dice.roll()",
        "z: result = dice.roll()",
    ),
    "what ids holds": ("def make():\n    yield from range(9)\nids = make()", "a: next(ids)", "z: result = next(ids)"),
    r"in text.write\(\)": ("import io\ntext = io.StringIO()", "a: text.write('x')", "z: result = text.getvalue()"),
    "changes mine in place.* changes cfg too": ("cfg = {}", "a: mine = cfg", "b: mine['n'] = 2", "z: result = cfg"),
    "notebook's alias in place": ("rows = [1]\nalias = rows", "a: rows += [2]", "z: result = alias"),
    "reads x, which a has deleted": ("x = 1", "a: del x", "z: result = x"),
    "writes t in DuckDB's memory": (
        "import duckdb",
        "a: duckdb.sql('create table t as select 1')",
        "z: result = duckdb.sql('from t').fetchall()",
    ),
    "uses the random numbers of .* task a": (
        "import random\nrandom.seed(1)",
        "a: x = random.random()",
        "y = random.random()",
        "z: result = y",
    ),
    "draws random numbers before": (
        "import random\nrandom.seed(1)\nx = random.random()",
        "a: y = x + random.random()",
        "random.random()",
        "z: result = y",
    ),
    "keeps the name return_value": ("a: return_value = 1", "z: result = return_value"),
    "changes both in place.* changes train too": (
        "a: train = [1]\nboth = [train]",
        "b: for part in both:\n    part[0] = 2",
        "z: result = train",
    ),
    "changes x in place.* changes y too": ("a: x = [1]\ny = {'rows': x}", "b: x[0] = 2", "z: result = y"),
    "changes rows in place.*--out rows": ("a: rows = []", "b: rows.append(1)", "z: result = rows"),
    "notebook's rows in place.*--out rows": ("rows = []", "a: rows.append(1)", "z: result = rows"),
    r"uses steps, and scale \(.*\) reads k": (
        "k = 1\ndef scale():\n    return k\nsteps = [scale]",
        "z: k = 2\nresult = steps[0]()",
    ),
    "uses has, which has `name in globals": ("def has(name):\n    return name in globals()", "z: result = has('x')"),
    "repeat f from task a, but that uses k": ("a: k = 1\ndef f(n=k): return n\nk = 2", "z: result = f()"),
    "works on x of task a outside any task": ("x = 0", "a: x = 1", "y = x + 1", "z: result = y"),
    "draws random numbers after a has": (
        "import random\nrandom.seed(1)",
        "a: x = random.random()",
        "z: result = random.random()",
    ),
    "sets os.environ in `for": (
        "import os",
        "a: for n in 'a':\n    os.environ['SOME'] = n\n    print(n)",
        "z: result = os.getenv('SOME')",
    ),
}


def as_cells(cells, run=""):
    marked = (re.sub(r"^z: ", f"%%task z --out result{run}\n", cell) for cell in cells)
    return [
        "%dag d --schedule @daily --start 2025-01-01",
        *(re.sub(r"^(\w): ", rf"%%task \1{run}\n", c) for c in marked),
    ]


def enter(kernel, cells, ids=True):
    return "".join(kernel.run(cell, cell=str(n) if ids else None).text for n, cell in enumerate(cells))


@pytest.fixture
def kernel(kernel):
    yield kernel
    kernel.run("get_ipython().compile.reset_compiler_flags()")


@pytest.mark.parametrize("case", SAME)
def test_in_a_kernel(kernel, case):
    expected, *cells = SAME[case]
    enter(kernel, as_cells(cells), ids=False)
    assert kernel.value("d.run().output('z', 'result')") == expected


@pytest.mark.parametrize("case", SAME)
def test_cell_by_cell_and_then_again(kernel, case):
    expected, *cells = SAME[case]
    for _ in range(2):
        enter(kernel, as_cells(cells, " --run"))
        assert kernel.value("result") == expected
    stale = kernel.value("d.stale_tasks()")
    assert stale.keys() <= {"z"}, stale


@pytest.mark.parametrize("case", SAME)
def test_from_a_file(case):
    expected, *cells = SAME[case]
    assert flownb.load(notebook(*as_cells(cells)))["d"].run().output("z", "result") == expected


@pytest.mark.slow
@pytest.mark.parametrize("case", ["SQL through a helper", "a later change in place", "a main block and a pool"])
def test_exported_from_a_kernel(kernel, tmp_path, case):
    expected, *cells = SAME[case]
    enter(kernel, as_cells(cells))
    kernel.run("%flow export -o out.py")
    assert flownb.load(tmp_path / "out.py")["d"].run().output("z", "result") == expected


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_differ_is_refused(kernel, message):
    cells = as_cells(REFUSED[message])
    assert re.search(message, enter(kernel, cells))
    assert re.search(message, kernel.fail("%flow run"))
    with pytest.raises(flownb.FlownbError, match=message):
        flownb.load(notebook(*cells))["d"].run()
    with pytest.raises(flownb.FlownbError, match=f"{message}|shared-global"):
        flownb.export("flow.ipynb", "out.py")


def test_a_setting_between_two_tasks_is_refused_until_it_is_marked(kernel):
    cells = as_cells(["import os", "a: x = os.getenv('LATE')", "os.environ['LATE'] = '1'", "z: result = x"])
    assert "sets os.environ below task a" in enter(kernel, cells)
    kernel.run(f"{cells[3]}  # flownb: keep", cell="3")
    assert kernel.value("d.run().output('z', 'result')") == "1"


def test_a_name_that_analysis_misses_is_not_found_here_either(kernel):
    enter(kernel, as_cells(["secret_sauce = 1", "z: result = eval('ecuas_terces'[::-1])"]))
    assert "NameError" in kernel.fail("%flow run")


@pytest.mark.parametrize("value", ["[1]", "pd.DataFrame({'n': [1]})"])
def test_a_change_that_is_out_of_sight_fails_from_a_file_too(value):
    cells = [f"{PANDAS}, operator", f"a: rows = {value}", "b: x = operator.setitem(rows, 0, 2)", "z: result = rows"]
    run = flownb.load(notebook(*as_cells(cells)))["d"].run()
    assert "b changed rows in place" in run.get_task_instance("b").error


@pytest.mark.parametrize(
    ("made", "change", "is_lost"),
    [
        ("x = np.arange(3)\ny = x[:2]", "x[0] = 9", True),
        ("x = [{'n': 1}]\ny = [row for row in x if row]", "for row in x:\n    row['n'] = 2", True),
        ("x = [{'n': 1}]\ny = [row for row in x if row]", "x[0] = 2", False),
        ("y = np.zeros(3)\nx = y[:2]", "x += 1", True),
        ("y = np.arange(4)\nx, _ = np.split(y, 2)", "x[0] = 9", True),
        ("x = 1\ny = x", "x += 1", False),
        ("x = [1, 2, 3]\ny = x[:2]", "x[0] = 9", False),
    ],
)
def test_a_change_to_what_two_variables_share_fails_when_it_runs(kernel, made, change, is_lost):
    cells = ["import numpy as np", f"a: {made}", f"b: {change}", "z: result = y"]
    error = flownb.load(notebook(*as_cells(cells)))["d"].run().get_task_instance("a").error
    assert ("changes y too" in str(error)) is is_lost
    enter(kernel, as_cells(cells, " --run")[:-1])
    assert ("changes y too" in kernel.attempt(as_cells(cells, " --run")[-1], cell="z").error) is is_lost


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a: y = [[0]] * 2", "b: y[0][0] = 1"], "y holds one object twice"),
        (["a: row = [0]\ny = []\nfor _ in 'ab':\n    y.append(row)", "b: y[0][0] = 1"], "y holds one object twice"),
        (["y = np.arange(4)", "a: part = y[:2]\npart[0] = 9"], "a change. y in place"),
        (["y = np.arange(4)\npart = y[:2]", "a: part[0] = 9"], "a change. y in place"),
        (["y = []", "a: [y.append(n) for n in (1, 2)]"], "a change. y in place"),
        (["y = np.ones(2)", "a: np.add.at(y, [0], 1)"], "a change. y in place"),
        (["y = {'db': {}}", "a: db = y['db']\ndb['port'] = 1"], "a change. y in place"),
    ],
)
def test_a_change_that_only_running_shows_fails_its_task(kernel, cells, message):
    cells = ["import numpy as np", *cells, "z: result = y"]
    assert re.search(message, flownb.load(notebook(*as_cells(cells)))["d"].run().get_task_instance("a").error)
    errors = [kernel.attempt(cell, cell=str(n)).error for n, cell in enumerate(as_cells(cells, " --run"))]
    assert re.search(message, str(errors))


def test_a_file_that_several_cells_of_a_task_write_leaves_it_fresh(kernel):
    write = "with open('out.txt', 'w') as file:\n    file.write('{}')"
    cells = [f"a: {write.format(1)}", "%%task a --append --run\nx = 1", f"%%task a --append --run\n{write.format(2)}"]
    enter(kernel, as_cells(cells, " --run"))
    assert kernel.value("d.stale_tasks()") == {}


def test_two_tasks_may_call_one_client(kernel):
    cells = ["from unittest.mock import Mock\ntable = Mock()", "a: table.insert(1)", "z: table.commit()\nresult = 1"]
    enter(kernel, as_cells(cells, " --run"))
    assert kernel.value("result") == flownb.load(notebook(*as_cells(cells)))["d"].run().output("z", "result") == 1


def test_editing_the_cell_above_a_task_reaches_it_and_the_cell_below_does_not(kernel):
    enter(kernel, as_cells(["k = 1", "a: first = k", "k = 2", "z: result = [first, k]"]))
    kernel.run("k = 10", cell="1")
    assert kernel.value("d.run().output('z', 'result')") == [10, 2]
    kernel.run("k = 20", cell="3")
    assert kernel.value("d.run().output('z', 'result')") == [10, 20]
    kernel.run("pass", cell="3")
    assert kernel.value("d.run().output('z', 'result')") == [10, 10]


def test_in_a_terminal_a_task_takes_a_new_value_when_it_is_entered_again(kernel, tmp_path):
    cells = as_cells(["k = 1", "z: result = k", "k = 2"])
    assert "z keeps k as it is at its cell" in enter(kernel, cells, ids=False)
    assert kernel.value("d.run().output('z', 'result')") == 1
    kernel.run(cells[2])
    assert kernel.value("d.run().output('z', 'result')") == 2


def test_a_cell_that_only_explores_is_passed_over_when_it_says_so(kernel):
    enter(kernel, as_cells(["a: x = 1", "# flownb: skip\nx = x + 1", "z: result = x"], " --run"))
    assert kernel.value("result") == 1


def test_a_failure_in_a_repeated_helper_shows_the_helpers_line(kernel):
    enter(kernel, as_cells(["\n# Divides.\n\ndef share():\n    return 1 / k"]))
    assert re.search(r"-> \d+\s+return 1 / k", kernel.fail("%%task a --run\nk = 0\nshare()", cell="a"))

import os
import random
import sys

import pytest

import flownb
from tests.notebook_files import file, notebook, notebook_program

IMPORTS = "from flownb import DAG, BashOperator, EmptyOperator, PythonOperator, TaskGroup, chain, dag, task"
RETURNS_X = "%%dag d\n@task\ndef t():\n    return x\nt()"


def value_of_x(*cells):
    return flownb.load(notebook(IMPORTS, *cells))["d"].run().output("t")


def edges(dag):
    return sorted((task.task_id, after) for task in dag.tasks for after in task.downstream_task_ids)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["x = {}", "x['a'] = 1", "x.update(b=2)", "del x['a']"], {"b": 2}),
        (["x = [1]; x += [2]; x.append(3)"], [1, 2, 3]),
        (["x = {'db': {}}", "db = x['db']\ndb['host'] = 'h'"], {"db": {"host": "h"}}),
        (["x = [{}, {}]", "for row in x:\n    row['seen'] = True"], [{"seen": True}] * 2),
        (["x = []", "def add(items, item):\n    items.append(item)", "add(x, 1)"], [1]),
        (["x = []", "def register(f):\n    x.append(f.__name__)\n    return f", "@register\ndef one(): ..."], ["one"]),
        (["def setup():\n    global x\n    x = 5", "setup()"], 5),
        (["inner = []", "x = {'inner': inner}", "inner.append(1)"], {"inner": [1]}),
        (["inner = []", "box = []", "box.append(inner)", "box[0].append(1)", "x = inner"], [1]),
        (
            [
                "from configparser import ConfigParser",
                "c = ConfigParser()",
                "c.set('DEFAULT', 'a', 'b')",
                "x = c['DEFAULT']['a']",
            ],
            "b",
        ),
        (["def n():\n    return 1", "class Box:\n    def n(self):\n        return n()", "x = Box().n()"], 1),
        (["def fib(n):\n    return [n] if n < 2 else [sum(fib(n - 1) + fib(n - 2) + fib(0))]", "x = fib(6)"], [8]),
        (["def put(to):\n    to.append(1)", "x, y = [], []", "[" + "put(y), " * 20 + "put(x)]"], [1]),
        (["globals().update(x=4)"], 4),
        (
            [
                "def f():\n for n in 1, 2:\n  if n == 1:\n   c = 5\n  else:\n   return c",
                "x = f()",
            ],
            5,
        ),
        (["x = 1", "if len('a') == 2:\n    x = 2"], 1),
        (["try:\n    import nothing_like_it\n    x = 1\nexcept ImportError:\n    x = 2"], 2),
        (["n = 1", "def f():\n    return n", "x = f()", "n = 1 / 0"], 1),
        (["x = 1 / 0", "x = 2"], 2),
        (["x = y + 1", "y = 1"], 2),
        (["x['late'] = 1", "x = {}"], {"late": 1}),
        (["%time x = 3", "%%time\nx += 1"], 4),
        (["import random", "random.seed(4)", "x = random.randrange(10**6)"], 247514),
        (["class Box:\n    def put(self, v):\n        self.v = v", "box = Box()", "box.put(7)", "x = box.v"], 7),
        (["x = '''\n!not a shell line\n%nor a magic'''\n!ls"], "\n!not a shell line\n%nor a magic"),
        (["from __future__ import annotations", "def f(a: Gone) -> Other:\n    return a", "x = f(2)"], 2),
        (["import io\nf = io.StringIO('a\\nb')", "f.readline()", "x = f.read()"], "b"),
        (["import sqlite3\nc = sqlite3.connect('').cursor()", "c.execute('select 7')", "x = c.fetchone()[0]"], 7),
        (["class A: ...", "class B(A): ...", "class C(B): ...", "x = len(A.__subclasses__()[0].__subclasses__())"], 1),
        (
            [
                "x = []\nclass Meta(type):\n    def __init__(cls, name, *rest):\n        x.append(name)",
                "class A(metaclass=Meta): ...",
                "class B(A): ...",
            ],
            ["A", "B"],
        ),
        (["from math import *", "x = floor(2.5)"], 2),
        (["import pandas as pd", "df = pd.DataFrame({'a': [1]})", "df.loc[1] = 2", "df.plot(1 / 0)", "x = len(df)"], 2),
    ],
)
def test_a_task_sees_the_value_that_running_every_cell_gives(cells, expected):
    assert value_of_x(*cells, RETURNS_X) == expected


def test_a_task_sees_the_last_definition_even_from_below():
    assert value_of_x("x = 1", RETURNS_X, "x = 2") == 2


@pytest.mark.parametrize(
    "exploration",
    [
        "run = d.run()\nprint(run.xcoms)\nrun.task_instances.plot()",
        "d.test_task('t')\nd.graph()\nd.runs",
        "for each in d.tasks:\n    print(each.task_id, boom())",
        "t.function(boom())",
        "DAG('peek', schedule=boom()).next_runs(3)\nDAG('shown', schedule=boom())",
        "rows = [each.task_id for each in d.tasks]\nrows.append(boom())",
        "import not_installed\nnot_installed.look()",
        "def trial():\n    d.run()\n    boom()\ntrial()",
        "BashOperator(task_id='trial', bash_command=boom()).execute({})",
        "import flownb\nflownb.export(d, boom())\nother = flownb.load(boom())['x']\nother.doc_md = ''",
        "x.count(boom())\nboth = [x]\nboth.append(boom())\nsize = x[0]\nsize += boom()",
        "%flow run\n!exit 1\nd?",
        "%%bash\nexit 1",
        "this is not Python (",
        "if __name__ == '__main__':\n    d.test(boom())",
    ],
)
def test_runs_plots_and_exploration_are_left_out(exploration):
    plain = notebook_program(notebook(IMPORTS, "x = [1]", RETURNS_X)).text
    assert notebook_program(notebook(IMPORTS, "def boom(): ...", "x = [1]", RETURNS_X, exploration)).text == plain


@pytest.mark.parametrize(
    "cells",
    [
        ["d = DAG('d')", "a = EmptyOperator(task_id='a', dag=d)", "b = EmptyOperator(task_id='b')", "a >> b"],
        ["d = DAG('d')", "with d:\n    a, b = [EmptyOperator(task_id=n) for n in 'ab']", "chain(a, b)"],
        ["@dag\ndef d():\n    EmptyOperator(task_id='a') >> EmptyOperator(task_id='b')", "run = d().run(1 / 0)"],
        ["with DAG('d') as d:\n    EmptyOperator(task_id='a') >> EmptyOperator(task_id='b')\n    d.run(1 / 0)"],
        [
            "%dag d",
            "ts = {}\nfor n in 'ab':\n    ts[n] = EmptyOperator(task_id=n, dag=d)",
            "ts['a'].set_downstream(ts['b'])",
        ],
        [
            "def link(p, q):\n    p >> q",
            "%%dag d\na = EmptyOperator(task_id='a')\nb = EmptyOperator(task_id='b')",
            "link(a, b)",
        ],
        ["%%dag d\na >> b", "%%dag d\na = EmptyOperator(task_id='a')\nb = EmptyOperator(task_id='b')"],
        ["with DAG('d'):\n    1 / 0", "with DAG('d'):\n    EmptyOperator(task_id='a') >> EmptyOperator(task_id='b')"],
        ["with DAG('d'):\n    EmptyOperator(task_id='a')", "%%task b --after a\nprint(1)"],
        ["%dag d", "%%task b --after a\nprint(1)", "%%task a --bash\necho hi"],
        ["%%task a --dag d\nv = 1", "%%task b --dag d\nprint(v)", "%dag d"],
        [
            "a >> b",
            "a, b = make('a'), make('b')",
            "def make(n):\n    return EmptyOperator(task_id=n, dag=d)",
            "d = DAG('d')",
        ],
        ["d = DAG('d')", "def add(n, to=d):\n    return EmptyOperator(task_id=n, dag=to)", "add('a') >> add('b')"],
        [
            """
            class Builder:
                def __init__(self):
                    with DAG("d") as self.dag:
                        self.tasks = {}
                def add(self, name):
                    self.tasks[name] = EmptyOperator(task_id=name, dag=self.dag)
                def link(self, first, second):
                    self.tasks[first] >> self.tasks[second]
            """,
            "builder = Builder()",
            "builder.add('a')\nbuilder.add('b')",
            "builder.link('a', 'b')",
        ],
        ["d = DAG('d')", "@d.task\ndef a(): ...\n@task(dag=d)\ndef b(given): ...", "b(a())"],
        ["%dag d", "%%task a\nv = 1", "%%task gone\nv = 2", "%flow forget gone", "%%task b\nprint(v)"],
        ["from factory import build", "build('d')"],
        [
            "import flownb as fn",
            "with fn.DAG('d'):\n    fn.EmptyOperator(task_id='a') >> fn.EmptyOperator(task_id='b')",
        ],
    ],
)
def test_definitions_are_found_however_they_are_written(cells):
    file(
        "factory.py",
        """
        from flownb import DAG, EmptyOperator
        def build(name):
            with DAG(name):
                EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
        """,
    )
    assert edges(flownb.load(notebook(IMPORTS, *cells))["d"]) == [("a", "b")]


def test_loading_sets_the_environment_and_the_import_path(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(sys, "path", list(sys.path))
    file("lib/far_away.py", "SUFFIX = '!'")
    cells = ["import os, sys\nsys.path.insert(0, 'lib')\nfrom far_away import SUFFIX", "%env MODE=fast"]
    assert value_of_x(*cells, "x = os.environ['MODE'] + SUFFIX", RETURNS_X) == "fast!"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([RETURNS_X], r"cell 2, line 4 uses x, which no cell defines"),
        (["x = !ls", RETURNS_X], r"cell 2, line 1: a DAG depends on `!ls`"),
        (["%%dag d\n@task\ndef t():\n    !ls\nt()"], r"cell 2, line 4: a DAG depends on `!ls`"),
        (["%dag d", "%%task t\n!ls"], r"cell 3: Task t has the line `!ls`"),
        (["x = (", RETURNS_X], r"cell 2, line 1 is not valid Python"),
        (["%%dag d\nwith:"], r"cell 2, line 2 is not valid Python"),
        (["%run setup.py", RETURNS_X], r"`%run setup.py` in flow.ipynb, cell 2"),
        ([RETURNS_X, "x = d.run().output('t')"], r"cell 3, line 1: a DAG depends on x, which comes from running"),
        (["%dag d", "%%task b\nprint(v)", "%%task a\nv = 1"], r"cell 3 \(task b\) uses v.*cell 4 assigns it"),
        (["%%task t\nv = 1"], r"cell 2 adds to a DAG, and none is declared"),
        (["%dag d", "%%task t\nv = 1", "%%task t\nv = 2"], r"cell 3 and .*cell 4 both define the task t"),
        (["%dag d --retires 2"], r"cell 2: .*--retries"),
        (["%%dag d\n\nEmptyOperator(task_id='a b')"], r"cell 2, line 3: .*task_id"),
    ],
)
def test_what_cannot_work_is_named_with_its_cell(cells, message):
    with pytest.raises(flownb.FlownbError, match=message):
        flownb.load(notebook(IMPORTS, *cells))


STEPS = [
    *(
        "{a} = [{n}]",
        "{a} = [{b}]",
        "{a} = {b}",
        "{a} = list({b})",
        "{a} = {b} + {c}",
        "{a}.append({n})",
        "{a} += [{n}]",
    ),
    *("{a}.append([{n}])", "{a}[0] = {n}", "{a}.insert(0, {b}[:1])", "{a} = {b}.copy()", "{a}, {b} = {b}, {a}"),
    *("{a} = [len({b})]", "push({a}, {n})", "{a} = current()", "if len({b}) % 2:\n    {a} = {c}", "print({a})"),
    "for each in {a}:\n    if isinstance(each, list):\n        each.append({n})",
    "def current():\n    return {a}",
    "def push(to, n, also={a}):\n    to.append(n)\n    also.append(n)",
    "{a} = [each for each in {b}]",
]


@pytest.mark.parametrize("seed", range(8))
def test_the_slice_of_any_cells_gives_a_task_the_value_that_all_of_them_give(seed):
    chance = random.Random(seed)
    start = "x, y, z, w = [0], [1], [2], [3]\ndef current():\n    return w\ndef push(to, n):\n    to.append(n)"
    for _ in range(40):
        names = [dict(zip("abc", chance.sample("xyzw", 3), strict=True), n=n) for n in range(10)]
        cells = [start, *(chance.choice(STEPS).format(**each) for each in names)]
        everything, sliced = {}, {}
        exec("\n".join(cells), everything)
        exec(notebook_program(notebook(IMPORTS, *cells, RETURNS_X)).text, sliced)
        assert repr(sliced["x"]) == repr(everything["x"]), cells

"""A task gets the process as it would on Airflow, and leaves nothing behind in it."""

import os
import sys
import threading
from pathlib import Path

import pytest

from flownb import DAG, BashOperator, get_current_context, task
from flownb.model import runtime
from tests.kernel import Kernel

TWO_TASKS = """
{setup}
def change():
    {change}
def look():
    return repr({look})
with DAG("d") as d:
    task(change)() >> task(look)()
"""
FRAME = "import pandas as pd; X = pd.DataFrame({'a': [1, 2], 'l': [[1], [2]], 's': ['x', 'y']})"
GLOBALS = [
    ("X = []", "X.append(1)", "X"),
    ("X = {'a': [{'b': 1}]}", "X['a'][0]['b'] = 2", "X"),
    ("X = {'a': 1, 'b': 2}", "X['a'] = X.pop('a')", "X"),
    ("X = {'a': 1}", "X['a'] = True", "X"),
    ("X = ({1}, bytearray(b'a'))", "X[0].add(2); X[1].extend(b'b')", "X"),
    ("X = 0", "global X; X += 1", "X"),
    ("X = 0", "global X; del X", "X"),
    ("X = []\ndef add(rows): rows.append(1)", "add(X)", "X"),
    ("X = []\ndef add(): X.append(1)\nSTEPS = {'add': add}", "STEPS['add']()", "X"),
    ("def add(seen=[]): seen.append(1); return seen", "add()", "add.__defaults__"),
    ("def make():\n n = 0\n def up():\n  nonlocal n; n += 1\n return up, lambda: n\nup, get = make()", "up()", "get()"),
    ("import collections as c; X = c.Counter(a=1), c.defaultdict(list)", "X[0].update('aa'); X[1]['k']", "X"),
    ("import dataclasses\n@dataclasses.dataclass(slots=True)\nclass C: n: int\nX = C(1)", "X.n = 2", "X"),
    ("class T:\n def __init__(s): s.n = 0\n def up(s): s.n += 1\nX = T()", "X.up()", "X.n"),
    ("class T: n = 0; rows = []", "T.n += 1; T.rows.append(1)", "(T.n, T.rows)"),
    ("X = list(range(50_000))", "X.reverse()", "X[0]"),
    ("X = {n: [n] for n in range(5000)}", "row = X[7]; row.append(1)", "X[7]"),
    ("import random; X = list(range(5000))", "random.shuffle(X)", "X[:9]"),
    ("import numpy as np; X = np.zeros(5000)", "np.add(X, 1, out=X)", "X.sum()"),
    ("import numpy as np; X = np.array([1.0, np.nan])", "X[0] = 2", "X"),
    (FRAME, "X['a'] *= 2; X.l[0].append(2); X.loc[0, 's'] = 'z'", "X"),
    (FRAME, "del X['a']; X.index.name = 'i'", "X"),
    (FRAME + ".a.copy()", "X[0] = 9", "X"),
    ("import polars as pl; X = pl.DataFrame({'a': [1]})", "X.extend(X.clone())", "X"),
    ("X = 1", "globals()['X'] = 2", "X"),
    ("def f(): pass", "f.calls = 1", "vars(f)"),
    ("import logging\nclass T:\n def __init__(s): s.n, s.log = 0, logging.getLogger('t')\nX = T()", "X.n += 1", "X.n"),
    ("import numpy as np; X = np.random.default_rng(0)", "X.random()", "X.bit_generator.state"),
    ("import numpy as np; X = np.random.RandomState(0)", "X.normal()", "X.get_state()[2:]"),
    ("import json", "json.LIMIT = 3", "hasattr(json, 'LIMIT')"),
]
PROCESS = [
    ("os.mkdir('sub')", "os.chdir('sub')", "os.getcwd()"),
    ("", "os.environ['STAGE'] = 'x'; del os.environ['PATH']", "(os.getenv('STAGE'), os.getenv('PATH'))"),
    ("", "os.putenv('STAGE', 'x')", "os.popen('echo $STAGE').read()"),
    ("", "sys.path.insert(0, 'lib')", "'lib' in sys.path"),
    ("", "os.umask(0o077)", "os.popen('umask').read()"),
    ("import decimal", "decimal.getcontext().prec = 3", "decimal.Decimal(1) / 3"),
    ("import pandas as pd", "pd.set_option('display.precision', 1)", "pd.Series([0.123]).to_string()"),
    ("import numpy as np", "np.seterr(divide='raise')", "np.geterr()"),
    ("import random", "random.seed(0)", "random.getstate() == random.Random(0).getstate()"),
]


def assert_nothing_is_carried(notebook, case, **how):
    made = notebook(TWO_TASKS.format(setup=case[0], change=case[1], look=case[2]))
    before = made.look()
    run = made.d.run(**how)
    assert run.output("look") == before
    assert made.look() == before


@pytest.mark.parametrize("case", GLOBALS + PROCESS, ids=lambda case: case[1])
def test_a_change_reaches_neither_the_next_task_nor_the_notebook(notebook, case):
    assert_nothing_is_carried(notebook, case)


@pytest.mark.parametrize("case", [GLOBALS[0], GLOBALS[5], *PROCESS[:2], PROCESS[4]], ids=lambda case: case[1])
def test_nor_on_threads(notebook, case):
    assert_nothing_is_carried(notebook, case, executor="threads")


def test_nor_in_a_warm_worker(notebook):
    for case in PROCESS:
        assert_nothing_is_carried(notebook, case, executor="subprocess", workers=1)


@pytest.mark.parametrize("how", [{}, {"executor": "subprocess", "workers": 1}], ids=["kernel", "worker"])
def test_mapped_instances_each_start_afresh(notebook, how, monkeypatch, tmp_path):
    for name in ("shared_early", "shared_late"):
        (tmp_path / f"{name}.py").write_text("ROWS = []\ndef add(x):\n    ROWS.append(x)\n    return sum(ROWS)")
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    made = notebook("""
        import shared_early
        ROWS = []
        with DAG("d") as d:
            @task
            def add(x):
                import shared_late
                ROWS.append(x)
                return [sum(ROWS), shared_early.add(x), shared_late.add(x)]
            add.expand(x=[1, 2, 3])
    """)
    run = made.d.run(**how)
    assert run.output("add") == [[1, 1, 1], [2, 2, 2], [3, 3, 3]]
    assert "It changed ROWS" in run.notes[0]


def test_a_failed_try_is_undone_before_its_retry(notebook):
    made = notebook("""
        ROWS = []
        with DAG("d") as d:
            @task(retries=1)
            def t(ti):
                ROWS.append(1)
                assert ti.try_number == 2
                return len(ROWS)
            t()
    """)
    assert made.d.run().output("t") == 1


def test_arguments_are_each_trys_own(notebook):
    made = notebook("""
        import numpy as np, pandas as pd
        def double(df, array, nested):
            df["a"] *= 2
            df.l[0].append(1)
            array *= 2
            nested["rows"][0].n += 1
            return [int(df.a[0]), len(df.l[0]), int(array[0]), nested["rows"][0].n]
        class Own(BaseOperator):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                self.config = {"seen": []}
            def execute(self, context):
                self.config["seen"].append(1)
                return len(self.config["seen"])
        from types import SimpleNamespace
        given = {"df": pd.DataFrame({"a": [1], "l": [[]]}), "array": np.ones(1)}
        given["nested"] = {"rows": [SimpleNamespace(n=0)]}
        with DAG("d") as d:
            PythonOperator(task_id="t", python_callable=double, op_kwargs=given)
            task(double).expand_kwargs([given])
            Own(task_id="own")
    """)
    for run in (made.d.run(), made.d.run()):
        assert [run.output("t"), *run.output("double"), run.output("own")] == [[2, 1, 2, 1], [2, 1, 2, 1], 1]


def test_clients_caches_and_mocks_are_left_alone(notebook):
    made = notebook("""
        import functools, sqlite3
        from unittest.mock import Mock
        db = config = None
        POOL, REGISTRY, pager = {}, {}, Mock()
        class FakeMail:
            def __init__(self): self.sent = []
        mail = FakeMail()
        def connect():
            global db, config
            if db is None:
                db, config = sqlite3.connect(":memory:"), {"n": 1}
            POOL.setdefault("db", db)
            return config["n"]
        @functools.cache
        def register():
            REGISTRY["n"] = 1
        with DAG("d") as d:
            @task
            def t(x):
                pager.page(x), mail.sent.append(x), register()
                return connect() + REGISTRY["n"]
            t.expand(x=[1, 2])
    """)
    assert made.d.run().output("t") == [2, 2]
    assert (made.pager.page.call_count, made.mail.sent, made.POOL) == (2, [1, 2], {"db": made.db})
    made.db.close()


def test_what_an_import_sets_in_the_environment_stays(notebook, tmp_path, monkeypatch):
    (tmp_path / "loads_dotenv.py").write_text("import os\nos.environ['LOADED'] = 'yes'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOADED", "no")
    made = notebook("""
        with DAG("d") as d:
            @task
            def t(x):
                import loads_dotenv
                return os.environ["LOADED"]
            t.expand(x=[1, 2])
    """)
    assert made.d.run().output("t") == ["yes", "yes"]


def test_a_generator_with_no_seed_goes_on_giving_new_numbers(notebook):
    made = notebook("""
        import numpy as np
        one, other = np.random.default_rng(), np.random.RandomState()
        with DAG("d") as d:
            task(lambda n: [one.random(), other.rand()], task_id="t").expand(n=[1, 2])
    """)
    assert len({number for pair in made.d.run().output("t") for number in pair}) == 4


def test_a_macro_and_a_replaced_stdout_are_undone_too(notebook):
    made = notebook("""
        import io
        SEEN = []
        def silence(): sys.stdout = io.StringIO()
        with DAG("d", user_defined_macros={"count": lambda: SEEN.append(1) or len(SEEN)}) as d:
            first, second = (BashOperator(task_id=name, bash_command="echo {{ count() }}") for name in "ab")
            first >> task(silence)() >> second
    """)
    assert made.d.run().log("b") == "1\n"


def test_the_switch_turns_all_of_it_off(notebook, monkeypatch):
    monkeypatch.setattr(runtime, "is_test_suite", True)
    monkeypatch.setenv("STAGE", "")
    made = notebook(TWO_TASKS.format(setup="X = []", change="X.append(1); os.environ['STAGE'] = 'x'", look="X"))
    assert (made.d.run().output("look"), os.environ["STAGE"]) == ("[1]", "x")


def test_a_task_does_not_draw_on_anothers_figure(notebook):
    made = notebook("""
        import matplotlib; matplotlib.use("agg")
        import matplotlib.pyplot as plt
        with DAG("d") as d:
            @task
            def draw(n):
                plt.plot([n])
                return len(plt.gca().lines)
            draw.expand(n=[1, 2, 3])
    """)
    made.plt.close("all")
    assert made.d.run().output("draw") == [1, 1, 1]
    assert made.plt.get_fignums() == [1, 2, 3]
    made.plt.close("all")


def test_tasks_that_change_a_global_side_by_side_fail_and_name_it(notebook):
    made = notebook("""
        import threading
        ROWS, both = [], threading.Barrier(2, timeout=30)
        with DAG("d") as d:
            @task
            def add(x):
                ROWS.append(x)
                both.wait()
                return sum(ROWS)
            add.expand(x=[1, 2])
    """)
    errors = [ti.error for ti in made.d.run(executor="threads").get_task_instances()]
    assert ["ROWS was changed by one of the tasks" in error for error in errors] == [True, True]
    assert made.ROWS == []


BACKGROUND = """
import decimal, threading
ROWS, began, go = [0], threading.Event(), threading.Event()
def add(rows): rows.append(1)
with DAG("d") as d:
    @task
    def t():
        {body}
        began.set(), go.wait(30)
        return [len(ROWS), str(decimal.Decimal(1) / 3)]
    t()
"""


def start_in_background(notebook, body):
    made = notebook(BACKGROUND.format(body=body))
    run = made.d.run(background=True)
    assert made.began.wait(30)
    return made, run


def test_a_background_task_is_undone_and_the_notebooks_changes_are_not(notebook, monkeypatch, tmp_path):
    for name in ("theirs", "ours"):
        Path(name).mkdir()
    made, run = start_in_background(notebook, "ROWS.append(1); os.chdir('theirs'); os.environ['THEIRS'] = '1'")
    monkeypatch.chdir(tmp_path / "ours")
    monkeypatch.setenv("OURS", "1")
    made.go.set()
    assert run.wait().output("t")[0] == 2
    assert (made.ROWS, Path.cwd().name, os.getenv("THEIRS"), os.getenv("OURS")) == ([0], "ours", None, "1")


def test_a_change_in_the_background_that_could_be_the_notebooks_is_never_undone(notebook):
    made, run = start_in_background(notebook, "add(ROWS)")
    made.go.set()
    assert "ROWS changed while this task ran in the background" in run.wait().get_task_instance("t").error
    assert made.ROWS == [0, 1]


@pytest.mark.slow
def test_a_cell_may_change_a_global_that_a_background_task_reads(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("from flownb import DAG, task" + BACKGROUND.format(body="pass"))
        kernel.run("run = d.run(background=True); began.wait(30)")
        kernel.run("ROWS.append(5)")
        kernel.run("go.set(); run.wait()")
        assert kernel.value("[str(run.state), ROWS]") == ["success", [0, 5]]


def test_a_tasks_threads_have_its_context_and_its_log():
    from concurrent.futures import ThreadPoolExecutor

    both = threading.Barrier(2, timeout=30)

    def inside():
        both.wait()
        print("from", get_current_context()["ti"].task_id)
        return [get_current_context()["ti"].task_id, os.environ["AIRFLOW_CTX_TASK_ID"], both.wait() * 0]

    def outer():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(inside).result()

    with DAG("d") as dag:
        task(outer, task_id="a")(), task(outer, task_id="b")()
    run = dag.run(executor="threads")
    assert [(run.output(name), run.log(name)) for name in "ab"] == [
        ([name, name, 0], f"from {name}\n") for name in "ab"
    ]


def test_one_tasks_email_is_not_in_the_next_ones_environment():
    with DAG("d") as dag:
        first = task(lambda: None, task_id="a", email="a@example.com")()
        first >> BashOperator(task_id="b", bash_command="echo [$AIRFLOW_CTX_DAG_EMAIL]")
    assert dag.run().output("b") == "[]"

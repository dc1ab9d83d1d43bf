import contextlib
import io
import re

import pytest

IMPORTS = """import collections, os, random, sqlite3
from pathlib import Path
import duckdb, numpy as np, pandas as pd"""
FRAME = "df = pd.DataFrame({'a': [1, 2, 2], 'b': [3.0, 4.0, 5.0]})"


def check(split_of, sections, tasks, reason=""):
    """The sections are called a, b, c…, and the last line of the last is the answer."""
    *above, (*body, answer) = [section.split("\n") for section in sections]
    code = ["\n".join(lines) for lines in (*above, [*body, f"print('answer', repr({answer}))"])]
    result = split_of(
        IMPORTS, *(cell for name, each in zip("abcd", code, strict=False) for cell in (f"## {name}", each))
    )
    assert "".join(result.tasks) == tasks, result.reasons
    assert reason in result.reasons
    got = result.answers()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec("\n".join([IMPORTS, *code]), {})
    assert got == re.findall(r"answer (.*)", printed.getvalue())


@pytest.mark.parametrize(
    "sections",
    [
        (FRAME, "s = df.groupby('a')['b'].mean().round(1)", "s.to_dict()"),
        (FRAME, "columns, values = df.columns, df.b.values", "(list(columns), values.sum())"),
        (FRAME, "def top(frame):\n    return frame.nlargest(1, 'b')\nbest = top(df)", "best.a.tolist()"),
        (FRAME, "part = df[df.a > 1]\ndf['b'] = 0", "part.b.tolist()"),
        (FRAME, "df.insert(0, 'c', 1)", "duckdb.sql('select sum(c) from df').fetchall()"),
        (f"{FRAME}\nkept = [1]\nwhere = 'a in @kept'", "kept.append(2)", "len(df.query(where))"),
        ("rows = [1]\ndef total():\n    return sum(rows)", "rows = [2, 3]", "total()"),
        ("seen = {}\ndef note(key):\n    seen[key] = len(seen)\nnote(1)", "note(2)", "seen"),
        ("rows = [1]", "x = 2", "eval('rows * x')"),
        ("x = np.arange(4).reshape(2, 2)", "x[0] = 7", "x.tolist()"),
        ("rows = [3]", "rows.append(1)", "rows"),
        ("rows = [3]\ndef add(to):\n    to.append(1)", "add(rows)", "rows"),
        ("rows = [3]", "same = rows\nsame.append(1)", "rows"),
        ("seen = collections.defaultdict(list)", "seen['a'] = [1]", "dict(seen)"),
        ("rows = iter([1])", "rows = [2]", "rows"),
        ("Path('one.txt').write_text('1')", "Path('two.txt').write_text('2')", "2"),
        ("np.random.seed(1)\nx = np.random.rand()", "y = [1]", "(x, np.random.rand())"),
        (f"np.random.seed(1)\n{FRAME}", "df = df.sample(frac=1)", "(df.b.tolist(), np.random.rand())"),
        ("random.seed(1)\nx = random.random()", "x += 0\nif x > 1:\n    random.seed(2)", "(x, random.random())"),
    ],
)
def test_sections_that_share_only_data_are_tasks_of_their_own(split_of, sections):
    check(split_of, sections, "abc")


@pytest.mark.parametrize(
    ("sections", "tasks", "reason"),
    [
        ((FRAME, "by = df.groupby('a')", "n = 1", "len(by)"), "ab", "by is a grouping"),
        (("fit = np.poly1d([1, 2])", "y = [int(fit(1))]", "len(y)"), "ac", "fit comes from numpy.poly1d"),
        (("fits = []", "fits.append(np.poly1d([1]))", "len(fits)"), "ab", "fits comes from numpy.poly1d"),
        (("x = 1\nfor i in range(3):\n    y = x\n    x = iter([])", "type(y)"), "a", "y is not known"),
        (("x = iter([1])", "if len([]):\n    x = 2", "type(x)"), "a", "x is not known"),
        (("con = sqlite3.connect(':memory:')", "con.execute('select 1').fetchall()"), "a", "con comes from sqlite3"),
        (("duckdb.sql('create or replace table t as select 1')", "duckdb.sql('from t').fetchall()"), "a", "duckdb.sql"),
        (("x = [1]\nif not x:\n    y = 1", "y if not x else 0"), "a", "y is set only on some paths"),
        (("def make():\n    return iter([1, 2]).__next__\nget = make()\nget()", "get()"), "a", "get "),
        (("def make():\n    n = [0]\n    return lambda: n.append(1) or len(n)\nf = make()\nf()", "f()"), "a", "f is"),
        (("x = [1]\ndef f(n=len(x)):\n    return n", "x = [1, 2]", "f()"), "ab", "refused apart"),
        (("x = sorted([1])\ndef f():\n    return x\ng = f", "g()"), "a", "g is a function"),
        (("api_key = os.getcwd()", "len(api_key)"), "a", "named like a secret"),
        (("x = [1]\ny = x", "x.append(2)", "y"), "ac", "y is changed in place"),
        (("x = [1]\ny = x", "x.append(2)\ny"), "a", "y is changed in place"),
        (("x = [1]", "both = {'x': x}", "for part in both.values():\n    part[0] = 5", "x"), "abd", "both is changed"),
        (("x = np.zeros(3)", "view = x[:2]", "view += 1", "x.tolist()"), "abd", "x is changed"),
        (("grid = [[0]] * 2", "grid[0][0] = 1", "grid"), "ac", "grid is changed"),
        (("def f(seen=[]):\n    seen.append(1)\n    return len(seen)\nf()", "f()"), "a", "f is a function"),
        (("class C:\n    n = 0\n    def __init__(self):\n        C.n += 1\nC()", "C().n"), "a", "C is a function"),
        ((f"{FRAME}\ndf.to_csv('t.csv')", "n = 1", "pd.read_csv('./t.csv').shape"), "a", "local file t.csv of cell 3"),
        (("for n in [1]:\n    open(f'p{n}.txt', 'w').close()", "len(list(Path('.').glob('*.txt')))"), "a", "file"),
        (("os.makedirs('out', exist_ok=True)", "Path('out/a').write_text('x')"), "a", "local file out"),
        (("np.random.seed(0)", "x = np.random.rand()", "x"), "bc", "only seeds"),
        (("text = 'nan'.lower()\nprint(text)\nnp.set_printoptions(nanstr=text)", "1"), "a", "makes a setting"),
    ],
)
def test_sections_that_must_share_a_process_are_joined(split_of, sections, tasks, reason):
    check(split_of, sections, tasks, reason)


def test_a_fitted_model_joins_its_sections_and_its_predictions_do_not(split_of):
    result = split_of(
        "from sklearn.linear_model import Ridge\nfrom sklearn.model_selection import train_test_split",
        *("## Load", "train, test = train_test_split([[1], [2]])", "## Fit", "model = Ridge().fit(train, [1])"),
        *("## Predict", "guesses = model.predict(test)", "## Report", "print(guesses)"),
    )
    assert result.tasks == ["load", "fit", "report"]
    assert result.reasons.startswith("model comes from sklearn.linear_model.Ridge")


def test_a_task_that_acts_waits_for_the_checks_above_it(split_of):
    result = split_of(
        *("## load", "rows = [1]", "## check", "assert rows", "## look", "print(rows)"),
        *("## publish", "open('rows.txt', 'w').write(str(rows))", "## other", "open('other.txt').read()"),
    )
    upstream = {task.task_id: task.upstream_task_ids for task in result.dag().tasks}
    assert upstream["look"] == {"load"}
    assert upstream["publish"] == {"load", "check", "look"}
    assert upstream["other"] == {"publish"}


def test_waiting_for_a_task_does_not_take_its_older_variable(split_of):
    result = split_of(
        *("## first", "x = [1]\nopen('a.txt', 'w').close()", "## second", "x = [2]"),
        *("## third", "import os\nprint('answer', x, os.path.exists('b.txt'))"),
    )
    assert result.answers() == ["[2] False"]


def test_a_helper_may_stand_above_the_sections_that_set_its_variables(split_of):
    check(
        split_of, ["k = len(os.sep)\nprint(k)\ndef total():\n    return int(df.a.sum()) * k", FRAME, "total()"], "abc"
    )


def test_a_random_generator_is_handed_on(split_of):
    draws = ["x = rng.random()", "y = df.sample(1, random_state=rng).b.tolist()", "(x, y, rng.random())"]
    check(split_of, [f"{FRAME}\nrng = np.random.default_rng(1)", *draws], "abcd")

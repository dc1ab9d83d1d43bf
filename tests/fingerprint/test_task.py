import importlib
import subprocess
import sys
from textwrap import dedent

import pytest

from flownb.fingerprint.task import Fingerprinter, changes
from flownb.fingerprint.values import Incomparable
from flownb.model.tasks.operator import BaseOperator


class Calls(BaseOperator):
    def __init__(self, function, **kwargs):
        super().__init__(**kwargs)
        self.function = function


def fingerprint(source, **arguments):
    namespace = {"__name__": "__main__"}
    exec(dedent(source), namespace)
    return Fingerprinter().of(Calls(task_id="t", function=namespace["f"], **arguments))


CHANGES = {
    "code": "def f(): return @@",
    "default": "def f(n=@@): return n",
    "value": "N = @@\ndef f(): return N",
    "nested value": "N = {'a': [{(1, @@)}]}\ndef f(): return N",
    "value read in a comprehension": "N = @@\ndef f(): return [N for _ in 'a']",
    "value named in a query": "N = @@\ndef f(df): return df.query('x > @N')",
    "helper's value": "N = @@\ndef g(): return h()\ndef h(): return g() + N\ndef f(): return g()",
    "closure": "def make(n):\n    return lambda: n\nf = make(@@)",
    "partial": "import functools\nf = functools.partial(print, @@)",
    "cached helper": "import functools\n@functools.cache\ndef g(): return @@\ndef f(): return g()",
    "library's decorator": "import contextlib\n@contextlib.contextmanager\ndef g(): yield @@\ndef f(): return g()",
    "method": "class A:\n    @property\n    def x(self): return @@\nclass B(A): pass\ndef f(): return B().x",
    "instance": "import dataclasses as d\n@d.dataclass\nclass A:\n    x: int\na = A(@@)\ndef f(): return a",
    "enum": "import enum\nclass E(enum.Enum):\n    A = @@\ndef f(): return E.A",
    "named tuple": "import typing\nclass P(typing.NamedTuple):\n    x: int\np = P(@@)\ndef f(): return p",
    "frame": "import pandas as pd\ndf = pd.DataFrame({'a': ['x'] * 99, 'b': [*range(98), @@]})\ndef f(): return df",
    "array": "import numpy as np\na = np.array([[0, @@]] * 3)[:, 1]\ndef f(): return a",
    "date": "import datetime as d, re\nv = d.date(2025, 1, @@), re.compile('a')\ndef f(): return v",
    "list that is read": "rows = [@@]\ndef f():\n    rows.append(1)\n    return len(rows)",
    "cycle": "a = [@@]\na.append(a)\ndef f(): return a",
}


@pytest.mark.parametrize("source", CHANGES.values(), ids=CHANGES)
def test_a_change_to_anything_it_uses_shows(source):
    first, again, second = (fingerprint(source.replace("@@", number)) for number in "112")
    assert first == again
    assert first != second


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f():\n  return [x for x in 'a']", '\n\ndef f():\n  # why\n\n  return [x for x in "a"]  # so'),
        ("total = 1\ndef f(df): return df.total", "total = 2\ndef f(df): return df.total"),
        ("calls = []\ndef f(): calls.append(1)", "calls = [1]\ndef f(): calls.append(1)"),
        ("def f():\n  class A: pass", "\ndef f():\n\n  class A: pass"),
    ],
)
def test_what_cannot_affect_the_result_is_no_change(before, after):
    assert fingerprint(before) == fingerprint(after)


def test_equal_values_of_different_types_differ():
    values = ["1", "1.0", "True", "'1'", "[1]", "(1,)", "{1}", "{1: None}"]
    assert len({fingerprint(f"N = {value}\ndef f(): return N") for value in values}) == len(values)


def test_arguments_count_but_not_docs_or_callbacks():
    plain = fingerprint("f = 1")
    assert fingerprint("f = 1", doc_md="x", on_failure_callback=print) == plain
    assert changes(plain, fingerprint("f = 1", params={"a": 1})) == ["(arguments)"]


def test_the_changed_part_is_named():
    source = "RATE = {}\nOTHER = 5\ndef g(): return RATE\ndef f(): return g() + OTHER"
    assert changes(fingerprint(source.format(1)), fingerprint(source.format(2))) == ["RATE"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import sqlite3\ndb = sqlite3.connect(':memory:')\ndef f(): return db", "db, a Connection"),
        ("rows = (x for x in 'a')\ndef f(): return rows", "rows, a generator"),
        ("def f(): return globals()['x']", "calls globals"),
    ],
)
def test_what_cannot_be_compared_is_named(source, message):
    with pytest.raises(Incomparable, match=message):
        fingerprint(source)


def test_it_is_the_same_in_another_process(monkeypatch):
    script = """if 1:
        from flownb.fingerprint.task import Fingerprinter
        from flownb.model.tasks.operator import BaseOperator
        NAMES = {"a", "b", "c", "d"}, {("e", 1), ("f", 2), ("g", 3)}
        class Mine(BaseOperator):
            def execute(self, context): return NAMES, context in {"x", "y", "z"}
        print(Fingerprinter().of(Mine(task_id="t")))"""
    seen = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        seen.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(seen) == 1


@pytest.mark.parametrize(
    "source",
    [
        "import shop.prices\ndef f(): return shop.prices.price()",
        "from shop.prices import price\ndef f(): return price()",
        "def f():\n    from shop import prices\n    return prices.price()",
    ],
)
def test_a_project_module_counts_before_and_after_it_is_reloaded(source, tmp_path, monkeypatch, request):
    def forget():
        for name in ("shop", "shop.prices", "shop.rates"):
            sys.modules.pop(name, None)

    request.addfinalizer(forget)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/prices.py").write_text("from . import rates\ndef price(): return rates.VAT")
    rates = tmp_path / "shop/rates.py"
    rates.write_text("VAT = 1")

    first = fingerprint(source)
    importlib.import_module("shop.prices")
    rates.write_text("# a comment\nVAT = 1")
    assert fingerprint(source) == first
    rates.write_text("VAT = 2")
    edited = fingerprint(source)
    forget()
    assert len({first, edited, fingerprint(source)}) == 3

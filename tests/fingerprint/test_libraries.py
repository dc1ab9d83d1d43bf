"""Changes that a task's own code does not show: in a class's dunder attributes, in texts, and in libraries."""

import importlib
import os
import sys
from types import ModuleType

import pandas as pd
import pytest

from flownb import DAG, task
from flownb.fingerprint.dag import Fingerprints

FRAME = "pd.DataFrame({'a': [1, 2, 3]})"
CHANGES = [
    ("class T: __tablename__ = 'a'", "T.__tablename__", "class T: __tablename__ = 'b'"),
    ("class T: __args__ = {'n': [1]}", "T.__args__", "T.__args__['n'].append(2)"),
    ("class T: 'one'", "T.__doc__", "class T: 'two'"),
    ("class M(type): n = 1\nclass T(metaclass=M): pass", "T.n", "M.n = 2"),
    ("LIM = 1; Q = 'a > @LIM'", f"len({FRAME}.query(Q))", "LIM = 2"),
    ("LIM = 1", f"len({FRAME}.query(given))", "LIM = 2"),
    (f"import duckdb; orders = {FRAME}", "duckdb.sql('select sum(a) from orders').fetchall()[0][0]", "orders.a += 1"),
    (
        "pd.DataFrame.tidy = lambda s: 1",
        "pd.read_json(__import__('io').StringIO('[]')).tidy()",
        "pd.DataFrame.tidy = lambda s: 2",
    ),
    ("pd.tidy = lambda: 1", "pd.tidy()", "pd.tidy = lambda: 2"),
    ("pd.tidy = 1", "pd.tidy", "pd.tidy = 2"),
    ("from decimal import *; setcontext(Context())", "str(Decimal(1) / 3)", "getcontext().prec = 3"),
    ("ROWS = [{'n': n} for n in range(500)]", "ROWS[400]['n']", "ROWS[400]['n'] = 400.5"),
    ("DAYS = list(pd.date_range('2020', periods=500).date)", "str(DAYS[400])", "DAYS[400] = DAYS[0]"),
]


@pytest.mark.parametrize(("before", "body", "change"), CHANGES, ids=[each[2] for each in CHANGES])
def test_it_is_run_again_after(before, body, change, monkeypatch):
    import decimal

    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    for owner in (pd, pd.DataFrame):
        monkeypatch.setattr(owner, "tidy", None, raising=False)
    with decimal.localcontext():
        exec(f"import pandas as pd\n{before}\ndef t(given): return {body}", vars(module))
        with DAG("d") as dag:
            task(module.t)("a > @LIM" if "given" in body else "")
        first = dag.run().output("t")
        assert dag.stale_tasks() == {}
        exec(change, vars(module))
        assert dag.run(changed=True).output("t") != first


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "tax_rates").mkdir(parents=True)
    (folder / "tax_rates/__init__.py").write_text("")
    monkeypatch.syspath_prepend(folder)

    def install(version):
        for old in folder.glob("*.dist-info"):
            (old / "RECORD").unlink(), old.rmdir()
        (folder / f"python_taxes-{version}.dist-info").mkdir()
        (folder / f"python_taxes-{version}.dist-info/RECORD").write_text("tax_rates/__init__.py,,\n")
        os.utime(folder, (version, version))
        importlib.invalidate_caches()

    yield install
    sys.modules.pop("tax_rates", None)


def test_an_upgrade_of_a_library_that_the_task_imports(install):
    def t():
        import tax_rates

        return tax_rates.__name__

    install(1)
    with DAG("d") as dag:
        task(t)()
    dag.run()
    assert dag.stale_tasks() == {}
    install(2)
    assert dag.stale_tasks() == {"t": "is stale: tax_rates changed"}
    dag.run()
    assert dag.stale_tasks() == {}
    del sys.modules["tax_rates"]  # A restart. Until now, the old version ran.
    assert list(dag.stale_tasks()) == ["t"]


def test_a_password_cannot_be_tried_against_a_fingerprint_without_the_key(monkeypatch, tmp_path):
    password, limit = "hunter22", "ten rows"
    with DAG("d") as dag:
        task(lambda: len(password), task_id="value")()
        task(lambda login: len(login), task_id="argument")({"password": "hunter22"})
        task(lambda: len(limit), task_id="harmless")()
    ours = Fingerprints(dag).fingerprints_for(dag.task_dict, ())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    theirs = Fingerprints(dag).fingerprints_for(dag.task_dict, ())
    assert [name for name in ours if ours[name] == theirs[name]] == ["harmless"]

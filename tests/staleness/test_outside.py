"""A result is stale once a file or an environment variable that its task read has changed."""

import hashlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import flownb
from flownb import DAG, BashOperator, Variable, task
from flownb.engine.task import reads
from tests.notebook_files import notebook

DATA = Path("lake")
SQL = "select sum(n) from 'lake/*.parquet'"


def dag_of(function, *args):
    with DAG("d", schedule="@daily") as dag:
        task(function, task_id="t")(*args)
    return dag


def write(n):
    DATA.mkdir(exist_ok=True)
    pd.DataFrame({"n": [n]}).to_parquet("lake/2025-03-10.parquet")
    Path("n.csv").write_text(f"n\n{n}\n")


def in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def from_sql(sql):
    with duckdb.connect() as db:
        return int(db.sql(sql).fetchall()[0][0])


READERS = {
    "open": lambda: int(Path("n" + os.extsep + "csv").read_text()[2:]),
    "pandas": lambda: int(pd.read_csv("n.csv").n[0]),
    "thread": lambda: int(in_thread(Path("n" + os.extsep + "csv").read_text)[2:]),
    "polars": lambda: pl.read_csv("n.csv")["n"][0],
    "joined": lambda: pl.read_parquet(DATA / "2025-03-10.parquet")["n"][0],
    "f-string": lambda ds: pl.read_parquet(f"{DATA}/{ds}.parquet")["n"][0],
    "expression": lambda ds: pl.read_parquet(f"lake/{ds.strip()}.parquet")["n"][0],
    "sum of texts": lambda ds: pl.read_parquet("lake/" + ds + ".parquet")["n"][0],
    "folder": lambda: pq.read_table("lake")["n"][0].as_py(),
    "sql": lambda: from_sql(SQL),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_it_read(reader):
    write(1)
    dag = dag_of(READERS[reader])
    assert dag.run("2025-03-10").output("t") == 1
    Path("unrelated.txt").touch()
    assert dag.stale_tasks() == {}
    write(2)
    assert dag.stale_tasks()["t"].startswith("is stale: the file")
    assert dag.run(changed=True).output("t") == 2


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_path_that_is_an_argument_or_in_a_command(executor, monkeypatch):
    write(1)
    monkeypatch.setenv("REGION", "eu")
    with DAG("d") as dag:
        task(lambda path: os.stat(path).st_size, task_id="argument")("n.csv")
        BashOperator(task_id="file", bash_command=f"cat {Path('n.csv').resolve()}")
        BashOperator(task_id="variable", bash_command="echo $REGION")
    dag.run(executor=executor)
    assert dag.stale_tasks() == {}
    write(2), monkeypatch.setenv("REGION", "us")
    assert dag.stale_tasks() == {
        "argument": "is stale: the file n.csv changed",
        "file": "is stale: the file n.csv changed",
        "variable": "is stale: the environment variable REGION changed",
    }


@pytest.mark.parametrize("look", [lambda: os.listdir("lake"), lambda: len(list(DATA.glob("*.parquet")))])
def test_a_folder_that_it_listed(look):
    write(1)
    dag = dag_of(look)
    dag.run()
    assert dag.stale_tasks() == {}
    Path("lake/new.parquet").touch()
    assert list(dag.stale_tasks()) == ["t"]


def test_converting_the_values_of_a_loaded_notebook_is_not_taken_for_reading_files():
    write(1)
    path = notebook("%dag d", "%%task a\nrows = {1: 2}", "%%task b\nprint(f'{len(rows)}.csv')")
    [dag] = flownb.load(path).values()
    dag.run()
    write(2)
    assert dag.stale_tasks() == {}


def test_a_file_that_was_missing_and_another_working_directory(monkeypatch):
    def read():
        try:
            return Path("settings").read_text()
        except FileNotFoundError:
            return "default"

    dag = dag_of(read)
    dag.run()
    Path("settings").write_text("mine")
    assert dag.run(changed=True).output("t") == "mine"
    DATA.mkdir(), monkeypatch.chdir(DATA)
    assert dag.stale_tasks() == {"t": "is stale: the working directory changed"}


@pytest.mark.parametrize("look", [lambda: os.path.exists("lake/done.txt"), lambda: (DATA / "done.txt").is_file()])
def test_a_file_that_it_looked_for(look):
    DATA.mkdir()
    dag = dag_of(look)
    assert (dag.run().output("t"), dag.stale_tasks()) == (False, {})
    Path("lake/done.txt").touch()
    assert dag.run(changed=True).output("t") is True


def test_files_that_it_writes_are_ignored():
    def export():
        Path("out.txt").write_text("a")
        pl.DataFrame({"n": [1]}).write_parquet("out.parquet")
        return Path("out.txt").read_text()

    dag = dag_of(export)
    dag.run(), dag.run()
    Path("out.txt").unlink(), Path("out.parquet").write_text("")
    assert dag.stale_tasks() == {}


def test_a_database_that_a_later_task_loads_is_stale_only_after_anothers_change():
    def sql(statement):
        with closing(sqlite3.connect("shop.db")) as db, db:
            return db.execute(statement).fetchall()

    sql("create table t (n)")
    with DAG("d") as dag:
        task(sql, task_id="extract")("select * from t") >> task(sql, task_id="load")("insert into t values (1)")
    dag.run()
    assert dag.stale_tasks() == {}
    sql("insert into t select zeroblob(9000)")
    assert dag.stale_tasks()["extract"] == "is stale: the file shop.db changed"


def test_a_task_that_reads_too_many_files_is_never_fresh(monkeypatch):
    monkeypatch.setattr(reads, "MOST_FILES", 2)
    for name in "abc":
        Path(name).touch()
    dag = dag_of(lambda: [Path(name).read_text() for name in "abc"])
    dag.run()
    assert dag.stale_tasks()["t"].startswith("may be stale")


@pytest.mark.parametrize(
    "read",
    [
        lambda: os.environ.get("REGION"),
        lambda: os.getenv("REGION"),
        lambda: "REGION" in os.environ and os.environ["REGION"],
        lambda: os.path.expandvars("$REGION"),
        lambda: in_thread(os.getenv, "REGION"),
        lambda: dict(os.environ).get("REGION"),
        lambda: next((value for name, value in os.environ.items() if name == "REGION"), None),
    ],
)
def test_an_environment_variable_that_it_read(read, monkeypatch):
    monkeypatch.delenv("REGION", raising=False)
    dag = dag_of(read)
    dag.run()
    for region in ("eu", "us"):
        assert dag.stale_tasks() == {}
        monkeypatch.setenv("REGION", region)
        assert dag.run(changed=True).output("t") == region


def test_other_variables_do_not_count(monkeypatch):
    write(1)
    dag = dag_of(lambda: [os.getenv("REGION"), len(pd.read_csv("n.csv"))])
    dag.run()
    monkeypatch.setenv("UNRELATED", "1")
    assert dag.stale_tasks() == {}
    assert "Outside data other than local files is not tracked" in dag.run(changed=True).notes[0]


def test_a_variable_that_one_of_its_threads_read():
    Variable.set("limit", "1")
    dag = dag_of(lambda: in_thread(Variable.get, "limit"))
    dag.run()
    Variable.set("limit", "2")
    assert dag.stale_tasks() == {"t": "is stale: the variable limit changed"}


def test_a_stored_digest_is_no_use_without_the_key(monkeypatch, tmp_path):
    monkeypatch.setenv("PIN", "1234")
    dag = dag_of(lambda: len(os.environ["PIN"]))
    first = dag.run().records()[0].uses["environment:PIN"]
    assert first != hashlib.blake2b(b"'1234'", digest_size=12).hexdigest()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    assert dag.run().records()[0].uses["environment:PIN"] != first


def test_a_task_that_starts_in_the_projects_root_is_fresh_from_any_folder(monkeypatch):
    Path("dags").mkdir(), Path("pyproject.toml").touch(), Path("rate.txt").write_text("1")
    Path("dags/d.py").write_text(
        "from pathlib import Path\nfrom airflow.sdk import DAG, task\n"
        "with DAG('d'):\n    task(lambda: Path('rate.txt').read_text(), task_id='t')()"
    )
    monkeypatch.chdir("dags")
    dag = flownb.load("d.py")["d"]
    assert (dag.run().output("t"), dag.stale_tasks()) == ("1", {})
    Path("../rate.txt").write_text("2")
    assert dag.run(changed=True).output("t") == "2"

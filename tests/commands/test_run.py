import json
import subprocess
import sys
from pathlib import Path

import pytest

from flownb.cli import main
from flownb.commands import table

FILE = """
import os
from airflow.sdk import DAG, task

@task
def extract(params):
    print("extracting")
    return params["n"]

@task
def total(n):
    assert not os.path.exists("broken"), "it is broken"
    return {"twice": n * 2}

with DAG("sales", params={"n": 1}):
    total(extract())
"""


@pytest.fixture
def flownb(capsys):
    Path("sales.py").write_text(FILE)

    def call(command, *words):
        code = main([command, "sales.py", *words])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in words else out + err

    return call


def test_a_run_can_be_inspected_afterwards(flownb):
    Path("conf.json").write_bytes('{"n": 21}\r\n'.encode("utf-8-sig"))
    code, run = flownb("run", "--date", "2025-03-10", "--conf", "conf.json", "--json")
    assert (code, run["state"], run["logical_date"]) == (0, "success", "2025-03-10T00:00:00+00:00")
    assert flownb("xcom", "total", "--json") == (0, {"twice": 42})
    assert flownb("log", "extract", "--date", "2025-03-10") == (0, "extracting\n")
    assert [row["task_id"] for row in flownb("tasks", "--json")[1]] == ["extract", "total"]
    assert run["run_id"] in flownb("runs")[1]
    assert flownb("list", "--json")[1][0]["tasks"] == 2


def test_a_failed_run_exits_with_1_and_resumes(flownb):
    Path("broken").touch()
    code, text = flownb("run")
    assert code == 1
    assert "it is broken" in text
    Path("broken").unlink()
    assert flownb("resume")[0] == flownb("clear", "total")[0] == 0
    assert [ti["try_number"] for ti in flownb("resume", "--json")[1]["task_instances"]] == [1, 3]


def test_a_mock_is_read_as_json(flownb):
    flownb("run", "--mock", "extract=[1]")
    assert flownb("xcom", "total", "--json")[1] == {"twice": [1, 1]}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rn"], "Did you mean 'run'"),
        (["run", "--dat", "2025-03-10"], "Did you mean '--date'"),
        (["run", "--date", "10/03/2025"], "Write the year first"),
        (["run", "--conf", "{n: 1}"], "is not JSON"),
        (["run", "--dag", "sale"], "Did you mean 'sales'"),
        (["log", "total"], "has no run yet"),
    ],
)
def test_misuse_exits_with_2_and_names_the_cause(flownb, words, message):
    code, text = flownb(*words)
    assert code == 2
    assert message in text


@pytest.mark.parametrize("name", table.commands())
@pytest.mark.parametrize("in_notebook", [False, True])
def test_every_command_explains_itself(name, in_notebook):
    text = table.parser_for(table.commands()[name], in_notebook).format_help()
    assert text.startswith(f"usage: {'%flow' if in_notebook else 'flownb'} {name} ")


def test_a_tested_task_prints_its_output(flownb):
    assert flownb("test", "total", "--upstream", "--json")[1]["output"] == {"twice": 2}


def test_listing_in_a_shell_needs_no_pandas(tmp_path):
    (tmp_path / "d.py").write_text("from flownb import DAG\ndag = DAG('quick', schedule='@daily')")
    commands = [["run", "d.py"], ["list", "d.py"], ["runs", "d.py"], ["pools", "set", "db", "2"]]
    script = f"import sys; from flownb.cli import main; [main(each) for each in {commands}]; print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"quick", "schedule", "success", "db"} <= set(shown) and "pandas" not in shown


@pytest.mark.parametrize(
    "left",
    [
        "cycle = [open('out.txt', 'w')]\ncycle[0].write('kept')",
        "def writing(write=os.write, out=os.open('out.txt', os.O_CREAT | os.O_WRONLY)):\n"
        "    try:\n        yield\n    finally:\n        write(out, b'kept')\n"
        "cycle = [writing()]\nnext(cycle[0])",
    ],
    ids=["an open file", "a suspended generator"],
)
def test_what_a_dag_file_leaves_unfinished_is_finished_when_the_command_exits(left):
    Path("sales.py").write_text(f"{FILE}\n{left}\ncycle.append(cycle)")
    subprocess.run([sys.executable, "-m", "flownb", "run", "sales.py"], check=True, capture_output=True)
    assert Path("out.txt").read_text() == "kept"

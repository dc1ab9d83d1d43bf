import json
import subprocess
import sys
from pathlib import Path

FILE = """
from airflow.sdk import DAG, BaseOperator, task

class Check(BaseOperator):
    def execute(self, context):
        return {"a", "b"} - {"c"} and "ok"

@task
def extract():
    print("extracting")
    return [1, 2]

@task
def total(rows):
    return sum(rows)

with DAG("sales"):
    Check(task_id="check") >> total(extract())
"""


def flownb(*words, status=0, typed=""):
    command = [sys.executable, "-m", "flownb", words[0], "sales.py", *words[1:]]
    done = subprocess.run(command, capture_output=True, text=True, input=typed)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def test_the_edit_loop_works_from_a_shell():
    day = ("--date", "2025-03-10")
    Path("sales.py").write_text(FILE)
    assert "add --upstream" in flownb("test", "total", *day, status=2)
    assert "extracting" in flownb("test", "total", *day, "--upstream")
    Path("sales.py").write_text("# a comment\n" + FILE.replace("sum(rows)", "rows[5]"))
    assert json.loads(flownb("stale", "--json")) == {"total": "is stale: its code changed"}
    assert "extracting" not in flownb("test", "total", *day, status=1)
    assert "[1, 2]" in flownb("debug", typed="p rows\nq\n")

import random
from pathlib import Path

import pytest

import flownb
from flownb.editing import task_edits
from flownb.editing.task_edits import edit, save
from flownb.model.errors import FlownbError
from tests.kernel import Kernel
from tests.notebook_files import file

SALES = '''\
from airflow.sdk import DAG, BaseOperator, task
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator

import steps

RATE = 2


class Own(BaseOperator):
    def __init__(self, word, **kwargs):
        super().__init__(**kwargs)
        self.word = word

    def execute(self, context):
        return self.word


with DAG("sales"):
    # Caf\xe9.
    @task(retries=0)
    def total(rows):
        text = """one
  two"""  \n
# A comment at the margin.
        return [sum(rows) * RATE, text,
  "hanging"]

    rows = PythonOperator(task_id="rows", python_callable=steps.rows)
    total(rows.output)
    for word in "ab":
        BashOperator(
            task_id=word,
            bash_command=f"echo {word}",
        )
    Own(task_id="own", word="old")'''
STEPS = "def other():\n\treturn 0\n\ndef rows():\n\treturn [1, 2]\n"


@pytest.fixture(autouse=True)
def project():
    file("dags/sales.py", SALES)
    file("dags/steps.py", STEPS)
    yield
    for each in task_edits.pending():
        each.discard()


def sales():
    return flownb.load("dags/sales.py")["sales"]


def change(dag, task_id, old, new, **options):
    found = edit(dag, task_id, **options)
    assert old in found.code
    found.replace(found.code.replace(old, new))
    return found


def outputs(dag, **options):
    return {each.task_id: each.output for each in dag.run(**options).get_task_instances()}


def test_a_function_in_the_file_or_a_module_and_a_call_are_replaced_here_and_then_saved():
    dag = sales()
    change(dag, "total", "* RATE", "\\\n    * RATE * 10")
    change(dag, "rows", "[1, 2]", "[5]")
    change(dag, "a", "echo", "echo new")
    change(dag, "own", "old", "new")
    expected = {"total": [100, "one\n  two", "hanging"], "rows": [5], "a": "new a", "b": "new b", "own": "new"}
    assert outputs(dag) == expected
    assert "+\treturn [5]" in save(diff=True).diff and Path("dags/steps.py").read_text() == STEPS
    assert len(save().written) == 2 and not task_edits.pending()
    assert Path("dags/steps.py").read_text() == STEPS.replace("[1, 2]", "[5]")
    assert outputs(sales()) == expected


@pytest.mark.slow
def test_a_worker_runs_the_unsaved_code():
    dag = sales()
    assert outputs(dag, executor="subprocess")["rows"] == [1, 2]
    change(dag, "rows", "[1, 2]", "[5]")
    change(dag, "total", "RATE", "3")
    assert outputs(dag, executor="subprocess")["total"][0] == 15


def test_an_edit_makes_results_stale_and_saving_it_does_not():
    dag = sales()
    dag.run()
    change(dag, "rows", "[1, 2]", "[5]")
    assert set(dag.stale_tasks()) == {"rows", "total"}
    dag.run()
    save()
    assert not dag.stale_tasks()


def test_export_waits_until_an_edit_is_saved():
    dag = sales()
    change(dag, "rows", "[1, 2]", "[5]")
    with pytest.raises(FlownbError, match=r"steps\.py has unsaved edits"):
        flownb.export(dag, "out.py")


def test_call_gives_the_statement_that_makes_a_task_with_a_function():
    assert edit(sales(), "rows", call=True).code == 'rows = PythonOperator(task_id="rows", python_callable=steps.rows)'


@pytest.mark.parametrize("code", ["def total(:", "raise KeyError", "", "# Nothing."])
def test_code_that_does_not_load_changes_nothing(code):
    dag = sales()
    total = change(dag, "total", "RATE", "3")
    with pytest.raises((SyntaxError, flownb.FlownbError)):
        total.replace(code)
    assert outputs(dag)["total"][0] == 9 and "* 3" in save().diff


def test_a_change_elsewhere_in_the_file_is_kept():
    dag, theirs = sales(), SALES.replace("RATE = 2", "# Doubled.\nRATE = 4")
    change(dag, "own", "old", "new")
    file("dags/sales.py", theirs)
    assert (outputs(dag)["total"][0], outputs(dag)["own"]) == (12, "new")
    save()
    assert Path("dags/sales.py").read_text() == theirs.replace('"old"', '"new"')


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("sum(rows)", "max(rows)"),
        ('"hanging"]\n', '"hanging"]\n        print()\n'),
        ("    @task", "    @print\n    @task"),
    ],
)
def test_a_change_in_the_same_lines_is_refused_and_nothing_is_written(old, new):
    dag = sales()
    change(dag, "rows", "[1, 2]", "[5]")
    change(dag, "total", "RATE", "3")
    file("dags/sales.py", SALES.replace(old, new))
    with pytest.raises(flownb.FlownbError, match=r"sales\.py has changed where total is being edited"):
        save()
    assert (Path("dags/sales.py").read_text(), Path("dags/steps.py").read_text()) == (SALES.replace(old, new), STEPS)


@pytest.mark.parametrize("seed", range(25))
def test_edit_then_save_changes_only_what_was_typed(seed):
    """Random edits of random tasks, in a file with random line ends, indentation and encoding."""
    chance = random.Random(seed)
    encoding, start = chance.choice([("utf-8", ""), ("utf-8-sig", ""), ("latin-1", "# coding: latin-1\n")])
    ends, indent = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]]), chance.choice(["    ", "\t", "  "])
    text = start + SALES.replace("    ", indent) + chance.choice(["", "\n", "\n\n"])
    *lines, last = text.split("\n")
    content = ("".join(line + chance.choice(ends) for line in lines) + last).encode(encoding)
    Path("dags/sales.py").write_bytes(content)
    dag, words = sales(), {"total": ["one", "two", "margin", "hanging"], "b": ["echo"], "own": ["old"]}
    for step in range(5):
        task_id = chance.choice(list(words))
        word = chance.choice(words[task_id])
        new = f"{word} \xe9{step}" if chance.random() < 0.8 else word
        change(dag, task_id, word, new)
        content = content.replace(word.encode(), new.encode(encoding.removesuffix("-sig")))
        if step == 4 or chance.random() < 0.4:
            save()
            assert Path("dags/sales.py").read_bytes() == content


@pytest.mark.slow
def test_the_loop_in_a_kernel(tmp_path):
    def new_cell(kernel, line):
        (payload,) = kernel._answer(kernel.client.execute(line))["payload"]
        assert not payload["replace"]
        return payload["text"]

    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb\n%flow open dags/sales.py")
        cell = new_cell(kernel, "%flow edit rows")
        assert cell.split("\n")[1:] == ["def rows():", "\treturn [1, 2]"]
        kernel.run(cell.replace("[1, 2]", "[1 / 0]"), cell="edit")
        assert "return [1 / 0]" in kernel.fail("%flow test rows")
        assert "[7]" in kernel.run(cell.replace("[1, 2]", "[7]").replace("--from", "--run --from"), cell="edit").text
        assert "+\treturn [7]" in kernel.run("%flow save").text
        kernel.run(cell.replace("[1, 2]", "[8]"), cell="edit")
        assert kernel.value("sales.test_task('rows').output") == [8]
        assert "no edits" in kernel.run("%flow save", cell="save", deleted=["edit"]).text
        assert kernel.value("sales.test_task('rows').output") == [7]
        for old, new in (("[7]", "[1, 2]"), ("[1, 2]", "[7]")):  # There and back, each time from a new cell.
            kernel.run(new_cell(kernel, "%flow edit rows").replace(old, new), cell=new)
            assert f"+\treturn {new}" in kernel.run("%flow save").text

        kernel.restart()
        kernel.run("%load_ext flownb\n%flow open dags/sales.py")
        assert "has changed since this cell was made" in kernel.fail(cell)
        kernel.run(cell.replace("[1, 2]", "[7]"))

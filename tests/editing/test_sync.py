import ast
import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import flownb
from flownb.cli import main
from flownb.editing.sync import sync
from flownb.exporter import files, hand_edits
from flownb.exporter.draft import draft
from flownb.exporter.errors import Refused
from flownb.source.cells import read_cells
from tests.notebook_files import file, notebook

CELLS = (
    "%load_ext flownb\nimport math\nfrom flownb import BashOperator, task",
    """
    LIMIT=10  # Rows.
    UNUSED = 'exploration'
    print(UNUSED)

    def scale(x):
      # Twice.
      y = x*2
      return math.floor(y)
    """,
    "md:Daily sales.",
    """
    %%dag sales --schedule @daily --start 2025-01-01 --retries 1
    @task
    def first():
        return scale(LIMIT)

    first() >> BashOperator(task_id='say', bash_command='echo one')
    """,
    "%%task rows\nnumbers = list(range(5))\nnumbers.append(100)",
    "%%task total --out result\nresult = sum(numbers)\nresult += 1000",
    "%%task shell --bash --after total\necho start\necho {{ ds }}",
    "%flow run",
)
OUT = Path("dags/sales.py")


def exported(path="flow.ipynb"):
    """An export without the second process that verifies it."""
    made = draft(path, OUT)
    hand_edits.require_nothing_lost(made.files, OUT, None)
    hand_edits.remember(made.text)
    files.write(OUT, made.text.encode())
    return made.text


def replace(path, *pairs):
    text = Path(path).read_text()
    for old, new in pairs:
        assert text.count(old) == 1, text
        text = text.replace(old, new)
    Path(path).write_text(text)


def sources(path="flow.ipynb"):
    return [cell.source for cell in read_cells(Path(path))]


@pytest.fixture
def before():
    notebook(*CELLS)
    exported()
    return sources()


HELPER = "floor(plus(y))\n\n\ndef plus(n):\n    return json.loads('1') + n"


@pytest.mark.parametrize(
    ("in_file", "in_cells"),
    [
        ([("LIMIT = 10", "LIMIT = 20")], [("LIMIT=10", "LIMIT = 20")]),
        ([("    y = x * 2\n", "    y = x * 2\n    y += 1\n")], [("  y = x*2\n", "  y = x*2\n  y += 1\n")]),
        ([("    # Twice.\n", "")], [("  # Twice.\n", "")]),
        (
            [("echo one", "echo two")],
            [("task_id='say', bash_command='echo one'", 'task_id="say", bash_command="echo two"')],
        ),
        ([("range(5)", "range(6)")], [("range(5)", "range(6)")]),
        ([("result += 1000\n", "result += 1000\n    result *= 2\n")], [("+= 1000", "+= 1000\nresult *= 2")]),
        ([("echo start", "echo begin")], [("echo start", "echo begin")]),
        ([("Daily sales.", "All sales.")], [("Daily sales.", "All sales.")]),
        (
            [('"@daily"', '"0 6 * * *"'), ('"retries": 1', '"retries": 3')],
            [("@daily", '"0 6 * * *"'), ("retries 1", "retries 3")],
        ),
        ([("True)\ndef rows", "True, retries=2)\ndef rows")], [("%%task rows", "%%task rows --retries 2")]),
        (
            [("import math\n", "import math\nimport json\n"), ("floor(y)", HELPER)],
            [("task\n", "task\nimport json\n"), ("floor(y)", HELPER)],
        ),
    ],
)
def test_an_edit_goes_to_its_cell_and_the_next_export_keeps_it(before, in_file, in_cells):
    replace(OUT, *in_file)
    edited = OUT.read_text()
    with pytest.raises(Refused, match="Carry the edits back with sync"):
        exported()
    assert sync("flow.ipynb", OUT).left == []
    expected = "\n\f".join(before)
    for old, new in in_cells:
        expected = expected.replace(old, new, 1)
    assert "\n\f".join(sources()) == expected and OUT.read_text() == edited
    assert sorted(hand_edits.Version(exported()).keys) == sorted(hand_edits.Version(edited).keys)


def test_an_edit_may_bring_in_a_conversion_but_not_another_edge():
    notebook("size = 1", "%dag d", "%%task a\nrows = 5", "%%task b --out n\nn = 1\nprint(rows, size)")
    exported()
    replace(OUT, ("rows = 5", "rows = {5}"))
    assert sync("flow.ipynb", OUT).cells == [3] and "rows = {5}" in exported()
    replace(OUT, ("rows = {5}", "rows = {5}\n    size = 2"))  # In a task cell, it would reach b.
    assert [each.diff for each in sync("flow.ipynb", OUT).left] == ["+    size = 2"]


@pytest.mark.parametrize("line", ["%%task a --append", "%%task --append a"])
def test_an_edit_goes_to_the_appended_cell_that_has_its_line(line):
    of_b = ("%%task b --after a\nm = 1", "%%task b --after a --append\nprint(2)")
    notebook("%dag d", "%%task a\nn = 1", f"{line}\nprint(2)", *of_b)
    before, _, after = exported().partition("print(2)")
    OUT.write_text(f"{before}print(3){after}")
    assert sync("flow.ipynb", OUT).cells == [3] and sources()[2] == f"{line}\nprint(3)"


def test_a_bad_edit_among_many_takes_few_exports_and_those_past_the_limit_are_named(monkeypatch):
    monkeypatch.setattr("flownb.editing.sync._MOST_TRIALS", 10)
    notebook("%dag d", *(f"%%task t{number}\nprint({number}, 'old')" for number in range(16)))
    replaced = exported().replace('"old"', '"new"')
    OUT.write_text(replaced.replace("print(13,", "print(nowhere,"))
    done = sync("flow.ipynb", OUT, diff=True)
    assert len(done.cells) == 15 and ["uses nowhere" in each.reason for each in done.left] == [True]
    OUT.write_text(replaced.replace("print(", "print(nowhere + "))
    done = sync("flow.ipynb", OUT)
    assert not done.written and len(done.left) == 16 and "stops after 10 trial exports" in done.left[-1].reason


def test_edits_that_need_each_other_are_carried_beside_a_bad_one(before):
    replace(OUT, ("def scale", "def double"), ("range(5)", "range(nowhere)"), ("scale(LIMIT)", "double(LIMIT)"))
    done = sync("flow.ipynb", OUT)
    assert done.cells == [2, 4] and ["nowhere" in each.diff for each in done.left] == [True]


def test_both_sides_changes_are_kept_and_the_rest_of_the_notebook_is_untouched(before, capsys):
    saved = json.loads(Path("flow.ipynb").read_text())
    saved["metadata"]["mine"] = saved["cells"][1]["metadata"]["tags"] = ["\xe9"]
    saved["cells"][1]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": ["exploration\n"]}]
    text = json.dumps(saved, indent=1, ensure_ascii=False).replace("x*2", "x*3")
    Path("flow.ipynb").write_text(text)
    replace(OUT, ("math.floor", "math.ceil"))
    assert main(["export", "flow.ipynb", "-o", str(OUT), "--check"]) == 1
    assert "edited by hand. Carry the edits back with sync" in capsys.readouterr().out
    assert main(["export", "flow.ipynb", "-o", str(OUT), "--diff"]) == 0
    assert "-    return math.ceil(y)\n" in capsys.readouterr().out and "ceil" in OUT.read_text()
    assert sync("flow.ipynb", OUT, diff=True).cells == [2] and Path("flow.ipynb").read_text() == text
    assert main(["sync", "flow.ipynb", "-o", str(OUT)]) == 0
    assert Path("flow.ipynb").read_text() == text.replace("floor", "ceil")
    assert "y = x * 3\n    return math.ceil(y)" in flownb.export("flow.ipynb", OUT).text


@pytest.mark.parametrize(
    ("in_file", "reason"),
    [
        (("LIMIT = 10", "LIMIT = 30"), "conflicts"),
        (("LIMIT = 10  # Rows.\n", ""), "conflicts"),
        (("def scale", "SPARE = 1\n\n\ndef scale"), "no cell"),
        (("to_xcom(numbers)", "numbers[1:]"), "no cell"),
        (("y = x * 2", "y = undefined * 2"), "the export fails"),
    ],
)
def test_an_edit_that_conflicts_or_has_no_cell_is_left_and_the_others_are_carried(before, in_file, reason):
    replace("flow.ipynb", ("LIMIT=10", "LIMIT=20" if reason == "conflicts" else "LIMIT=10"))
    own = sources()
    replace(OUT, in_file, ("range(5)", "range(6)"))
    report = sync("flow.ipynb", OUT)
    (left,) = report.left
    assert reason in left.reason and report.failed and left.diff in str(report)
    assert sources() == [each.replace("range(5)", "range(6)") for each in own]
    with pytest.raises(Refused, match="has been edited"):
        exported()


def test_a_fresh_clone_finds_the_base_in_git_and_a_shallow_one_refuses(before, monkeypatch, home):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *words], check=True, capture_output=True)

    git("init")
    git("add", "flow.ipynb", "dags")
    git("commit", "-m", "Export")
    replace(OUT, ("range(5)", "range(6)"))
    replace("flow.ipynb", ("LIMIT=10", "LIMIT=20"))
    git("commit", "-am", "Edit both")
    shutil.rmtree(home)
    git("clone", "--depth", "1", Path.cwd().as_uri(), "shallow")
    with pytest.raises(Refused, match="can't be told from the other's"):
        sync("shallow/flow.ipynb", "shallow" / OUT)
    git("clone", "--config", "core.autocrlf=true", ".", "clone")
    monkeypatch.chdir("clone")
    assert sync("flow.ipynb", OUT).cells == [5]
    assert "LIMIT = 20" in (text := exported()) and "range(6)" in text


def test_an_unchanged_notebook_is_its_own_base_in_a_text_format_and_another_dialect():
    source = file(
        "flow.py",
        """
        # %%
        from airflow import DAG
        from airflow.operators.bash import BashOperator

        # %% [markdown]
        # Note.

        # %%
        with DAG('d', schedule_interval='@daily') as d:
            BashOperator(task_id='a', bash_command='echo {{ next_ds }}', retries=1)
        """,
    )
    text = source.read_text()
    files.write(OUT, draft(source, OUT, 3).text.encode())
    replace(OUT, ("@daily", "@hourly"), ("retries=1", "retries=2"))
    assert sync(source, OUT).left == []
    assert source.read_text() == text.replace("@daily", "@hourly").replace("retries=1", "retries=2")


@pytest.mark.parametrize(
    ("text", "message"), [("x = 1\n", "not written by an export"), ("{}<<<<<<< HEAD\n", "line .*Mend that first")]
)
def test_a_file_whose_edits_cannot_be_told_is_refused(before, text, message):
    OUT.write_text(text.format(OUT.read_text()))
    with pytest.raises(Refused, match=message):
        sync("flow.ipynb", OUT)


@pytest.mark.parametrize("seed", range(12))
def test_export_hand_edit_sync_export_loses_nothing(seed):
    """Each side adds, changes and removes random numbered lines. An edit reaches the next export, or is reported."""
    chance, numbers = random.Random(seed), iter(range(1000, 9999))

    def steps(margin=""):
        return [f"{margin}n {chance.choice(['+=', '-='])} {next(numbers)}" for _ in range(chance.randint(2, 4))]

    def mutate(lines, count):
        added, removed = set(), set()
        for _ in range(count):
            places = [at for at, line in enumerate(lines) if line.lstrip().startswith(("n +", "n -"))]
            at, number = chance.choice(places), str(next(numbers))
            margin, old = lines[at].partition("n")[0], lines[at].split()[-1]
            new = chance.choice([[], [f"n *= {number}"], [f"if n > {number}:", "    n = 0"], [f"# {number}"]])
            keeps = bool(new) and chance.random() < 0.6
            lines[at + keeps : at + 1] = [margin + line for line in new]
            added |= {number} if new else set()
            removed |= set() if keeps else {old}
        return added, removed

    cells = [
        ["from flownb import task", "def helper(n):", *steps("    "), "    return n"],
        ["%%dag d", "@task", "def plain(n=0):", *steps("    "), "    return helper(n)", "plain()"],
        ["%%task one", "n = 1", *steps()],
        ["%%task two --out n", *steps(), "n = abs(n)"],
    ]
    notebook(*map("\n".join, cells))
    lines = exported().split("\n")
    theirs, they_removed = mutate(lines, chance.randint(1, 4))
    OUT.write_text("\n".join(lines))
    ours, we_removed = mutate(chance.choice(cells), chance.randint(0, 1))
    notebook(*map("\n".join, cells))

    report = sync("flow.ipynb", OUT)
    export = draft("flow.ipynb", OUT).text
    text, left = export.partition("\n")[2], "".join(each.diff for each in report.left)
    assert all(number in text for number in ours) and not any(number in text for number in we_removed)
    assert all(number in text or number in left for number in theirs)
    assert all(number not in text or number in left for number in they_removed)
    assert bool(report.left) == hand_edits.would_be_lost(OUT, export)
    if not (ours or we_removed):
        assert not report.left and ast.dump(ast.parse(text)) == ast.dump(ast.parse("\n".join(lines)))
    assert sync("flow.ipynb", OUT).cells == []

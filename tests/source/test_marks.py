import json
from pathlib import Path

import pytest

import flownb
from flownb import cli
from flownb.compat.loader.dag_file import PassedOver
from flownb.exporter.errors import Refused
from flownb.exporter.mark import mark
from flownb.source.cells import read_cells
from flownb.source.program.program import Source
from tests.notebook_files import file, notebook

START = "import os, fsspec\nfrom flownb import DAG, EmptyOperator, task\nfs = fsspec.filesystem('file')\nx = 1"
TASK = "%%dag d\n@task\ndef t():\n    return fs.exists('lake/sales.csv'), x\nt()"
WIPE = "fs.rm('lake', recursive=True)"
pytestmark = pytest.mark.filterwarnings("ignore::flownb.compat.loader.dag_file.PassedOver")


def source_of(*cells):
    path = notebook(START, TASK, *cells)
    return Source(read_cells(path), path)


@pytest.mark.parametrize(
    "cell", [WIPE, f"x = {WIPE}", f"with d:\n    EmptyOperator(task_id='e')\n    {WIPE}", f"%%dag d\nprint({WIPE})"]
)
def test_looking_passes_over_an_unknown_line_and_says_so(cell, capsys):
    data, path = file("lake/sales.csv", "a"), notebook(START, TASK, cell)
    for command in (["list"], ["graph"], ["run", "--dry-run"]):
        with pytest.warns(PassedOver, match=r"cell 3, line \d: `fs.rm\(…\)`"):
            assert cli.main([*command, str(path)]) == 0
    assert cli.main(["check", str(path)]) == 1
    assert "`fs.rm(…)` is of unknown effect, and was passed over" in capsys.readouterr().out
    assert data.exists()


def test_running_from_the_file_lists_the_lines_and_waits_for_their_marks(capsys):
    failing = "%%dag d --schedule @daily --start 2025-01-01\ntask(lambda: (fs.touch('ran'), 1 / 0), task_id='t')()"
    path = notebook(START, failing)
    assert cli.main(["run", str(path)]) == 1
    Path("ran").unlink()
    notebook(START, failing, WIPE, "fs.zap()")
    for name, *more in (
        ["run"],
        ["test", "t"],
        ["resume"],
        ["backfill", "--start", "2025-01-01", "--end", "2025-01-03"],
    ):
        capsys.readouterr()
        assert cli.main([name, str(path), *more]) == 2
        assert "cell 3, line 1: `fs.rm(…)`\n- flow.ipynb, cell 4, line 1: `fs.zap()`" in capsys.readouterr().err
    assert not Path("ran").exists()
    dag = flownb.load(path)["d"]
    assert len(dag.runs) == 1
    mark(path, skip=True)
    dag.run()
    assert Path("ran").exists()


def test_export_lists_every_unknown_line_at_once_without_its_arguments():
    path = notebook(START, TASK, "fs.rm('hunter22')", "def tidy():\n    fs.mv('a', 'b')\n\ntidy()")
    with pytest.raises(Refused) as caught:
        flownb.export(path, "d.py")
    assert str(caught.value).split("\n")[1:3] == [
        "- flow.ipynb, cell 3, line 1: `fs.rm(…)`",
        "- flow.ipynb, cell 4, line 4: `tidy()`, which runs `fs.mv(…)`",
    ]
    assert "flownb mark flow.ipynb --skip" in str(caught.value)
    assert not Path("d.py").exists()


def test_a_dag_that_an_unknown_line_builds_is_not_loaded():
    data = file("lake/sales.csv", "a")
    for cell in (f"%%dag d\nfor n in [{WIPE}]:\n    EmptyOperator(task_id='e')", f"n = {WIPE}\nDAG(str(n)).tags = []"):
        with pytest.raises(flownb.FlownbError, match=r"(?s)can't be built yet.*The DAG needs its result"):
            flownb.load(notebook(START, cell))
    assert data.exists()


@pytest.mark.parametrize(
    "cell",
    [
        "fs.zap(1)  {}",
        "x = 2\n{}\nfs.zap(1)",
        "{}\nprint(1)\nfs.zap(1)",
        "%%time\n{}\nprint(1)\nfs.zap(1)",
        "fs.zap(  {}\n    1,\n)",
        "fs.zap(\n    1,\n)  # one-off  {}: done in March",
        "if x:  {}\n    fs.zap(1)\n    fs.zap(2)",
        "if x:\n    x = 3\n    fs.zap(1)  {}",
        "if not x: fs.zap(1)  {}\nelse: x = 4",
        "%%dag d\n{}\nfs.zap(1)\nEmptyOperator(task_id='e')",
        "%time fs.zap(1)  {}",
    ],
)
def test_a_mark_settles_its_line_its_block_or_its_cell(cell):
    kept, skipped = source_of(cell.format("# flownb: keep")), source_of(cell.format("#Flownb:SKIP"))
    assert kept.unknown == skipped.unknown == []
    assert "fs.zap(" in kept.program().text
    assert "fs.zap(" not in skipped.program().text
    assert all(line in skipped.program().text for line in ("x = 3", "x = 4", "task_id='e'") if line in cell)


def test_a_lines_mark_wins_over_its_cells_and_a_text_is_no_mark():
    text = source_of("# flownb: skip\nfs.a(1)\nfs.b(1)  # flownb: keep\nx = 2").program().text
    assert ("fs.a(" in text, "fs.b(" in text, "x = 2" in text) == (False, True, False)
    assert len(source_of("fs.zap(' # flownb: skip')", "# flownb: runs this\nfs.zap(2)").unknown) == 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("fs.zap()  # flownb: kepe", "cell 3, line 1: `kepe` is no mark"),
        ("fs.zap()\n# flownb: skip", "cell 3, line 2: this mark is on no statement"),
        ("def f():\n    fs.zap()  # flownb: skip", "cell 3, line 2: a line of the function f can't be skipped"),
        ("%%task u\nfs.zap()  # flownb: skip", "cell 3, line 2: a task runs all of its lines"),
        ("y = fs.zap()  # flownb: skip\nx = y", r"needs y, and the line that sets it \(.*cell 3, line 1\) is marked"),
    ],
)
def test_a_mark_that_cannot_be_followed_is_refused(cell, message):
    with pytest.raises(flownb.FlownbError, match=message):
        source_of(cell).program()


def test_a_kept_line_is_executed_and_exported_and_a_skipped_one_is_reported():
    data = file("lake/sales.csv", "a")
    cells = ("fs.touch('made')  # flownb: keep", f"{WIPE}  # flownb: skip", "!pip install x\nopen('peek.txt', 'w')")
    report = flownb.export(notebook(START, TASK, *cells), "d.py")
    assert data.exists()
    assert Path("made").exists()
    assert ("fs.touch" in report.text, "fs.rm" in report.text) == (True, False)
    assert [line for line in repr(report).split("\n") if line.startswith("Left out")] == [
        "Left out: flow.ipynb, cell 4, line 1: `fs.rm(…)` (marked skip)",
        "Left out: flow.ipynb, cell 5, line 1: `!pip …` (only IPython runs it)",
        "Left out: flow.ipynb, cell 5, line 2: `open(…)` (writes a file)",
    ]


def test_mark_skips_every_unknown_line_and_changes_nothing_else(capsys):
    cells = ["fs.zap(1)  # é", "x += 1; fs.zap(2);", "%run a.py\nx += 1", "if x:\n\tfs.zap(\n3)"]
    path = notebook(START, TASK, *cells)
    saved = json.loads(path.read_text())
    saved["cells"][2] |= {"outputs": [{"output_type": "stream", "name": "stdout", "text": "é"}], "metadata": {"a": 1}}
    path.write_bytes(before := (json.dumps(saved, indent=2, ensure_ascii=False) + "\n").replace("\n", "\r\n").encode())
    assert cli.main(["mark", str(path)]) == 1
    assert path.read_bytes() == before
    assert cli.main(["mark", str(path), "--skip"]) == 0
    assert "cell 3, line 1: `fs.zap(…)`" in capsys.readouterr().out
    assert [cell.source for cell in read_cells(path)[2:]] == [
        "fs.zap(1)  # é  # flownb: skip",
        "x += 1\nfs.zap(2)  # flownb: skip",
        "# Not part of the DAG:\n# flownb: skip\n%run a.py\nx += 1",
        "if x:\n\tfs.zap(\n3)  # flownb: skip",
    ]
    untouched = [
        line for line in before.splitlines(True) if b"zap" not in line and b"%run" not in line and b"3)" not in line
    ]
    assert set(untouched) <= set(path.read_bytes().splitlines(True))
    assert flownb.load(path)["d"].run().output("t") == (False, 3)
    assert repr(mark(path, skip=True)) == "No line is of unknown effect."


def test_mark_leaves_a_line_whose_result_the_dag_needs():
    marked = mark(notebook(START, TASK, "x = fs.zap()\nfs.zap()"), skip=True)
    assert marked.skipped == ["flow.ipynb, cell 3, line 2: `fs.zap()`"]
    assert "cell 3, line 1: `fs.zap()`. The DAG needs its result" in marked.waiting[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "n.py",
            "# %%\n# %load_ext flownb\n{start}\n\n\n\n# %%\n# %dag d\nwith d: task(lambda: fs)()\n# %% Tidy\n{line}",
        ),
        ("n.md", "# Hi\n\n\n\n```python\n{start}\n```\n```python\n{task}\n```\n\nText\n```python\n{line}\n```\n"),
    ],
)
def test_mark_changes_only_its_lines_of_a_text_notebook(name, text):
    path = Path(name)
    path.write_text(text.format(start=START, task=TASK, line=WIPE))
    mark(path, skip=True)
    assert path.read_text() == text.format(start=START, task=TASK, line=f"{WIPE}  # flownb: skip")

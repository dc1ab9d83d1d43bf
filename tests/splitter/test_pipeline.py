import json
from pathlib import Path

import nbformat
import pytest

from flownb.cli import main
from flownb.model.errors import FlownbError
from flownb.splitter.pipeline import split
from tests.kernel import Kernel
from tests.notebook_files import file, notebook

ANALYSIS = (
    "md:# Sales",
    "%matplotlib inline\nimport pandas as pd",
    "md:## Load",
    "orders = pd.DataFrame({'shop': ['a', 'b', 'a'], 'amount': [1, 2, 4]})",
    "orders.head(1)",
    "md:## Totals",
    "totals = orders.groupby('shop').amount.sum()\ntotals.plot.bar();",
    "print('answer', totals.to_dict())",
)


def test_each_heading_becomes_a_task(split_of):
    result = split_of(*ANALYSIS)
    assert result.code == [
        "%matplotlib inline\nimport pandas as pd",
        f"%%task load --run\n{ANALYSIS[3]}",
        "%%task load --append --run\norders.head(1)",
        f"%%task totals --run\n{ANALYSIS[6]}",
        f"%%task totals --append --run\n{ANALYSIS[7]}",
    ]
    assert result.answers() == ["{'a': 5, 'b': 2}"]


def test_markdown_outputs_and_metadata_are_kept():
    path = notebook(*ANALYSIS)
    saved = json.loads(path.read_text())
    saved["cells"][4] |= {"outputs": [{"output_type": "stream", "name": "stdout", "text": "a"}], "metadata": {"x": 1}}
    saved["cells"].append({"cell_type": "raw", "metadata": {}, "source": "raw"})
    saved["metadata"] = {"title": "Sales", "jupytext": {"formats": "ipynb,py"}}
    path.write_text(json.dumps(saved))
    written = json.loads(split(path, "pipeline.ipynb").path.read_text())
    nbformat.validate(written)
    assert written["metadata"] == {"title": "Sales"}
    assert written["cells"][5] | {"source": 0} == saved["cells"][4] | {"source": 0}
    assert [cell["source"] for cell in written["cells"] if cell["cell_type"] != "code"] == [
        *(["# Sales"], ["## Load"], ["## Totals"]),
        "raw",
    ]


def test_a_text_notebook_is_split_too():
    path = file("steps.py", "# %% [markdown]\n# ## One\n# %%\nx = 1\n# %% [markdown]\n# ## Two\n# %%\nprint(x)\n")
    assert [task.task_id for task in split(path, "pipeline.ipynb").tasks] == ["one", "two"]


def test_nothing_is_overwritten_unasked_and_the_original_never():
    path, other = notebook(*ANALYSIS), file("pipeline.ipynb", "mine")
    before = path.read_bytes()
    Path("link.ipynb").symlink_to(path)
    with pytest.raises(FlownbError, match="--force"):
        split(path, other)
    assert other.read_text() == "mine"
    for same in (path, "link.ipynb"):
        with pytest.raises(FlownbError, match="the notebook itself"):
            split(path, same, force=True)
    split(path, other, force=True)
    assert "%%task" in other.read_text()
    assert path.read_bytes() == before


def test_no_code_runs_unasked(split_of):
    split_of("## One", "open('made.txt', 'w').close()", "## Two", "!touch made.txt")
    assert not Path("made.txt").exists()


@pytest.mark.slow
def test_a_run_shows_what_can_be_stored(split_of):
    cells = (
        *("## Rank", "import functools\nranks = functools.reduce(max, [[1], [2]])\nopen('made.txt', 'a').write('x')"),
        *("## Use", "print('answer', ranks)\nrows = iter('3')"),
        *("## Again", "print('answer', next(rows))"),
    )
    result = split_of(*cells, run=True)
    assert result.tasks == ["rank", "use"]
    assert result.reasons == "rows holds a value of type str_ascii_iterator that can't be stored"
    assert Path("made.txt").read_text() == "x"
    assert result.answers() == ["[2]", "3"]
    assert "ranks comes from functools.reduce" in split_of(*cells).reasons
    with pytest.raises(FlownbError, match="cell 2, line 2 raised ZeroDivisionError"):
        split_of("## One", "x = 0\n1 / x", run=True)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["## Nothing", "import os"], {}, "no code to make a task of"),
        ([], {}, "no code to make a task of"),
        (["x = [1]"], {"dag": "my dag"}, "can't be a DAG's id"),
        (["%dag sales", "x = [1]"], {}, "a pipeline already"),
        (["## One", "x = (1"], {}, "cell 2, line 1 is not valid Python"),
        (["## One", "print(later)", "later = 1"], {}, "cell 2, line 1 uses later, which no cell above it sets"),
        (["## One", "1 + 1", "print(_)"], {}, "cell 3, line 1 uses _"),
        (["x = [1]", "def show(name):\n    return globals()[name]"], {}, r"cell 2, line 1 uses globals\(\)"),
        (["x = [1]" + ".copy()" * 400], {}, "cell 1 nests or chains more than 100 steps"),
        (["%run other.py"], {}, "cell 1, line 1 has `%run other.py`"),
        (["%%sql\nselect 1"], {}, "cell 1 has `%%sql`"),
        (["files = !ls"], {}, "has `!ls`"),
        (["name = 'a'", "!rm $name"], {}, r"cell 2, line 1 has `!rm \$name`"),
        (["for x in [1]:\n    print(x)  # flownb: skip"], {}, "cell 1, line 2 is marked skip"),
        (["sqrt = [1]\nprint(sqrt)", "from helpers import *"], {}, r"cell 2, line 1 has `import \*`"),
    ],
)
def test_what_cannot_be_split_is_refused_by_name(split_of, cells, options, message):
    with pytest.raises(FlownbError, match=message):
        split_of(*cells, **options)
    assert not Path("pipeline.ipynb").exists()


def test_the_dag_hides_no_variable(split_of):
    assert split_of("## One", "analysis = [1]", "## Two", "print('answer', analysis)").answers() == ["[1]"]


def test_the_command_reports_tasks_and_joins(capsys):
    notebook("md:## Open", "rows = iter([1])", "md:## Read", "n = next(rows)", "md:## Show", "print(n)")
    assert not main(["split", "flow.ipynb", "-o", "out.ipynb", "--dag", "rows-daily"])
    assert capsys.readouterr().out.splitlines() == [
        "Wrote out.ipynb: the DAG rows-daily, with 2 tasks.",
        'open: joined "Open", "Read"',
        "  because rows is not known to be data that can be stored.",
        'show: "Show"',
    ]


@pytest.mark.slow
def test_run_all_shows_tables_and_plots_where_they_were(tmp_path):
    notebook(*ANALYSIS)
    with Kernel(tmp_path) as kernel:
        kernel.run("%load_ext flownb")
        kernel.run("%flow split flow.ipynb -o pipeline.ipynb")
        cells = json.loads(Path("pipeline.ipynb").read_text())["cells"]
        replies = [kernel.run("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
    assert ["amount" in reply.text for reply in replies[2:4]] == [False, True]
    assert ["<Figure" in reply.text for reply in replies[4:]] == [True, False]
    assert "answer {'a': 5, 'b': 2}" in replies[5].text


def test_a_star_import_below_other_code_hides_nothing_above_it(split_of):
    cells = ["## One", "print('answer', pow(2, 2))", "## Two", "from math import *", "print('answer', pow(2, 2))"]
    result = split_of(*cells)
    assert result.answers() == ["4", "4.0"]

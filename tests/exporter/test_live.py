import pytest

import flownb
from tests.kernel import Kernel
from tests.notebook_files import notebook

CELLS = (
    "%load_ext flownb",
    "from flownb import PythonOperator, task\nRATE = 2",
    "def scaled():\n    return 10 * RATE",
    "md:All about scaling.",
    "%%dag scale --schedule @daily --start 2025-01-01\nPythonOperator(task_id='scaled', python_callable=scaled)",
    "%%task a\nv = RATE",
    "%%task b\nv = v + 1",
    "%%task c --out w\nw = v",
    "scale.run('2025-03-10')",
)


@pytest.fixture
def kernel(tmp_path):
    path = notebook(*CELLS)
    with Kernel(tmp_path, JPY_SESSION_NAME=str(path)) as kernel:
        for number, cell in enumerate(CELLS, 1):
            if not cell.startswith("md:"):
                kernel.run(cell, cell=f"c{number}")
        yield kernel


def test_the_kernel_exports_what_is_live_and_the_same_as_its_file(kernel, tmp_path):
    assert "Wrote live.py" in kernel.run("%flow export -o live.py", cell="export").text
    assert (tmp_path / "live.py").read_text() == flownb.export("flow.ipynb", "saved.py").text
    assert "Nothing found" in kernel.run("scale.check()").text

    kernel.run(CELLS[1].replace("2", "3"), cell="c2")
    kernel.run("import flownb\nflownb.export(scale, 'live.py')")
    assert "RATE = 3" in (tmp_path / "live.py").read_text()

    kernel.run(CELLS[2].replace("10", "11"), cell="c3")
    assert "task scaled function has other code" in kernel.fail("%flow export -o live.py", cell="export")
    kernel.run(CELLS[4], cell="c5")
    kernel.run("%flow export -o live.py", cell="export")

    added = "%%task d --out RATE\nRATE = RATE + 1", "RATE = 5"
    notebook(CELLS[0], CELLS[1].replace("2", "3"), CELLS[2].replace("10", "11"), *CELLS[3:], *added)
    kernel.run(added[0], cell="c10")
    kernel.run(added[1], cell="c11")
    kernel.run("%flow export -o live.py", cell="export")
    assert flownb.load("live.py")["scale"].run().output("d") == {"RATE": 4}  # A task cell reads what is above it.

    kernel.run("1", cell="other", deleted=["c2", "c11"])
    assert "which no cell defines" in kernel.fail("%flow export -o live.py", cell="export")


def test_task_cells_that_were_moved_in_the_file_are_exported_in_that_order(kernel, tmp_path):
    notebook(*CELLS[:6], CELLS[7], CELLS[6])
    saved = tmp_path / "flow.ipynb"
    saved.write_text(saved.read_text().replace('"c7"', '"moved"').replace('"c8"', '"c7"').replace('"moved"', '"c8"'))
    for command in ("%flow export -o d.py", "%flow export flow.ipynb -o d.py"):
        kernel.run(command)
        assert flownb.load("d.py")["scale"].run().output("c") == {"w": 2}


def test_a_kernel_without_the_extension_exports_from_its_history(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run("import flownb\nfrom flownb import DAG, task\nrows = {'a': 1}")
        kernel.run("rows['b'] = 2")
        kernel.run("with DAG('plain') as plain:\n    task(lambda: rows, task_id='t')()")
        kernel.run("flownb.export(plain, 'plain.py')")
    assert flownb.load("plain.py")["plain"].run().output("t") == {"a": 1, "b": 2}


def test_a_mark_counts_without_running_its_line_again(kernel, tmp_path):
    wipe = "import shutil\nshutil.rmtree('lake')"
    kernel.run("%%task reads\nopen('lake/a.csv')", cell="reads")
    (tmp_path / "lake").mkdir()
    kernel.run(wipe, cell="c11")
    assert "`shutil.rmtree(…)`" in kernel.fail("%flow export -o d.py", cell="export")
    notebook(*CELLS, "%%task reads\nopen('lake/a.csv')", f"{wipe}  # flownb: skip")
    assert "(marked skip)" in kernel.run("%flow export -o d.py", cell="export").text

    kernel.run("shutil.rmtree('lake', ignore_errors=True)", cell="unsaved")
    assert "Marked as skip" in kernel.run("%flow mark --skip", cell="mark").text
    assert kernel.run("%flow export -o d.py", cell="export").text.count("(marked skip)") == 2


def test_set_up_that_reading_the_cells_misses_is_found_by_its_effect(kernel, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/house.py").write_text(
        "import decimal, pandas\ndef style():\n    decimal.getcontext().prec = 3\n    pandas.Series.tidy = style"
    )
    kernel.run("import decimal, site, pandas as pd\nsite.addsitedir('site')\nimport house", cell="imports")
    kernel.run("house.style()", cell="style")
    kernel.run("%%task third\nprint(decimal.Decimal(1) / 3, pd.Series().tidy)", cell="third")
    refusal = kernel.fail("%flow export -o d.py", cell="export")
    assert "the decimal context is Context(prec=3" in refusal
    assert "pandas' method tidy is present here, and not set in the file" in refusal
    kernel.run("house.style()  # flownb: keep", cell="style")
    kernel.run("%%task third\nprint(decimal.Decimal(1) / 3, pd.Series().tidy)", cell="third")
    assert "its libraries are set up as the kernel's are" in kernel.run("%flow export -o d.py", cell="export").text


def test_a_change_in_place_that_only_a_run_shows_is_not_exported(kernel):
    kernel.run("import operator\nchange = operator.methodcaller('append', 2)", cell="helper")
    for name, body in (("make", "rows = [1]"), ("alter", "change(rows)"), ("use", "print(rows)")):
        kernel.run(f"%%task {name}\n{body}", cell=name)
    kernel.run("assert scale.run('2025-03-10').state == 'failed'", cell="run")
    assert "rows" in kernel.fail("%flow export -o d.py", cell="export")

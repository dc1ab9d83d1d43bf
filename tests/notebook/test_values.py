"""Values between task cells: in a kernel, in a loaded notebook, and in the export on real Airflow."""

from pathlib import Path

import pytest

import flownb
from tests import referee
from tests.notebook_files import notebook

EXAMPLES = (Path(__file__).parents[1] / "store/xcom/cell_value_examples.py").read_text()
CELLS = [
    "%dag d --schedule @daily --start 2025-01-01",
    EXAMPLES,
    "%%task make\nvalues = examples()",
    "%%task make --append\ncolumn = values['frame'].n",
    """%%task check --out changed,total
changed = [name for name, value in examples().items() if described(values[name]) != described(value)]
total = int(column.sum())""",
]


def test_in_a_kernel(kernel):
    for cell in CELLS:
        kernel.run(cell)
    assert kernel.value("d.run().output('check')") == {"changed": [], "total": 6}


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 3])
def test_on_airflow(tmp_path, version):
    flownb.export(notebook(*CELLS), tmp_path / "out.py", airflow=version)
    there = referee.on_airflow([tmp_path / "out.py"], version)[tmp_path / "out.py"]["dags"]["d"]
    assert there["state"] == "success"
    assert there["xcoms"]["check return_value"] == "{'changed': [], 'total': 6}"


def test_the_conversion_survives_a_notebook_that_takes_its_names(tmp_path):
    path = notebook(
        "%dag d",
        "type = list = to_xcom = 2",
        "%%task a\nfrom_xcom = {1: (type, list, to_xcom)}",
        "%%task b --out r\nr = from_xcom[1] == (2, 2, 2)",
    )
    flownb.export(path, tmp_path / "out.py")
    assert flownb.load(tmp_path / "out.py")["d"].run().output("b") == {"r": True}


def test_an_export_has_no_conversion_that_it_does_not_need(tmp_path):
    path = notebook("%dag d", "%%task a\nn = len(ds)", "%%task b\nprint(n)")
    assert "xcom" not in flownb.export(path, tmp_path / "out.py").text


def test_a_function_that_returns_a_polars_frame_is_told_what_to_return():
    import polars

    with flownb.DAG("d") as dag:
        flownb.task(lambda: polars.DataFrame({"a": [1]}), task_id="t")()
    assert "it is a polars DataFrame. Return it as a pandas DataFrame" in dag.run().get_task_instance("t").error

import pytest

import flownb
from flownb.source.process_setup import process_setup
from tests.notebook_files import file, notebook

LIBRARY = "import csv, fsspec, os\nfrom flownb import DAG, task\nfs = fsspec.filesystem('file')\n"
DEFINITION = "with DAG('d'):\n    csv.field_size_limit(131072)\n    task(lambda: [fs, fsspec], task_id='t')()\n"
LINES = "limit = 131072\ncsv.field_size_limit(limit)\nfs.invalidate_cache()\nfsspec.available_protocols()\n"


@pytest.mark.filterwarnings("ignore::flownb.compat.loader.dag_file.PassedOver")
def test_a_notebook_gives_its_known_set_up_and_names_what_may_be_some():
    setup = process_setup(flownb.load(notebook(LIBRARY, LINES, DEFINITION))["d"])
    assert setup.statements == ["csv.field_size_limit(limit)", "csv.field_size_limit(131072)"]
    assert setup.unknown == ["flow.ipynb, cell 2, line 4: `fsspec.available_protocols()`"]


def test_nothing_is_in_doubt_in_a_dag_file():
    setup = process_setup(flownb.load(file("d.py", LIBRARY + LINES + DEFINITION))["d"])
    assert setup == (
        ["csv.field_size_limit(limit)", "fsspec.available_protocols()", "csv.field_size_limit(131072)"],
        [],
    )

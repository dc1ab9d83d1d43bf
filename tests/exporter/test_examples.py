"""The tutorials that need no server. The quickstart's export is in tests/test_notebooks.py."""

from pathlib import Path

import flownb
from tests import environments, referee
from tests.notebook_files import file

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def test_their_exports_give_the_same_states_and_xcoms_on_airflow(tmp_path):
    file("2025-03-10.txt", "110")
    conf = {"folder": str(tmp_path)}
    sources = sorted(NOTEBOOKS.glob("0[23]-*.ipynb"))
    exports = [flownb.export(each, f"dags/{each.name[:2]}.py").path.absolute() for each in sources]
    there = referee.on_airflow(exports, conf=conf)
    for source, exported in zip(sources, exports, strict=True):
        assert {dag["state"] for dag in there[exported]["dags"].values()} == {"success"}
        assert referee.differences(there[exported], referee.on_flownb(source, conf=conf)) == []


def test_dags_that_trigger_each_other_run_on_airflow_2():
    (source,) = NOTEBOOKS.glob("04-*.ipynb")
    python = environments.python("airflow2")
    report = flownb.export(source, "d.py", airflow=2, verify_with=python, run=True, logical_date=referee.DATE)
    stamped = [f"layer_1: the XCom {key} of next" for key in ("trigger_logical_date_iso", "trigger_run_id")]
    assert [each.partition(" is ")[0] for each in report.differences] == stamped
    assert not report.findings

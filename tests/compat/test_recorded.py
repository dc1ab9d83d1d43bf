"""flownb ends each case as real Airflow did, in both dialects."""

import re

import pytest

from tests import referee
from tests.referee import recorded

pytestmark = pytest.mark.filterwarnings("ignore")
OUTCOMES = {version: recorded.outcomes(version) for version in (3, 2)}
UNREADABLE = "Airflow cannot read it back"  # The referee has no module to find a case's own classes in.
#: Where flownb does in dialect 2 as Airflow 3 does, not as 2.11: see docs/differences.md.
AS_IN_3 = {
    "bash": r" xarg\b",
    "branching": r" (always|gen\.|m\[)",
    "callbacks": " read skip:",
    "deferring": " kw ",
    "groups": "after_empty",
    "mapping": r" ret_in\b",
    "multiple_outputs": " half a:",
    "operators": r" dm\[0\] ",
    "other_pythons": r" classic\b",
    "short_circuits": r" g\.y\[1\]",
    "template_fields": r" fn_cmd\b| state:",
    "template_files": r" zero\b",
    "trigger_rules": "all_done_min_one_success",
    # Its environment has an older pandas, which infers other dtypes for these three frames.
    "xcom_values": r"[ _](f16|fixed|nb|pdate)\b|xcoms (got_)?(df|dfcat|dfdate) ",
}


def compare(source, version, folder, **options):
    file = folder / f"case_{recorded.fingerprint(source)}.py"
    file.write_text(source)
    there = OUTCOMES[version].get(recorded.fingerprint(source))
    assert there, "The case has changed. Record it again: python -m tests.referee.recorded"
    return there, referee.differences(there, referee.on_flownb(file, **options))


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in (3, 2) for name in recorded.runs(version)]
)
def test_a_run_ends_as_on_airflow(version, name, tmp_path, monkeypatch):
    for variable, value in recorded.ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)
    there, found = compare(recorded.runs(version)[name], version, tmp_path, callbacks=True)
    assert there["dags"]
    known = AS_IN_3.get(name) if version == 2 else None
    assert [line for line in found if UNREADABLE not in line and not (known and re.search(known, line))] == []


@pytest.mark.parametrize("version", [3, 2])
def test_definitions_are_accepted_and_refused_as_on_airflow(version, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_COLOUR", "red")
    sources = recorded.definitions(version)
    found = {line: compare(source, version, tmp_path, run=False)[1] for line, source in sources.items()}
    assert {line: differences for line, differences in found.items() if differences} == {}

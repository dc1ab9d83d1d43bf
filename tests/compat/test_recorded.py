"""flownb ends each case as real Airflow did, in both dialects."""

import re

import pytest

from tests import referee
from tests.referee import recorded

pytestmark = pytest.mark.filterwarnings("ignore")
OUTCOMES = {version: recorded.outcomes(version) for version in (3, 2)}
UNREADABLE = "Airflow cannot read it back"  # The referee has no module to find a case's own classes in.
#: Where flownb does not do as Airflow 3.4's server: see docs/differences.md.
NOT_AS_IN_3 = {
    # A key with a slash, which 3.0 refuses. What a failed task left behind, or the server filed under another key.
    "postgres": r" key(3|9|10|1[3-6])\b|xcoms (key[456] a|unmapped )",
    "xcom_pulls": r" p (a/b c|ti\.xcom_push\('a\|b c)",
}
#: Where flownb does not do as 2.11 in dialect 2, mostly to do as Airflow 3: see docs/differences.md.
NOT_AS_IN_2 = {
    "bash": r" xarg\b",
    "branching": r" (always|gen\.|m\[)",
    "callbacks": " read skip:",
    "groups": "after_empty",
    "mapping": r" ret_in\b",
    "mapping_chains": " eo:",  # `dag.test()` starts an EmptyOperator, which a scheduler does not.
    "multiple_outputs": " half a:",
    "operators": r" dm\[0\] | e:",
    "other_pythons": r" classic\b",
    "postgres": "stored_labels xcoms ",  # Its server keeps the return value of a task whose label fails.
    "short_circuits": r" g\.y\[1\]",
    "template_fields": r" fn_cmd\b| state:",
    "template_files": r" zero\b",
    "timezones": r"\{\{ (prev|next)_",  # A manual run has the schedule's neighbours, as under `dag.test()`.
    "trigger_rules": "all_done_min_one_success",
    # Its environment has an older pandas, which infers other dtypes for these three frames.
    "xcom_values": r"[ _](f16|fixed|nb|pdate)\b|xcoms (got_)?(df|dfcat|dfdate) ",
}


def compare(source, version, folder, on_server=False, **options):
    file = recorded.write(source, folder)
    there = OUTCOMES[version].get(recorded.fingerprint(source))
    assert there, "The case has changed. Record it again: python -m tests.referee.recorded"
    compared = referee.unforeseen if on_server else referee.differences
    return there, compared(there, referee.on_flownb(file, **options))


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in (3, 2) for name in recorded.runs(version)]
)
def test_a_run_ends_as_on_airflow(version, name, tmp_path, monkeypatch):
    for variable, value in (recorded.ENVIRONMENT | {"AIRFLOW_HOME": str(tmp_path)}).items():
        monkeypatch.setenv(variable, value)
    on_server = recorded.is_on_server(name, version)
    there, found = compare(recorded.runs(version)[name], version, tmp_path, on_server, callbacks=True)
    assert there["dags"]
    known = (NOT_AS_IN_2 if version == 2 else NOT_AS_IN_3).get(name)
    assert [line for line in found if UNREADABLE not in line and not (known and re.search(known, line))] == []


@pytest.mark.parametrize("version", [3, 2])
def test_definitions_are_accepted_and_refused_as_on_airflow(version, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_COLOUR", "red")
    sources = recorded.definitions(version)
    found = {line: compare(source, version, tmp_path, run=False)[1] for line, source in sources.items()}
    assert {line: differences for line, differences in found.items() if differences} == {}

"""Replays what `make releases` recorded: exports still get the verdicts, and the imports, that real releases took."""

import json
import re
import shutil
from pathlib import Path

import pytest

from flownb.model.releases import RELEASES, Target, releases_with
from tests.referee import recorded
from tests.releases import matrix

pytestmark = pytest.mark.filterwarnings("ignore")
OUTCOMES = json.loads(matrix.OUTCOMES.read_text())
#: The definitions take minutes, so of those only the ones that some release refuses are replayed.
CASES = [
    case
    for case in matrix.cases()
    if (outcome := OUTCOMES.get(case.name, {}).get(str(case.version)))
    and (not case.name.startswith("definition") or outcome != matrix.LOADS)
]


def test_no_release_failed_to_load_a_recorded_export():
    verdicts = {text for outcome in OUTCOMES.values() for target, text in outcome.items() if target[0].isdigit()}
    assert [text for text in verdicts if not re.match(r"loads|needs a later provider|refused: ", text)] == []
    assert len(CASES) > 80


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name[:60]} for {case.version}")
def test_an_export_is_what_the_releases_were_given(case, monkeypatch):
    for name, value in recorded.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    shutil.copy(matrix.NOTEBOOKS / "region-report.ipynb", ".")
    outcome, exported = OUTCOMES[case.name], matrix.export(case, case.version)
    if isinstance(exported, str):
        assert exported == outcome[str(case.version)]
    else:
        loaded, target = outcome[f"imports for {case.version}"].split(), Target.named(case.version)
        assert [path for path in exported.imports() if path not in loaded and not target.has(path)] == []


def test_the_manual_has_the_patches_and_says_when_each_feature_came():
    manual = (Path(__file__).parents[2] / "docs" / "versions.md").read_text()
    assert f"| Patch | {' | '.join(RELEASES.values())} |" in manual
    for shown, name in {
        "task.run_if": "task.run_if",
        "DatasetAlias": "airflow.datasets.DatasetAlias",
        "never_fail": "BaseSensorOperator(never_fail=)",
        "DeltaTriggerTimetable": "airflow.timetables.trigger.DeltaTriggerTimetable",
        "deadline": "DAG(deadline=)",
        "async": "feature.async_tasks",
        "retry_policy": "BaseOperator(retry_policy=)",
    }.items():
        first = next(release for release in RELEASES if release in releases_with(name))
        assert re.search(rf"`{shown}`.* \| {first} \|", manual)

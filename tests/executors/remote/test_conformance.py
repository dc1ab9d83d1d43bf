"""The cases that real Airflow was recorded on end on each cluster as they do in the kernel.

A task of which the run says that it depends on timing may differ, since the workers run side by side.
"""

import pytest

from tests import referee
from tests.referee import recorded

CASES = recorded.runs(3)
pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("executor", ["dask", "celery", "rabbitmq", "kubernetes"], indirect=True)
def test_a_case_ends_as_in_the_kernel(executor, name, tmp_path, monkeypatch):
    for variable, value in recorded.ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)
    outcomes = []
    for options in ({}, {"executor": executor, "workers": 4}):
        (folder := tmp_path / str(len(outcomes))).mkdir()
        monkeypatch.setenv("FLOWNB_HOME", str(folder / "home"))
        monkeypatch.setenv("AIRFLOW_HOME", str(folder))  # Cases keep their files there.
        (file := folder / f"case_{recorded.fingerprint(CASES[name])}.py").write_text(CASES[name])
        outcomes.append(referee.on_flownb(file, callbacks=True, **options))
    # That task prints a variable of the kernel's environment, and another machine keeps its own.
    assert [line for line in referee.unforeseen(*outcomes) if " env_add " not in line] == []

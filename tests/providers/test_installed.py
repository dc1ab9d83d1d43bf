"""Runs the tests in `installed/` and `libraries/`, which need real Airflow, with Pythons that have it."""

import subprocess
from pathlib import Path

import pytest

from tests.services import programs

INSTALLED = Path(__file__).with_name("installed")
LIBRARIES = Path(__file__).with_name("libraries")


def run_pytest(python, *arguments):
    command = [python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, cwd=programs.PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5_000:]


@pytest.mark.timeout(3600)  # On a new machine, it first fetches the providers and the servers.
def test_providers_on_airflow_3():
    programs.fetch_all()
    run_pytest(programs.providers_python(), INSTALLED)


def test_providers_on_airflow_2():
    run_pytest(programs.airflow2_python(), INSTALLED / "test_bridge.py", LIBRARIES / "test_team_library.py")


@pytest.mark.timeout(3600)
def test_libraries_on_airflow_3():
    programs.dbt()  # That Python has no uv to install it with.
    run_pytest(programs.libraries_python(), LIBRARIES, programs.PROJECT / "tests" / "test_testing.py")


@pytest.mark.extended
@pytest.mark.timeout(3600)
def test_the_slowest_providers():
    programs.fetch_all()
    run_pytest(programs.providers_python(), "-m", "extended", INSTALLED)

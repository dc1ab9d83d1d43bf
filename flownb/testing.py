"""The pytest plugin, for users who test their own DAGs."""

from pathlib import Path

import pytest


@pytest.fixture
def flownb_home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty store for one test: its runs, Variables and connections never meet the project's."""
    home = tmp_path_factory.mktemp("flownb")
    monkeypatch.setenv("FLOWNB_HOME", str(home))
    return home

import logging

import pytest

from flownb.secrets import dotenv, masking

# A killed notebook leaves asyncio tasks that log a traceback whenever they are collected. If that is during an
# `ast.parse` of a later test, Python 3.11.6 raises a SystemError.
logging.getLogger("asyncio").disabled = True


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store, a working directory and a config folder of its own, and knows no other's secrets."""
    monkeypatch.setattr(masking, "_known", masking._Known())
    monkeypatch.setattr(dotenv._Applied, "path", None)
    monkeypatch.setenv("FLOWNB_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def pytest_collection_modifyitems(items):
    """The longest modules start first, so that the two workers end together."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path.name != "test_installed.py", item.path not in slow))

"""Airflow is imported between cells. Here its import is a stub; `benchmarks.in_kernel` times the real one."""

import queue
import threading

import pytest

from flownb.providers import connection, packages, preload
from flownb.providers.proxies.factory import stand_in
from flownb.providers.runtime import importing


@pytest.fixture
def steps(monkeypatch):
    """What has been imported, as it happens."""
    steps = queue.SimpleQueue()
    monkeypatch.setattr(preload, "_DEPENDENCIES", ())
    monkeypatch.setattr(packages, "can_import", lambda module, name: ".installed." in module)
    monkeypatch.setattr(connection, "link_airflow", lambda: steps.put("airflow"))
    monkeypatch.setattr(importing, "import_real", lambda module, name: steps.put(name))
    return steps


def test_installed_providers_are_imported_once_no_cell_is_running(steps):
    preloader = preload.Preloader()
    preloader.before_code()
    preloader.before_code()
    stand_in("airflow.providers.installed.operators.x", "FirstOperator")
    stand_in("airflow.providers.installed.hooks.x", "SecondHook")
    stand_in("airflow.providers.missing.operators.x", "ThirdOperator")
    preloader.after_code()
    (thread,) = (each for each in threading.enumerate() if each.name == "flownb preload")
    thread.join(0.05)
    assert steps.empty()
    preloader.after_code()
    thread.join()
    assert [steps.get() for _ in range(steps.qsize())] == ["airflow", "FirstOperator", "SecondHook"]

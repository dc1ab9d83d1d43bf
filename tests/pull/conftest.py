import pytest

import flownb
from flownb.pull import client
from tests.pull import revenue
from tests.pull.stand_in import TOKEN, StandIn


@pytest.fixture
def version():
    return 3


@pytest.fixture
def server(version, monkeypatch):
    monkeypatch.setenv("FLOWNB_AIRFLOW_TOKEN", TOKEN)
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.001)
    with StandIn(version) as running:
        yield running


@pytest.fixture
def dag(version):
    return flownb.load(revenue.write(version))["revenue"]

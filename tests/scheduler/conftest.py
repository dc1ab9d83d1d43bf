import pytest

from tests.scheduler.simulation import Simulation


@pytest.fixture
def sim(tmp_path):
    simulation = Simulation(tmp_path / "dags")
    yield simulation
    simulation.stop()

import pytest

from flownb.scheduler import children
from tests.scheduler.simulation import Simulation

# Each child imports the main module of its parent.
children.PRELOADED.append("pytest")


@pytest.fixture
def sim(tmp_path):
    simulation = Simulation(tmp_path / "dags")
    yield simulation
    simulation.stop()

import pytest

from flownb.store.database import open_store
from flownb.webserver.dashboard import Dashboard
from tests.scheduler.conftest import sim as sim
from tests.webserver.clients import Tab, visitor


@pytest.fixture
def tab():
    """Opens the dashboard as someone, with no server between: `tab("viewer", dag="sales")`."""
    board = Dashboard(open_store(), is_served=True)
    return lambda role="operator", groups=(), **place: Tab(board, visitor(role, groups), place)

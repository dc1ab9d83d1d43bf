import json
import os
from contextlib import contextmanager

import pytest

from tests.services import programs, servers


@contextmanager
def exporting(server):
    with server as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session", autouse=True)
def offline():
    programs.fetch_all()
    with exporting(servers.running("web")):
        yield


def server_fixture(name):
    @pytest.fixture(scope="session", name=name)
    def fixture(offline):
        with exporting(servers.started(name)):
            yield

    return fixture


_postgres, _mariadb, _s3, _google, _azure, _smtp, _spark, _kubernetes, _docker, _webhdfs = map(
    server_fixture, ["postgres", "mariadb", "s3", "google", "azure", "smtp", "spark", "kubernetes", "docker", "webhdfs"]
)


@pytest.fixture(scope="session")
def redshift(postgres, s3):
    with exporting(servers.started("redshift")):
        yield


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    """The connection `lite`."""
    monkeypatch.setenv("AIRFLOW_CONN_LITE", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "lite.db")}))
    return tmp_path / "lite.db"


@pytest.fixture
def posts():
    """Gives what has been posted to the web server since the test began."""
    open(os.environ["POSTS"], "w").close()

    def read():
        with open(os.environ["POSTS"]) as lines:
            return [json.loads(line) for line in lines]

    return read

import pytest

from tests.executors import clusters
from tests.services import servers


@pytest.fixture(scope="session")
def broker_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("celery")
    with clusters.redis(folder) as url, clusters.celery_worker(folder, url, "--workers", "4"):
        yield url


@pytest.fixture
def broker(broker_url, monkeypatch):
    monkeypatch.setenv("FLOWNB_BROKER", broker_url)
    monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
    return broker_url


@pytest.fixture(scope="package")
def dask_client(tmp_path_factory):
    with clusters.dask_cluster(tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture(scope="session")
def rabbitmq_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rabbitmq")
    with clusters.rabbitmq(folder) as url, clusters.celery_worker(folder, url, "--workers", "4"):
        yield url


@pytest.fixture
def rabbitmq(rabbitmq_url, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
    return rabbitmq_url


@pytest.fixture(scope="session")
def kubernetes_variables(tmp_path_factory):
    with servers.kubernetes(tmp_path_factory.mktemp("kubernetes")) as variables:
        yield variables


@pytest.fixture
def kubernetes(kubernetes_variables, monkeypatch):
    for name, value in kubernetes_variables.items():
        monkeypatch.setenv(name, value)
    return "kubernetes"


def _executor(request):
    if request.param in ("rabbitmq", "kubernetes"):
        return request.getfixturevalue(request.param)
    if request.param == "celery":
        request.getfixturevalue("broker")
    return request.getfixturevalue("dask_client") if request.param == "dask" else request.param


@pytest.fixture(params=["kernel", "threads", "subprocess", "dask", "celery"])
def executor(request):
    return _executor(request)


@pytest.fixture(params=["subprocess", "dask", "celery"])
def in_workers(request):
    return _executor(request)


@pytest.fixture(params=["dask", "celery"])
def remote(request):
    return _executor(request)

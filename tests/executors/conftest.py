import pytest

from tests.executors import clusters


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


def _executor(request):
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

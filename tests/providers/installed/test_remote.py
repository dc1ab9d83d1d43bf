"""Provider tasks on Dask and Celery workers, which get their connections from the run."""

import json
import os
from contextlib import ExitStack

import pytest

from flownb.secrets import connections
from flownb.secrets.connection_uri import parse
from tests.executors import clusters
from tests.providers.dags import DAY, succeed
from tests.services.servers import PASSWORD


@pytest.fixture(params=["dask", "celery"])
def executor(request, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        if request.param == "dask":
            yield stack.enter_context(clusters.dask_cluster(folder))
        else:
            monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
            url = stack.enter_context(clusters.redis(folder))
            stack.enter_context(clusters.celery_worker(folder, url))
            yield url


def test_a_subclass_runs_with_a_stored_connection(postgres, executor):
    fields = json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"])
    connections.set_connections({"stored": parse("stored", fields)}, protected=True)
    done = succeed(
        """
        class First(SQL):
            def execute(self, context):
                print(self.get_db_hook().connection.password)
                return super().execute(context)[0][0]

        First(task_id="first", conn_id="stored", sql="select '{{ ds }}'")
        """,
        executor=executor,
        allow=["stored"],
    )
    assert done.output("first") == DAY
    assert "***" in done.log("first") and PASSWORD not in done.log("first")

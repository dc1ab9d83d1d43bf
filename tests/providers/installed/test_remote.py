"""Provider tasks on Dask and Celery workers, which get their connections from the run."""

import json
import os
from contextlib import ExitStack, closing

import psycopg2
import pytest

from flownb.secrets import connections
from flownb.secrets.connection_uri import parse
from tests.executors import clusters
from tests.providers.dags import DAY, run, succeed
from tests.services.servers import HOST, PASSWORD


@pytest.fixture(scope="module")
def executor(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with ExitStack() as stack:
        if request.param == "dask":
            yield stack.enter_context(clusters.dask_cluster(folder))
        elif request.param == "celery":
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
            url = stack.enter_context(clusters.redis(folder))
            stack.enter_context(clusters.celery_worker(folder, url, "--workers", "1"))
            yield url
        else:
            yield request.param


@pytest.mark.parametrize("executor", ["dask", "celery"], indirect=True)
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


@pytest.mark.parametrize("executor", ["dask", "celery", "kernel", "threads", "subprocess"], indirect=True)
def test_stop_ends_a_query_on_the_server(postgres, executor):
    def is_sleeping():
        cursor.execute("select 1 from pg_stat_activity where wait_event = 'PgSleep' and query like '%601%'")
        return cursor.fetchall()

    port = json.loads(os.environ["AIRFLOW_CONN_WAREHOUSE"])["port"]
    with closing(psycopg2.connect(host=HOST, port=port, user="flow", password=PASSWORD, dbname="postgres")) as database:
        database.autocommit, cursor = True, database.cursor()
        body = 'SQL(task_id="slow", conn_id="warehouse", sql="select pg_sleep(601)")'
        running = run(body, executor=executor, background=True)
        clusters.until(lambda: is_sleeping() or running.state == "failed", seconds=180)
        running.stop()
        clusters.until(lambda: not is_sleeping())
    assert running.wait().state == "interrupted", running.log("slow")

"""The dashboard's server answering 20 viewers at once: 1,000 DAGs over 100,000 runs, beside 10 DAGs over 1,000."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from http.cookies import SimpleCookie
from urllib.parse import urlencode

from tornado.httpclient import AsyncHTTPClient

import flownb
from benchmarks.measure import interleaved, report
from flownb.model.records import RunRecord, TaskRecord
from flownb.model.states import DagRunState, DagRunType, State
from flownb.store import scheduling
from flownb.store.database import open_store
from flownb.views.state.summary import full_summary

VIEWERS, RUNS_EACH, PASSWORD = 20, 100, "only a benchmark"
PLACES = {
    "the list": {},
    "the list, searched and sorted by failures": {"query": "dag", "sort": "-failures"},
    "one DAG's graph, grid and log": {"dag": "dag_7", "task": "t1", "tab": "Log"},
}


def add_run(store, dag_id, number):
    date = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=number)
    state = DagRunState.FAILED if (number + len(dag_id) + int(dag_id[-1])) % 13 == 0 else DagRunState.SUCCESS
    run = RunRecord(dag_id, DagRunType.SCHEDULED, *[date] * 4, state=state, start=1.0, end=2.0, source=f"{dag_id}.py")
    with store.transaction():
        store.add_run(run)
        store.save_tasks(run.key, [TaskRecord(f"t{n}", -1, "", State.SUCCESS, 1, 1.0, 2.0, log="ok") for n in range(3)])


def fill(dags):
    store = open_store()
    with store.transaction():
        for number in range(dags):
            with flownb.DAG(f"dag_{number}", schedule="@hourly", tags=["team"]) as dag:
                flownb.chain(*(flownb.EmptyOperator(task_id=f"t{n}") for n in range(3)))
            file = f"{dag.dag_id}.py"
            scheduling.register(store, dag.dag_id, file, file, full_summary(dag, file))
        for number in range(RUNS_EACH * dags):
            add_run(store, f"dag_{number % dags}", number // dags)
    for number in range(VIEWERS):
        flownb.add_user(f"viewer_{number}", "viewer", PASSWORD)
    return store


@contextmanager
def server():
    command = [sys.executable, "-m", "flownb", "dashboard", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1].removesuffix("dashboard/")
        finally:
            process.terminate()


class Viewers:
    def __init__(self, loop, root, store):
        self._loop, self._root, self._store, self._runs_added = loop, root, store, RUNS_EACH
        self._headers = [loop.run_until_complete(self._sign_in(f"viewer_{number}")) for number in range(VIEWERS)]

    async def _sign_in(self, name):
        client, cookies = AsyncHTTPClient(max_clients=VIEWERS), SimpleCookie()
        cookies.load((await client.fetch(f"{self._root}login")).headers["Set-Cookie"])
        headers = {"X-XSRFToken": cookies["_xsrf"].value, "Cookie": f"_xsrf={cookies['_xsrf'].value}"}
        form = {"method": "POST", "body": urlencode({"username": name, "password": PASSWORD}), "headers": headers}
        reply = await client.fetch(f"{self._root}login", follow_redirects=False, raise_error=False, **form)
        return headers | {"Cookie": f"{headers['Cookie']}; {reply.headers['Set-Cookie'].partition(';')[0]}"}

    def seconds(self, place):
        """Until all have their page. A run is stored first, so that nothing can be answered from before."""
        self._runs_added += 1
        add_run(self._store, "dag_7", self._runs_added)
        return self._loop.run_until_complete(self._ask_together(json.dumps({"place": place})))

    async def _ask_together(self, body):
        url, start = f"{self._root}dashboard/answer", time.perf_counter()
        await asyncio.gather(
            *(AsyncHTTPClient().fetch(url, method="POST", body=body, headers=h) for h in self._headers)
        )
        return time.perf_counter() - start


def main(scratch):
    loop, sizes = asyncio.new_event_loop(), {}
    with ExitStack() as servers:
        for dags in (10, 1000):
            os.environ["FLOWNB_HOME"] = f"{scratch}/{dags}"
            store = fill(dags)
            sizes[f"{dags:,} DAGs, {dags * RUNS_EACH:,} runs"] = Viewers(loop, servers.enter_context(server()), store)
        first = {name: [viewers.seconds({})] for name, viewers in sizes.items()}
        report(f"Dashboard, {VIEWERS} viewers at once: the first list after the server starts", first)
        for title, place in PLACES.items():
            contenders = {
                name: lambda each=viewers, place=place: each.seconds(place) for name, viewers in sizes.items()
            }
            report(f"Dashboard, {VIEWERS} viewers at once: {title}", interleaved(contenders, rounds=21), "within 2×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)

"""The kernel, the broker or scheduler, and two workers, each with a network and a folder of its own."""

import os
import signal
import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client

from flownb import DAG, task
from tests.executors import clusters
from tests.executors.clusters import until
from tests.services import network, servers

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and not os.environ.get("CI"), reason="Only root can make network namespaces and join them."
)
WORKERS = ("near", "far")
PORT = 5000


class Hosts:
    def __init__(self, kind, net, folder):
        self.kind, self.net, self._folder = kind, net, folder
        self.running, self.workers = {host: ExitStack() for host in (*WORKERS, "broker")}, {}
        self.executor = self._url = None

    def _start(self, host, program):
        (self._folder / host).mkdir(exist_ok=True)
        with self.net.inside(host):
            return self.running[host].enter_context(program(self._folder / host))

    def start_broker(self):
        address = self.net.addresses["broker"]
        if self.kind != "dask":
            server = getattr(clusters, self.kind)
            self.executor = self._url = self._start("broker", lambda folder: server(folder, address, PORT))
            return
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", address, "--port", PORT]
        self._start("broker", lambda folder: servers._serving([*command, "--no-dashboard"], folder, PORT, host=address))
        self._url = f"tcp://{address}:{PORT}"
        with self.net.inside("kernel"):
            self.executor = self.running["broker"].enter_context(Client(self._url, set_as_default=False))

    def start_workers(self):
        """Those that are not running."""

        def worker(folder):
            if self.kind != "dask":
                return clusters.celery_worker(folder, self._url, "--workers", "1")
            options = ["--no-nanny", "--no-dashboard", "--nthreads", "1"]
            return clusters.program(folder, "-m", "distributed.cli.dask_worker", self._url, *options)

        for host in WORKERS:
            if host not in self.workers or self.workers[host].poll() is not None:
                self.workers[host] = self._start(host, worker)
        if self.kind == "dask":
            self.executor.wait_for_workers(len(WORKERS))

    def kill(self, host):
        if host == "broker" and self.kind == "dask":
            [scheduler] = (each for each in psutil.Process().children() if f"{PORT}" in each.cmdline())
            scheduler.send_signal(signal.SIGKILL)
        else:
            self.running[host].close()


@pytest.fixture(scope="module", params=["redis", "dask", pytest.param("rabbitmq", marks=pytest.mark.extended)])
def all_hosts(request, tmp_path_factory):
    with network.of("kernel", "broker", *WORKERS) as net, ExitStack() as stack:
        hosts = Hosts(request.param, net, tmp_path_factory.mktemp(request.param))
        for running in reversed(hosts.running.values()):
            stack.enter_context(running)
        hosts.start_broker()
        yield hosts


@pytest.fixture
def hosts(all_hosts, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_SECRET", clusters.SECRET)
    monkeypatch.setenv("FLOWNB_WORKER_TIMEOUT", "120")
    all_hosts.start_workers()
    with all_hosts.net.inside("kernel"):
        yield all_hosts


class Watched:
    """A run whose first try counts until it is let go. Each try writes what it prints to a trace too."""

    def __init__(self, hosts, payload=0):
        self._trace, self._go = trace, go = Path("trace").absolute(), Path("go").absolute()
        trace.touch()
        addresses = hosts.net.addresses

        def count(ti):
            with socket.socket(type=socket.SOCK_DGRAM) as probe, open(trace, "a", buffering=1) as file:
                probe.connect((addresses["broker"], PORT))
                [host] = (name for name, address in addresses.items() if address == probe.getsockname()[0])
                for number in range(10**6):
                    for stream in (file, None):
                        print("count", ti.try_number, host, number, file=stream)
                    if go.exists() or ti.try_number > 1:
                        return [ti.try_number, Path.cwd().name, os.urandom(payload).hex()]
                    time.sleep(0.05)

        with DAG("watched") as dag:
            task(count, retries=1)()
        self.run = dag.run(executor=hosts.executor, background=True)
        until(lambda: "count 1" in self.run.log("count"))
        self.host = self.lines()[0][2]

    def lines(self, text=None):
        return [line.split() for line in (text or self._trace.read_text()).splitlines() if line.startswith("count 1")]

    def wait_for_counts(self, more):
        wanted = len(self.lines()) + more
        until(lambda: len(self.lines()) >= wanted)

    def let_go(self):
        self._go.touch()

    def assert_one_whole_try(self):
        assert self.run.wait().output("count")[:2] == [1, self.host]
        assert [int(line[3]) for line in self.lines()] == list(range(len(self.lines())))
        assert self.lines(self.run.log("count")) == self.lines()

    def assert_a_second_try_after_the_first(self):
        assert self.run.wait().output("count")[0] == 2
        *first, last = self._trace.read_text().splitlines()
        assert last.startswith("count 2") and first == [f"count 1 {self.host} {n}" for n in range(len(first))]
        assert "has been silent" in self.run.log("count")


@pytest.mark.parametrize("whose", ["worker", pytest.param("kernel", marks=pytest.mark.extended)])
def test_a_task_that_ends_while_the_network_is_cut_is_reported_when_it_is_back(whose, hosts):
    watched = Watched(hosts)
    with hosts.net.cut(watched.host if whose == "worker" else "kernel"):
        watched.wait_for_counts(100)  # Longer than a connection is trusted.
        watched.let_go()
    watched.assert_one_whole_try()


def test_a_slow_network_only_delays_a_task(hosts):
    watched = Watched(hosts, payload=100_000)
    with hosts.net.congested(watched.host), hosts.net.congested("kernel"):
        watched.let_go()
        watched.assert_one_whole_try()
    assert len(watched.run.output("count")[2]) == 200_000


def test_a_worker_that_stays_cut_off_stops_its_task_before_the_retry(hosts, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_TIMEOUT", "8")
    watched = Watched(hosts)
    with hosts.net.cut(watched.host):
        if hosts.kind == "dask":
            assert_dask_runs_the_relay_again(hosts.executor)
        watched.assert_a_second_try_after_the_first()
        stopped = watched.lines()
    hosts.kill(watched.host)
    assert watched.lines() == stopped


def assert_dask_runs_the_relay_again(client):
    """Its scheduler gives up on the worker, as it would by itself after `worker-ttl`."""
    [(worker, [key])] = [(worker, keys) for worker, keys in client.processing().items() if keys]
    client.sync(client.scheduler.unregister, address=worker, stimulus_id="given up")

    def starts(dask_scheduler):
        return [each.finish for each in dask_scheduler.story(key)].count("processing")

    until(lambda: client.run_on_scheduler(starts) == 2)


def test_a_killed_worker_costs_one_try(hosts, monkeypatch):
    monkeypatch.setenv("FLOWNB_WORKER_TIMEOUT", "6")
    watched = Watched(hosts)
    hosts.kill(watched.host)
    watched.assert_a_second_try_after_the_first()


def test_a_broker_that_restarts_costs_nothing_and_a_dask_scheduler_the_try(hosts, monkeypatch):
    if hosts.kind == "dask":
        monkeypatch.setenv("FLOWNB_WORKER_TIMEOUT", "6")
    watched = Watched(hosts)
    hosts.kill("broker")
    if hosts.kind == "dask":
        until(lambda: "has been silent" in watched.run.log("count"))
        counted = watched.lines()
        watched.run.stop()
        assert watched.run.wait().state != "success" and watched.lines() == counted
        return
    watched.wait_for_counts(20)
    watched.let_go()
    hosts.start_broker()
    watched.assert_one_whole_try()
    with DAG("afterwards") as dag:
        task(lambda: 1, task_id="one")()
    assert dag.run(executor=hosts.executor).output("one") == 1

"""Dask as the cluster. Mailboxes are queues on its scheduler, so the kernel needs to reach nothing else."""

from __future__ import annotations

import atexit
import logging
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import dask
import distributed

from flownb import project
from flownb.executors.remote.link import new_name
from flownb.executors.remote.relay import Relay
from flownb.executors.worker import protocol
from flownb.model.errors import FlownbError
from flownb.model.tasks.operator import BaseOperator

_SECONDS_TO_CONNECT = 10
_FEWEST_THREADS = 32
#: The clients that were made here, by address. That of a local cluster is under its number of threads.
_clients: dict[str | int, Any] = {}
_lock = threading.Lock()
_Queue: Any = distributed.Queue


class _Mailbox:
    def __init__(self, name: str, client: Any, is_read: Callable[[], bool] = lambda: True) -> None:
        self._client, self._is_read = client, is_read
        self._own = _Queue(name, client)
        self._others: dict[str, Any] = {}

    def listen(self) -> Generator[bytes, None, None]:
        yield b""
        while True:
            yield bytes(self._own.get())  # No timeout: the scheduler would log each one as an error.

    def put(self, name: str, message: bytes) -> bool:
        if name not in self._others:
            self._others[name] = _Queue(name, self._client)
        self._others[name].put(message)
        return self._is_read()

    def close(self) -> None:
        self._own.put(b"")

    def __del__(self) -> None:
        with suppress(Exception):
            for queue in (self._own, *self._others.values()):
                queue.close()


class _Request(_Mailbox):
    def __init__(self, name: str, client: Any) -> None:
        super().__init__(name, client)
        self._future = client.submit(_serve, name, key=f"{name}-relay", retries=0)

    def check(self, is_served: bool) -> str | None:
        if is_served:
            return None  # When Dask loses a worker, the task may still be running there. Only silence settles that.
        if self._future.done():
            try:
                self._future.result()
            except ModuleNotFoundError as error:
                raise protocol.WorkerLost(
                    f"A Dask worker lacks {error.name}. Install flownb on every worker."
                ) from None
            except Exception as error:
                raise protocol.WorkerLost(f"Dask could not start the task: {error!r}") from None
            raise protocol.WorkerLost("Its Dask worker was shut down before it could start the task.")
        return "The Dask cluster is busy, or has none."

    def close(self) -> None:
        self._future.release()
        super().close()


class DaskCluster:
    def __init__(self, client: Any, shares_machine: bool) -> None:
        self._client = client
        self.shares_machine = shares_machine

    def request(self, name: str, task: BaseOperator) -> _Request:
        return _Request(name, self._client)


def _serve(kernel: str) -> None:
    """On a Dask worker."""
    worker: Any = distributed.get_worker()
    # In the kernel's own process, `get_client` would make one of ours the user's default.
    ours = (
        client for client in list(_clients.values()) if client.cluster and worker in client.cluster.workers.values()
    )
    client = next(ours, None) or distributed.get_client()
    state = worker.state.tasks[f"{kernel}-relay"]

    def is_wanted() -> bool:
        return state.state in ("executing", "long-running") and worker.status.name in ("running", "paused")

    name = new_name()
    Relay(kernel, name, _Mailbox(name, client, is_wanted)).run()


def connect(place: Any, workers: int) -> DaskCluster:
    """`place` is a client, an address, or None for one that is configured or at hand, else a local cluster."""
    place = place or project.setting("dask_address") or _default_client() or dask.config.get("scheduler-address", None)
    if place and not isinstance(place, str):
        client = place if isinstance(place, distributed.Client) else place.get_client()
        if client.status != "running":
            raise FlownbError(f"The Dask client is {client.status}. Make a new one.")
        return DaskCluster(client, shares_machine=False)
    key = place or max(workers, _FEWEST_THREADS)
    with _lock:
        if key not in _clients or _clients[key].status != "running":
            _clients[key] = _client_of(key) if isinstance(key, str) else _start_local(key)
    return DaskCluster(_clients[key], shares_machine=not place)


def _default_client() -> Any:
    with suppress(ValueError):
        return distributed.default_client()  # type: ignore[no-untyped-call]


def _client_of(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise FlownbError(f"No Dask scheduler answers at {address}: {error}") from None


def _start_local(threads: int) -> Any:
    """A scheduler and a worker inside this process. No port takes work, and each task still has a process."""
    loopback = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    no_pages: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    with dask.config.set(no_pages):
        cluster = distributed.LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=1,
            threads_per_worker=threads,
            processes=False,
            memory_limit=None,
            silence_logs=logging.ERROR,
            scheduler_kwargs=loopback,
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
        )
    atexit.register(cluster.close)
    return distributed.Client(cluster, set_as_default=False)  # type: ignore[no-untyped-call]

"""Tasks on other machines: the kernel's half. `relay` is the other, and Dask or Celery brings the two together.

A job has a mailbox. The cluster is asked to start a relay for it, the relay says hello and names a mailbox of its own,
and from there on the frames are those of a local worker. Only the first relay to say hello is given the job, so a
cluster that delivers twice, as Dask does when a worker dies, never runs a try twice.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from typing import Protocol

import flownb
from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.executors.worker import process, protocol
from flownb.executors.worker.server import JobServer
from flownb.executors.worker.setup import FindStatements
from flownb.model.errors import FlownbError
from flownb.model.runtime import Host
from flownb.model.states import DagRunState

#: Each end checks on the other this often, in seconds, and a relay says that it is alive.
TICK = 0.5
#: A relay that misses so many ticks in a row is taken for dead.
SILENT_TICKS = 30
_TICKS_TO_COMPLAIN = 6
_KERNEL = os.urandom(8).hex()
#: Pickled code runs only on the Python that made it.
VERSIONS = f"flownb {flownb.__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


class Mailbox(Protocol):
    """Frames in order, from one writer to one reader."""

    def put(self, frame: bytes) -> None: ...

    def get(self) -> bytes:
        """Waits for as long as it takes. Empty once the reader has called `close`."""

    def close(self) -> None: ...


class Request(Protocol):
    """A cluster's promise to start a relay."""

    def check(self, is_served: bool) -> str | None:
        """Raise if the relay has failed. If none has said hello, say what to do should none come."""


class Cluster(Protocol):
    #: Its workers are on this machine, so they take on the kernel's folder, environment and `sys.path`.
    shares_machine: bool

    def mailbox(self, name: str) -> Mailbox: ...

    def request(self, name: str, queue: str) -> AbstractContextManager[Request]:
        """Have a relay started for a mailbox. It finds that it is not wanted once the block, or this process, ends."""


def ticking(mailbox: Mailbox) -> Iterator[bytes | None]:
    """A mailbox's frames until it is closed, with None after each tick of silence."""
    arrived: SimpleQueue[bytes | Exception] = SimpleQueue()

    def read() -> None:
        try:
            while frame := mailbox.get():
                arrived.put(frame)
            arrived.put(b"")
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, name="flownb mailbox", daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=TICK)
        except Empty:
            yield None
            continue
        if isinstance(item, Exception):
            raise item
        if not item:
            return
        yield item


class _RemoteJob:
    """One job on a cluster. A thread of its own carries its frames."""

    def __init__(self, cluster: Cluster, server: JobServer, fresh: bool) -> None:
        self._cluster, self._server, self._fresh = cluster, server, fresh
        self._job_frame = server.job_frame()
        self._relay: Mailbox | None = None
        self._is_stopped = False
        self._lock = threading.Lock()
        self.thread = threading.Thread(target=self._run, name=f"flownb {server.job.task.task_id}", daemon=True)

    def _run(self) -> None:
        name = f"flownb-{os.urandom(16).hex()}"
        # The run hears of the end before the tidying up, which takes long if the cluster has gone.
        with suppress(Exception), ExitStack() as stack:
            try:
                inbox = stack.enter_context(closing(self._cluster.mailbox(name)))
                self._exchange_frames(
                    inbox, stack.enter_context(self._cluster.request(name, self._server.job.task.queue))
                )
            except FlownbError as error:
                self._server.fail(error)
            except Exception as error:
                self._server.fail(protocol.WorkerLost(f"The cluster failed: {type(error).__name__}: {error}"))
            self._server.fail(protocol.WorkerLost("The task was stopped."))

    def _exchange_frames(self, inbox: Mailbox, request: Request) -> None:
        server, silence, has_complained = self._server, 0, False
        for frame in ticking(inbox):
            silence = 0 if frame else silence + 1
            if frame is None:
                advice = request.check(is_served=bool(self._relay))
                if self._relay and silence >= SILENT_TICKS:
                    raise protocol.WorkerLost(
                        f"Its worker has been silent for {silence * TICK:g} s, and is taken for dead."
                    )
                if advice and silence >= _TICKS_TO_COMPLAIN and not has_complained:
                    has_complained = True
                    server.write(f"{server.job.task.task_id} is waiting for a worker. {advice}\n", "err")
            elif frame[:1] == protocol.HELLO:
                self._answer_hello(*json.loads(frame[1:]))
            elif self._relay and (answer := server.handle(frame)):
                self._send(answer)
            if server.future.done() or (self._is_stopped and not self._relay):
                return

    def _answer_hello(self, name: str, versions: str) -> None:
        relay = self._cluster.mailbox(name)
        with self._lock:
            if self._relay or self._is_stopped or versions != VERSIONS:
                relay.put(protocol.STOP)
            else:
                self._relay = relay
                relay.put(
                    protocol.HEADER
                    + json.dumps([_KERNEL + self._server.group, self._fresh]).encode()
                    + b"\n"
                    + self._job_frame
                )
        if versions != VERSIONS:
            raise protocol.WorkerLost(
                f"The worker has {versions}, and this kernel has {VERSIONS}. They must be the same."
            )

    def _send(self, frame: bytes) -> None:
        with self._lock:
            if self._relay:
                self._relay.put(frame)

    def stop(self) -> None:
        self._is_stopped = True

        def tell() -> None:
            with suppress(Exception):
                self._send(protocol.STOP)

        # A cluster that has gone away must not hold up an interrupt.
        threading.Thread(target=tell, daemon=True).start()


class RemoteExecutor:
    """It assumes no shared disk: code, templates and the store's files all go through the cluster."""

    def __init__(self, cluster: Cluster, slots: int, fresh: bool, find_setup: FindStatements | None) -> None:
        self.slots = slots
        self._cluster, self._fresh, self._find_setup = cluster, fresh, find_setup
        self._running: dict[Future[Outcome], _RemoteJob] = {}
        self._stopping: list[_RemoteJob] = []

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        server = JobServer(job, host, write, self._cluster.shares_machine, shares_store=False, find=self._find_setup)
        remote = self._running[server.future] = _RemoteJob(self._cluster, server, self._fresh)
        server.future.add_done_callback(self._running.pop)
        remote.thread.start()
        return server.future

    def kill(self, future: Future[Outcome]) -> None:
        if remote := self._running.get(future):
            remote.stop()
            self._stopping.append(remote)

    def release(self, run: RunInfo) -> None:
        run.cache.pop("packed", None)
        stopping, self._stopping, deadline = self._stopping, [], time.monotonic() + process.SECONDS_TO_WAIT
        idle = process.stop_idle() if run.record.state is DagRunState.INTERRUPTED else []
        for remote in stopping:
            remote.thread.join(max(0, deadline - time.monotonic()))
        process.wait_for(idle, deadline - time.monotonic())

"""Tasks on other machines: the kernel's half. `relay` is the other, and a cluster brings the two together.

The cluster is asked to start a relay for a job, the relay says hello, and from there on the frames are those of a local
worker. Only the first relay to say hello is given the job, so a cluster that delivers twice never runs a try twice.

A relay that no longer hears the kernel stops its task. The kernel waits longer than that before it fails the try, so
a retry never runs beside the try that it replaces.
"""

from __future__ import annotations

import atexit
import json
import math
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from typing import Protocol

from flownb import project
from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.executors.remote.link import TICK, Link, Mailbox, new_name
from flownb.executors.remote.relay import VERSIONS
from flownb.executors.worker import process, protocol
from flownb.executors.worker.server import JobServer
from flownb.executors.worker.setup import FindStatements
from flownb.model.errors import FlownbError
from flownb.model.runtime import Host
from flownb.model.states import DagRunState
from flownb.model.tasks.operator import BaseOperator

_TIMEOUT = 20
#: The part of the timeout after which a relay stops its task.
_RELAYS_SHARE = 0.75
_SECONDS_TO_COMPLAIN = 3
_TICKS_TO_EXPLAIN = 8
_SECONDS_TO_TIDY_UP = 5
_KERNEL = os.urandom(8).hex()
#: Jobs whose threads are running, which they still are for a moment after the run has heard of their end.
_jobs: set[_RemoteJob] = set()


class Request(Mailbox, Protocol):
    """A cluster's promise to start a relay, and the kernel's mailbox for it. `close` withdraws it."""

    def check(self, is_served: bool) -> str | None:
        """Raise a `FlownbError` if the job can't go on. If no relay has said hello, say what is being waited for."""


class Cluster(Protocol):
    #: Its workers are on this machine, so they take on the kernel's folder, environment and `sys.path`.
    shares_machine: bool

    def request(self, name: str, task: BaseOperator) -> Request: ...


def seconds_setting(name: str, default: float, least: float) -> float:
    given = project.setting(name, default)
    with suppress(TypeError, ValueError):
        if least <= float(given) < math.inf:
            return float(given)
    raise FlownbError(f"The setting {name} is a number of seconds, at least {least}, not {given!r}.")


class _RemoteJob:
    """One job on a cluster. A thread of its own answers its frames."""

    def __init__(self, cluster: Cluster, server: JobServer, fresh: bool, timeout: float) -> None:
        self._cluster, self.server, self._fresh, self._timeout = cluster, server, fresh, timeout
        self._job_frame = server.job_frame()
        self._link: Link | None = None
        self._is_served = self._is_stopped = False
        self._reached_at = time.monotonic()
        self._advice: str | None = None
        self.thread = threading.Thread(target=self._run, name=f"flownb {server.job.task.task_id}", daemon=True)

    def _run(self) -> None:
        name = new_name()
        # The run hears of the end before the tidying up, which takes long if the cluster has gone.
        with ExitStack() as stack:
            stack.callback(_jobs.discard, self)
            try:
                request = self._cluster.request(name, self.server.job.task)
                self._link = stack.enter_context(closing(Link(name, request)))
                self._exchange_frames(self._link, request)
            except FlownbError as error:
                self.server.fail(error)
            except Exception as error:
                self.server.fail(protocol.WorkerLost(f"The cluster failed: {type(error).__name__}: {error}"))
            self.server.fail(protocol.WorkerLost("The task was stopped."))

    def _exchange_frames(self, link: Link, request: Request) -> None:
        was_told = False
        for frame in link.frames():
            if self._is_stopped and not self._is_served:
                return
            if self._is_stopped and not was_told:
                was_told = True
                link.send(protocol.STOP)
            if frame is None:
                self._check(link, request)
            elif frame[:1] == protocol.HELLO:
                self._send_job(link, frame[1:].decode())
            elif answer := self.server.handle(frame):
                link.send(answer)
            if self.server.future.done():
                return
        for _ in range(0 if self._is_stopped else _TICKS_TO_EXPLAIN):
            request.check(is_served=True)  # The cluster may learn why, as of a pod that is evicted.
            time.sleep(TICK)
        raise protocol.WorkerLost(
            f"Its worker stopped the task: it was shut down, or heard nothing from this kernel for "
            f"{self._timeout * _RELAYS_SHARE:g} s. The setting worker_timeout allows more."
        )

    def _check(self, link: Link, request: Request) -> None:
        try:
            advice = request.check(is_served=bool(link.peer))
        except FlownbError:
            raise
        except Exception as error:
            if time.monotonic() - self._reached_at > self._timeout:
                raise
            advice = f"The cluster can't be reached: {error}"
        else:
            self._reached_at = time.monotonic()
        if link.peer and link.silence >= self._timeout:
            cause = f" This kernel's last error was {link.error}" if link.error else ""
            raise protocol.WorkerLost(
                f"Its worker has been silent for {self._timeout:g} s: it died, or can't be reached and has stopped the "
                f"task. How far the task got is not known.{cause}"
            )
        if not link.peer and link.silence >= _SECONDS_TO_COMPLAIN and advice and advice != self._advice:
            self._advice = advice
            self.server.write(f"{self.server.job.task.task_id} is waiting for a worker. {advice}\n", "err")

    def _send_job(self, link: Link, versions: str) -> None:
        if versions != VERSIONS:
            raise protocol.WorkerLost(
                f"The worker has {versions}, and this kernel has {VERSIONS}. They must be the same."
            )
        self._is_served = True
        header = [_KERNEL + self.server.group, self._fresh, self._timeout * _RELAYS_SHARE]
        link.send(protocol.HEADER + json.dumps(header).encode() + b"\n" + self._job_frame)

    def stop(self) -> None:
        self._is_stopped = True
        if self._link:
            self._link.wake()


class RemoteExecutor:
    """It assumes no shared disk: code, templates and the store's files all go through the cluster."""

    def __init__(self, cluster: Cluster, slots: int, fresh: bool, find_setup: FindStatements | None) -> None:
        self.slots = slots
        self._cluster, self._fresh, self._find_setup = cluster, fresh, find_setup
        self._timeout = seconds_setting("worker_timeout", _TIMEOUT, least=3)

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        server = JobServer(job, host, write, self._cluster.shares_machine, shares_store=False, find=self._find_setup)
        remote = _RemoteJob(self._cluster, server, self._fresh, self._timeout)
        _jobs.add(remote)
        remote.thread.start()
        return server.future

    def kill(self, future: Future[Outcome]) -> None:
        for remote in list(_jobs):
            if remote.server.future is future:
                remote.stop()

    def release(self, run: RunInfo) -> None:
        run.cache.pop("packed", None)
        deadline = time.monotonic() + process.SECONDS_TO_WAIT
        idle = process.stop_idle() if run.record.state is DagRunState.INTERRUPTED else []
        _stop((remote for remote in list(_jobs) if remote.server.job.run is run), process.SECONDS_TO_WAIT)
        process.wait_for(idle, deadline - time.monotonic())


def _stop(jobs: Iterable[_RemoteJob], seconds: float) -> None:
    started, deadline = [remote for remote in jobs if remote.thread.is_alive()], time.monotonic() + seconds
    for remote in started:
        remote.stop()
    for remote in started:
        remote.thread.join(max(0, deadline - time.monotonic()))


atexit.register(lambda: _stop(list(_jobs), _SECONDS_TO_TIDY_UP))

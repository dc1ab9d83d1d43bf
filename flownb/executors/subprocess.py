"""Tasks in worker processes on this machine."""

from __future__ import annotations

from concurrent.futures import Future

from flownb.engine.protocols import Job, Outcome, RunInfo, Write
from flownb.executors.worker import process
from flownb.executors.worker.server import JobServer
from flownb.executors.worker.setup import FindStatements
from flownb.model.runtime import Host
from flownb.model.states import DagRunState


class SubprocessExecutor:
    """A job has a process to itself, so its death is no other's. Processes stay warm for later jobs and runs."""

    def __init__(self, slots: int, fresh: bool, find_setup: FindStatements | None) -> None:
        self.slots = slots
        self._fresh, self._find_setup = fresh, find_setup
        self._running: dict[Future[Outcome], tuple[RunInfo, process.Listener]] = {}
        self._stopping: list[process.Process] = []

    def submit(self, job: Job, host: Host, write: Write) -> Future[Outcome]:
        server = JobServer(job, host, write, shares_machine=True, shares_store=True, find=self._find_setup)
        future, frame = server.future, server.job_frame()

        def listen(received: bytes) -> None:
            if answer := server.handle(received):
                worker.send(answer)

        self._running[future] = job.run, listen
        future.add_done_callback(self._running.pop)
        worker = process.acquire(listen, self._fresh, server.group)
        worker.send(frame)
        return future

    def kill(self, future: Future[Outcome]) -> None:
        if running := self._running.get(future):
            self._stopping += process.stop_job(running[1])

    def release(self, run: RunInfo) -> None:
        run.cache.pop("packed", None)
        for future, (owner, _) in list(self._running.items()):
            if owner is run:  # An interrupt landed in `submit`.
                self.kill(future)
        stopping, self._stopping = self._stopping, []
        if run.record.state is DagRunState.INTERRUPTED:
            stopping += process.stop_idle()
        process.wait_for(stopping, process.SECONDS_TO_WAIT)

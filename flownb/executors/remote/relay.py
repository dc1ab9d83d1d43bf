"""What a cluster runs for a job: it starts the job in a process of its own and carries the frames.

So a task that crashes or hangs costs the cluster nothing, and behaves as it does under `executor="subprocess"`.
"""

from __future__ import annotations

import json
import pickle
import sys
import threading
import time
from contextlib import closing

import flownb
from flownb.executors.remote.link import Link, Mailbox
from flownb.executors.worker import process, protocol
from flownb.store import logs

#: Pickled code runs only on the Python that made it.
VERSIONS = f"flownb {flownb.__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"
#: The kernel would drop more than a log's limit, and meanwhile it would pile up in this process's memory.
_MOST_OUTPUT = logs.MAX_BYTES * 5 // 4
_SECONDS_FOR_A_JOB = 60
#: A kernel that lost its connection has this long to make another.
_SECONDS_UNREAD = 3


class Relay:
    """`kernel` names the job's mailbox, and `name` this relay's."""

    def __init__(self, kernel: str, name: str, mailbox: Mailbox) -> None:
        self._link = Link(name, mailbox, peer=kernel)
        self._worker: process.Process | None = None
        self._patience: float = _SECONDS_FOR_A_JOB
        self._printed = 0
        self._question = b""
        self._is_alone = False
        self._has_ended = threading.Event()
        # A worker knows its job by the identity of its listener, and a method is a new object each time.
        self._listener = self._listen

    def run(self) -> None:
        """Carry frames until the kernel has the outcome, or is gone. No task outlasts this call."""
        with closing(self._link):
            try:
                self._link.send(protocol.HELLO + VERSIONS.encode())
                for frame in self._link.frames():
                    if frame:
                        self._take(frame)
                    elif self._link.silence >= self._patience or self._has_kernel_left():
                        return
            finally:
                self._end_task()

    def _take(self, frame: bytes) -> None:
        if not self._worker:
            header, _, job = frame.removeprefix(protocol.HEADER).partition(b"\n")
            group, fresh, self._patience = json.loads(header)
            self._worker = process.acquire(self._listener, fresh, group)
            self._worker.send(job)
        elif frame == protocol.STOP:
            self._worker.stop(self._listener)
        elif not self._has_ended.is_set():
            self._question = b""
            self._worker.send(frame)

    def _has_kernel_left(self) -> bool:
        """After a fault of the broker's, the kernel may only be slower to connect again."""
        link, now = self._link, time.monotonic()
        if link.unread_since is None or now - link.failed_at < self._patience:
            return False
        return now - link.unread_since >= _SECONDS_UNREAD

    def _listen(self, frame: bytes) -> None:
        kind = frame[:1]
        self._printed += len(frame) if kind == protocol.OUTPUT else 0
        if kind == protocol.QUESTION:
            self._question = frame
        if kind in (protocol.OUTCOME, protocol.LOST):
            self._has_ended.set()
        if self._is_alone:
            self._refuse_question()
        elif kind != protocol.OUTPUT or self._printed <= _MOST_OUTPUT:
            self._link.send(frame)

    def _end_task(self) -> None:
        self._is_alone = True
        if self._worker and not self._has_ended.is_set():
            self._worker.stop(self._listener)
            self._refuse_question()
            self._has_ended.wait()

    def _refuse_question(self) -> None:
        """While `on_kill` waited for an answer, the task would go on."""
        question, self._question = self._question, b""
        if question and self._worker:
            refusal = pickle.dumps((False, ConnectionError("The kernel can't be reached.")))
            self._worker.send(protocol.ANSWER + question[1:9] + refusal)

"""What a Dask or Celery worker runs for a job: it starts the job in a process of its own and carries the frames.

So a task that crashes or hangs costs the cluster nothing, and behaves as it does under `executor="subprocess"`.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from flownb.executors.remote import executor
from flownb.executors.remote.executor import Mailbox
from flownb.executors.worker import process, protocol
from flownb.store import logs

#: The kernel would drop more than a log's limit, and meanwhile it would pile up in the cluster's memory.
_MOST_OUTPUT = logs.MAX_BYTES * 5 // 4


def relay(name: str, mailbox: Callable[[str], Mailbox], is_wanted: Callable[[], bool]) -> None:
    """`name` is the job's mailbox. The job is stopped once it is not wanted, as when its kernel has died."""
    if not is_wanted():
        return
    own_name = f"flownb-{os.urandom(16).hex()}"
    kernel, inbox = mailbox(name), mailbox(own_name)
    sending, is_over = threading.Lock(), threading.Event()
    worker: process.Process | None = None
    printed = 0

    def send(frame: bytes) -> None:
        with sending:
            kernel.put(frame)

    def listen(frame: bytes) -> None:
        nonlocal printed
        is_last = frame[:1] in (protocol.OUTCOME, protocol.LOST)
        if frame[:1] == protocol.OUTPUT and (printed := printed + len(frame)) > _MOST_OUTPUT:
            return
        try:
            if not is_over.is_set():
                send(frame)
        except Exception:
            is_last = True  # A frame is missing, so the job can't go on.
        if is_last:
            close()

    def close() -> None:
        if not is_over.is_set():
            is_over.set()
            with suppress(Exception):
                inbox.close()

    try:
        send(protocol.HELLO + json.dumps([own_name, executor.VERSIONS]).encode())
        looked = time.monotonic()
        for frame in executor.ticking(inbox):
            if is_over.is_set() or (frame == protocol.STOP and not worker):
                return
            if frame and not worker:
                header, _, job = frame.removeprefix(protocol.HEADER).partition(b"\n")
                group, fresh = json.loads(header)
                worker = process.acquire(listen, fresh, group)
                worker.send(job)
            elif frame and worker:
                worker.stop(listen) if frame == protocol.STOP else worker.send(frame)
            if time.monotonic() - looked >= executor.TICK:
                looked = time.monotonic()
                if not is_wanted():
                    return
                if worker:
                    send(protocol.HEARTBEAT)
    finally:
        if worker:
            worker.stop(listen)
        close()

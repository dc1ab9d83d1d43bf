"""A scheduler as a process: its log, and what stops it."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from flownb.model.errors import FlownbError
from flownb.scheduler import children

if TYPE_CHECKING:
    from flownb.scheduler.settings import Settings


def serve(settings: Settings, ready_pipe: int | None = None) -> None:
    """With a pipe it is another process's: it writes a byte there once it is ready, and stops when its stdin closes."""
    children.start_server()  # It makes its imports while this process makes its own.
    from flownb.scheduler.loop import Scheduler, log

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    def say_ready() -> None:
        if ready_pipe is not None:
            with suppress(BrokenPipeError):  # The other process has given up waiting.
                os.write(ready_pipe, b".")

    scheduler = Scheduler(settings, on_ready=say_ready)

    def stop(*_: object) -> None:
        scheduler.is_stopping = True

    def follow_stdin() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if ready_pipe is not None:
        threading.Thread(target=follow_stdin, daemon=True).start()
    scheduler.serve()


if __name__ == "__main__":  # How `service` starts one.
    children.start_server()
    from flownb.scheduler import settings

    try:
        serve(settings.Settings(*json.loads(sys.argv[1])), int(sys.argv[2]))
    except FlownbError as error:
        sys.exit(str(error))

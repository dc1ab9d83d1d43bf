"""A scheduler as a process: its log, and what stops it."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading

from flownb.model.errors import FlownbError
from flownb.scheduler.loop import Scheduler, log
from flownb.scheduler.settings import Settings


def serve(settings: Settings, until_stdin_closes: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    scheduler = Scheduler(settings)

    def stop(*_: object) -> None:
        scheduler.is_stopping = True

    def follow_stdin() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if until_stdin_closes:
        threading.Thread(target=follow_stdin, daemon=True).start()
    scheduler.serve()


if __name__ == "__main__":  # How `background` starts one.
    try:
        serve(Settings(*json.loads(sys.argv[1])), until_stdin_closes=True)
    except FlownbError as error:
        sys.exit(str(error))

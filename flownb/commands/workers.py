"""The `worker` command."""

from __future__ import annotations

import os
from argparse import ArgumentParser

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--queues", type=options.comma_list, action="extend", metavar="A,B", help="those to serve (default: default)")
    add("--workers", type=int, metavar="N", help="how many tasks run at a time (default: one for each core)")


def _work(request: Request) -> None:
    from flownb.executors import choose

    if request.notebook:
        raise FlownbError("A worker runs until it is stopped, so start it in a terminal: flownb worker")
    choose.check_workers(request.args.workers)
    choose.require_extra("celery")
    from flownb.executors.celery import Broker

    broker, queues = Broker.at(None), request.args.queues or ["default"]
    workers = request.args.workers or os.cpu_count() or 1
    print(f"Serving {', '.join(queues)}, {workers} at a time. Ctrl-C stops it.", flush=True)
    broker.serve(queues, workers)


COMMANDS = [Command("worker", "Run tasks for the Celery executor at $FLOWNB_BROKER", _arguments, _work, target=None)]

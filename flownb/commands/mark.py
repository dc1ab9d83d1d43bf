"""The `mark` command."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands.table import Command, Request


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("notebook", nargs="?", help="in a kernel, its own by default")
    parser.add_argument("--skip", action="store_true", help="mark them all as no part of the DAG")


def _mark(request: Request) -> Any:
    from flownb.exporter.mark import mark

    return mark(request.args.notebook, skip=request.args.skip)


COMMANDS = [Command("mark", "List a notebook's lines of unknown effect, or skip them", _arguments, _mark, target=None)]

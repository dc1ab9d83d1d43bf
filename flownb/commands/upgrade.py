"""`upgrade`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands.table import Command, Request


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", help="the project, with its DAG files, modules, plugins, templates and requirements")
    add("--to", default="3", metavar="VERSION", help="a release such as 3.1, or 3 for every one")
    add("--diff", action="store_true", help="write nothing, and show the changes")
    add("--force", action="store_true", help="also change files that have uncommitted changes")
    add("--verify-with", metavar="PYTHON", help="also parse the result with the Airflow of this Python")


def _upgrade(request: Request) -> Any:
    from flownb.upgrader.pipeline import upgrade

    args = request.args
    return upgrade(args.folder, args.to, diff=args.diff, force=args.force, verify_with=args.verify_with)


COMMANDS = [Command("upgrade", "Convert an Airflow 2 project for Airflow 3, in place", _arguments, _upgrade, None)]

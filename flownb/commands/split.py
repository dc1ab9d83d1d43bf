"""`split`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands.table import Command, Request


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("notebook", help="the analysis, which is left as it is")
    add("-o", "--out", "--output", metavar="NOTEBOOK", required=True, help="the .ipynb file to write")
    add("--dag", metavar="ID", help="the DAG's id (default: the notebook's name)")
    add("--run", action="store_true", help="run the notebook once, to see which values can be stored")
    add("--force", action="store_true", help="overwrite the file if it exists")


def _split(request: Request) -> Any:
    from flownb.splitter.pipeline import split

    args = request.args
    return split(args.notebook, args.out, dag=args.dag, run=args.run, force=args.force)


COMMANDS = [
    Command("split", "Turn an analysis notebook into task cells, a task for each heading", _arguments, _split, None)
]

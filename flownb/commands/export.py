"""`export`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request


def _export_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--out", "--output", metavar="FILE", help="the DAG file to write")
    add("--written-for", metavar="2|3", help="the source's dialect, if it doesn't tell (--airflow is the file's)")
    add("--bundle", metavar="DIR", help="write a DAG folder, with modules, templates and requirements.txt")
    add("--allow", type=options.comma_list, action="extend", default=[], metavar="RULE", help="such as top-level-read")
    add("--force", action="store_true", help="overwrite a file that export didn't write, or that was edited")
    add("--check", action="store_true", help="write nothing, and fail if the file is out of date")
    add("--diff", action="store_true", help="write nothing, and show what would change")
    add("--verify-with", metavar="PYTHON", help="also parse the file with the Airflow of this Python")
    add("--run", action="store_true", help="also run both, and compare states and XComs")
    add("--date", help="the logical date of that run")


def _export(request: Request) -> Any:
    from flownb.exporter.pipeline import export

    args = request.args
    names = ("written_for", "bundle", "allow", "force", "check", "diff", "verify_with", "run")
    chosen = {name: getattr(args, name) for name in names} | {"logical_date": args.date}
    if args.file:
        return export(args.file, args.out, args.airflow, dag=args.dag, **chosen)
    return export(live_dags(request), args.out, args.airflow, **chosen)


def live_dags(request: Request) -> list[Any]:
    """The DAG that is named, or else all that the notebook itself defines, as for its file."""
    own = [dag for dag in request.dags.values() if not getattr(dag, "origin", None)]
    return own if own and not request.args.dag else [request.dag]


COMMANDS = [Command("export", "Write a DAG file for Airflow, and verify it", _export_arguments, _export)]

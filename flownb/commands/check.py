"""`check`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from flownb.commands import options
from flownb.commands.export import live_dags
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.checks.findings import Findings


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("more", nargs="*", metavar="PATH", help="more files or folders")
    add("--ignore", type=options.comma_list, action="extend", default=[], metavar="RULE", help="such as catchup")
    add("--verify-with", metavar="PYTHON", help="also parse the files with the Airflow of this Python")
    add("--format", choices=("text", "github"), default="text", help="github writes annotations for a pull request")
    add("--discover", action="store_true", help="pass over the named files that Airflow would not take for DAG files")


def _check(request: Request) -> Findings:
    from flownb.checks.findings import Annotations

    args = request.args
    if args.json and args.format != "text":
        raise FlownbError(f"Choose one of --json and --format {args.format}.")
    found = _check_files(request) if args.file or args.more else _check_live(request)
    return Annotations(found, found.unchecked) if args.format == "github" else found


def _check_files(request: Request) -> Findings:
    from flownb.exporter.check import check_paths

    args = request.args
    chosen = {name: getattr(args, name) for name in ("airflow", "ignore", "verify_with", "discover")}
    return check_paths(*filter(None, [args.file, *args.more]), dag_id=args.dag, **chosen)


def _check_live(request: Request) -> Findings:
    from flownb.checks.check import check
    from flownb.checks.findings import Findings, require_ignorable

    args = request.args
    if args.airflow:
        raise FlownbError("--airflow is for a file. A live DAG has the dialect that it was declared with.")
    if args.verify_with or args.discover:
        raise FlownbError("--verify-with and --discover are for files. For a live DAG, use export --verify-with.")
    require_ignorable(args.ignore)
    reports = [check(dag) for dag in live_dags(request)]
    found = dict.fromkeys(each for report in reports for each in report if each.rule not in args.ignore)
    return Findings(found, dict.fromkeys(each for report in reports for each in report.unchecked))


COMMANDS = [Command("check", "Find what would go wrong on Airflow", _arguments, _check)]

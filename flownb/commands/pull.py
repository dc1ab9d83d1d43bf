"""`pull` and `compare`."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request


def _pull_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("url", help="a run's address in the browser's bar, or a DAG's for its latest failed run")
    help = "a Variable to pull besides those that the code names"
    add("--variable", type=options.comma_list, action="extend", default=[], metavar="KEY", help=help)


def _pull(request: Request) -> Any:
    """The notes rather than the run, since pulling a failed run is no failure."""
    from flownb.pull.address import parse

    request.args.dag = request.args.dag or parse(request.args.url).dag_id
    run = request.dag.pull(request.args.url, variables=request.args.variable)
    if request.notebook and not request.args.file:
        request.notebook.focus(run.dag_id)
    return run.as_json() if request.args.json else "\n".join(run.notes)


def _compare_arguments(parser: ArgumentParser) -> None:
    help = "a run's id or address (default: a pulled run's original on its server, else the run before)"
    parser.add_argument("other", nargs="?", help=help)
    options.stored_run_arguments(parser)


def _compare(request: Request) -> Any:
    found = request.run.compare(request.args.other)
    if request.args.json:
        return found
    if found.empty:
        return f"No state or XCom differs between {found.attrs['this']} and {found.attrs['other']}."
    print(f"this: {found.attrs['this']}\nother: {found.attrs['other']}")
    return found


COMMANDS = [
    Command("pull", "Copy a run from a real Airflow", _pull_arguments, _pull),
    Command("compare", "Show which states and XComs differ between two runs", _compare_arguments, _compare),
]

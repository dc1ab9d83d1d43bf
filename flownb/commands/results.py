"""Commands that show a DAG's latest results, and say whose they are."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from flownb.commands import options
from flownb.commands.table import Command, Request

if TYPE_CHECKING:
    from flownb.api.latest import LatestResults


def _results(request: Request, task_id: str | None = None) -> LatestResults:
    from flownb.api.latest import LatestResults

    found = LatestResults(request.dag, request.args.run, request.args.date)
    request.remark(found.source(task_id))
    return found


def _tasks(request: Request) -> Any:
    from flownb.views import tables

    records = _results(request).records()
    if not request.notebook:
        return tables.Table(tables.task_instances(records))
    from flownb.views import frames

    return frames.task_instances(records)


def _xcom_arguments(parser: ArgumentParser) -> None:
    options.task_arguments(parser, "?")
    parser.add_argument("--key", help="which XCom (default: the return value)")


def _xcom(request: Request) -> Any:
    from flownb.secrets.masking import mask_value

    args = request.args
    results = _results(request, args.task)
    if args.task:
        key = args.key or "return_value"
        return mask_value(results.run_of(args.task).output(args.task, key, args.map_index), key)
    table = results.xcoms()
    for column, wanted in (("key", args.key), ("map_index", args.map_index)):
        table = table if wanted is None else table[table[column] == wanted]
    return table


def _log(request: Request) -> str:
    from flownb.api.latest import LatestResults

    args = request.args
    results = LatestResults(request.dag, args.run, args.date)
    run = results.run_of(args.task)
    if not (args.run or args.date) or run.run_type == "test":
        request.remark(results.source(args.task))
    return run.log(args.task, args.map_index)


COMMANDS = [
    Command("tasks", "List each task's latest result", options.stored_run_arguments, _tasks),
    Command("xcom", "Show a task's latest output, or all the XComs", _xcom_arguments, _xcom),
    Command("log", "Show a task's latest log", options.task_arguments, _log),
]

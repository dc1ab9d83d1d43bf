"""Commands that run a DAG, list its runs, and load it."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError


def _run_arguments(parser: ArgumentParser) -> None:
    options.date_arguments(parser)
    options.how_arguments(parser)
    add = parser.add_argument
    add("--changed", action="store_true", help="run only what is stale")
    add("--refresh", type=options.comma_list, action="extend", default=[], metavar="TASK", help="count it as stale")
    add("--dry-run", action="store_true", help="show the tasks, rendered arguments and hosts; run nothing")
    add("--follow", action="store_true", help="also run the DAGs that its assets trigger")
    add("--background", action="store_true", help="leave the kernel free")


def _run(request: Request) -> Any:
    args = request.args
    if args.background and not request.notebook:
        raise FlownbError("--background is for a notebook. In a shell, end the command with &.")
    more = {name: getattr(args, name) for name in ("manual", "changed", "refresh", "follow", "dry_run", "background")}
    return request.dag.run(args.date, args.conf, dated=args.dated, **more, **options.how(args))


def _clear_arguments(parser: ArgumentParser) -> None:
    options.task_arguments(parser, "+")
    parser.add_argument("--only", action="store_true", help="keep the results of the tasks that follow")


def _clear(request: Request) -> Any:
    return request.run.clear(request.args.task, downstream=not request.args.only, map_index=request.args.map_index)


def _resume_arguments(parser: ArgumentParser) -> None:
    options.stored_run_arguments(parser)
    options.how_arguments(parser)


def _list(request: Request) -> Any:
    from flownb.views import tables

    table = tables.dags(request.dags.values(), getattr(request.dags, "errors", {}))
    if not request.notebook:
        return table
    from flownb.views import frames

    return frames.dags(table)


def _runs(request: Request) -> Any:
    from flownb.source import history
    from flownb.views import tables

    return request.dag.runs if request.notebook else tables.Table(tables.runs(history.runs_of(request.dag)[::-1]))


def _open(request: Request) -> Any:
    if not request.args.file:
        raise FlownbError("Say what to open: %flow open dags/sales.py")
    dags = {request.dag.dag_id: request.dag} if request.args.dag else request.dags
    if request.notebook:
        request.notebook.adopt(dags)
    return next(iter(dags.values())) if len(dags) == 1 and not getattr(dags, "errors", None) else _list(request)


def _nothing(parser: ArgumentParser) -> None:
    pass


COMMANDS = [
    Command("run", "Run a DAG", _run_arguments, _run),
    Command("runs", "List a DAG's runs", _nothing, _runs),
    Command("clear", "Forget the results of tasks and of those after them", _clear_arguments, _clear),
    Command(
        "resume",
        "Run what failed, was cleared or never ran",
        _resume_arguments,
        lambda r: r.run.resume(**options.how(r.args)),
    ),
    Command("open", "Load DAGs from a file, a notebook or a folder", _nothing, _open),
    Command("list", "List the DAGs", _nothing, _list),
]

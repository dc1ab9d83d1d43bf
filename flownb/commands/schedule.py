"""Commands about time: coming runs, backfills, the scheduler and its controls, and the dashboard."""

from __future__ import annotations

import argparse
import sys
from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from flownb.commands import options
from flownb.commands.table import Command, Request
from flownb.model.errors import FlownbError

if TYPE_CHECKING:
    from flownb.scheduler.settings import Settings


def _next_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("count", nargs="?", type=int, metavar="N", help="how many runs (default: 5)")
    parser.add_argument("-n", type=int, default=5, help="the same as N")
    parser.add_argument("--after", metavar="DATE", help="the runs that start later than this")


def _next(request: Request) -> Any:
    args = request.args
    count = args.n if args.count is None else args.count
    if request.notebook:
        return request.dag.next_runs(count, args.after)
    from flownb.api.runs import due, launch
    from flownb.views import tables

    launch.make_ready(request.dag)
    return tables.Table(tables.coming_runs(due.coming(request.dag, count, args.after)))


def _backfill_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dates", nargs="*", metavar="START END", help="the first and last logical date")
    add("--start", help="the same as START")
    add("--end", help="the same as END")
    add("--conf", type=options.json_object, metavar="JSON", help="each run's conf, or a file that holds it")
    add("--max-active-runs", type=int, metavar="N", help="how many runs at a time (default: the DAG's)")
    add("--rerun", action="store_true", help="also run the dates that have succeeded")
    add("--dry-run", action="store_true", help="list what each date needs; run nothing")
    options.how_arguments(parser)


def _backfill(request: Request) -> Any:
    args = request.args
    span = [date for date in (args.start, *args.dates, args.end) if date]
    if len(span) != 2:
        raise FlownbError("A backfill takes a first and a last date: --start 2025-01-01 --end 2025-01-31.")
    more = {name: getattr(args, name) for name in ("max_active_runs", "rerun", "dry_run")}
    table = request.dag.backfill(span[0], span[1], args.conf, **more, **options.how(args))
    if not (request.notebook or args.json):
        table = table.drop(columns=["start_date", "end_date", "run_type", "data_interval_start", "conf"])
    table.attrs["failed"] = not args.dry_run and bool(table["state"].isin(["failed", "interrupted"]).any())
    return table


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more.")
    return int(text)


def _scheduler_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", help="the folder of DAG files and notebooks")
    add("named", nargs="*", metavar="DAG_ID", help="DAGs to unpause; a pattern such as 'sales_*' names several")
    add("--unpause", "--dag", type=options.comma_list, action="extend", default=[], metavar="ID", help="the same")
    add("--airflow", metavar="2|3", help="the Airflow version meant")
    add("--max-runs", type=_positive, default=32, metavar="N", help="how many runs at a time, in all (default: 32)")
    add("--parse-timeout", type=_positive, default=30, metavar="SECONDS", help="to load one file (default: 30)")
    add("--statsd", metavar="HOST:PORT", help="where to send metrics")
    add("--stop", action="store_true", help="in a notebook, stop the one in the background")
    options.how_arguments(parser)


def _scheduler(request: Request) -> Any:
    from flownb.scheduler import service

    args = request.args
    if args.stop and request.notebook:
        return "The scheduler has stopped." if service.stop_scheduler() else "This kernel has no scheduler."
    if args.stop or not args.folder:
        raise FlownbError("Name the folder to schedule. In a shell, Ctrl-C stops the scheduler.")
    settings = _settings(args)
    if request.notebook:
        return service.BackgroundScheduler(settings)
    from flownb.scheduler.service_main import serve

    return serve(settings)


def _settings(args: argparse.Namespace) -> Settings:
    from flownb.scheduler.settings import settings_for

    more = {name: getattr(args, name) for name in ("airflow", "max_runs", "parse_timeout", "statsd")}
    return settings_for(args.folder, [*args.named, *args.unpause], **more, **options.how(args))


def _dag_ids(parser: ArgumentParser) -> None:
    parser.add_argument("dag_ids", nargs="+", metavar="DAG_ID")


def _pause(request: Request) -> str:
    from flownb.scheduler import controls
    from flownb.store import audit
    from flownb.store.database import open_store

    store, verb = open_store(), request.command.name
    with store.transaction():
        for dag_id in request.args.dag_ids:
            controls.set_paused(store, audit.local_user(), dag_id, verb == "pause")
    return f"{verb.capitalize()}d {', '.join(request.args.dag_ids)}."


def _trigger_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dag_id")
    parser.add_argument("--date", help="the logical date (default: now)")
    parser.add_argument("--conf", type=options.json_object, metavar="JSON", help="its conf, or a file that holds it")


def _trigger(request: Request) -> Any:
    from flownb.scheduler import controls
    from flownb.store import audit, scheduling
    from flownb.store.database import open_store

    args, store = request.args, open_store()
    run = controls.trigger(store, audit.local_user(), args.dag_id, args.date, args.conf)
    if args.json:
        return {"dag_id": run.dag_id, "run_id": run.run_id}
    return f"Queued {run.run_id}.{scheduling.why_waiting(store, args.dag_id)}"


def _cancel_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dag_id")
    parser.add_argument("--run", metavar="RUN_ID", help="which run (default: all that are unfinished)")


def _cancel(request: Request) -> Any:
    from flownb.scheduler import controls
    from flownb.store import audit
    from flownb.store.database import open_store

    cancelled = controls.cancel(open_store(), audit.local_user(), request.args.dag_id, request.args.run)
    return cancelled if request.args.json else f"Cancelled {', '.join(cancelled)}."


def _dags(request: Request) -> Any:
    from flownb.scheduler.listing import dag_columns, dag_table
    from flownb.store import scheduling
    from flownb.store.database import open_store

    for message in scheduling.import_errors(open_store()).values():
        print(f"Not loaded: {message}", file=sys.stderr)
    return dag_table(open_store()) if request.notebook else request.table(dag_columns(open_store()))


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535.")
    return int(text)


def _dashboard_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--read-only", action="store_true", help="refuse every change, whoever asks")
    add("--port", type=_port, help="default: 8780. 0 takes any that is free")
    add("--host", help="where to listen (default: 127.0.0.1). Beyond this machine it needs users, and TLS or --proxy")
    add("--certfile", metavar="PEM", help="serve TLS with this certificate")
    add("--keyfile", metavar="PEM", help="its private key, if that is in a file of its own")
    add("--proxy", metavar="URL", help="the https address at which a proxy in front of it serves users")


def _dashboard(request: Request) -> Any:
    from flownb.webserver.address import Address

    given = {name: value for name in Address._fields if (value := getattr(request.args, name)) is not None}
    if not request.notebook:
        from flownb.webserver.server import serve

        return serve(Address(**given), request.args.read_only)
    from flownb.webserver.notebook import dashboard

    for name in given:
        raise FlownbError(f"--{name} is for `flownb dashboard` in a shell. Here the dashboard is the cell's output.")
    return dashboard(request.args.read_only)


def _dependencies(request: Request) -> Any:
    from flownb.api.overview import dependencies

    if request.args.dag:
        raise FlownbError("dependencies shows every DAG, so it takes no --dag.")
    return dependencies(request.dags)


def _nothing(parser: ArgumentParser) -> None:
    pass


COMMANDS = [
    Command("next", "List the runs that a deployment would make", _next_arguments, _next),
    Command("backfill", "Make the scheduled runs of a range of dates", _backfill_arguments, _backfill),
    Command("dependencies", "Show how DAGs depend on each other", _nothing, _dependencies),
    Command("scheduler", "Run a folder's DAGs on their schedules", _scheduler_arguments, _scheduler, None),
    Command("dags", "List the scheduler's DAGs, with their last and next runs", _nothing, _dags, None),
    Command("pause", "Stop the scheduler from starting a DAG's runs", _dag_ids, _pause, None),
    Command("unpause", "Let the scheduler start a DAG's runs", _dag_ids, _pause, None),
    Command("trigger", "Queue a manual run with the scheduler", _trigger_arguments, _trigger, None),
    Command("cancel", "Fail a run that the scheduler has not finished", _cancel_arguments, _cancel, None),
    Command("dashboard", "Show DAGs, runs and logs in a browser", _dashboard_arguments, _dashboard, None),
]

"""Options that several commands share, and their values as the Python API takes them."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flownb.api.runs.options import How


def json_object(text: str) -> dict[str, Any]:
    """JSON, or the path of a file that holds it."""
    try:
        found = json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text.removeprefix("@")).read_bytes())
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no JSON object, nor a file: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"""it is not JSON ({error}). Write '{{"limit": 10}}'.""") from None
    if not isinstance(found, dict):
        raise argparse.ArgumentTypeError("""it must hold an object, such as '{"limit": 10}'.""")
    return found


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME=VALUE.")
    return name, value


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def comma_list(text: str) -> list[str]:
    return [name for part in text.split(",") if (name := part.strip())]


def date_arguments(parser: argparse.ArgumentParser) -> None:
    """For a new run: `args.date`, `args.conf`, `args.manual` and `args.dated`."""
    parser.add_argument("--date", help="the logical date: 2025-03-10 or 2025-03-10T06:00")
    parser.add_argument("--conf", type=json_object, metavar="JSON", help="the run's conf, or a file that holds it")
    parser.add_argument("--manual", action="store_true", help="imitate a trigger at that instant")
    parser.add_argument(
        "--no-date", dest="dated", action="store_false", default=None, help="an Airflow 3 run with no logical date"
    )


def stored_run_arguments(parser: argparse.ArgumentParser) -> None:
    """For `Request.run`."""
    parser.add_argument("--run", metavar="RUN_ID", help="which run (default: that of the date last worked on)")
    parser.add_argument("--date", help="another logical date")


def task_arguments(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    """For a task in a stored run."""
    parser.add_argument("task", nargs=nargs, help="a task's id")
    parser.add_argument("--map-index", type=int, metavar="N", help="one instance of a mapped task")
    stored_run_arguments(parser)


def how_arguments(parser: argparse.ArgumentParser) -> None:
    """For `how`."""
    add = parser.add_argument
    add("--executor", help="kernel, threads, subprocess, dask, celery or kubernetes")
    add("--workers", type=int, metavar="N", help="how many tasks run at a time")
    add("--fresh", action="store_true", help="a new process for each task")
    add("--mock", type=pair, action="append", metavar="TASK=JSON", help="a result that stands in for a task")
    add("--callbacks", action="store_true", help="call callbacks and send alerts")
    add("--allow", type=comma_list, action="extend", metavar="CONN_ID", help="a protected connection to use")
    add("--storage", type=pair, action="append", metavar="URL=FOLDER", help="redirect part of an object store")
    add("--local", type=comma_list, action="extend", metavar="TASK", help="run a container's function here instead")
    add("--connection", type=pair, action="append", metavar="ID=OTHER", help="use one connection for another")


def how(args: argparse.Namespace) -> How:
    """The options that were given, as keyword arguments of `run`, `test_task`, `resume` or `backfill`."""
    given: Any = {name: getattr(args, name) for name in ("executor", "workers", "fresh", "callbacks", "allow")}
    given["mock"] = args.mock and {task_id: json_or_text(value) for task_id, value in args.mock}
    given["storage"] = args.storage and dict(args.storage)
    given["local"] = args.local
    given["connections"] = args.connection and dict(args.connection)
    return {name: value for name, value in given.items() if value is not None and value is not False}  # type: ignore[return-value]

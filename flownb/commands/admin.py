"""The `clean` and `pools` commands."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any, NamedTuple

from flownb.commands.table import Command, Request, UsageError
from flownb.model.errors import FlownbError, suggest
from flownb.store import pools, usage
from flownb.store.database import open_store

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 7 * 86400}


class Report(NamedTuple):
    text: str
    facts: dict[str, Any]

    def __repr__(self) -> str:
        return self.text

    def as_json(self) -> dict[str, Any]:
        return self.facts


def _age(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+)", text.strip().lower())
    # A lone "m" could mean months, and a wrong guess would delete runs.
    units = [seconds for name, seconds in _UNITS.items() if match and match[2] != "m" and name.startswith(match[2])]
    if not (match and units):
        raise ArgumentTypeError(f"write {text!r} as a number and a unit: 90s, 30min, 12h, 30d or 2w.")
    return float(match[1]) * units[0]


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is no number of runs.")
    return int(text)


def _clean_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--older-than", type=_age, metavar="AGE", help="delete runs that ended longer ago than this: 12h, 30d")
    add("--keep", type=_count, metavar="N", help="delete all but each DAG's N latest dates. With an age, spare those")
    add("--dag", metavar="ID", help="only this DAG's runs")
    add("--dry-run", action="store_true", help="say what would go, and delete nothing")


def _clean(request: Request) -> Report:
    from flownb.store import cleaning

    args, store = request.args, cleaning.open_even_if_full()
    known = usage.dag_ids(store)
    if args.dag is not None and args.dag not in known:
        raise FlownbError(f"The store has no runs of {args.dag!r}.{suggest(args.dag, known)}")
    facts: dict[str, Any]
    if args.older_than is None and args.keep is None:
        sizes = [row for row in usage.by_dag(store) if args.dag in (None, row[0])]
        facts = {"dags": [dict(zip(("dag_id", "runs", "bytes"), row, strict=True)) for row in sizes]}
        lines = [f"{usage.spelled(size):>10}  {dag_id}: {_many(runs, 'run')}" for dag_id, runs, size in sizes]
        lines.append("Nothing was deleted. To prune, add --older-than 30d or --keep 10.")
    else:
        pruned = cleaning.prune(store, args.older_than, args.keep, args.dag, args.dry_run)
        facts = {"pruned": pruned, "dry_run": args.dry_run}
        what = f"{_many(pruned.runs, 'run')} and {_many(pruned.files, 'file')}, about {usage.spelled(pruned.size)}"
        lines = [f"{'Would delete' if args.dry_run else 'Deleted'} {what}."]
        lines += [f"{dag_id} is running, so its runs were left alone." for dag_id in pruned.busy]
    size = usage.size(store)
    lines.insert(int("pruned" in facts), f"The store in {store.home} takes {usage.spelled(size)}.")
    return Report("\n".join(lines), {"home": str(store.home), "bytes": size, **facts})


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _pool_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=("list", "set", "delete", "import"))
    add("name", nargs="?", metavar="NAME|FILE", help="a pool, or the JSON file that `airflow pools export` wrote")
    add("slots", nargs="?", type=int, help="for set: how many slots, or -1 for no limit")
    add("description", nargs="?", help="for set")


def _pools(request: Request) -> Any:
    args, store = request.args, open_store()
    given = sum(value is not None for value in (args.name, args.slots, args.description))
    forms = {"list": "", "set": " NAME SLOTS [DESCRIPTION]", "delete": " NAME", "import": " FILE"}
    if given not in {"list": (0,), "set": (2, 3)}.get(args.action, (1,)):
        raise UsageError(f"Write: pools {args.action}{forms[args.action]}")
    with store.transaction():
        if args.action == "set":
            pools.set_pool(store, pools.Pool(args.name, args.slots, args.description or ""))
        elif args.action == "delete":
            pools.delete_pool(store, args.name)
        elif args.action == "import":
            for pool in _exported_pools(args.name):
                pools.set_pool(store, pool)
    columns = {name: [getattr(pool, name) for pool in pools.pools(store).values()] for name in pools.Pool._fields}
    return request.table(columns)


def _exported_pools(path: str) -> list[pools.Pool]:
    from flownb.commands.options import json_object

    try:
        entries = json_object(path)
    except ArgumentTypeError as error:
        raise FlownbError(str(error)) from None
    for name, entry in entries.items():
        if not isinstance(entry, dict) or type(entry.get("slots")) is not int:
            raise FlownbError(f'In {path}, the pool {name!r} must look like {{"slots": 4, "description": ""}}.')
    return [pools.Pool(name, entry["slots"], str(entry.get("description") or "")) for name, entry in entries.items()]


COMMANDS = [
    Command("clean", "Show the store's size, or prune old runs", _clean_arguments, _clean, target=None),
    Command("pools", "List, set, delete or import pools", _pool_arguments, _pools, target=None),
]

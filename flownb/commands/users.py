"""The `users` command: the dashboard's accounts. A password is asked for, never typed on the command line."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request, UsageError
from flownb.model.errors import FlownbError

#: The options that each action takes.
_OPTIONS = {"list": (), "add": ("role", "groups"), "change": ("role", "groups", "password"), "delete": ()}


def _arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_OPTIONS)
    add("name", nargs="?", metavar="NAME")
    add("--role", type=str.lower, choices=("viewer", "operator", "admin"))
    add(
        "--groups", type=options.comma_list, metavar="A,B", help="further names for a DAG's access_control; '' for none"
    )
    add("--password", action="store_const", const=True, help="for change: ask for a new password, hidden")


def _users(request: Request) -> Any:
    from flownb.store.database import open_store
    from flownb.webserver import accounts

    args = request.args
    if (args.action == "list") != (args.name is None):
        raise UsageError(f"users {args.action} {'takes no name' if args.name else 'needs a name'}.")
    for option in ("role", "groups", "password"):
        if getattr(args, option) is not None and option not in _OPTIONS[args.action]:
            raise UsageError(f"users {args.action} takes no --{option}.")
    if args.action == "list":
        return request.table(accounts.user_columns())
    if args.action == "add":
        if not args.role:
            raise UsageError("Say what the user may do: --role viewer, operator or admin.")
        accounts.require_free(open_store(), args.name)
        accounts.add_user(args.name, args.role, _new_password(request), args.groups or ())
        return f"Added {args.name} as {args.role}."
    accounts.require(open_store(), args.name)
    if args.action == "change":
        accounts.change_user(args.name, args.role, _new_password(request) if args.password else None, args.groups)
        return f"Changed {args.name}."
    accounts.delete_user(args.name)
    return f"Deleted {args.name}."


def _new_password(request: Request) -> str:
    """From a hidden prompt, twice, or from a pipe."""
    import getpass

    if not (request.notebook or sys.stdin.isatty()):
        return sys.stdin.read().removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
    password = getpass.getpass(f"Password for {request.args.name}: ")
    if getpass.getpass("The same again: ") != password:
        raise FlownbError("The two passwords differ, so nothing was changed.")
    return password


COMMANDS = [Command("users", "List, add, change or delete the dashboard's users", _arguments, _users, target=None)]

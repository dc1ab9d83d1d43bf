"""The `connections` and `variables` commands. Secrets are asked for, never typed on the command line."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from flownb.commands import options
from flownb.commands.table import Command, Request, UsageError
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import RunSetup
from flownb.secrets import connection_uri, connections, masking, variables, vault
from flownb.store import run_variables

_FIELD_OPTIONS = ("conn_type", "host", "port", "schema", "login", "extra")
#: The actions that each option belongs to.
_OWNERS = {
    **dict.fromkeys((*_FIELD_OPTIONS, "password", "protected"), ("add",)),
    "dev": ("import",),
    "overwrite": ("add", "import"),
    "value": ("set",),
}


def _connection_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_CONNECTION_ACTIONS, help="dev and protect mark a connection")
    add("name", nargs="?", metavar="ID|FILE", help="a connection's id, or a .json, .yaml or .env file to import")
    add("--type", dest="conn_type", help="such as postgres. Without it, add asks for a whole URI or JSON, hidden")
    for name in ("host", "port", "schema"):
        add(f"--{name}")
    add("--login", help="the password is then asked for, hidden")
    add("--password", action="store_true", help="ask for a password or token although there is no login")
    add("--extra", type=options.json_object, metavar="JSON", help="or a file that holds it")
    add("--protected", action="store_true", help="for add: runs must allow it")
    add("--dev", action="store_true", help="for import: they are development connections, so not protected")
    add("--overwrite", action="store_true", help="replace what is stored under the same id")


def _variable_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_VARIABLE_ACTIONS)
    add("name", nargs="?", metavar="KEY|FILE", help="a Variable's key, or a .json, .yaml or .env file to import")
    add("value", nargs="?", help="for set. Leave it out to be asked for it, hidden")
    add("--overwrite", action="store_true", help="for import: replace what is stored under the same key")


def _dispatch(request: Request, actions: Mapping[str, Callable[[Request], Any]]) -> Any:
    args, command = request.args, request.command.name
    if (args.action == "list") != (args.name is None):
        needs = "takes no name" if args.name else "needs a file" if args.action == "import" else "needs a name"
        raise UsageError(f"{command} {args.action} {needs}.")
    for option, owners in _OWNERS.items():
        if getattr(args, option, None) not in (None, False) and args.action not in owners:
            raise UsageError(f"{command} {args.action} takes no {option.removeprefix('conn_')}.")
    return actions[args.action](request)


def _table(request: Request, rows: list[Any], columns: str) -> Any:
    return request.table({name: [row.get(name) for row in rows] for name in columns.split()})


def _ask(request: Request, what: str) -> str:
    """A hidden prompt, or what a script pipes in."""
    import getpass

    if request.notebook or sys.stdin.isatty():
        return getpass.getpass(f"{what}: ")
    return sys.stdin.read().removesuffix("\n").removesuffix("\r")


def _shadowed(prefix: str, names: Collection[str]) -> str:
    found = [prefix + name.upper() for name in names if prefix + name.upper() in os.environ]
    return f" The environment comes first, and it has {', '.join(found)}." if found else ""


def _new(found: Mapping[str, Any], section: str, args: Namespace) -> tuple[dict[str, Any], str]:
    """What an import may store, and a report of it."""
    if not found:
        raise FlownbError(f"{args.name} holds no {section}.")
    kept = [] if args.overwrite else sorted(found.keys() & vault.read()[section].keys())
    new = {name: value for name, value in found.items() if name not in kept}
    report = f"Imported {', '.join(new) or 'nothing'}."
    return new, report + (f" Kept the stored {', '.join(kept)}; --overwrite replaces them." if kept else "")


def _list_connections(request: Request) -> Any:
    rows = [connections.describe(conn_id) for conn_id in connections.connection_ids()]
    return _table(request, rows, "conn_id conn_type address login protected source")


def _add_connection(request: Request) -> str:
    args = request.args
    if args.name in vault.read()["connections"] and not args.overwrite:
        raise FlownbError(f"The connection {args.name} is stored already. Add --overwrite to replace it.")
    fields = {name: getattr(args, name) for name in _FIELD_OPTIONS}
    if not args.conn_type and any(fields.values()):
        raise UsageError("Say what kind of connection it is with --type, such as --type postgres.")
    if args.conn_type and (args.login or args.password):
        fields["password"] = _ask(request, f"Password for {args.name}") or None
    spelled = fields if args.conn_type else _ask(request, f"URI or JSON for {args.name}")
    connections.set_connections({args.name: connection_uri.parse(args.name, spelled)}, args.protected)
    return f"Stored the connection {args.name}.{_shadowed(connections.PREFIX, [args.name])}"


def _import_connections(request: Request) -> str:
    from flownb.secrets.importing import connections_in

    args = request.args
    new, report = _new(connections_in(Path(args.name).expanduser()), "connections", args)
    connections.set_connections(new, protected=not args.dev)
    if new and not args.dev:
        report += " They are protected: a run needs allow=[ID] to use one, until `connections dev ID` marks it."
    return report + _shadowed(connections.PREFIX, new)


def _mark_connection(request: Request) -> str:
    name, protected = request.args.name, request.args.action == "protect"
    connections.set_protected(name, protected)
    outcome = "is protected: a run must allow it" if protected else "is a development connection: any run may use it"
    return f"{name} {outcome}.{_shadowed(connections.PREFIX, [name])}"


def _delete_connection(request: Request) -> str:
    connections.delete_connection(request.args.name)
    return f"Deleted the connection {request.args.name}.{_shadowed(connections.PREFIX, [request.args.name])}"


def _get_variable(request: Request) -> str:
    from flownb.operators.variable import Variable

    value = Variable.get(request.args.name)
    return str(masking.mask_value(value, request.args.name))


def _set_variable(request: Request) -> str:
    key, value = request.args.name, request.args.value
    run_variables.put(RunSetup.inherited(), key, _ask(request, f"Value of {key}") if value is None else value)
    return f"Stored the Variable {key}.{_shadowed(variables.PREFIX, [key])}"


def _import_variables(request: Request) -> str:
    from flownb.secrets.importing import variables_in

    new, report = _new(variables_in(Path(request.args.name).expanduser()), "variables", request.args)
    variables.set_variables(new)
    return report + _shadowed(variables.PREFIX, new)


def _delete_variable(request: Request) -> str:
    key = request.args.name
    if not variables.delete_variable(key):
        hint = _shadowed(variables.PREFIX, [key]) or suggest(key, vault.read()["variables"])
        raise FlownbError(f"No Variable {key} is stored.{hint}")
    return f"Deleted the Variable {key}.{_shadowed(variables.PREFIX, [key])}"


_CONNECTION_ACTIONS = {
    "list": _list_connections,
    "add": _add_connection,
    "import": _import_connections,
    "dev": _mark_connection,
    "protect": _mark_connection,
    "delete": _delete_connection,
}
_VARIABLE_ACTIONS = {
    "list": lambda request: _table(request, variables.list_variables(), "key value source"),
    "get": _get_variable,
    "set": _set_variable,
    "import": _import_variables,
    "delete": _delete_variable,
}
COMMANDS = [
    Command(
        "connections",
        "List, add, import or protect connections",
        _connection_arguments,
        lambda request: _dispatch(request, _CONNECTION_ACTIONS),
        target=None,
    ),
    Command(
        "variables",
        "List, get, set or import Variables",
        _variable_arguments,
        lambda request: _dispatch(request, _VARIABLE_ACTIONS),
        target=None,
    ),
]

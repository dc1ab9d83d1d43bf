"""The page of connections. A password and the extra can be replaced, and are never shown."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from flownb.model.errors import FlownbError
from flownb.secrets import connection_uri, connections, vault
from flownb.secrets.masking import mask
from flownb.views.html import Markup
from flownb.webserver.access import SETTINGS, WRITE
from flownb.webserver.admin import editor
from flownb.webserver.admin.editor import Item
from flownb.webserver.visit import Action, Visit

_LABELS = {"conn_type": "Type", "host": "Host", "port": "Port", "schema": "Schema", "login": "Login"}
_PROTECTED = "The scheduler may use it only if it was started with --allow and this name."


def page(visit: Visit) -> Markup:
    stored = _stored(visit.place.get("edit", ""))
    fields = [
        editor.text_field(label, name, mask(_text(stored, name)), required=name == "conn_type")
        for name, label in _LABELS.items()
    ]
    is_protected = bool(stored.get("protected"))
    fields += [
        editor.password_field("One is stored. Leave this empty to keep it." if stored.get("password") else ""),
        editor.long_field("Extra", "extra", "", _extra_help(stored)),
        editor.text_field("Protected", "protected", "true", _PROTECTED, type="checkbox", checked=is_protected),
    ]
    headers = ("Name", "Type", "Address", "Login", "Protected")
    return editor.editor(visit, "connection", headers, list(map(_item, connections.connection_ids())), fields)


def _item(conn_id: str) -> Item:
    try:
        row = connections.describe(conn_id) or {}
    except FlownbError as error:  # One in the environment is malformed.
        return Item(conn_id, ("", mask(str(error)), "", ""), False)
    cells = (row.get("conn_type"), row.get("address"), row.get("login"), "yes" if row.get("protected") else "")
    return Item(conn_id, cells, row.get("source") == "stored")


def _extra_help(stored: Mapping[str, Any]) -> str:
    if not stored.get("extra"):
        return "A JSON object."
    names = mask(", ".join(connection_uri.extra_of(stored)))
    return f"One is stored{names and f', with {names}'}. Leave this empty to keep it, or type {{}} to remove it."


def _save(visit: Visit, given: Mapping[str, str]) -> str:
    conn_id = editor.name_to_save(given, connections.connection_ids(), "connection")
    stored = _stored(conn_id)
    fields = {name: stored.get(name) for name in connection_uri.FIELDS}
    for name, label in _LABELS.items():
        old = _text(stored, name)
        fields[name] = editor.typed_or_stored(label, given.get(name, "").strip(), mask(old), old) or None
    if not fields["conn_type"]:
        raise FlownbError("A connection needs a type, such as postgres.")
    fields["password"] = given.get("password") or fields["password"]
    if extra := given.get("extra", "").strip():
        fields["extra"] = _json_object(extra)
    connections.set_connections({conn_id: connection_uri.parse(conn_id, fields)}, "protected" in given)
    return editor.saved(visit, "set connection", conn_id)


def _delete(visit: Visit, given: Mapping[str, str]) -> str:
    connections.delete_connection(given.get("name", ""))
    return editor.saved(visit, "delete connection", given["name"])


def _stored(conn_id: str) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = vault.read()["connections"].get(conn_id, {})
    return fields


def _text(stored: Mapping[str, Any], name: str) -> str:
    return str(stored.get(name) or "")


def _json_object(text: str) -> dict[str, Any]:
    try:
        extra = json.loads(text)
    except ValueError as error:
        raise FlownbError(f"Extra is not JSON: {error}.") from None
    if not isinstance(extra, dict):
        raise FlownbError('Extra must be a JSON object, such as {"sslmode": "require"}.')
    return extra


ACTIONS = {"save_connection": Action(WRITE, SETTINGS, _save), "delete_connection": Action(WRITE, SETTINGS, _delete)}

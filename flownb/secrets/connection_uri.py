"""Airflow's two ways of spelling a connection, URI and JSON, to and from plain fields."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from flownb.model.errors import FlownbError

FIELDS = ("conn_type", "description", "host", "schema", "login", "password", "port", "extra")
WHOLE_EXTRA = "__extra__"

Fields = dict[str, Any]
"""A value for each of `FIELDS`. `port` is a number and `extra` is JSON text."""


def parse(conn_id: str, spelled: str | Mapping[str, Any]) -> Fields:
    """The fields of a connection given as a URI, as JSON text or as a mapping. Errors never quote a value."""
    try:
        if not isinstance(spelled, str):
            return _from_mapping(spelled)
        text = spelled.strip()
        return _from_mapping(json.loads(text) if text.startswith("{") else _from_uri(text))
    except ValueError as error:
        raise FlownbError(f"The connection {conn_id} can't be read: {error}.") from None


def extra_of(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The `extra` field as a dict; empty if it is not a JSON object."""
    try:
        extra = json.loads(fields.get("extra") or "{}")
    except ValueError:
        return {}
    return extra if isinstance(extra, dict) else {}


def to_uri(fields: Mapping[str, Any]) -> str:
    """The URI that `parse` reads back as these fields."""
    kind = fields["conn_type"]
    protocol, _, host = (fields["host"] or "").rpartition("://")
    if protocol and protocol == kind:
        protocol, host = "", fields["host"]
    user = quote(fields["login"] or "", safe="")
    if fields["password"] is not None:
        user += ":" + quote(fields["password"], safe="")
    return "".join(
        [
            f"{kind.lower().replace('_', '-')}://" if kind else "//",
            f"{protocol}://" if protocol else "",
            f"{user}@" if user or (fields["port"] and not host) else "",
            quote(host, safe=""),
            f":{fields['port']}" if fields["port"] else "",
            "/" + quote(fields["schema"] or "", safe="") if fields["schema"] or fields["extra"] else "",
            "?" + _query(fields) if fields["extra"] else "",
        ]
    )


def _query(fields: Mapping[str, Any]) -> str:
    extra = extra_of(fields)
    is_flat = extra and all(isinstance(value, str) for value in extra.values())
    return urlencode(extra if is_flat else {WHOLE_EXTRA: fields["extra"]})


def _from_uri(uri: str) -> Fields:
    *schemes, address = uri.partition("?")[0].split("://")
    if not 1 <= len(schemes) <= 2 or any(mark in "".join(schemes) for mark in ":@/"):
        raise ValueError("expected JSON or a URI such as postgres://user:password@host:5432/database")
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
    except ValueError:
        raise ValueError("its URI has a bad host or port (write / ? # [ and ] in a password as %XX)") from None
    if "#" in uri or (parts.netloc.count(":") and "@" in parts.path and parts.username is None):
        raise ValueError("its URI has a bare # or / (write them in a password as %23 and %2F)")
    host = unquote(parts.hostname or "")
    if "/" in host:  # A path keeps its letter case, which `hostname` drops.
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(uri.partition("?")[2], keep_blank_values=True))
    return {
        "conn_type": schemes[0].lower(),
        "host": f"{schemes[1]}://{host}" if host and len(schemes) == 2 else host,
        "schema": unquote(parts.path[1:]),
        "login": parts.username and unquote(parts.username),
        "password": parts.password and unquote(parts.password),
        "port": port,
        "extra": query.get(WHOLE_EXTRA, query),
    }


def _from_mapping(given: Mapping[str, Any]) -> Fields:
    if given.get("uri"):
        return _from_mapping({**_from_uri(str(given["uri"])), "description": given.get("description")})
    if unknown := sorted(set(given) - {*FIELDS, "conn_id", "uri", "extra_dejson", "team_name"}):
        raise ValueError(f"it has no field {', '.join(unknown)} (the fields are {', '.join(FIELDS)})")
    fields: Fields = {name: None if given.get(name) is None else str(given[name]) for name in FIELDS}
    if kind := (fields["conn_type"] or "").strip().lower():
        fields["conn_type"] = "postgres" if kind == "postgresql" else kind.replace("-", "_")
    if fields["port"] and not fields["port"].isdecimal():
        raise ValueError("its port is not a whole number")
    fields["port"] = int(fields["port"]) if fields["port"] else None
    extra = given.get("extra") or given.get("extra_dejson") or None
    fields["extra"] = extra if extra is None or isinstance(extra, str) else json.dumps(extra, default=str)
    return fields

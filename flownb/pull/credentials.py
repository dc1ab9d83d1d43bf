"""Which login or token may be sent to a server."""

from __future__ import annotations

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from flownb.model.errors import FlownbError
from flownb.model.runtime import Access
from flownb.pull.address import DEFAULT_PORTS, Address
from flownb.secrets import connections, masking
from flownb.secrets.connection_uri import extra_of

TOKEN_VARIABLE = "FLOWNB_AIRFLOW_TOKEN"


@dataclass(frozen=True)
class Credentials:
    """With no `login`, the `secret` is a token."""

    #: Where they come from, for messages.
    origin: str
    login: str | None
    secret: str = field(repr=False)


def for_server(address: Address) -> Credentials | None:
    """Those of the HTTP connection that leads to the server, else the environment's token."""
    found = {conn_id: fields for conn_id, fields in _http_connections().items() if _leads_to(fields, address)}
    # One host may serve several Airflows, each under a path of its own.
    longest = max((len(_path(fields)) for fields in found.values()), default=0)
    found = {conn_id: fields for conn_id, fields in found.items() if len(_path(fields)) == longest}
    if len({(fields["login"], _secret(fields)) for fields in found.values()}) > 1:
        raise FlownbError(
            f"The connections {' and '.join(found)} lead to {address.base} with different logins. Keep one of them."
        )
    for conn_id, fields in found.items():
        return Credentials(f"the connection {conn_id}", fields["login"] or None, _secret(fields))
    token = os.environ.get(TOKEN_VARIABLE, "").strip().removeprefix("Bearer ")
    if not token:
        return None
    if address.scheme == "http" and not _is_this_machine(address.host):
        raise FlownbError(
            f"{TOKEN_VARIABLE} is not sent over plain http. Use the https address, or if there is none, store the "
            f"token for this server alone: {how_to_store(address)}, without --login."
        )
    masking.remember(token, TOKEN_VARIABLE)
    return Credentials(TOKEN_VARIABLE, None, token)


def how_to_store(address: Address) -> str:
    return f"`flownb connections add airflow --type http --host {address.base} --login NAME`"


def _http_connections() -> dict[str, dict[str, Any]]:
    """Those that have a password or a token. A pull only reads, so a protected one serves too."""
    found = {}
    for conn_id in connections.connection_ids():
        try:
            fields = connections.get_connection(conn_id, Access(allow=frozenset({conn_id})))
        except FlownbError:
            continue  # One that can't be read leads nowhere.
        if fields["conn_type"] in DEFAULT_PORTS and fields["host"] and _secret(fields):
            found[conn_id] = fields
    return found


def _secret(fields: Mapping[str, Any]) -> str:
    extra = extra_of(fields)
    return str(fields["password"] or extra.get("token") or extra.get("Authorization") or "").removeprefix("Bearer ")


def _leads_to(fields: Mapping[str, Any], address: Address) -> bool:
    """A connection that says https is never used over http. One that says neither serves both."""
    try:
        parts = urlsplit(_with_slashes(fields["host"]))
        port = parts.port or fields["port"] or DEFAULT_PORTS[address.scheme]
    except ValueError:
        return False
    needs_https = "https" in (parts.scheme, fields["schema"], fields["conn_type"])
    return (
        (parts.hostname, port) == (address.host, address.port)
        and (address.scheme == "https" or not needs_https)
        and f"{urlsplit(address.base).path}/".startswith(f"{_path(fields)}/")
    )


def _path(fields: Mapping[str, Any]) -> str:
    return urlsplit(_with_slashes(fields["host"])).path.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v2")


def _with_slashes(host: str) -> str:
    return host if "://" in host else f"//{host}"


def _is_this_machine(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

"""Connections: `AIRFLOW_CONN_*` first, as on Airflow, then the project's encrypted file, then its `.env`."""

import json
import os
from collections.abc import Mapping
from typing import Any

from flownb.model.errors import AirflowNotFoundException, FlownbError, suggest
from flownb.model.runtime import Access
from flownb.secrets import dotenv, environment, masking, vault
from flownb.secrets.connection_uri import FIELDS, Fields, extra_of, parse

PREFIX = "AIRFLOW_CONN_"
#: The section of the vault that says which connections of the `.env` file are for development.
_DOTENV_MARKS = "dotenv_connections"


class ProtectedConnection(FlownbError):
    """A connection that may lead to production was used without being allowed."""


def get_connection(conn_id: str, access: Access) -> dict[str, Any]:
    """The fields and `conn_id` of a connection, after the redirects of `access` and only if it may be used."""
    used = redirected(conn_id, access)
    found = _find(used)
    if found is None:
        if used != conn_id:  # Not Airflow's exception: some hooks answer that with the machine's own credentials.
            raise FlownbError(f"{conn_id} is redirected to {used}. {_not_defined(used)}")
        raise AirflowNotFoundException(_not_defined(conn_id))
    if is_protected(found, access) and used not in access.allow:
        why = "it may lead to production" if found["protected"] else "this run was pulled from a server"
        raise ProtectedConnection(
            f"The connection {used} is protected, since {why}. "
            f'Use it in this run with allow=["{used}"], use another with connections={{"{conn_id}": "OTHER"}}, '
            f"or mark it as a development one: flownb connections dev {used}"
        )
    masking.remember_connection(used, found)
    return {"conn_id": conn_id, **{name: found[name] for name in FIELDS}}


def is_protected(found: Mapping[str, Any], access: Access) -> bool:
    """Whether a run may use a connection, as `describe` gives it, only if it was allowed to."""
    return bool(found["protected"] or (access.only_dev and not found.get("dev")))


def redirected(conn_id: str, access: Access) -> str:
    """The id that stands for `conn_id`. The environment ignores the letter case of ids, so redirects must too."""
    alike = (other for name, other in access.redirect.items() if name.lower() == conn_id.lower())
    return access.redirect.get(conn_id) or next(alike, conn_id)


def as_environment(conn_id: str, fields: Mapping[str, Any]) -> dict[str, str]:
    """The variable through which Airflow, or another flownb, finds a connection."""
    given = {name: value for name, value in fields.items() if name != "conn_id" and value is not None}
    return {PREFIX + conn_id.upper(): json.dumps(given)}


def redirects_as_environment(access: Access) -> dict[str, str]:
    """For a program that a task starts. Where the stand-in can't be had, reading it fails rather than fall back."""
    variables: dict[str, str] = {}
    inherited = [each for each in connection_ids() if environment.users_value(PREFIX + each.upper())]
    for conn_id in (*(inherited if access.only_dev else ()), *access.redirect):
        try:
            fields = get_connection(conn_id, access)
        except FlownbError:
            fields = {"redirected_to_a_connection_that_is_missing_or_protected": redirected(conn_id, access)}
        variables |= as_environment(conn_id, fields)
    return variables


def check_redirects(access: Access) -> None:
    """Refuse what looks like a misspelt redirect, which would leave the tasks on the connection it was meant for."""
    if not access.redirect:
        return
    import difflib

    defined = {conn_id.lower() for conn_id in connection_ids()}
    mentioned = {name.lower() for name in (*access.allow, *access.redirect, *access.redirect.values())}
    for name in access.redirect:
        near = difflib.get_close_matches(name.lower(), defined - mentioned, n=1, cutoff=0.8)
        if near and name.lower() not in defined:
            raise FlownbError(
                f"{name} is redirected, but no such connection is defined. Did you mean {near[0]!r}? "
                f'If not, add allow=["{near[0]}"] to leave that one as it is.'
            )


def set_connections(connections: Mapping[str, Fields], protected: bool) -> None:
    """Store connections, replacing those with the same ids."""
    with vault.editing() as stored:
        for conn_id, fields in connections.items():
            masking.remember_connection(conn_id, fields)
            stored["connections"][conn_id] = {**fields, "protected": protected}


def set_protected(conn_id: str, protected: bool) -> None:
    """Mark a connection as protected, or as a development one."""
    found = _find(conn_id) or {}
    with vault.editing() as stored:
        if found.get("source") == ".env":
            stored.setdefault(_DOTENV_MARKS, {})[conn_id.upper()] = None if protected else repr(target(found))
            return
        stored["connections"][conn_id] = {**_stored(conn_id), "protected": protected, "dev": not protected}


def delete_connection(conn_id: str) -> None:
    """Forget a stored connection."""
    with vault.editing() as stored:
        _stored(conn_id)
        del stored["connections"][conn_id]


def describe(conn_id: str) -> dict[str, Any] | None:
    """Where a connection leads and whether it is protected, with no secret. None if it is not defined."""
    found = _find(conn_id)
    if found is None:
        return None
    masking.remember_connection(conn_id, found)
    shown = masking.mask_value(
        {"conn_type": found["conn_type"], "address": _address(found), "login": found["login"] or ""}
    )
    source = "environment" if os.environ.get(PREFIX + conn_id.upper()) else found.get("source", "stored")
    return {
        "conn_id": conn_id,
        **shown,
        "protected": found["protected"],
        "dev": bool(found.get("dev")),
        "source": source,
    }


def target(fields: Mapping[str, Any]) -> tuple[Any, ...]:
    """What a result that was read through a connection depends on. A new password changes nothing."""
    extra = sorted(
        (name, repr(value)) for name, value in extra_of(fields).items() if not masking.holds_secret(name, value)
    )
    return (*(fields[name] for name in ("conn_type", "host", "port", "schema", "login")), *extra)


def connection_ids() -> list[str]:
    """The id of every connection, stored or in the environment."""
    variables = environment.users_environment()
    ids = {name.removeprefix(PREFIX).lower() for name in variables if name.startswith(PREFIX) and variables[name]}
    ids |= {name.lower() for name, spelled in dotenv.with_prefix(PREFIX).items() if spelled}
    stored = vault.read()["connections"]
    return sorted({*stored, *(ids - {conn_id.lower() for conn_id in stored})})


def _address(fields: Fields) -> str:
    """`host:port/schema`. A cloud's connection has no host, so its endpoint, project or region."""
    extra = extra_of(fields)
    host = fields["host"] or next(filter(None, map(extra.get, ("endpoint_url", "project", "region_name"))), "")
    return "/".join(filter(None, [f"{host}:{fields['port']}" if fields["port"] else str(host), fields["schema"]]))


def _find(conn_id: str) -> Fields | None:
    if spelled := environment.users_value(PREFIX + conn_id.upper()):
        return {**parse(conn_id, spelled), "protected": False}
    stored = vault.read()
    if conn_id in stored["connections"]:
        return dict(stored["connections"][conn_id])
    if spelled := dotenv.with_prefix(PREFIX).get(conn_id.upper()):
        fields = parse(conn_id, spelled)
        # A mark is for where the connection led at the time.
        is_dev = stored.get(_DOTENV_MARKS, {}).get(conn_id.upper()) == repr(target(fields))
        return {**fields, "protected": not is_dev, "dev": is_dev, "source": ".env"}
    return None


def _stored(conn_id: str) -> Fields:
    stored = vault.read()["connections"]
    if conn_id in stored:
        return dict(stored[conn_id])
    if os.environ.get(PREFIX + conn_id.upper()):
        raise FlownbError(f"The connection {conn_id} is not stored: it comes from {PREFIX}{conn_id.upper()}.")
    raise FlownbError(f"No connection {conn_id} is stored.{suggest(conn_id, stored)}")


def _not_defined(conn_id: str) -> str:
    return (
        f"The conn_id `{conn_id}` isn't defined.{suggest(conn_id, connection_ids())} "
        f"Add it with `flownb connections add {conn_id}`, or set {PREFIX}{conn_id.upper()}."
    )

"""Which texts are secret, and hiding them: notebooks get committed with their outputs."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from flownb.model.errors import FlownbError
from flownb.secrets import vault

MASK = "***"
SHORTEST = 5
"""As on Airflow: hiding a shorter text would garble every log."""

#: Stock passwords and flags. Hiding these words would garble messages, and so give them away.
_NO_SECRETS = ("airflow", "postgres", "false")
_PASSWORD_IN_URL = r"://[^\s:/@]*:([^\s/@]+)@"

SENSITIVE_NAMES = (
    "access_key", "account_key", "api_key", "apikey", "auth_header", "authorization", "bearer", "connection_string",
    "dsn", "keyfile_dict", "passphrase", "passwd", "password", "private_key", "proxies", "proxy", "secret",
    "service_account", "service_key", "token", "webhook_url",
)  # fmt: skip

#: Each is told of every new secret and its source. A worker passes them on to the process that keeps the logs.
listeners: list[Callable[[str, str], None]] = []

_sources: dict[str, str] = {}
_longest_first: tuple[str, ...] = ()
_has_surveyed = False
_lock = threading.Lock()


def mask(text: str) -> str:
    """`text` with `***` for every known secret."""
    if not _has_surveyed:
        survey()
    for secret in _longest_first:
        if secret in text:
            text = text.replace(secret, MASK)
    return text


def mask_value(value: Any) -> Any:
    """`value` for display, masked through lists and dicts. Another object that shows a secret becomes text."""
    if not _has_surveyed:
        survey()
    if not _longest_first or value is None:
        return value
    if isinstance(value, str):
        return mask(value)
    if type(value) is dict:
        return {mask_value(key): mask_value(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(mask_value, value))
    shown = repr(value)
    masked = mask(shown)
    return value if masked == shown else masked


def found_in(text: str) -> list[str]:
    """Where the secrets in `text` come from, such as `["the connection warehouse"]`. Call `survey` first."""
    return sorted({_sources[secret] for secret in _longest_first if secret in text})


def survey() -> None:
    """Learn the secrets of every connection and Variable that is stored or in the environment."""
    global _has_surveyed
    for name in list(os.environ):
        if name.startswith("AIRFLOW_VAR_"):
            remember_variable(name.removeprefix("AIRFLOW_VAR_").lower(), os.environ[name])
        elif name.startswith("AIRFLOW_CONN_"):
            from flownb.secrets.connection_uri import parse

            conn_id = name.removeprefix("AIRFLOW_CONN_").lower()
            with suppress(FlownbError):  # Whoever asks for this connection is told.
                remember_connection(conn_id, parse(conn_id, os.environ[name]))
    with suppress(FlownbError):
        stored = vault.read()
        for conn_id, fields in stored["connections"].items():
            remember_connection(conn_id, fields)
        for key, value in stored["variables"].items():
            remember_variable(key, value)
    _has_surveyed = True


def is_sensitive(name: str) -> bool:
    """Whether a Variable or a field with this name holds a secret."""
    name = name.lower().replace("-", "_")
    return any(word in name for word in SENSITIVE_NAMES)


def remember_connection(conn_id: str, fields: Mapping[str, Any]) -> None:
    """Hide the password, also as HTTP's basic scheme spells it, and the sensitive parts of `extra`."""
    source = f"the connection {conn_id}"
    if password := fields.get("password"):
        from base64 import b64encode

        remember(password, source)
        remember(b64encode(f"{fields.get('login') or ''}:{password}".encode()).decode(), source)
    for secret in _secrets_within([fields.get("extra"), fields.get("host")], sensitive=False):
        remember(secret, source)


def remember_variable(key: str, value: str) -> None:
    """Hide the value if the key is sensitive, else the sensitive parts of a JSON value."""
    for secret in _secrets_within(value, is_sensitive(key)):
        remember(secret, f"the Variable {key}")


def remember(secret: str, source: str = "a value passed to mask_secret") -> None:
    """Hide `secret` from now on, as it is and as URLs, JSON and `repr` spell it."""
    global _longest_first
    if len(secret) < SHORTEST or secret in _sources or secret.lower() in _NO_SECRETS:
        return
    from urllib.parse import quote, quote_plus

    spellings = {secret, quote(secret), quote(secret, safe=""), quote_plus(secret)}
    spellings |= {json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    # Logs are masked line by line, and a private key has many.
    spellings |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= 20}
    with _lock:
        _sources.update(dict.fromkeys(spellings, source))
        _longest_first = tuple(sorted(_sources, key=len, reverse=True))
    for listener in listeners:
        listener(secret, source)


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Airflow's function: hide a text from now on, or the sensitive entries of a dict.

    >>> mask_secret(response.json()["access_token"])
    """
    sensitive = is_sensitive(name) if name else not isinstance(secret, dict)
    for text in _secrets_within(secret, sensitive):
        remember(text)


def _secrets_within(value: Any, sensitive: bool) -> Iterator[str]:
    if isinstance(value, str):
        if sensitive:
            yield value
        if "@" in value:
            yield from re.findall(_PASSWORD_IN_URL, value)
        if value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                yield from _secrets_within(json.loads(value), sensitive)
    elif isinstance(value, dict):
        # A Google key file also holds the project's name and the like, which logs must be able to show.
        sensitive = sensitive and "private_key" not in value
        for name, item in value.items():
            yield from _secrets_within(item, sensitive or is_sensitive(str(name)))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _secrets_within(item, sensitive)

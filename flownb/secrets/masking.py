"""Hiding secrets in what is shown and logged, since notebooks get committed with their outputs.

`definition` says what a secret is. This module also remembers the secrets that it has met, in connections, Variables,
the environment and runs, so that they are hidden where nothing else gives them away.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from flownb.model.errors import FlownbError
from flownb.secrets import definition, vault

MASK = "***"
SHORTEST = 5
"""As on Airflow: hiding a shorter text would garble every log."""

#: Stock passwords and flags. Hiding these words would garble messages, and so give them away.
_STOCK_WORDS = ("airflow", "postgres", "false", "password", "secret")
_ELLIPSES = ("...", "…")


class _Known:
    """The secrets that this process has met."""

    def __init__(self) -> None:
        #: Each spelling of each secret, with where it comes from.
        self.sources: dict[str, str] = {}
        self.longest_first: tuple[str, ...] = ()
        #: Passwords that are also their connection's login, database or id, and so turn up in any code.
        self.also_names: set[str] = set()
        #: The environment as it was last read.
        self.environment: dict[Any, Any] | None = None
        self.lock = threading.Lock()


_known = _Known()
#: Each is told of every new secret and its source. A worker passes them on to the process that keeps the logs.
listeners: list[Callable[[str, str], None]] = []


def mask(text: str) -> str:
    """`text` with `***` for every secret, and for what a shortened message has left of one.

    >>> mask("postgres://ada:opensesame@db/shop")
    'postgres://ada:***@db/shop'
    """
    if len(text) < SHORTEST:
        return text
    _notice_environment()
    secrets = _known.longest_first
    for secret in secrets:
        if secret in text:
            text = text.replace(secret, MASK)
    found = definition.spans(text)
    for secret in secrets:
        if secret[:SHORTEST] in text or secret[-SHORTEST:] in text:
            found += _cut_spans(text, secret)
    return _hide(text, found) if found else text


def mask_value(value: Any, name: str = "") -> Any:
    """`value` for display, masked through lists, dicts and DataFrames. Another object that shows a secret becomes text.

    A value with no secret in it is returned as it is.

    >>> mask_value({"user": "ada", "password": "opensesame"})
    {'user': 'ada', 'password': '***'}
    """
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, str):
        masked = MASK if definition.is_secret(name, value) else mask(value)
        return value if masked == value else masked
    if isinstance(value, dict):
        items = [(mask_value(k), mask_value(v, definition.name_of_entry(value, k, name))) for k, v in value.items()]
        same = all(new[0] is old[0] and new[1] is old[1] for new, old in zip(items, value.items(), strict=True))
        return value if same else dict(items)
    if type(value) in (list, tuple, set):
        items = [mask_value(item, name) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if type(value) is int and any(definition.secrets_within(value, name)):
        return MASK
    if _is_pandas(value):
        return _mask_table(value, name)
    shown = repr(value)
    masked = mask(shown)
    return value if masked == shown else masked


def mask_displayed(value: Any) -> Any:
    """`mask_value` for a cell's output. A long DataFrame shows only its ends, so only those are searched."""
    if _is_pandas(value):
        import pandas

        rows = pandas.get_option("display.max_rows")
        ends = (value.head(rows), value.tail(rows)) if rows and len(value) > rows else ()
        if ends and all(mask_value(end) is end for end in ends):
            return value
    return mask_value(value)


def holds_secret(name: str, value: Any) -> bool:
    """Whether a variable is a secret or has one in it. Only texts, and lists and dicts of them, are searched.

    >>> holds_secret("headers", {"Authorization": "Bearer 1234"}), holds_secret("tokens", ["a", "b"])
    (True, False)
    """
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, dict):
        return any(
            holds_secret(definition.name_of_entry(value, k, name), v) or holds_secret("", k) for k, v in value.items()
        )
    if isinstance(value, list | tuple | set | frozenset):
        if set(map(type, value)) == {str} and not definition.may_name_secret(name):
            return holds_secret("", "\n".join(value))
        return any(holds_secret(name, item) for item in value)
    if type(value) is int:
        return bool(name) and any(definition.secrets_within(value, name))
    return isinstance(value, str) and mask_value(value, name) is not value


def unfinished_secret(text: str) -> int:
    """Where the end of `text` starts to spell a known secret, which more text could complete. Else its length."""
    _notice_environment()
    cut = len(text)
    for secret in _known.longest_first:
        start = text.find(secret[0], max(0, len(text) - len(secret)))
        while 0 <= start < cut and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1)
        if 0 <= start < cut:
            cut = start
    # That may fall inside a whole secret, whose end happens to start another.
    return cut if cut == len(text) or mask(text).startswith(mask(text[:cut])) else 0


def found_in(text: str) -> list[str]:
    """Where the known secrets in `text` come from, such as `["the connection warehouse"]`. Call `refresh` first.

    A password that is a short word may be in any code by chance, so it counts only as a whole quoted text.
    """
    sources = set()
    for secret in _known.longest_first:
        if secret in text and secret not in _known.also_names:
            is_word = len(secret) < 12 and secret.isalpha() and secret.islower()
            if not is_word or re.search(rf"""(['"]){secret}\1|:{secret}@""", text):
                sources.add(_known.sources[secret])
    return sorted(sources)


def refresh() -> None:
    """Learn the secrets of the environment, and of every stored connection and Variable."""
    _known.environment = None
    _notice_environment()


def remember_connection(conn_id: str, fields: Mapping[str, Any]) -> None:
    """Hide the password, also as HTTP's basic scheme spells it, and the secrets in `extra` and `host`."""
    source = f"the connection {conn_id}"
    if password := fields.get("password"):
        from base64 import b64encode

        remember(password, source)
        remember(b64encode(f"{fields.get('login') or ''}:{password}".encode()).decode(), source)
        if password in (conn_id, *map(fields.get, ("conn_type", "login", "schema", "host"))):
            _known.also_names.add(password)
    remember_within([fields.get("extra"), fields.get("host")], source)


def remember_variable(key: str, value: str) -> None:
    """Hide the value if the key names a secret, else the secrets within it."""
    remember_within(value, f"the Variable {key}", key)


def remember_within(value: Any, source: str, name: str = "") -> None:
    """Hide from now on the secrets in a value, such as a run's conf."""
    for secret in definition.secrets_within(value, name):
        remember(secret, source)


def remember(secret: str, source: str = "a value passed to mask_secret") -> None:
    """Hide `secret` from now on, as it is and as URLs, HTML, JSON and `repr` spell it."""
    if len(secret) < SHORTEST or secret in _known.sources or secret.lower() in _STOCK_WORDS:
        return
    from html import escape
    from urllib.parse import quote, quote_plus

    raw = secret.encode(errors="replace")
    spellings = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    spellings |= {escape(secret), escape(secret, quote=False)}
    # Logs are masked line by line, and a private key has many.
    spellings |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= 20}
    spellings |= {secret.strip()} if len(secret.strip()) >= SHORTEST else set()
    with _known.lock:
        _known.sources.update(dict.fromkeys(spellings, source))
        _known.longest_first = tuple(sorted(_known.sources, key=len, reverse=True))
    for listener in listeners:
        listener(secret, source)


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Airflow's function: hide a text from now on, or the secrets in a dict.

    >>> mask_secret("abracadabra")
    >>> mask("It said abracadabra.")
    'It said ***.'
    """
    if name or isinstance(secret, dict):
        remember_within(secret, "a value passed to mask_secret", name or "")
    elif isinstance(secret, str):
        remember(secret)
    elif isinstance(secret, list | tuple | set):
        for item in secret:
            mask_secret(item)


def _notice_environment() -> None:
    # Comparing the dict behind os.environ takes a microsecond. Reading os.environ itself takes fifty.
    now, before = getattr(os.environ, "_data", os.environ), _known.environment
    if now == before:
        return
    _known.environment = now = dict(now)
    for name, value in now.items():
        if before is None or before.get(name) != value:
            remember_environment_variable(os.fsdecode(name), os.fsdecode(value))
    if before is None:
        with suppress(FlownbError):  # Whoever asks for a stored connection is told.
            stored = vault.read()
            for conn_id, fields in stored["connections"].items():
                remember_connection(conn_id, fields)
            for key, value in stored["variables"].items():
                remember_variable(key, value)


def remember_environment_variable(name: str, value: str) -> None:
    if name.startswith("AIRFLOW_VAR_"):
        remember_variable(name.removeprefix("AIRFLOW_VAR_").lower(), value)
    elif name.startswith("AIRFLOW_CONN_"):
        from flownb.secrets.connection_uri import parse

        conn_id = name.removeprefix("AIRFLOW_CONN_").lower()
        try:
            remember_connection(conn_id, parse(conn_id, value))
        except FlownbError:  # There is no telling which part of it is the password.
            remember(value, f"the connection {conn_id}")
    elif name != "PWD" and (definition.may_name_secret(name) or " " not in value or value.startswith("{")):
        remember_within(value, f"the environment variable {name}", name)


def _cut_spans(text: str, secret: str) -> list[tuple[int, int]]:
    """Where `text` has the start or the end of a secret, and has lost the rest."""
    found = _starts(text, secret)
    found += [(len(text) - end, len(text) - start) for start, end in _starts(text[::-1], secret[::-1])]
    return found


def _starts(text: str, secret: str) -> list[tuple[int, int]]:
    found = []
    start = text.find(secret[:SHORTEST])
    while start >= 0:
        piece = os.path.commonprefix([text[start : start + len(secret)], secret])  # noqa: RUF071
        after = text[start + len(piece) : start + len(piece) + 4]
        # A secret may start with ordinary words. With no ellipsis, the piece has to be unlike any.
        is_unusual = len(piece) >= 8 and re.search(r"[A-Za-z]\d+[A-Za-z]|[a-z][A-Z].*\d|\d.*[A-Z][a-z]", piece)
        is_structured = secret[0] in "{[}]" or "://" in secret or "//:" in secret
        if after.lstrip().startswith(_ELLIPSES) or (is_unusual and not is_structured and not after[:1].isalnum()):
            found.append((start, start + len(piece)))
        start = text.find(secret[:SHORTEST], start + len(piece))
    return found


def _hide(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc") and hasattr(type(value), "to_numpy")


def _mask_table(table: Any, name: str) -> Any:
    """A DataFrame or a Series, cell by cell: pandas would cut a long text short before it could be recognised."""
    masked = table
    if table.ndim == 1:
        masked = _mask_column(table, name or str(table.name))
    else:
        for position, (label, column) in enumerate(table.items()):
            if (hidden := _mask_column(column, str(label))) is not column:
                masked = table.copy() if masked is table else masked
                masked.isetitem(position, hidden)
    for axis, labels in enumerate(table.axes):
        if (hidden := _mask_column(labels, "")) is not labels:
            masked = masked.set_axis(hidden, axis=axis)
    return masked


def _mask_column(column: Any, name: str) -> Any:
    if column.dtype.kind not in "OSU" or not holds_secret(name, column.dropna().tolist()):
        return column
    return column.map(lambda cell: mask_value(cell, name))

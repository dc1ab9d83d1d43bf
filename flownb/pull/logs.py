"""A task instance's log on a server, as plain text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from flownb.pull.client import Client, ServerError

#: Markers that fold lines on Airflow's page.
_FOLDING = re.compile(r"^.*::(?:end)?group::.*\n?", re.MULTILINE)
_TRACEBACK = "Traceback (most recent call last):"


def of_try(client: Client, instance: str, map_index: int, number: int) -> str:
    """`instance` is the task's path in the API. A log that can't be had is replaced by a line that says why."""
    where, query = f"{instance}/logs/{number}", {"map_index": map_index, "full_content": "true"}
    try:
        text = _structured(client, where, query) if client.dialect.structured_logs else client.text(where, **query)
    except ServerError as error:
        if error.status not in (400, 403, 404, 413, 500):
            raise
        return f"[flownb] The log of this try was not pulled. {error}\n"
    return _FOLDING.sub("", text).rstrip("\n") + "\n"


def error_in(log: str) -> str | None:
    """The exception of a log's last traceback, in a line."""
    _, found, frames = log.rpartition(_TRACEBACK)
    return next((line for line in frames.splitlines() if line[:1].strip()), None) if found else None


def _structured(client: Client, where: str, query: Mapping[str, Any]) -> str:
    lines: list[str] = []
    token = None
    while True:
        reply = client.get(where, **query, token=token)
        lines += map(_line, reply["content"])
        if not reply["content"] or reply.get("continuation_token") in (None, token):
            return "\n".join(lines)
        token = reply["continuation_token"]


def _line(entry: str | Mapping[str, Any]) -> str:
    if isinstance(entry, str):
        return entry
    stamp = f"[{entry['timestamp']}] {str(entry.get('level', '')).upper()} - " if entry.get("timestamp") else ""
    # The exception that ended the task comes first, and Python prints it last.
    return "\n".join([f"{stamp}{entry.get('event', '')}", *map(_traceback, reversed(entry.get("error_detail") or ()))])


def _traceback(raised: Mapping[str, Any]) -> str:
    lines = [_TRACEBACK]
    for frame in raised.get("frames") or ():
        lines.append(f'  File "{frame["filename"]}", line {frame["lineno"]}, in {frame["name"]}')
        lines += [f"    {frame['line']}"] if frame.get("line") else []
    return "\n".join([*lines, f"{raised['exc_type']}: {raised['exc_value']}"])

"""Who changed what, and when: from the dashboard, or with the commands that steer the scheduler and its users."""

from __future__ import annotations

import getpass
import os
import time
from typing import NamedTuple

from flownb.secrets.masking import mask
from flownb.store.database import Store

_LONGEST_DETAIL = 1000


class Entry(NamedTuple):
    id: int
    #: Seconds since the epoch.
    at: float
    user: str
    action: str
    dag_id: str | None
    detail: str


def local_user() -> str:
    """The name for whoever calls from Python or a shell. No account can have it, since it has a space."""
    try:
        return f"{getpass.getuser()} (local)"
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return f"{os.getuid()} (local)"


def record(store: Store, user: str, action: str, dag_id: str | None = None, detail: str = "") -> None:
    row = (time.time(), user, action, dag_id, mask(detail)[:_LONGEST_DETAIL])
    store.sql("INSERT INTO audit (at, user, action, dag_id, detail) VALUES (?, ?, ?, ?, ?)", row)


def entries(store: Store, containing: str = "", skip: int = 0, limit: int = -1) -> list[Entry]:
    """The newest first."""
    query = """
        SELECT id, at, user, action, dag_id, detail FROM audit
        WHERE instr(lower(user || ' ' || action || ' ' || coalesce(dag_id, '') || ' ' || detail), lower(?))
        ORDER BY id DESC LIMIT ? OFFSET ?
    """
    return [Entry(*row) for row in store.sql(query, (containing, limit, skip))]

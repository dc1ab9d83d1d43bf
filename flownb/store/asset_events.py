"""The stored updates of assets. An update is seen by the runs that see the run that made it."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from flownb.model.records import RunSetup
from flownb.store.database import Store


def latest_id(store: Store) -> int:
    return int(store.sql("SELECT coalesce(max(id), 0) FROM asset_events")[0][0])


def add(store: Store, keys: Collection[str], event: Mapping[str, Any], made_by: RunSetup) -> None:
    """File one update under each of the names that its asset goes by."""
    with store.transaction():
        number = latest_id(store) + 1
        for key in keys:
            values = (number, key, json.dumps({**event, "id": number}), made_by.visibility)
            store.sql("INSERT INTO asset_events VALUES (?, ?, ?, ?)", values)


def events(store: Store, key: str, seen_by: RunSetup, after: int = 0, latest: int = -1) -> list[dict[str, Any]]:
    """The updates filed under a key, or only the `latest` few, the oldest first."""
    query = (
        "SELECT event FROM asset_events WHERE key = ? AND id > ? AND visibility IN (?, ?, ?) ORDER BY id DESC LIMIT ?"
    )
    return [json.loads(text) for (text,) in reversed(store.sql(query, (key, after, *seen_by.sees, latest)))]

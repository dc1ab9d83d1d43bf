"""The dashboard's accounts. A name matches in any letter case."""

from __future__ import annotations

import json
import unicodedata
from enum import StrEnum, auto
from typing import NamedTuple

from flownb.store.database import Store


class Role(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = auto()
    OPERATOR = auto()
    ADMIN = auto()


class Account(NamedTuple):
    name: str
    role: Role
    #: Further names by which a DAG's `access_control` can refer to it.
    groups: tuple[str, ...]
    password_hash: str


def accounts(store: Store) -> list[Account]:
    return [_account(*row) for row in store.sql("SELECT name, role, groups, password_hash FROM users ORDER BY name")]


def find(store: Store, name: str) -> Account | None:
    if found := store.sql("SELECT name, role, groups, password_hash FROM users WHERE name = ?", (name,)):
        return _account(*found[0])
    # SQLite ignores the case of ASCII letters only.
    return next((account for account in accounts(store) if comparable(account.name) == comparable(name)), None)


def comparable(name: str) -> str:
    """The same for every spelling that means one user."""
    return unicodedata.normalize("NFC", name.casefold())


def exist(store: Store) -> bool:
    return bool(store.sql("SELECT 1 FROM users LIMIT 1"))


def save(store: Store, account: Account) -> None:
    row = (account.name, account.role.value, json.dumps(account.groups), account.password_hash)
    store.sql("INSERT OR REPLACE INTO users (name, role, groups, password_hash) VALUES (?, ?, ?, ?)", row)


def delete(store: Store, name: str) -> None:
    store.sql("DELETE FROM users WHERE name = ?", (name,))


def _account(name: str, role: str, groups: str, password_hash: str) -> Account:
    return Account(name, Role(role), tuple(json.loads(groups)), password_hash)

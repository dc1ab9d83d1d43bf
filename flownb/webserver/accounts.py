"""Adding, changing and deleting the dashboard's users. `by` is who does so, for the audit page."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from flownb.model.errors import FlownbError, suggest
from flownb.store import audit, users
from flownb.store.database import Store, open_store
from flownb.store.users import Account, Role
from flownb.webserver.access import ROLE_NAMES

if TYPE_CHECKING:
    from pandas import DataFrame

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_LONGEST_PASSWORD = 1024


def list_users() -> DataFrame:
    """A row for each of the dashboard's users, with its role and groups.

    >>> list(flownb.list_users().columns)
    ['name', 'role', 'groups']
    """
    import pandas as pd

    return pd.DataFrame(user_columns(), dtype=str)


def user_columns() -> dict[str, list[str]]:
    found = users.accounts(open_store())
    return {
        "name": [account.name for account in found],
        "role": [account.role.value for account in found],
        "groups": [", ".join(account.groups) for account in found],
    }


def add_user(name: str, role: str, password: str, groups: str | Collection[str] = (), *, by: str | None = None) -> None:
    """Add a user of the dashboard. From the first one on, the dashboard asks for a password and refuses its token.

    role: "viewer", "operator" or "admin".
    groups: further names by which a DAG's `access_control` can refer to the user.
    by: who the audit page says did it. By default, the user of this process.

    >>> flownb.add_user("on_call", "operator", "a long password", groups=["finance"])
    >>> flownb.delete_user("on_call")
    """
    store = open_store()
    account = Account(name, _role(role), _groups(groups), _hashed(password))
    with store.transaction():
        require_free(store, name)
        users.save(store, account)
        audit.record(store, by or audit.local_user(), "add user", detail=_described(account))


def change_user(
    name: str,
    role: str | None = None,
    password: str | None = None,
    groups: str | Collection[str] | None = None,
    *,
    by: str | None = None,
) -> None:
    """Change what is given. It holds from the user's next request, and a new password ends the user's logins.

    >>> flownb.add_user("on_call", "operator", "a long password")
    >>> flownb.change_user("on_call", role="viewer")
    >>> flownb.delete_user("on_call")
    """
    if role is None and password is None and groups is None:
        raise FlownbError(f"Say what to change of {name}: the role, the groups or the password.")
    store, password_hash = open_store(), None if password is None else _hashed(password)
    with store.transaction():
        old = require(store, name)
        new = Account(
            old.name,
            old.role if role is None else _role(role),
            old.groups if groups is None else _groups(groups),
            password_hash or old.password_hash,
        )
        users.save(store, new)
        detail = _described(new) + ("; new password" if password_hash else "")
        audit.record(store, by or audit.local_user(), "change user", detail=detail)


def delete_user(name: str, *, by: str | None = None) -> None:
    """Delete a user, whose logins end at once.

    >>> flownb.add_user("on_call", "viewer", "a long password")
    >>> flownb.delete_user("on_call")
    """
    store = open_store()
    with store.transaction():
        account = require(store, name)
        users.delete(store, account.name)
        audit.record(store, by or audit.local_user(), "delete user", detail=account.name)


def require(store: Store, name: str) -> Account:
    if (account := users.find(store, name)) is None:
        raise FlownbError(f"There is no user {name!r}.{suggest(name, [each.name for each in users.accounts(store)])}")
    return account


def require_free(store: Store, name: str) -> None:
    if not _NAME.fullmatch(users.comparable(name)):
        raise FlownbError(f"{name!r:.120} can't be a user's name. Use up to 100 letters, digits and _ . @ + -.")
    if taken := users.find(store, name):
        raise FlownbError(f"There is a user {taken.name} already. Change that one, or choose another name.")


def _role(name: str) -> Role:
    try:
        return Role(name.strip().lower())
    except ValueError:
        raise FlownbError(f"There is no role {name!r}. The roles are viewer, operator and admin.") from None


def _groups(given: str | Collection[str]) -> tuple[str, ...]:
    names = {name.strip().casefold() for name in (given.split(",") if isinstance(given, str) else given)} - {""}
    for name in names.intersection(name for spellings in ROLE_NAMES.values() for name in spellings):
        raise FlownbError(f"{name} is the name of a role, so it can't be a group.")
    return tuple(sorted(names))


def _hashed(password: str) -> str:
    if not password.strip() or len(password) > _LONGEST_PASSWORD:
        raise FlownbError(f"A user needs a password, of up to {_LONGEST_PASSWORD:,} characters.")
    if not password.isprintable():
        raise FlownbError("The password has a line break or another character that the login page can't take.")
    from jupyter_server.auth.security import passwd

    return str(passwd(password))  # type: ignore[no-untyped-call]


def _described(account: Account) -> str:
    return f"{account.name}: {account.role}" + (f" in {', '.join(account.groups)}" if account.groups else "")

"""Who may do what. Actions are named as in Jupyter Server: read, execute and write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flownb.store.users import Role

#: To see a page, to steer DAGs and their runs, and to manage users, pools, Variables and connections.
READ, EXECUTE, WRITE = "read", "execute", "write"
#: Resources. One DAG is `DAG:` and its id.
DAGS, AUDIT, SETTINGS = "dags", "audit", "settings"
DAG_PREFIX = "DAG:"

#: What `access_control` may call each role. "Op" and "User" are Airflow's names for those who run DAGs.
ROLE_NAMES = {Role.VIEWER: ("viewer",), Role.OPERATOR: ("viewer", "operator", "op", "user"), Role.ADMIN: ("admin",)}

#: A DAG's `access_control`: the permissions of each role or group, by its name in lower case.
Grants = Mapping[str, Sequence[str]]


class Visitor(NamedTuple):
    name: str
    role: Role
    groups: tuple[str, ...] = ()
    #: Whether it has the server's token or the notebook's kernel, and so the store itself.
    is_owner: bool = False

    @property
    def sees_everything(self) -> bool:
        return self.is_owner or self.role is Role.ADMIN


def allows(visitor: Visitor, action: str, resource: str, grants: Grants | None = None) -> bool:
    """`grants` narrow what the role allows on one DAG. They never widen it."""
    if resource == SETTINGS or action == WRITE:
        return visitor.role is Role.ADMIN
    if resource == AUDIT:
        return visitor.sees_everything
    if action != READ and visitor.role is Role.VIEWER:
        return False
    if grants is None or visitor.sees_everything:
        return True
    granted = {name for held in (*ROLE_NAMES[visitor.role], *visitor.groups) for name in grants.get(held, ())}
    return granted >= ({"can_read"} if action == READ else {"can_read", "can_edit"})

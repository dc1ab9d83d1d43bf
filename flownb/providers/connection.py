"""`Connection` and `BaseHook`, as users import them. They need no Airflow."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Self

from flownb.model import runtime, scope
from flownb.model.tasks.operator import LoggingMixin
from flownb.providers import held_connections, redirects
from flownb.secrets import connection_uri, connections, masking
from flownb.secrets.connections import check_redirects

_access_outside_tasks: ContextVar[runtime.Access] = ContextVar("access", default=runtime.Access())  # noqa: B039


def current_access() -> runtime.Access:
    """What code outside any task may use."""
    return _access_outside_tasks.get()


def fields_of(conn_id: str) -> dict[str, Any]:
    """A connection's fields, as the running task, or else the caller, may see them."""
    host = runtime.current_host()
    if host is None:
        found = _outside_tasks(conn_id)
        held_connections.note_top_level(conn_id, found)
        return found
    fields = None
    try:
        fields = host.connection(conn_id)
        held_connections.note_top_level(conn_id, fields)  # The task may be importing a module.
    finally:
        if running := runtime.in_this_thread():
            running.use(f"connection:{conn_id}", fields and connections.target(fields))
    masking.remember_connection(conn_id, fields)  # This may be a worker, which has not seen them yet.
    if running and running in runtime.in_flight:
        redirects.watches.setdefault(running, held_connections.CacheWatch()).note(conn_id, fields)
    return fields


def _outside_tasks(conn_id: str) -> dict[str, Any]:
    try:
        return connections.get_connection(conn_id, current_access())
    except connections.ProtectedConnection as error:
        error.args = (f'{error}\nOutside a task, allow it with `with flownb.using("{conn_id}"):` or with --allow.',)
        raise


@contextmanager
def using(*allow: str, connections: Mapping[str, str] = MappingProxyType({})) -> Iterator[None]:
    """What `allow=` and `connections=` do for a run, for hooks that are used outside any task.

    >>> with using("warehouse"):
    ...     BaseHook.get_connection("warehouse").host
    """
    access = runtime.Access(frozenset(allow), dict(connections))
    check_redirects(access)
    with outside_tasks(access):
        yield


def outside_tasks(access: runtime.Access) -> AbstractContextManager[None]:
    """For the length of a `with`, lookups outside any task have this access."""
    return scope.holding(_access_outside_tasks, access)


class Connection:
    """Where a system is and how to log in to it.

    >>> Connection.get("warehouse").host
    """

    conn_type: str | None
    description: str | None
    host: str | None
    schema: str | None
    login: str | None
    password: str | None
    port: int | None
    extra: str | None

    def __init__(self, conn_id: str = "", uri: str | None = None, **fields: Any) -> None:
        if uri and fields.keys() - {"description"}:
            raise TypeError("A Connection takes either uri= or fields such as host=, not both.")
        self.conn_id = conn_id
        vars(self).update(connection_uri.parse(conn_id, {"uri": uri, **fields}))
        masking.remember_connection(conn_id, vars(self))

    @classmethod
    def get(cls, conn_id: str) -> Self:
        """The connection with this id."""
        return cls(**fields_of(conn_id))

    get_connection_from_secrets = get

    @classmethod
    def from_uri(cls, uri: str, conn_id: str = "") -> Self:
        return cls(conn_id, uri)

    @classmethod
    def from_json(cls, value: str, conn_id: str = "") -> Self:
        return cls(conn_id, **connection_uri.parse(conn_id, value))

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return connection_uri.extra_of(vars(self))

    def get_password(self) -> str | None:
        return self.password

    def get_extra(self) -> str | None:
        return self.extra

    def get_uri(self) -> str:
        return connection_uri.to_uri(vars(self))

    def as_json(self) -> str:
        fields = {name: vars(self)[name] for name in connection_uri.FIELDS} | {"extra": self.extra_dejson or None}
        return json.dumps({name: value for name, value in fields.items() if value is not None})

    def get_hook(self, *, hook_params: Mapping[str, Any] | None = None) -> Any:
        """The provider's hook for this type of connection."""
        from flownb.providers import packages
        from flownb.providers.runtime import patch_airflow

        if not packages.is_installed("airflow.providers.common.compat"):
            raise packages.missing(f"The connection {self.conn_id}", packages.package_for(str(self.conn_type)))
        link_airflow()
        return patch_airflow.real_connection(vars(self)).get_hook(hook_params=hook_params)

    def __repr__(self) -> str:
        return f"<Connection {self.conn_id}>"


class BaseHook(LoggingMixin):
    """The base of your own hooks.

    >>> class ShopHook(BaseHook):
    ...     def get_conn(self):
    ...         return Shop(token=self.get_connection("shop").password)
    """

    def __init__(self, source: object = None, logger_name: str | None = None) -> None:
        """Airflow 1.10's hooks pass `source`, which it never used."""
        super().__init__()

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: Mapping[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no get_conn(self) method.")


def link_airflow() -> None:
    """Import real Airflow, once, and have its hooks get their connections here."""
    from flownb.providers.runtime import patch_airflow

    patch_airflow.link(_for_airflow)


def _for_airflow(conn_id: str) -> Any:
    """A connection's fields, or whatever a test's patch of the lookup returns."""
    found = BaseHook.get_connection(conn_id)
    return vars(found) if isinstance(found, Connection) else found

"""One request to the dashboard: who asks, for which place, and what they may do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from flownb.model.errors import FlownbError, suggest
from flownb.store.database import Store
from flownb.store.overview import DagRow
from flownb.webserver import access
from flownb.webserver.access import DAG_PREFIX, READ, Visitor
from flownb.webserver.dag_index import DagIndex

#: What a page shows, as in its address: `{"dag": "sales", "run": "12"}`. An action's arguments have the same form.
Place = dict[str, str]


class Refusal(FlownbError):
    """The request is for something that is not there, or that the visitor may not have. `status` is HTTP's."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Visit:
    store: Store
    index: DagIndex
    visitor: Visitor
    #: An action changes this to lead somewhere else.
    place: Place
    is_read_only: bool
    #: Whether it comes to a server, and not to a notebook's kernel.
    is_served: bool
    #: The summary, as JSON, of a DAG that this process defines.
    live_summary: Callable[[DagRow, bool], str | None]

    def may(self, action: str, resource: str) -> bool:
        if self.is_read_only and action != READ:
            return False
        grants = self.index.grants(resource.removeprefix(DAG_PREFIX)) if resource.startswith(DAG_PREFIX) else None
        return access.allows(self.visitor, action, resource, grants)

    def require(self, action: str, resource: str) -> None:
        if resource.startswith(DAG_PREFIX):
            self.dag(resource.removeprefix(DAG_PREFIX))
        if self.may(action, resource):
            return
        if self.is_read_only and action != READ:
            raise Refusal(403, "This dashboard is read-only.")
        if access.allows(self.visitor, action, resource):
            raise Refusal(403, "This DAG's access_control does not let you change it.")
        needed = "an operator" if action == access.EXECUTE else "an admin"
        raise Refusal(403, f"Only {needed} may {'see this page' if action == READ else 'do this'}.")

    def dag(self, dag_id: str, source: str | None = None) -> DagRow:
        """By default the scheduler's DAG of that id. One that the visitor may not see is answered as a missing one."""
        rows = self.index.rows(dag_id) if self.may(READ, DAG_PREFIX + dag_id) else []
        for row in rows:
            if source in (None, row.source):
                return row
        hint = "" if rows else suggest(dag_id, {entry.row.dag_id for entry in self.index.visible(self.visitor)})
        hidden = "" if self.visitor.sees_everything else ", or you may not see it"
        raise Refusal(404, f"There is no DAG {dag_id!r:.200}{f' in {source}' if rows else hidden}.{hint}")

    def move(self, /, **changes: object) -> None:
        """Change parts of the place. None or an empty text takes a part out."""
        merged = {**self.place, **changes}
        self.place = {key: str(value) for key, value in merged.items() if value not in (None, "")}


class Action(NamedTuple):
    """What a button or a form does. `run` may return a notice."""

    #: One of `access.READ`, `EXECUTE` and `WRITE`.
    needs: str
    #: What it is needed on. `DAG_PREFIX` means the DAG that the action names, else the one on show.
    resource: str
    run: Callable[[Visit, Mapping[str, str]], str | None]


def number(text: str | None) -> int | None:
    """A whole number from an address, or None for anything else."""
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 18 else None

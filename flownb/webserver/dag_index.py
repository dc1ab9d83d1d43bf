"""Every DAG's row, kept in memory. The store says which DAGs have changed, and only those are read again."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from flownb.store import overview, scheduling
from flownb.store.database import Store
from flownb.store.overview import DagRow, StoredDag
from flownb.webserver.access import DAGS, READ, Grants, Visitor, allows

#: What the list can be narrowed to. The first three are states of the last run.
STATES = ("failed", "success", "running", "active", "paused", "broken")
SORT_KEYS: dict[str, Callable[[DagRow], Any]] = {
    "dag": lambda row: row.dag_id.casefold(),
    "schedule": lambda row: row.schedule and row.schedule.in_words,
    "last": lambda row: row.counts.last_run,
    "next": lambda row: row.next_run,
    "successes": lambda row: row.counts.successes,
    "failures": lambda row: row.counts.failures,
    "duration": lambda row: row.counts.last_seconds,
}
_LISTINGS_KEPT = 64


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """A row of the list. A DAG that changes gets a new one, so what is drawn from it can be cached."""

    row: DagRow
    grants: Grants | None
    #: Whether another file has used the same id.
    shares_id: bool
    states: frozenset[str]
    searched_text: str


class Listing(NamedTuple):
    entries: list[Entry]
    #: How many of the DAGs that match the search are in each of `STATES`, and under "" in all.
    counts: Counter[str]


class DagIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: Why each file that has a problem did not load.
        self.errors: dict[str, str] = {}
        self._dags: dict[str, StoredDag] = {}
        self._entries: dict[str, list[Entry]] = {}
        self._latest_change: int | None = None
        self._listings: dict[tuple[object, ...], Listing] = {}

    def refresh(self) -> None:
        store = self._store
        store.mark_orphans()
        changes, errors = overview.changes(store, self._latest_change or 0), scheduling.import_errors(store)
        changed = overview.all_dag_ids(store) if self._latest_change is None else list(changes)
        if changed:
            found = overview.dags(store, changed)
            for dag_id in changed:
                self._dags[dag_id] = found.get(dag_id) or StoredDag([], None, [])
        self._latest_change = max(changes.values(), default=self._latest_change or 0)
        if errors != self.errors:
            self.errors, changed = errors, list(self._dags)
        for dag_id in changed:
            dag = self._dags[dag_id]
            listed = [row for row in dag.rows if row.is_listed(errors)]
            self._entries[dag_id] = [self._entry(row, dag.access_control, len(listed) > 1) for row in listed]
            self._listings.clear()

    def _entry(self, row: DagRow, grants: Grants | None, shares_id: bool) -> Entry:
        states = {"", row.counts.last_state, "running" if row.counts.unfinished else None}
        if row.schedule and row.schedule.is_loaded:
            states.add("paused" if row.schedule.paused else "active")
        if row.error(self.errors):
            states.add("broken")
        text = "\n".join([row.dag_id, *(row.schedule.tags if row.schedule else ())])
        return Entry(row, grants, shares_id, frozenset(state for state in states if state is not None), _folded(text))

    def rows(self, dag_id: str) -> list[DagRow]:
        return [entry.row for entry in self._entries.get(dag_id, ())]

    def grants(self, dag_id: str) -> Grants | None:
        grants: Grants | None = self._dags[dag_id].access_control if dag_id in self._dags else None
        return grants

    def links(self, dag_id: str) -> list[Any]:
        return self._dags[dag_id].links

    def visible(self, visitor: Visitor) -> list[Entry]:
        entries = (entry for own in self._entries.values() for entry in own)
        return [entry for entry in entries if entry.grants is None or allows(visitor, READ, DAGS, entry.grants)]

    def visible_errors(self, visitor: Visitor) -> dict[str, str]:
        """An error may quote its file, so it is hidden with any DAG of that file."""
        if visitor.sees_everything or not self.errors:
            return self.errors
        restricted = (dag for dag in self._dags.values() if dag.access_control is not None)
        hidden = (dag.rows[0].schedule for dag in restricted if not allows(visitor, READ, DAGS, dag.access_control))
        files = {schedule.file for schedule in hidden if schedule}
        return {file: message for file, message in self.errors.items() if file not in files}

    def listing(self, visitor: Visitor, search: str, state: str, sort: str) -> Listing:
        """`sort` is one of `SORT_KEYS`, after a minus for descending order. Rows without that value come last."""
        key = (visitor._replace(name=""), search, state, sort)
        if key not in self._listings:
            wanted, value_of = _folded(search.strip()), SORT_KEYS[sort.removeprefix("-")]
            found = [entry for entry in self.visible(visitor) if wanted in entry.searched_text]
            counts: Counter[str] = Counter()
            for states, count in Counter(entry.states for entry in found).items():
                counts.update(dict.fromkeys(states, count))
            found = sorted((entry for entry in found if state in entry.states), key=lambda entry: entry.row.dag_id)
            valued = [entry for entry in found if value_of(entry.row) is not None]
            valued.sort(key=lambda entry: value_of(entry.row), reverse=sort.startswith("-"))
            rest = [entry for entry in found if value_of(entry.row) is None] if len(valued) < len(found) else []
            if len(self._listings) >= _LISTINGS_KEPT:
                self._listings.clear()
            self._listings[key] = Listing(valued + rest, counts)
        return self._listings[key]


def _folded(text: str) -> str:
    """Without letter case or accents."""
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))

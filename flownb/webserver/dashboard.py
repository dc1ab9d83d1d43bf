"""Answering one request: check what the visitor may do, do it, and draw the page."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from flownb.model.errors import FlownbError
from flownb.secrets import masking
from flownb.store import scheduling
from flownb.store.database import Store
from flownb.store.overview import DagRow
from flownb.views.html import SPACER, Markup, join, tag
from flownb.views.results.cards import muted
from flownb.webserver import parts
from flownb.webserver.access import AUDIT, DAG_PREFIX, DAGS, READ, SETTINGS, Visitor
from flownb.webserver.admin import audit, connections, pools, users, variables
from flownb.webserver.dag_index import DagIndex
from flownb.webserver.dags import list_page, navigation, steering
from flownb.webserver.dags.dag_page import dag_page
from flownb.webserver.visit import Place, Refusal, Visit

#: The same trigger from the same visitor within this many seconds is a double click.
_DOUBLE_CLICK = 2


class View(NamedTuple):
    label: str
    #: What the visitor must be allowed to read.
    resource: str
    draw: Callable[[Visit], Markup]


VIEWS = {
    "": View("DAGs", DAGS, list_page.dag_list),
    "dependencies": View("Dependencies", DAGS, list_page.dependencies),
    "audit": View("Audit", AUDIT, audit.page),
    "users": View("Users", SETTINGS, users.page),
    "pools": View("Pools", SETTINGS, pools.page),
    "variables": View("Variables", SETTINGS, variables.page),
    "connections": View("Connections", SETTINGS, connections.page),
}
ACTIONS = {
    name: action
    for module in (navigation, steering, users, pools, variables, connections)
    for name, action in module.ACTIONS.items()
}


class Answer(NamedTuple):
    place: Place
    page: str
    #: What the action did, or why it failed.
    notice: str
    has_failed: bool
    #: HTTP's: 403 or 404 if the action or the page was refused.
    status: int


class _Trigger(NamedTuple):
    given: Place
    at: float
    place: Place


class Dashboard:
    """`live_summary` describes a DAG of this process that no scheduler has loaded, with its source code or without."""

    def __init__(
        self,
        store: Store,
        read_only: bool = False,
        is_served: bool = False,
        live_summary: Callable[[DagRow, bool], str | None] = lambda dag, with_source: None,
    ) -> None:
        self.store, self._index = store, DagIndex(store)
        self._read_only, self._is_served, self._live_summary = read_only, is_served, live_summary
        self._last_triggers: dict[str, _Trigger] = {}
        self._index.refresh()  # The first reads every DAG, which no visitor should wait for.

    def allows(self, visitor: Visitor, action: str, resource: str) -> bool:
        if resource.startswith(DAG_PREFIX):
            self._index.refresh()
        return self._visit(visitor, {}).may(action, resource)

    def answer(self, visitor: Visitor, request: Mapping[str, Any]) -> Answer:
        """`request` has the `place` on show, and perhaps an `action`: its name under "do", and its arguments."""
        visit, given = self._visit(visitor, _texts(request.get("place"))), _texts(request.get("action"))
        masking.refresh()
        self._index.refresh()
        notice, has_failed, status = "", False, 200
        if given:
            try:
                notice = self._act(visit, given.pop("do", ""), given)
            except FlownbError as error:
                notice, has_failed, status = str(error), True, error.status if isinstance(error, Refusal) else 200
            self._index.refresh()
        try:
            page = self._page(visit)
        except FlownbError as error:
            page = tag("p", masking.mask(str(error)), class_="fnb-problem")
            status = error.status if isinstance(error, Refusal) and status == 200 else status
        page = join([self._navigation(visit), page])
        return Answer(visit.place, str(page), masking.mask(notice), has_failed, status)

    def _visit(self, visitor: Visitor, place: Place) -> Visit:
        return Visit(self.store, self._index, visitor, place, self._read_only, self._is_served, self._live_summary)

    def _act(self, visit: Visit, name: str, given: Place) -> str:
        if (action := ACTIONS.get(name)) is None:
            raise Refusal(404, f"There is no action {name!r:.50}.")
        given.pop("same", None)  # The browser's own.
        is_on_dag = action.resource == DAG_PREFIX
        dag_id = given.setdefault("dag", visit.place.get("dag", "")) if is_on_dag else ""
        visit.require(action.needs, action.resource + dag_id)
        if name not in steering.TRIGGERS:
            return action.run(visit, given) or ""
        last = self._last_triggers.get(visit.visitor.name)
        if last and last.given == given and time.monotonic() < last.at + _DOUBLE_CLICK:
            visit.place = last.place
            return f"A run of {dag_id} was queued a moment ago, so no second one was."
        if notice := action.run(visit, given):
            self._last_triggers[visit.visitor.name] = _Trigger(given, time.monotonic(), visit.place)
        return notice or ""

    def _page(self, visit: Visit) -> Markup:
        if "dag" in visit.place:
            return dag_page(visit)
        if (view := VIEWS.get(visit.place.get("view", ""))) is None:
            raise Refusal(404, "There is no such page.")
        visit.require(READ, view.resource)
        return view.draw(visit)

    def _navigation(self, visit: Visit) -> Markup:
        shown = None if "dag" in visit.place else visit.place.get("view", "")
        tabs = [
            tag(
                "button",
                view.label,
                data_do="go",
                data_view=name,
                class_="fnb-tab",
                aria_pressed=str(name == shown).lower(),
            )
            for name, view in VIEWS.items()
            if visit.may(READ, view.resource)
        ]
        folder, visitor = scheduling.folder_in_charge(self.store), visit.visitor
        if folder:
            facts = [tag("span", "Scheduling ", folder, class_="fnb-muted fnb-folder", title=folder)]
        else:
            facts = [parts.badge("No scheduler is running", "Start one with `flownb scheduler FOLDER`")]
        facts += [muted("read-only")] if self._read_only else []
        facts += [] if visitor.is_owner else [tag("span", tag("b", visitor.name), " ", muted(visitor.role))]
        facts += [tag("a", "Sign out", href="../logout")] if self._is_served else []
        return tag("nav", *tabs, SPACER, *facts)


def _texts(given: object) -> Place:
    """JSON allows half of a surrogate pair, which can't be stored."""
    pairs = given.items() if isinstance(given, dict) else ()
    return {str(key): str(value).encode(errors="replace").decode() for key, value in pairs}

"""The audit page: who did what, and when."""

from __future__ import annotations

from datetime import UTC, datetime

from flownb.secrets.masking import mask
from flownb.store import audit
from flownb.views.html import Markup, button, join, row, tag
from flownb.views.results.cards import muted
from flownb.webserver import parts
from flownb.webserver.parts import PAGE_SIZE
from flownb.webserver.visit import Visit, number


def page(visit: Visit) -> Markup:
    search, place = visit.place.get("query", ""), min(number(visit.place.get("page")) or 0, 10**9)
    entries = audit.entries(visit.store, search.strip(), place * PAGE_SIZE, PAGE_SIZE + 1)
    table = parts.table("audit", ("When (UTC)", "Who", "Did", "DAG", "Details"), map(_row, entries[:PAGE_SIZE]))
    return join(
        [
            row(parts.search_box("Find a user, action or DAG", "find", search)),
            table if entries else tag("p", muted("Nothing matches." if search else "Nothing has been done yet.")),
            parts.pager(place, len(entries) > PAGE_SIZE, "The newest come first."),
        ]
    )


def _row(entry: audit.Entry) -> Markup:
    when = f"{datetime.fromtimestamp(entry.at, UTC):%Y-%m-%d %H:%M:%S}"
    dag = button(entry.dag_id, "go", look="link", dag=entry.dag_id) if entry.dag_id else ""
    fixed = (tag("td", cell) for cell in (when, entry.user, entry.action))
    return tag("tr", *fixed, *parts.cells(dag, mask(entry.detail)), data_entry=entry.id)

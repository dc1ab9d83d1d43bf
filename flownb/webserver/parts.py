"""Pieces of HTML that several of the dashboard's pages use."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from flownb.model import dates
from flownb.store.overview import DagRow
from flownb.views.format import moment, plural
from flownb.views.html import Markup, button, row, tag
from flownb.views.results.cards import muted

PAGE_SIZE = 50
#: A run that has not been queued this long after it was due is marked as overdue.
_GRACE = timedelta(minutes=1)


def table(name: str, headers: Iterable[object], rows: Iterable[Markup]) -> Markup:
    """A header is a whole `th`, or its text."""
    cells = (header if isinstance(header, Markup) else tag("th", header) for header in headers)
    content = tag("table", tag("thead", tag("tr", *cells)), tag("tbody", *rows))
    return tag("div", content, class_="fnb-table", data_scroll=name)


def cells(*contents: object) -> Iterable[Markup]:
    return (tag("td", content, class_="fnb-wrap") for content in contents)


def choice(label: object, is_chosen: bool, name: str, **changes: object) -> Markup:
    """One of a row of filters. A click makes `changes` to the place."""
    extras = {f"data_{key}": value for key, value in changes.items()}
    pressed = str(is_chosen).lower()
    return tag("button", label, data_do="set", data_same=name, class_="fnb-choice", aria_pressed=pressed, **extras)


def search_box(label: str, action: str, text: str) -> Markup:
    return tag("input", type="search", placeholder=label, aria_label=label, value=text, data_typed=action)


def pager(page: int, has_more: bool, where: str) -> Markup:
    if not (page or has_more):
        return Markup()
    return row(
        button("Previous", "set", disabled=not page, page=page - 1 or "", same="previous"),
        button("Next", "set", disabled=not has_more, page=page + 1, same="next"),
        muted(where),
    )


def badge(text: str, hint: str, look: str = "warning") -> Markup:
    return tag("span", text, class_=f"fnb-badge fnb-{look}", title=hint)


def error_text(text: str, name: str) -> Markup:
    return tag("pre", text, class_="fnb-text fnb-error", data_scroll=name)


def in_utc(at: datetime | None) -> str:
    return moment(at.replace(microsecond=0), UTC) if at else ""


def overdue_before() -> datetime:
    return dates.now() - _GRACE


def overdue_badge() -> Markup:
    return badge("overdue", "It has not been queued: no scheduler is running, or the DAG is at its max_active_runs")


def dag_buttons(dag: DagRow) -> list[Markup]:
    """For a visitor who may steer the DAG."""
    buttons = []
    if dag.schedule and dag.schedule.is_loaded:
        verb = "unpause" if dag.schedule.paused else "pause"
        buttons.append(button(verb.capitalize(), verb, look="change", dag=dag.dag_id, same="pause"))
        hint = "Fill in its params, and queue a manual run" if dag.schedule.has_params else "Queue a manual run for now"
        buttons.append(button("Trigger", "trigger", hint, look="change", dag=dag.dag_id))
    if dag.counts.unfinished:
        hint = f"Fail its {plural(dag.counts.unfinished, 'unfinished run')}"
        buttons.append(button("Cancel", "cancel", hint, look="change", dag=dag.dag_id))
    return buttons

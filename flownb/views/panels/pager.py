"""The way from one page of a DAG's runs to the others."""

from datetime import tzinfo

from flownb.views.format import plural, run_date
from flownb.views.html import SPACER, Markup, button, row, tag
from flownb.views.results.cards import muted
from flownb.views.state.queries import RunPage


def left_out(page: RunPage) -> str:
    """A sentence about the runs that are not on the page, if there are any."""
    sides = [side for side, key in (("older", page.older), ("newer", page.newer)) if key]
    return f"Showing {plural(len(page.runs), 'run')}: there are {' and '.join(sides)} ones." if sides else ""


def pager(page: RunPage, zone: tzinfo) -> Markup:
    if not (page.older or page.newer):
        return Markup()
    span = " to ".join(run_date(run, zone) for run in (*page.runs[:1], *page.runs[-1:]))
    when = tag("input", type="datetime-local", name="when", aria_label="A run's logical date", required=True)
    return row(
        button("Older", "turn", disabled=not page.older, until=page.older, same="older"),
        button("Newer", "turn", disabled=not page.newer, until=page.newer, same="newer"),
        button("Latest", "turn", disabled=not page.newer, same="latest"),
        tag("span", muted(left_out(page)), title=span),
        SPACER,
        tag("form", when, tag("button", "Go to date"), class_="fnb-row", data_action="find_run"),
    )

"""The pages about all DAGs: the list, and the dependencies between them."""

from __future__ import annotations

import functools

from flownb.secrets.masking import mask
from flownb.views.format import duration, plural
from flownb.views.graph.dependencies import Dependencies
from flownb.views.html import SPACER, Markup, button, join, pill, row, tag
from flownb.views.results.cards import muted
from flownb.webserver import parts
from flownb.webserver.access import DAG_PREFIX, EXECUTE
from flownb.webserver.dag_index import SORT_KEYS, STATES, Entry
from flownb.webserver.parts import PAGE_SIZE
from flownb.webserver.visit import Visit, number

_HEADERS = ("DAG", "Schedule", "Last run (UTC)", "Next run (UTC)", "Successes", "Failures", "Duration")
#: A first click on these puts the greatest on top.
_GREATEST_FIRST = ("last", "successes", "failures", "duration")
_ERRORS_SHOWN = 50


def dag_list(visit: Visit) -> Markup:
    place = visit.place
    search, state, sort = place.get("query", ""), place.get("state", ""), place.get("sort", "")
    state, sort = state if state in STATES else "", sort if sort.removeprefix("-") in SORT_KEYS else "dag"
    entries, counts = visit.index.listing(visit.visitor, search, state, sort)
    top = [_import_errors(visit), _filters(search, state, tuple(counts[name] for name in ("", *STATES)))]
    if not entries:
        empty = "No DAG matches." if search or state else "No DAGs yet. Start `flownb scheduler FOLDER`."
        return join([*top, tag("p", muted(empty))])
    page = min(number(place.get("page")) or 0, (len(entries) - 1) // PAGE_SIZE)
    first, late = page * PAGE_SIZE, parts.overdue_before()
    rows = [
        _row(
            entry,
            bool(entry.row.next_run and entry.row.next_run < late),
            visit.may(EXECUTE, DAG_PREFIX + entry.row.dag_id),
        )
        for entry in entries[first : first + PAGE_SIZE]
    ]
    where = f"{first + 1:,} to {first + len(rows):,} of {len(entries):,}"
    return join(
        [*top, parts.table("dags", _headers(sort), rows), parts.pager(page, first + PAGE_SIZE < len(entries), where)]
    )


def dependencies(visit: Visit) -> Markup:
    rows = [entry.row for entry in visit.index.visible(visit.visitor) if entry.row.is_loaded]
    summaries = {
        dag.dag_id: {"schedule": dag.schedule.in_words, "links": visit.index.links(dag.dag_id)}
        for dag in rows
        if dag.schedule
    }
    found = Dependencies(summaries, {dag.dag_id: dag.counts.last_state for dag in rows if dag.counts.last_state})
    if not found.edges:
        return tag("p", muted(repr(found)))
    return tag("div", found.svg(), class_="fnb-picture", data_nodes="dag", data_scroll="dependencies")


def _import_errors(visit: Visit) -> Markup:
    errors = list(visit.index.visible_errors(visit.visitor).values())
    if not errors:
        return Markup()
    text = parts.error_text(mask("\n".join(errors[:_ERRORS_SHOWN])), "errors")
    return tag("details", tag("summary", tag("b", plural(len(errors), "import error"))), text, open=True)


@functools.lru_cache(maxsize=64)
def _filters(search: str, state: str, counts: tuple[int, ...]) -> Markup:
    choices = [
        parts.choice(f"{name.capitalize() or 'All'} {count:,}", name == state, name or "all", state=name, page="")
        for name, count in zip(("", *STATES), counts, strict=True)
    ]
    return row(*choices, SPACER, parts.search_box("Find a DAG or tag", "find", search))


@functools.cache
def _headers(sort: str) -> list[Markup]:
    headers = []
    for key, label in zip(SORT_KEYS, _HEADERS, strict=True):
        order = {key: "ascending", f"-{key}": "descending"}.get(sort)
        is_next_descending = order == "ascending" if order else key in _GREATEST_FIRST
        sorter = button(label, "set", look="sort", sort=f"-{key}" if is_next_descending else key, page="", same=key)
        headers.append(tag("th", sorter, aria_sort=order))
    return [*headers, tag("th", aria_label="Actions")]


@functools.lru_cache(maxsize=1024)
def _row(entry: Entry, is_overdue: bool, may_steer: bool) -> Markup:
    dag, counts = entry.row, entry.row.counts
    target = {"dag": dag.dag_id, "source": dag.source if entry.shares_id else None}

    def runs(text: str, count: int, kind: str) -> Markup:
        return (
            button(text, "go", "Show these runs", False, "link", **target, runs=kind, same=kind) if count else Markup()
        )

    tags = (button(name, "go", "Show the DAGs with this tag", look="tag", query=name) for name in _tags(entry))
    name = button(dag.dag_id, "go", "Graph, runs and logs", False, "link", **target)
    rehearsals = tag("div", runs(plural(counts.rehearsals, "rehearsal"), counts.rehearsals, "rehearsals"))
    last = [pill(counts.last_state), " ", tag("time", parts.in_utc(counts.last_run))] if counts.last_state else []
    due = join([tag("time", parts.in_utc(dag.next_run)), " ", parts.overdue_badge() if is_overdue else ""])
    misses = tag("div", runs(f"{counts.sla_misses:,} missed an SLA", counts.sla_misses, "sla"))
    mean = tag("div", muted(f"mean {duration(counts.mean_seconds)}")) if counts.mean_seconds is not None else ""
    return tag(
        "tr",
        tag("td", name, *tags, tag("div", muted(dag.source)) if entry.shares_id else "", class_="fnb-name"),
        tag("td", _schedule(entry), class_="fnb-words"),
        tag("td", *last, rehearsals if counts.rehearsals else "", class_="fnb-words"),
        tag("td", muted("paused") if "paused" in entry.states else due, class_="fnb-words"),
        tag("td", runs(f"{counts.successes:,}", counts.successes, "success") or "0", class_="fnb-successes"),
        tag(
            "td",
            runs(f"{counts.failures:,}", counts.failures, "failed") or "0",
            misses if counts.sla_misses else "",
            class_="fnb-failures",
        ),
        tag("td", duration(counts.last_seconds), mean),
        tag("td", row(*parts.dag_buttons(dag)) if may_steer else "", class_="fnb-buttons"),
        data_dag=dag.dag_id,
        data_source=target["source"],
    )


def _tags(entry: Entry) -> tuple[str, ...]:
    return entry.row.schedule.tags[:5] if entry.row.schedule else ()


def _schedule(entry: Entry) -> object:
    if "broken" in entry.states:
        return parts.badge("broken", "Its file has an error, so nothing of it runs", "danger")
    dag = entry.row
    return dag.schedule.in_words if dag.schedule and dag.is_loaded else muted("not in the scheduler's folder")

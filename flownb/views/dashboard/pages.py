"""The dashboard's pages and buttons, the same in a notebook and on a server.

The browser sends where it is and what was pressed, and gets the page back as HTML.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from flownb.model.errors import FlownbError
from flownb.model.records import RunRecord, TaskRecord
from flownb.secrets.masking import mask, mask_value
from flownb.store import scheduling
from flownb.store.database import Store
from flownb.views.charts import svg as charts
from flownb.views.dashboard import data
from flownb.views.dashboard.data import Row
from flownb.views.format import duration, instance_name, moment, plural
from flownb.views.graph.dependencies import Dependencies
from flownb.views.graph.layout import lay_out
from flownb.views.graph.scene import Item, Outline, compose
from flownb.views.graph.svg import graph_svg
from flownb.views.html import Markup, button, join, pill, tag
from flownb.views.results import cards
from flownb.views.results.cards import heading, muted
from flownb.views.state import logs, queries
from flownb.views.state.summary import outline_from

SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
STYLE = cards.STYLE + Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
_PAGE = 50
_MOST_INSTANCES = 200


class ReadOnly(FlownbError):
    """A viewer asked for a change."""


class Dashboard:
    """`live` gives the summary of a DAG that is defined in this process, for those that no scheduler has loaded."""

    def __init__(
        self, store: Store, read_only: bool, live: Callable[[str], Mapping[str, Any] | None] = lambda dag_id: None
    ) -> None:
        self._store, self._read_only, self._live = store, read_only, live

    def answer(self, request: Mapping[str, Any]) -> dict[str, str]:
        """`request` has the `place` to show and perhaps an `action` to do first."""
        place, action = (_texts(request.get(part)) for part in ("place", "action"))
        if action and self._read_only:
            raise ReadOnly("This dashboard is read-only.")
        try:
            notice = self._act(action) if action else ""
        except FlownbError as error:
            notice = str(error)
        return {"page": self.page(place), "notice": mask(notice)}

    def _act(self, action: Mapping[str, str]) -> str:
        store, verb, dag_id = self._store, action.get("do"), action.get("dag", "")
        if verb in ("pause", "unpause"):
            scheduling.set_paused(store, dag_id, verb == "pause")
            return f"{dag_id} is {verb}d."
        if verb == "trigger":
            run = scheduling.trigger(store, dag_id)
            return f"Queued {run.run_id} of {dag_id}.{scheduling.why_waiting(store, dag_id)}"
        if verb == "cancel":
            return f"Cancelled {plural(len(scheduling.cancel(store, dag_id, action.get('run'))), 'run')} of {dag_id}."
        raise FlownbError(f"There is no action {verb!r}.")

    def page(self, place: Mapping[str, str]) -> Markup:
        if dag_id := place.get("dag"):
            return join([self._navigation(""), *self._dag(dag_id, place)])
        if place.get("view") == "dependencies":
            found = Dependencies(data.links(self._store), data.latest_states(self._store))
            picture = _picture(found.svg(), "dag") if found.edges else tag("p", muted(repr(found)))
            return join([self._navigation("dependencies"), picture])
        return join([self._navigation("dags"), self._import_errors(), *self._overview(place)])

    def _navigation(self, view: str) -> Markup:
        folder = scheduling.folder_in_charge(self._store)
        tabs = (
            tag("button", label, data_do="go", data_view=name, class_="fnb-tab", aria_pressed=str(name == view).lower())
            for name, label in (("dags", "DAGs"), ("dependencies", "Dependencies"))
        )
        status = f"Scheduling {folder}" if folder else "No scheduler is running"
        return tag("nav", *tabs, muted(status + (" · read-only" if self._read_only else "")))

    # All DAGs

    def _import_errors(self) -> Markup:
        errors = list(scheduling.import_errors(self._store).values())
        title = tag("b", plural(len(errors), "import error"))
        return tag("div", title, _text("\n".join(errors[:_PAGE]), "errors", "fnb-error")) if errors else Markup()

    def _overview(self, place: Mapping[str, str]) -> list[Markup]:
        names = data.names(self._store, query := place.get("query", ""))
        if not names:
            return [tag("p", muted("No DAG matches." if query else "No DAGs yet. Start `flownb scheduler FOLDER`."))]
        first = min(_number(place.get("from")) or 0, (len(names) - 1) // _PAGE * _PAGE)
        shown = [data.row(self._store, dag_id) for dag_id in names[first : first + _PAGE]]
        headers = ("DAG", "Schedule", "Last run (UTC)", "Next run (UTC)", "Successes", "Failures", "Duration", "")
        parts = [_table(headers, (tag("tr", *self._cells(row), data_dag=row.dag_id) for row in shown))]
        if len(names) > _PAGE:
            turns = [("Previous", first - _PAGE), ("Next", first + _PAGE)]
            buttons = [button(text, "turn", "", not 0 <= to < len(names), to=str(to)) for text, to in turns]
            parts.append(tag("nav", *buttons, muted(f"{first + 1} to {first + len(shown)} of {len(names):,}")))
        return parts

    def _cells(self, row: Row) -> Iterable[Markup]:
        misses = tag("div", muted(f"{row.sla_misses} missed an SLA")) if row.sla_misses else ""
        mean = tag("div", muted(f"mean {duration(row.mean_seconds)}")) if row.mean_seconds is not None else ""
        yield tag("td", button(row.dag_id, "go", "Graph, grid and logs", look="link", dag=row.dag_id))
        yield tag("td", row.schedule or muted("not in the scheduler's folder"), class_="fnb-wrap")
        yield tag("td", *([pill(row.last_state), " ", _when(row.last_run)] if row.last_state else []))
        yield tag("td", muted("paused") if row.paused else _when(row.next_run))
        yield tag("td", f"{row.successes:,}", class_="fnb-successes")
        yield tag("td", f"{row.failures:,}", misses, class_="fnb-failures")
        yield tag("td", duration(row.last_seconds), mean)
        yield tag("td", *self._buttons(row))

    def _buttons(self, row: Row) -> Iterable[Markup]:
        if self._read_only or row.paused is None:
            return
        verb = "unpause" if row.paused else "pause"
        yield button(verb.capitalize(), verb, "", dag=row.dag_id)
        yield button("Trigger", "trigger", "Queue a manual run", dag=row.dag_id)
        if row.unfinished:
            yield button("Cancel", "cancel", f"Fail its {plural(row.unfinished, 'unfinished run')}", dag=row.dag_id)

    # One DAG

    def _dag(self, dag_id: str, place: Mapping[str, str]) -> Iterable[Markup]:
        store, row = self._store, data.row(self._store, dag_id)
        stored = scheduling.summary(store, dag_id)
        summary = stored if row.schedule else self._live(dag_id) or stored
        zone = scheduling.zone_from(summary["zone"]) if summary else UTC
        columns = queries.columns(dag_id, {})
        column = next((c for c in columns if c.run.key == _number(place.get("run"))), columns[-1] if columns else None)
        task_ids = dict.fromkeys(task_id for c in columns for task_id in c.statuses)
        outline = outline_from(summary) if summary else Outline({t: Item(t, "task", t) for t in task_ids}, {})
        about = [summary["schedule"], summary["description"], "paused" if row.paused else ""] if summary else []
        yield heading(dag_id, muted(" · ".join(filter(None, about))), *self._buttons(row))
        if summary and outline.tasks:
            scene = compose(outline, around=place.get("task"))
            yield _picture(graph_svg(scene, lay_out(scene), column.statuses if column else {}, "", []), "task")
        yield _picture(charts.grid(list(outline.tasks), columns, zone, column.run.key if column else None), "")
        if column:
            yield from self._run(column.run, list(outline.tasks), zone, place)

    def _run(self, run: RunRecord, order: list[str], zone: tzinfo, place: Mapping[str, str]) -> Iterable[Markup]:
        may_cancel = not self._read_only and run.end is None and scheduling.owns(self._store, run.key)
        cancel = button("Cancel this run", "cancel", "", dag=run.dag_id, run=run.run_id) if may_cancel else ""
        date = f"logical date {moment(run.logical_date, zone)} {zone}" if run.logical_date else ""
        conf = f"conf {json.dumps(mask_value(run.conf), ensure_ascii=False):.300}" if run.conf else ""
        yield heading(run.run_id, pill(run.state), muted(date), muted(conf), cancel)
        yield cards.notes(map(mask, run.notes))
        position = {task_id: index for index, task_id in enumerate(order)}
        states = sorted(self._store.states(run.key), key=lambda row: (row[2] != "failed", position.get(row[0], 0)))
        listed = {row[:2] for row in states[:_MOST_INSTANCES]}
        records = self._store.tasks(run.key, {task_id for task_id, _ in listed} | {place.get("task", "")})
        records.sort(key=lambda record: position.get(record.task_id, len(position)))
        of_task = [record for record in records if record.task_id == place.get("task")]
        chosen = next((r for r in of_task if str(r.map_index) == place.get("index")), of_task[0] if of_task else None)
        if chosen:
            text, is_cut, _ = logs.read_part(chosen)
            yield heading(f"Log of {instance_name(chosen)}", muted("the end of it" if is_cut else ""))
            yield _text(text or "Nothing was logged.", "log", "fnb-log")
        rows = (_instance(run, record) for record in records if (record.task_id, record.map_index) in listed)
        yield _table(("Task", "State", "Tries", "Duration", "Error"), rows)
        if len(states) > _MOST_INSTANCES:
            yield tag("p", muted(f"{_MOST_INSTANCES} of {len(states):,} task instances, failures among them."))


def _instance(run: RunRecord, record: TaskRecord) -> Markup:
    cells = (instance_name(record), pill(record.state), record.try_number, duration(record.duration))
    target = {"data_run": run.key, "data_task": record.task_id, "data_index": record.map_index}
    error = tag("td", mask(record.error or "")[:300], class_="fnb-wrap")
    return tag("tr", *(tag("td", cell) for cell in cells), error, data_do="show_run", **target)


def _table(headers: Iterable[str], rows: Iterable[Markup]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", text) for text in headers)))
    return tag("div", tag("table", head, tag("tbody", *rows)), class_="fnb-table", data_scroll="table")


def _picture(svg: Markup, nodes_are: str) -> Markup:
    return tag("div", svg, class_="fnb-picture", data_nodes=nodes_are or None, data_scroll=f"picture {nodes_are}")


def _text(text: str, name: str, look: str) -> Markup:
    return tag("pre", text, class_=f"fnb-text {look}", data_scroll=name)


def _when(at: datetime | None) -> str:
    return moment(at.replace(microsecond=0)) if at else ""


def _texts(given: object) -> dict[str, str]:
    return {str(key): str(value) for key, value in given.items()} if isinstance(given, dict) else {}


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 18 else None

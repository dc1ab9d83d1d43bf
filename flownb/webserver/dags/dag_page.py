"""The page of one DAG: its graph, its runs over time, and the chosen run with the inspector or the Run form."""

from __future__ import annotations

import json
from collections.abc import Iterable
from urllib.parse import urlencode

from flownb.model.records import RunRecord
from flownb.model.states import DagRunState
from flownb.scheduler import controls
from flownb.secrets.masking import mask, mask_value
from flownb.store import overview, scheduling
from flownb.views.charts import svg as charts
from flownb.views.format import moment, plural, run_state
from flownb.views.graph.svg import graph_svg
from flownb.views.html import SPACER, Markup, button, join, pill, row, tab, tag
from flownb.views.panels import form, legend
from flownb.views.panels.inspector import Inspector, instance_table
from flownb.views.panels.minimap import minimap
from flownb.views.panels.pager import pager
from flownb.views.results import text as words
from flownb.views.results.cards import heading, muted, notes
from flownb.views.state import summary
from flownb.views.state.status import by_node
from flownb.webserver import parts
from flownb.webserver.dags.view import CHARTS, DagView
from flownb.webserver.visit import Visit

_INSTANCES_LISTED = 200
_FILTERS = {"": "All", "failed": "Failed", "success": "Success", "unfinished": "Unfinished"}
_DATE_HELP = "In the DAG's time zone, {zone}. With no date, the run is dated now."


def dag_page(visit: Visit) -> Markup:
    view = DagView(visit)
    side = _run_form(view) if "form" in visit.place and view.may_steer and view.dag.is_loaded else _run(view)
    panes = [_pane(name, *content) for name, content in (("graph", _graph(view)), ("run", side), ("runs", _runs(view)))]
    return join([*_heading(view), tag("div", *panes, class_="fnb-panes", data_dag=view.dag.dag_id)])


def _pane(name: str, *content: object) -> Markup:
    return tag("section", *content, class_=f"fnb-pane fnb-pane-{name}") if content else Markup()


def _heading(view: DagView) -> Iterable[Markup]:
    dag, error = view.dag, view.dag.error(view.visit.index.errors)
    about = [view.shape.summary["schedule"], view.shape.summary["description"]] if view.shape else []
    marks = []
    if error:
        marks.append(parts.badge("broken", "Its file has an error", "danger"))
    elif not dag.is_loaded:
        about.append(f"{dag.source or 'It'} is not in the scheduler's folder")
    elif dag.schedule and dag.schedule.paused:
        marks.append(parts.badge("paused", "The scheduler starts none of its runs"))
    elif dag.next_run:
        about.append(f"next run {moment(dag.next_run, view.zone)} {view.zone}")
        marks += [parts.overdue_badge()] if dag.next_run < parts.overdue_before() else []
    buttons = parts.dag_buttons(dag) if view.may_steer else []
    if view.may_steer and dag.is_loaded:
        buttons.append(button("Run…", "set", "Pick a date and params, and queue a run", look="primary", form="run"))
    title = heading(dag.dag_id, *marks, muted(mask(" · ".join(filter(None, about)))))
    yield tag("header", title, row(*buttons), class_="fnb-title")
    if error and dag.schedule and dag.schedule.file in view.visit.index.visible_errors(view.visit.visitor):
        intro = "Its file has an error, so the scheduler starts none of its runs. This page shows it as it last loaded."
        yield tag("div", intro, parts.error_text(mask(error), "error"))


def _graph(view: DagView) -> list[object]:
    if view.shape is None or not view.shape.outline.tasks:
        return []
    navigator = view.navigator
    scene, drawing = navigator.drawn()
    picture = graph_svg(scene, drawing, view.statuses, "", [], navigator.classes())
    keys = tag("div", legend.legend(navigator, view.statuses), class_="fnb-legend")
    zoom = [
        tag("button", label, data_zoom=factor, aria_label=name, title=name)
        for label, factor, name in (
            ("−", 0.8, "Zoom out"),
            ("+", 1.25, "Zoom in"),
            ("Fit", "fit", "Show the whole graph"),
        )
    ]
    return [
        row(parts.search_box("Find a task", "find_task", navigator.query), legend.tools(navigator), SPACER, *zoom),
        legend.left_out(navigator),
        tag("div", picture, class_="fnb-picture", data_nodes="task", data_scroll="graph"),
        tag("div", keys, minimap(drawing, by_node(scene, view.statuses)), class_="fnb-bar"),
    ]


# Runs over time


def _runs(view: DagView) -> list[object]:
    counts, filters = view.dag.counts, dict(_FILTERS)
    filters |= {"sla": "Missed an SLA"} if counts.sla_misses else {}
    filters |= {"rehearsals": "Rehearsals"} if counts.rehearsals else {}
    choices = [
        parts.choice(label, kind == view.kind, label, runs=kind, until="", run="", index="", log="")
        for kind, label in filters.items()
    ]
    tabs = [tab(name, "chart", name == view.chart) for name in CHARTS]
    return [
        row(*tabs, SPACER, *choices),
        pager(view.page, view.zone) if view.chart != "Gantt" else "",
        tag("div", _chart(view), class_="fnb-chart", data_scroll=view.chart),
    ]


def _chart(view: DagView) -> Markup:
    if not view.page.runs:
        return tag("p", muted("No runs of this kind." if view.kind or "until" in view.visit.place else "No runs yet."))
    if view.chart == "Runs":
        return parts.table("runs", ("Run", "State", "Logical date", "Duration"), _run_rows(view))
    if view.chart == "Gantt":
        return charts.gantt(overview.timings(view.store, view.run.key) if view.run else [], view.run)
    if view.chart == "Durations":
        return charts.durations(view.task_ids, view.columns, view.zone)
    return charts.grid(view.task_ids, view.columns, view.zone, view.run.key if view.run else None)


def _run_rows(view: DagView) -> Iterable[Markup]:
    for run in reversed(view.page.runs):
        name = button(run.run_id, "show_run", look="link", run=run.key)
        date = moment(run.logical_date, view.zone) if run.logical_date else ""
        cells = (tag("td", cell) for cell in (_state(run), date, words.elapsed(run)))
        is_chosen = str(view.run is not None and run.key == view.run.key).lower()
        yield tag("tr", tag("td", name), *cells, data_do="show_run", data_run=run.key, aria_current=is_chosen)


# The chosen run


def _state(run: RunRecord) -> Markup:
    if not run.setup.is_rehearsal:
        return pill(run_state(run))
    return join(
        [parts.badge("rehearsal", "It counts for nothing that is real", "rehearsal"), " ", pill(run_state(run))]
    )


def _run(view: DagView) -> list[object]:
    run, inspector = view.run, view.inspector
    if run is None:
        return _inspector(view, inspector) if inspector else []
    facts = " · ".join(filter(None, [*words.run_facts(run, view.zone), words.elapsed(run)]))
    conf = f"conf {json.dumps(mask_value(run.conf), ensure_ascii=False, default=str):.1000}" if run.conf else ""
    remarks: list[str] = []
    is_scheduled = run.state not in (DagRunState.SUCCESS, DagRunState.FAILED) and scheduling.owns(view.store, run.key)
    if is_scheduled and view.dag.is_loaded and run.state is not DagRunState.RUNNING:
        remarks += filter(None, [scheduling.why_waiting(view.store, run.dag_id).strip()])
    return [
        row(heading(run.run_id, _state(run)), SPACER, row(*_run_buttons(view, run, is_scheduled))),
        tag("div", muted(facts), tag("div", muted(conf)), class_="fnb-run-facts"),
        notes(map(mask, [*run.notes[-words.NOTES_SHOWN :], *remarks])),
        *(_inspector(view, inspector) if inspector else _instances(view, run)),
    ]


def _run_buttons(view: DagView, run: RunRecord, is_scheduled: bool) -> Iterable[Markup]:
    if view.may_steer and is_scheduled:
        yield button("Cancel this run", "cancel", "Stop it, and mark it as failed", look="change", run=run.key)
    elif _may_rerun(view, run) and not controls.why_not_rerun(view.store, run):
        if run.state is not DagRunState.SUCCESS:
            yield button(
                "Resume", "resume", "Run what failed or never ran, and keep the rest", look="change", run=run.key
            )
        yield button("Clear all", "clear", "Run all its tasks again", look="change", run=run.key)


def _may_rerun(view: DagView, run: RunRecord) -> bool:
    return view.may_steer and view.dag.is_loaded and not run.setup.is_rehearsal


def _instances(view: DagView, run: RunRecord) -> list[object]:
    place = {task_id: index for index, task_id in enumerate(view.task_ids)}
    records = overview.urgent_instances(view.store, run.key, _INSTANCES_LISTED)
    records.sort(key=lambda record: (record.state != "failed", place.get(record.task_id, 0), record.map_index))
    total = sum(count for status in view.statuses.values() for _, count in status.counts)
    more = f"{len(records)} of {plural(total, 'task instance')}, failures first." if total > len(records) else ""
    return [instance_table(records), muted(more)] if records else [tag("p", muted("No task has started."))]


def _inspector(view: DagView, inspector: Inspector) -> list[object]:
    if inspector.task_id not in view.task_ids:
        return [row(f"{view.dag.dag_id} has no task {inspector.task_id!r:.200}.", button("✕", "close", "Close"))]
    task, run = view.inspected(inspector), view.run
    body, record = [inspector.body(task)], inspector.record(task)
    if run and record and inspector.page == "Log" and view.visit.is_served and (record.log or record.log_file):
        query = urlencode({"run": run.key, "task": record.task_id, "index": record.map_index})
        body.append(tag("a", "Download the whole log", href=f"log?{query}"))
    buttons = _task_buttons(view, run, inspector) if run and _may_rerun(view, run) else []
    head = tag("div", inspector.head(task, buttons), class_="fnb-inspector-head")
    return [head, tag("div", *body, class_="fnb-card fnb-inspector")]


def _task_buttons(view: DagView, run: RunRecord, inspector: Inspector) -> list[Markup]:
    refusal, index = controls.why_not_rerun(view.store, run), inspector.map_index
    which = "" if index is None else f" [{index}]"
    target = {"run": run.key, "task": inspector.task_id, "index": index}
    return [
        button(label + which, action, refusal or hint, bool(refusal), "change", **target)
        for label, action, hint in (
            ("Clear", "clear", "Run it again, and all that follows it"),
            ("Mark success", "mark_success", "Count it as done without running it, and run what its failure held up"),
            ("Mark failed", "mark_failed", "Count it as failed"),
        )
    ]


def _run_form(view: DagView) -> list[object]:
    assert view.shape
    params, help_text = summary.params_from(view.shape.summary), _DATE_HELP.format(zone=view.zone)
    return [
        row(heading(f"Run {view.dag.dag_id}"), SPACER, button("✕", "set", "Close the form", form="")),
        form.run_form(params, form.Filled(), help_text, data_action="start_run", data_dag=view.dag.dag_id),
    ]

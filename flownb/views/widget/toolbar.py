"""What surrounds the canvas: the widget that holds it, and the HTML of its bars."""

from pathlib import Path

import anywidget
import traitlets

from flownb.model.errors import listed
from flownb.model.records import RunRecord
from flownb.model.timetables.words import pace
from flownb.views.format import plural, run_date, run_state
from flownb.views.graph.navigation import Navigator
from flownb.views.html import Markup, button, join, pill, tag
from flownb.views.panels import assets
from flownb.views.panels.legend import left_out
from flownb.views.results import cards
from flownb.views.results import text as words
from flownb.views.state.tracker import Tracker
from flownb.views.theme import DARK, LIGHT, MARKS
from flownb.views.widget.canvas import stylesheet

_HERE = Path(__file__).parent
#: The facts say so too, but may be cut short.
_REHEARSAL = tag("span", "rehearsal", class_="fnb-mark", style=f"background:{MARKS['mocked']}")


def _slot() -> traitlets.Unicode[str, str | bytes]:
    return traitlets.Unicode().tag(sync=True)


class Toolbar(anywidget.AnyWidget):
    _esm = assets.SCRIPT + "".join((_HERE / name).read_text(encoding="utf-8") for name in ("viewport.js", "toolbar.js"))
    _css = assets.STYLE + (_HERE / "toolbar.css").read_text(encoding="utf-8")

    title, actions, notice, tools, legend, tabs, chart, minimap, head, body = (_slot() for _ in range(10))
    dag_id = _slot()
    #: `Tracker.starts`. A click carries it back, so that one made before the last run started can be told.
    starts = traitlets.Int().tag(sync=True)
    #: The drawing's size, and the box to start at if it does not fit.
    frame = traitlets.Dict().tag(sync=True)
    stylesheets = traitlets.Dict({"light": stylesheet(LIGHT), "dark": stylesheet(DARK)}).tag(sync=True)


def title(tracker: Tracker, is_stopping: bool) -> Markup:
    dag, run = tracker.dag, tracker.whole_run or tracker.run
    schedule, *rest = words.dag_facts(dag)
    # Beside a real run's dates, the schedule's example of a date would only confuse.
    about = " · ".join([pace(dag.timetable) if run and dag.timetable.periodic else schedule, *rest])
    first = cards.heading(dag.dag_id, tag("span", about, class_="fnb-muted", title=schedule))
    if run is None:
        return join([first, tag("div", pill(None), class_="fnb-heading")])
    kind = "Run" if tracker.whole_run else "Test"
    facts = " · ".join(filter(None, [*words.run_facts(run, dag.timezone), words.elapsed(run)]))
    which = tag("span", f"{kind} of {facts}", class_="fnb-muted", title=f"{run.run_id}\n{facts}")
    parts = [pill("stopping" if is_stopping else run_state(run)), _REHEARSAL if run.setup.is_rehearsal else "", which]
    if tracker.whole_run and (tested := tracker.tested()):
        parts.append(cards.muted(f"Tested since: {listed(tested, 3)}"))
    return join([first, tag("div", *parts, class_="fnb-heading")])


def actions(tracker: Tracker, is_run_by_cell: bool) -> Markup:
    dock = tag("button", "Dock", data_emit="dock", title="Keep this graph beside the notebook")
    if is_run_by_cell:
        return join([dock, button("■ Stop", "stop", "Interrupt the cell that runs it", look="stop", interrupts="")])
    if tracker.running():
        return join([dock, button("■ Stop", "stop", "Stop the run. It can be resumed", look="stop")])
    can_resume = tracker.whole_run and tracker.whole_run.state != "success"
    resume = button("Resume", "resume", "Run what failed or never ran, and keep the rest", look="change")
    form = button("Run…", "panel", "Pick a date and params, and start a run", look="primary", name="Run")
    return join([dock, resume if can_resume else "", form])


def notice(tracker: Tracker, navigator: Navigator, problem: str, newest: RunRecord | None) -> Markup:
    """`newest` is the DAG's newest run, which tests of another date must not hide if it failed."""
    lines = [tag("div", problem, button("Dismiss", "dismiss", look="link"), class_="fnb-problem")] if problem else []
    if tracker.is_pinned and (run := tracker.whole_run or tracker.run):
        back = button("Follow the latest run", "show_run", look="link")
        lines.append(tag("div", f"Showing the run of {run_date(run, tracker.dag.timezone)}.", back))
    elif newest and newest.state == "failed" and not tracker.whole_run:
        there = button("Show it", "show_run", look="link", run=newest.key)
        lines.append(tag("div", f"The latest run, of {run_date(newest, tracker.dag.timezone)}, failed.", there))
    noted = [result.noted for result in tracker.results.values() if result.noted and not result.noted.origin]
    if notes := words.notes(tracker.run, noted) if tracker.run else []:
        summary = tag("summary", f"{plural(len(notes), 'note')} on this run")
        lines.append(tag("div", tag("details", summary, *(tag("div", note) for note in notes))))
    lines.append(left_out(navigator))
    if not tracker.outline.tasks:
        lines.append(tag("div", "No tasks yet."))
    return join(lines)


def task_buttons(tracker: Tracker, task_id: str | None, is_run_by_cell: bool) -> list[Markup]:
    """For the inspector's heading."""
    is_busy = is_run_by_cell or bool(tracker.running())
    needs_run = is_busy or tracker.whole_run is None
    return [
        *(
            button(label, action, hint, disabled, "change")
            for label, action, hint, disabled in (
                ("Test this task", "test", "Run only this task, on what its upstream tasks gave", is_busy),
                ("Run up to here", "run_until", "Start a new run of this task and all before it", is_busy),
                ("Run from here", "run_from", "Run this task and all after it again, in the run on show", needs_run),
                ("Clear", "clear", "Forget this task's result and those after it, in the run on show", needs_run),
            )
        ),
        tag("button", "Go to cell", data_emit="task", data_task=task_id, title="Scroll to the cell that defines it"),
    ]

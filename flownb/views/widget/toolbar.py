"""What surrounds the canvas: the widget that holds it, and the HTML of its bars."""

from pathlib import Path

import anywidget
import traitlets

from flownb.model.states import DagRunState
from flownb.model.timetables.words import pace
from flownb.views.format import plural
from flownb.views.graph.navigation import Navigator
from flownb.views.html import Markup, button, join, pill, tag
from flownb.views.panels import assets
from flownb.views.panels.legend import left_out
from flownb.views.results import cards
from flownb.views.results import text as words
from flownb.views.state.tracker import Tracker
from flownb.views.theme import DARK, LIGHT
from flownb.views.widget.canvas import stylesheet

_HERE = Path(__file__).parent


def _slot() -> traitlets.Unicode[str, str | bytes]:
    return traitlets.Unicode().tag(sync=True)


class Toolbar(anywidget.AnyWidget):
    _esm = assets.SCRIPT + (_HERE / "toolbar.js").read_text(encoding="utf-8")
    _css = assets.STYLE + (_HERE / "toolbar.css").read_text(encoding="utf-8")

    title, actions, notice, tools, legend, tabs, head, body = (_slot() for _ in range(8))
    #: The drawing's size, and the box to start at if it does not fit.
    frame = traitlets.Dict().tag(sync=True)
    stylesheets = traitlets.Dict({"light": stylesheet(LIGHT), "dark": stylesheet(DARK)}).tag(sync=True)


def title(tracker: Tracker, is_stopping: bool) -> Markup:
    dag, run = tracker.dag, tracker.run
    schedule, *rest = words.dag_facts(dag)
    # Beside a real run's dates, the schedule's example of a date would only confuse.
    about = " · ".join([pace(dag.timetable) if run and dag.timetable.periodic else schedule, *rest])
    first = cards.heading(dag.dag_id, tag("span", about, class_="fnb-muted", title=schedule))
    if run is None:
        return join([first, tag("div", pill(None), class_="fnb-heading")])
    kind = "Test" if run.run_type == "test" else "Run"
    facts = " · ".join(filter(None, [*words.run_facts(run, dag.timezone), words.elapsed(run)]))
    state = DagRunState.STOPPING if is_stopping else run.state
    second = tag("div", pill(state), cards.muted(f"{kind} of {facts}"), class_="fnb-heading", title=run.run_id)
    return join([first, second])


def actions(tracker: Tracker) -> Markup:
    if tracker.running():
        return button("■ Stop", "stop", "Stop the run. It can be resumed", look="stop")
    return button("Run…", "panel", "Pick a date and params, and start a run", look="primary", name="Run")


def notice(tracker: Tracker, navigator: Navigator, problem: str) -> Markup:
    lines = [tag("div", problem, button("Dismiss", "dismiss", look="link"), class_="fnb-problem")] if problem else []
    if tracker.is_pinned and tracker.run:
        back = button("Follow the latest run", "show_run", look="link")
        lines.append(tag("div", f"Showing the run {tracker.run.run_id}.", back))
    noted = [result.noted for result in tracker.results.values() if result.noted and not result.noted.origin]
    if notes := words.notes(tracker.run, noted) if tracker.run else []:
        summary = tag("summary", f"{plural(len(notes), 'note')} on this run")
        lines.append(tag("div", tag("details", summary, *(tag("div", note) for note in notes))))
    lines.append(left_out(navigator))
    if not tracker.outline.tasks:
        lines.append(tag("div", "No tasks yet."))
    return join(lines)


def task_buttons(tracker: Tracker) -> list[Markup]:
    """For the inspector's heading."""
    is_running = bool(tracker.running())
    needs_run = is_running or tracker.whole_run() is None
    return [
        button("Test this task", "test", "Run only this task, on what its upstream tasks gave", is_running),
        button("Run up to here", "run_until", "Start a new run of this task and all before it", is_running),
        button("Run from here", "run_from", "Run this task and all after it again, in the run on show", needs_run),
        button("Clear", "clear", "Forget this task's result and those after it, in the run on show", needs_run),
    ]

"""What surrounds the canvas: the widget that holds it, and the HTML of its bars."""

from pathlib import Path

import anywidget
import traitlets

from flownb.views.format import plural, state_name
from flownb.views.graph.navigation import Explorer
from flownb.views.html import Markup, button, join, pill, tag
from flownb.views.results import cards
from flownb.views.results import text as words
from flownb.views.state.status import NOT_RUN, combined
from flownb.views.state.tracker import Tracker
from flownb.views.theme import DARK, LIGHT, MARKS, icon_svg
from flownb.views.widget.canvas import stylesheet

_HERE = Path(__file__).parent


def _slot() -> traitlets.Unicode[str, str | bytes]:
    return traitlets.Unicode().tag(sync=True)


class Toolbar(anywidget.AnyWidget):
    _esm = (_HERE / "toolbar.js").read_text(encoding="utf-8")
    _css = (_HERE / "toolbar.css").read_text(encoding="utf-8") + cards.STYLE

    title, actions, notice, tools, legend, tabs, head, body = (_slot() for _ in range(8))
    #: The drawing's size, and the box to start at if it does not fit.
    frame = traitlets.Dict().tag(sync=True)
    stylesheets = traitlets.Dict({"light": stylesheet(LIGHT), "dark": stylesheet(DARK)}).tag(sync=True)


def title(tracker: Tracker) -> Markup:
    dag, run = tracker.dag, tracker.run
    schedule, *rest = words.dag_facts(dag)
    # Beside a real run's dates, the schedule's example of a date would only confuse.
    about = " · ".join([schedule.partition("; the run for ")[0] if run else schedule, *rest])
    first = cards.heading(dag.dag_id, tag("span", about, class_="fnb-muted", title=schedule))
    if run is None:
        return join([first, tag("div", pill(None), class_="fnb-heading")])
    kind = "Test" if run.run_type == "test" else "Run"
    facts = " · ".join(filter(None, [*words.run_facts(run, dag.timezone), words.elapsed(run)]))
    second = tag("div", pill(run.state), cards.muted(f"{kind} of {facts}"), class_="fnb-heading", title=run.run_id)
    return join([first, second])


def actions(tracker: Tracker) -> Markup:
    if tracker.running():
        return button("■ Stop", "stop", "Stop the run. It can be resumed", look="stop")
    return button("Run…", "panel", "Pick a date and params, and start a run", look="primary", name="Run")


def notice(tracker: Tracker, explorer: Explorer, problem: str) -> Markup:
    lines = (
        [tag("div", problem, button("Dismiss", "dismiss", "", look="link"), class_="fnb-problem")] if problem else []
    )
    if tracker.is_pinned and tracker.run:
        back = button("Follow the latest run", "show_run", "", look="link")
        lines.append(tag("div", f"Showing the run {tracker.run.run_id}.", back))
    noted = [result.noted for result in tracker.results.values() if result.noted and not result.noted.origin]
    if notes := words.notes(tracker.run, noted) if tracker.run else []:
        summary = tag("summary", f"{plural(len(notes), 'note')} on this run")
        lines.append(tag("div", tag("details", summary, *(tag("div", note) for note in notes))))
    scene = explorer.drawn()[0]
    if scene.notice:
        way_out = " Search for a task, or click one marked +, to see its surroundings." if scene.cut else ""
        show_all = button("Show all", "focus", "", look="link") if explorer.focus else ""
        lines.append(tag("div", scene.notice, way_out, show_all))
    if not tracker.outline.tasks:
        lines.append(tag("div", "No tasks yet."))
    return join(lines)


def tools(explorer: Explorer) -> Markup:
    parts = []
    if explorer.query:
        matches = explorer.matches
        place = f"{matches.index(explorer.selected) + 1} of " if explorer.selected in matches else ""
        found = f"{place}{len(matches):,} found" if matches else "No task matches"
        parts.append(button(found, "next_match", "Go to the next match (Enter)", disabled=not matches))
    if explorer.outline.groups:
        parts.append(button("Unfold all" if explorer.folded else "Fold all", "toggle_all", "A click folds one group"))
    return join(parts)


def legend(tracker: Tracker) -> Markup:
    """The states and marks that are in the picture, with how many instances have each."""
    statuses = [tracker.statuses.get(task_id, NOT_RUN) for task_id in tracker.outline.tasks]
    if not (statuses and tracker.statuses):
        return cards.muted("Click a task to inspect it. Drag to pan, Ctrl+scroll to zoom.")
    keys = [
        tag(
            "button",
            Markup(icon_svg(state)),
            f"{count:,} {state_name(state)}",
            class_="fnb-key",
            title="Go to the next task in this state",
            data_do="next_in_state",
            data_state=state,
        )
        for state, count in combined(statuses).counts
    ]
    used = {status.mark for status in statuses}
    marks = [tag("span", cards.mark(m), cards.muted(_MEANINGS[m]), class_="fnb-key") for m in MARKS if m in used]
    return join([*keys, *marks])


_MEANINGS = {"stale": "out of date", "reused": "an earlier result", "mocked": "a stand-in result"}

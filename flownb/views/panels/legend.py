"""The small controls beside a graph: its legend, its search results and what it leaves out."""

from collections.abc import Mapping

from flownb.views.format import state_name
from flownb.views.graph.navigation import Navigator
from flownb.views.html import Markup, button, join, tag
from flownb.views.results import cards
from flownb.views.state.status import NOT_RUN, Status, combined
from flownb.views.theme import MARKS, icon_svg

_MEANINGS = {
    "stale": "out of date",
    "reused": "an earlier result",
    "mocked": "a stand-in result",
    "tested": "not what the run has",
}


def legend(navigator: Navigator, by_task: Mapping[str, Status]) -> Markup:
    """The states and marks that are in the picture, with how many instances have each."""
    statuses = [by_task.get(task_id, NOT_RUN) for task_id in navigator.outline.tasks]
    if not (statuses and by_task):
        return cards.muted("Click a task to inspect it. Drag to pan, Ctrl+scroll to zoom.")
    keys = [
        button(
            join([Markup(icon_svg(state)), f"{count:,} {state_name(state)}"]),
            "next_in_state",
            "Go to the next task in this state",
            look="key",
            state=state,
        )
        for state, count in combined(statuses).counts
    ]
    used = {status.mark for status in statuses}
    marks = [tag("span", cards.mark(m), cards.muted(_MEANINGS[m]), class_="fnb-key") for m in MARKS if m in used]
    return join([*keys, *marks])


def tools(navigator: Navigator) -> Markup:
    parts = []
    if navigator.query:
        matches = navigator.matches
        place = f"{matches.index(navigator.selected) + 1} of " if navigator.selected in matches else ""
        found = f"{place}{len(matches):,} found" if matches else "No task matches"
        parts.append(button(found, "next_match", "Go to the next match (Enter)", disabled=not matches))
    if navigator.outline.groups:
        parts.append(button("Unfold all" if navigator.folded else "Fold all", "toggle_all", "A click folds one group"))
    return join(parts)


def left_out(navigator: Navigator) -> Markup:
    """A line about the tasks that are not in the picture, if there are any."""
    scene = navigator.drawn()[0]
    way_out = " Search for a task, or click one marked +, to see its surroundings." if scene.cut else ""
    show_all = button("Show all", "focus", look="link") if navigator.focus else ""
    return tag("div", scene.notice, way_out, show_all) if scene.notice else Markup()

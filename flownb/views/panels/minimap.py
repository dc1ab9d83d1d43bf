"""The whole drawing in small. The browser marks the part that is in sight, and goes where it is pressed."""

from collections import defaultdict
from collections.abc import Mapping

from flownb.views.graph.layout import Drawing
from flownb.views.html import Markup, tag
from flownb.views.state.status import Status
from flownb.views.theme import LOOKS, colour

_WIDTH, _HEIGHT = 140, 70
#: A long chain is stretched to this, so that it can still be seen and pressed.
_THINNEST = 22


def minimap(drawing: Drawing, by_node: Mapping[str, Status]) -> Markup:
    if not by_node:
        return Markup()
    boxes: dict[str, list[str]] = defaultdict(list)
    for key, status in by_node.items():
        node = drawing.nodes[key]
        boxes[status.state].append(f"M{node.x:.0f} {node.y:.0f}h{node.width:.0f}v{node.height:.0f}h-{node.width:.0f}z")
    # The most urgent state is drawn last, so that nothing covers it.
    states = [state for state in reversed(LOOKS) if state in boxes]
    scale = min(_WIDTH / drawing.width, _HEIGHT / drawing.height)
    picture = tag(
        "svg",
        *(tag("path", d="".join(boxes[state]), fill=colour(state), stroke=colour(state)) for state in states),
        width=max(_THINNEST, round(drawing.width * scale)),
        height=max(_THINNEST, round(drawing.height * scale)),
        viewBox=f"0 0 {drawing.width:.0f} {drawing.height:.0f}",
        preserveAspectRatio="none",
    )
    return tag("div", picture, class_="fnb-minimap", role="img", aria_label="Minimap", title="Press or drag to move")

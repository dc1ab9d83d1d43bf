"""A drawing on an ipycytoscape widget, where every node and edge is a widget too: only differences are sent."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from math import hypot
from typing import Any, NamedTuple
from urllib.parse import quote

import ipycytoscape

from flownb.views.format import printable
from flownb.views.graph.layout import CARD_HEIGHT, DETAIL_SIZE, TEXT_LEFT, TITLE_SIZE, Drawing, Placed
from flownb.views.graph.node_art import BLEED, decoration
from flownb.views.graph.sugiyama import Point
from flownb.views.html import Markup, tag
from flownb.views.state.status import NOT_RUN, Status
from flownb.views.text_width import FONT
from flownb.views.theme import LIGHT, LOOKS, Palette, card_colours


class _Element(NamedTuple):
    data: dict[str, Any]
    classes: str
    position: dict[str, float] | None = None


class _Cytoscape(ipycytoscape.CytoscapeWidget):  # type: ignore[misc]
    def __init__(self, **options: object) -> None:
        # It opens one graph and replaces it with another straight away, which would leave the first open for good.
        self.observe(lambda change: isinstance(change.old, ipycytoscape.Graph) and change.old.close(), "graph")
        super().__init__(**options)


class Canvas:
    def __init__(self) -> None:
        self.widget = _Cytoscape(
            cytoscape_layout={"name": "preset", "fit": False},
            cytoscape_style=stylesheet(LIGHT),
            user_zooming_enabled=False,
            auto_ungrabify=True,
            min_zoom=0.02,
            max_zoom=3,
        )
        self._nodes: dict[str, tuple[Any, _Element]] = {}
        self._edges: dict[tuple[str, str], tuple[Any, _Element]] = {}
        self._generation = 0

    def draw(
        self, drawing: Drawing, statuses: Mapping[str, Status], cut: Mapping[str, int], classes: Mapping[str, str]
    ) -> None:
        """Make the widget show this drawing. `classes` holds more style classes, by node."""
        nodes = {
            key: _node(node, statuses.get(key, NOT_RUN), cut.get(key, 0), classes.get(key, ""))
            for key, node in drawing.nodes.items()
        }
        lit = {key for key, names in classes.items() if "selected" in names}
        edges = {
            (a, b): _edge(drawing.nodes[a], drawing.nodes[b], tuple(curve), a in lit or b in lit)
            for (a, b), curve in drawing.curves.items()
        }
        # The front end rebuilds a list from its first difference on, adding before it removes. So whatever follows a
        # dropped element is made anew, under an id that has not been used.
        dropped = _drop_from_first(self._nodes, lambda key: key not in nodes)
        dropped += _drop_from_first(self._edges, lambda key: key not in edges or not self._nodes.keys() >= set(key))
        self._generation += bool(dropped)
        suffix = f" {self._generation}" if self._generation else ""
        before = len(self._nodes), len(self._edges)
        for key, element in nodes.items():
            if key in self._nodes:
                _update(self._nodes, key, element)
            else:
                data = {"id": key + suffix, **element.data}
                node = ipycytoscape.Node(data=data, classes=element.classes, position=element.position, pannable=True)
                self._nodes[key] = node, element
        for pair, element in edges.items():
            if pair in self._edges:
                _update(self._edges, pair, element)
            else:
                source, target = (self._nodes[end][0].data["id"] for end in pair)
                data = {"id": f"{source} → {target}{suffix}", "source": source, "target": target, **element.data}
                self._edges[pair] = ipycytoscape.Edge(data=data, classes=element.classes), element
        # Told of it first, the front end has no removal to report to a widget that is closed by then.
        for widget in reversed(dropped):
            widget.removed = True
        if dropped or before != (len(self._nodes), len(self._edges)):
            with self.widget.graph.hold_sync():
                self.widget.graph.nodes = [widget for widget, _ in self._nodes.values()]
                self.widget.graph.edges = [widget for widget, _ in self._edges.values()]
        for widget in dropped:
            widget.close()

    def repaint(self, node: Placed, status: Status, hidden_neighbours: int, classes: str) -> None:
        _update(self._nodes, node.item.id, _node(node, status, hidden_neighbours, classes))

    def close(self) -> None:
        elements = [widget for widget, _ in (*self._nodes.values(), *self._edges.values())]
        for widget in (self.widget, self.widget.layout, self.widget.graph, *elements):
            widget.close()


def _drop_from_first(shown: dict[Any, tuple[Any, _Element]], is_gone: Callable[[Any], bool]) -> list[Any]:
    keys = list(shown)
    first = next((index for index, key in enumerate(keys) if is_gone(key)), len(keys))
    return [shown.pop(key)[0] for key in keys[first:]]


def _update(shown: dict[Any, tuple[Any, _Element]], key: object, element: _Element) -> None:
    widget, old = shown[key]
    if element == old:
        return
    shown[key] = widget, element
    with widget.hold_sync():
        widget.data = {**widget.data, **element.data}
        widget.classes = element.classes
        if element.position != old.position:
            widget.position = element.position


def _node(node: Placed, status: Status, hidden_neighbours: int, classes: str) -> _Element:
    kind = node.item.kind
    data: dict[str, Any] = {"key": node.item.id, "label": printable(node.text), "w": node.width, "h": node.height}
    names = [kind, classes]
    if kind in ("task", "folded", "group"):
        data["decoration"] = _image(decoration(node, status, hidden_neighbours), node.width)
        data["decoration_w"] = node.width + 2 * BLEED
        data["indent"] = (28 if kind == "group" else TEXT_LEFT) - node.width
        data["rise"] = 15.5 - node.height / 2
        data["state"] = None if kind == "group" else status.state
    if kind in ("task", "folded"):
        names += [status.state, status.mark]
    x, y = node.centre
    return _Element(data, " ".join(filter(None, names)), {"x": x, "y": y})


@lru_cache(maxsize=2048)
def _image(shapes: Markup, width: float) -> str:
    width, height = width + 2 * BLEED, CARD_HEIGHT + 2 * BLEED
    box = f"-{BLEED} -{BLEED} {width} {height}"
    # The canvas rasterises it once, at this size, so it is larger than it is shown.
    svg = tag(
        "svg",
        shapes,
        xmlns="http://www.w3.org/2000/svg",
        width=3 * width,
        height=3 * height,
        viewBox=box,
        font_family=FONT,
    )
    return "data:image/svg+xml," + quote(str(svg).replace('"', "'"), safe="/=:<>-.")


@lru_cache(maxsize=2048)
def _edge(source: Placed, target: Placed, curve: tuple[Point, ...], is_lit: bool) -> _Element:
    """Cytoscape measures control points along and across the line between the two centres."""
    (x0, y0), (x1, y1) = source.centre, target.centre
    dx, dy = x1 - x0, y1 - y0
    length = hypot(dx, dy)
    controls = [(x - x0, y - y0) for x, y in curve[1:-1]]
    data = {
        "along": [round((x * dx + y * dy) / length**2, 4) for x, y in controls],
        "across": [round((y * dx - x * dy) / length, 1) for x, y in controls],
    }
    names = {"bent": controls, "directed": target.item.kind not in ("label", "junction"), "lit": is_lit}
    return _Element(data, " ".join(name for name, applies in names.items() if applies))


def stylesheet(palette: Palette) -> list[dict[str, Any]]:
    rules: dict[str, dict[str, Any]] = {
        "core": {"active-bg-opacity": 0},
        "node": {
            "shape": "round-rectangle",
            "width": "data(w)",
            "height": "data(h)",
            "label": "data(label)",
            "color": palette.ink,
            "font-family": FONT,
            "font-size": DETAIL_SIZE,
            "text-valign": "center",
            "background-color": palette.card,
            "border-color": palette.border,
            "border-width": 1,
            "overlay-opacity": 0,
            "z-index-compare": "manual",
            "z-index": 3,
        },
        "node[decoration]": {
            "font-size": TITLE_SIZE,
            "font-weight": "bold",
            "text-halign": "right",
            "text-margin-x": "data(indent)",
            "text-margin-y": "data(rise)",
            "background-image": "data(decoration)",
            "background-width": "data(decoration_w)",
            "background-height": CARD_HEIGHT + 2 * BLEED,
            "background-position-x": -BLEED,
            "background-position-y": -BLEED,
            "background-clip": "none",
            "background-image-containment": "over",
            "bounds-expansion": BLEED,
            "border-width": 1.4,
        },
        "node.group": {
            "background-color": palette.group,
            "border-width": 1,
            "z-index": 0,
        },
        "node.junction": {"shape": "ellipse", "background-color": palette.line, "border-width": 0},
        **{
            f"node.{state}": dict(zip(("background-color", "border-color"), card_colours(state, palette), strict=True))
            for state in LOOKS
        },
        "node.stale": {"border-style": "dashed"},
        "node.match": {"underlay-color": "#ffc53d", "underlay-opacity": 0.55, "underlay-padding": 5},
        "node.selected": {"underlay-color": palette.accent, "underlay-opacity": 0.4, "underlay-padding": 5},
        "edge": {
            "width": 1.4,
            "curve-style": "straight",
            "line-color": palette.line,
            "target-arrow-color": palette.line,
            "source-endpoint": "50% 0",
            "target-endpoint": "-50% 0",
            "arrow-scale": 0.9,
            "events": "no",
            "z-index-compare": "manual",
            "z-index": 1,
        },
        "edge.directed": {"target-arrow-shape": "triangle"},
        "edge.bent": {
            "curve-style": "unbundled-bezier",
            "edge-distances": "node-position",
            "control-point-weights": "data(along)",
            "control-point-distances": "data(across)",
        },
        "edge.lit": {"line-color": palette.accent, "target-arrow-color": palette.accent, "width": 1.8, "z-index": 2},
    }
    return [{"selector": selector, "style": style} for selector, style in rules.items()]

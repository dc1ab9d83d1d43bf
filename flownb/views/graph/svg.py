"""The graph as a static picture that needs no script, font or network, and follows the reader's theme."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from flownb.views.format import state_name
from flownb.views.graph.layout import DETAIL_SIZE, TEXT_LEFT, TITLE_SIZE, Drawing, Placed
from flownb.views.graph.node_art import decoration
from flownb.views.graph.scene import Scene
from flownb.views.graph.sugiyama import Point
from flownb.views.html import Markup, join, tag
from flownb.views.state.status import NOT_RUN, Status, by_node, combined
from flownb.views.text_width import FONT, text_width
from flownb.views.theme import DARK, LIGHT, MUTED, card_colours, colour, icon

MARGIN = 20
LINE = 20

# Attributes hold the light theme, since some viewers drop style sheets.
_DARK_RULES = (
    f".fnb-ground{{fill:{DARK.canvas};stroke:{DARK.border}}}.fnb-ink{{fill:{DARK.ink}}}"
    f".fnb-frame{{fill:{DARK.group};stroke:{DARK.border}}}.fnb-wire{{stroke:{DARK.line}}}.fnb-tip{{fill:{DARK.line}}}"
)


def document(width: float, height: float, body: Iterable[Markup], title: str, dark_rules: str = "") -> Markup:
    """A whole SVG file around some shapes."""
    width, height = round(width), round(height)
    ground = {"class_": "fnb-ground", "fill": LIGHT.canvas, "stroke": LIGHT.border}
    return tag(
        "svg",
        tag("title", title),
        tag("style", Markup(f"@media(prefers-color-scheme:dark){{{_DARK_RULES}{dark_rules}}}")),
        tag("rect", x=0.5, y=0.5, width=width - 1, height=height - 1, rx=8, **ground),
        *body,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=FONT,
        role="img",
        style="max-width:100%;height:auto",
    )


def ink(text: str, x: float, y: float, size: float, **attributes: object) -> Markup:
    return tag("text", text, x=x, y=y, font_size=size, fill=LIGHT.ink, class_="fnb-ink", **attributes)


def graph_svg(
    scene: Scene,
    drawing: Drawing,
    by_task: Mapping[str, Status],
    title: str,
    lines: list[str],
    classes: Mapping[str, str] | None = None,
) -> Markup:
    """The picture under a title and some `lines` about it. With no title it is the bare graph.

    `classes` are for a page's style sheet, by node.
    """
    statuses = by_node(scene, by_task)
    lines = [line for line in (*lines, scene.notice) if line]
    head = [ink(title, MARGIN, MARGIN + 10, 15, font_weight="bold")] if title else []
    for line in lines:
        head.append(tag("text", line, x=MARGIN, y=MARGIN + 10 + LINE * len(head), font_size=12, fill=MUTED))
    top = MARGIN + (LINE * len(head) + 10 if head else 0)
    legend, legend_width = _legend(combined(by_task.values()), top + drawing.height + MARGIN) if title else ([], 0)
    nodes = drawing.nodes
    shapes = [
        *(_group(node) for node in nodes.values() if node.item.kind == "group"),
        *(_edge(curve, nodes[target]) for (_, target), curve in drawing.curves.items()),
        *(_helper(node) for node in nodes.values() if node.item.kind in ("label", "junction")),
        *(
            _card(nodes[key], status, scene.cut.get(key, 0), (classes or {}).get(key))
            for key, status in statuses.items()
        ),
    ]
    width = max(drawing.width, legend_width, text_width(title, 15, True), *(text_width(line, 12) for line in lines))
    dark_cards = "".join(
        ".fnb-{}{{fill:{};stroke:{}}}".format(state, *card_colours(state, DARK))
        for state in sorted({NOT_RUN.state, *(status.state for status in statuses.values())})
    )
    body = [*head, tag("g", *shapes, transform=f"translate({MARGIN} {top})"), *legend]
    height = top + drawing.height + MARGIN + (30 if legend else 0)
    return document(width + 2 * MARGIN, height, body, title or "Graph", dark_cards)


def _legend(total: Status, y: float) -> tuple[list[Markup], float]:
    if total.state == "none" and len(total.counts) == 1:
        return [], 0
    parts, x = [], float(MARGIN)
    for state, count in total.counts:
        text = f"{count:,} {state_name(state)}"
        parts += [Markup(icon(state, x, y, 13)), tag("text", text, x=x + 18, y=y + 11, font_size=12, fill=MUTED)]
        x += text_width(text, 12) + 34
    return parts, x - MARGIN


def _at(node: Placed, *shapes: Markup, **attributes: object) -> Markup:
    """On the dashboard, a click on a task or a group sends its id."""
    target = {} if node.item.kind in ("label", "junction") else {"data_do": "tap", "data_key": node.item.id}
    return tag("g", *shapes, transform=f"translate({node.x:.1f} {node.y:.1f})", **target, **attributes)


def _group(node: Placed) -> Markup:
    frame = tag(
        "rect", width=node.width, height=node.height, rx=8, class_="fnb-frame", fill=LIGHT.group, stroke=LIGHT.border
    )
    return _at(node, frame, decoration(node, NOT_RUN, 0), ink(node.text, 28, 19, TITLE_SIZE, font_weight="bold"))


def _frame(node: Placed, state: str, **attributes: object) -> Markup:
    fill, stroke = card_colours(state, LIGHT)
    return tag(
        "rect", width=node.width, height=node.height, class_=f"fnb-{state}", fill=fill, stroke=stroke, **attributes
    )


def _card(node: Placed, status: Status, hidden_neighbours: int, style_class: str | None) -> Markup:
    return _at(
        node,
        tag("title", f"{node.item.id}: {state_name(status.state)}"),
        _frame(node, status.state, rx=8, stroke_width=1.4, stroke_dasharray="5 3" if status.mark == "stale" else None),
        decoration(node, status, hidden_neighbours),
        ink(node.text, TEXT_LEFT, 19.5, TITLE_SIZE, font_weight="bold"),
        class_=style_class and f"fnb-{style_class}",
        style=f"--fnb-state:{colour(status.state)}",
    )


def _helper(node: Placed) -> Markup:
    if node.item.kind == "junction":
        return _at(node, tag("circle", cx=4, cy=4, r=4, class_="fnb-tip", fill=LIGHT.line))
    return _at(node, _frame(node, "none", rx=5), ink(node.text, node.width / 2, 13, DETAIL_SIZE, text_anchor="middle"))


def _edge(curve: list[Point], target: Placed) -> Markup:
    (start_x, start_y), *controls, (x, y) = curve
    stops = [((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in pairwise(controls)] + [(x, y)]
    bends = "".join(f"Q{a:.1f} {b:.1f} {c:.1f} {d:.1f}" for (a, b), (c, d) in zip(controls, stops, strict=False))
    path = f"M{start_x:.1f} {start_y:.1f}" + (bends or f"L{x:.1f} {y:.1f}")
    line = tag("path", d=path, fill="none", stroke=LIGHT.line, stroke_width=1.4, class_="fnb-wire")
    if target.item.kind in ("label", "junction"):
        return line
    return join([line, tag("path", d=f"M{x:.1f} {y:.1f}l-8-4v8z", fill=LIGHT.line, class_="fnb-tip")])

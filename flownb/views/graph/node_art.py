"""What is drawn on a node besides its frame and title. The widget and the static picture use the same drawing."""

from functools import lru_cache

from flownb.views.graph.layout import CARD_HEIGHT, DETAIL_SIZE, TEXT_LEFT, Placed
from flownb.views.html import Markup, join, tag
from flownb.views.state.status import Status
from flownb.views.text_width import shorten, text_width
from flownb.views.theme import MARKS, MUTED, colour, icon

BLEED = 9
"""How far badges and the stack behind a node reach past its frame."""


def decoration(node: Placed, status: Status, hidden_neighbours: int) -> Markup:
    """SVG shapes, measured from the node's top left corner."""
    item = node.item
    if item.kind == "group":
        return tag("path", d="M14 13l4 4 4-4", **_stroke(MUTED, 1.6))
    is_many = item.mapped or item.kind == "folded"
    return _card(node.width, item.detail, is_many, item.kind == "folded", status, hidden_neighbours)


@lru_cache(maxsize=2048)
def _card(width: float, detail: str, is_many: bool, is_folded: bool, status: Status, hidden: int) -> Markup:
    parts = [Markup(icon(status.state, 10, CARD_HEIGHT / 2 - 8.5, 17))]
    if is_folded:
        parts.append(tag("path", d=f"M{width - 14} 11l4 4-4 4", **_stroke(MUTED, 1.6)))
    room = width - TEXT_LEFT - 6
    if is_many and any(state != "none" for state, _ in status.counts):
        parts.append(_counts(status, room))
    else:
        parts.append(_small(shorten(detail, DETAIL_SIZE, room), TEXT_LEFT))
    if is_many:
        stack = f"M7 {CARD_HEIGHT + 1}q1 3 6 3H{width - 4}q8 0 8-8V13q0-5-3-6"
        parts.append(tag("path", d=stack, opacity=0.6, **_stroke(colour(status.state), 1.2)))
    if status.mark:
        parts.append(_badge(status.mark, MARKS[status.mark], width - 8, -7))
    if hidden:
        parts.append(_badge(f"+{hidden:,}", MUTED, width - 8, CARD_HEIGHT - 6))
    return join(parts)


def _counts(status: Status, room: float) -> Markup:
    parts: list[Markup] = []
    x = float(TEXT_LEFT)
    for state, count in status.counts:
        text = f"{count:,}"
        end = x + 14 + text_width(text, DETAIL_SIZE)
        if end > TEXT_LEFT + room - 8:
            return join([*parts, _small("…", x - 4)])
        parts += [Markup(icon(state, x, 25.5, 11)), _small(text, x + 14)]
        x = end + 7
    return join(parts)


def _small(text: str, x: float) -> Markup:
    return tag("text", text, x=x, y=35, font_size=DETAIL_SIZE, fill=MUTED)


def _badge(text: str, fill: str, right: float, top: float) -> Markup:
    width = text_width(text, 9, bold=True) + 10
    label = {"font_size": 9, "font_weight": "bold", "text_anchor": "middle", "fill": "#fff"}
    return join(
        [
            tag("rect", x=right - width, y=top, width=width, height=13, rx=6.5, fill=fill),
            tag("text", text, x=right - width / 2, y=top + 9.5, **label),
        ]
    )


def _stroke(ink: str, width: float) -> dict[str, object]:
    return {"fill": "none", "stroke": ink, "stroke_width": width, "stroke_linecap": "round", "stroke_linejoin": "round"}

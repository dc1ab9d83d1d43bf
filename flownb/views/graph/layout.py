"""Where everything in a scene goes. Each open group is arranged alone, then takes part in its parent as one box."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from flownb.views.graph.scene import Item, Scene
from flownb.views.graph.sugiyama import Box, Link, Point, arrange
from flownb.views.text_width import shorten, text_width

TITLE_SIZE = 13
DETAIL_SIZE = 11
CARD_HEIGHT = 44
TEXT_LEFT = 34
TEXT_ROOM = 230
GROUP_HEADER = 30
GROUP_PADDING = 14

Pair = tuple[str, str]


class Placed(NamedTuple):
    """An item and its rectangle, by the top left corner. `text` is its label, shortened if need be."""

    item: Item
    text: str
    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2


@dataclass
class Drawing:
    width: float
    height: float
    nodes: dict[str, Placed]
    """A group comes before what it holds."""
    curves: dict[Pair, list[Point]]
    """From the source's right side to the target's left: the ends, and between them the controls of a B-spline."""


def lay_out(scene: Scene) -> Drawing:
    levels: dict[str | None, _Level] = defaultdict(_Level)
    paths: dict[str | None, list[str | None]] = {None: [None]}
    for item in scene.items.values():
        paths[item.id] = [*paths[item.parent], item.id]
        levels[item.parent].boxes[item.id] = _box(item)
    legs = {edge: _legs(edge, paths, levels) for edge in scene.edges}
    groups = [item for item in scene.items.values() if item.kind == "group"]
    for group in reversed(groups):
        levels[group.id].arrange(levels)
        levels[group.id].enclose(levels[group.parent].boxes[group.id])
    levels[None].arrange(levels)

    nodes = {}
    for item in scene.items.values():
        level = levels[item.parent]
        box = level.boxes[item.id]
        x, y = level.x + box.x, level.y + box.y - box.height / 2
        nodes[item.id] = Placed(item, _text(item), x, y, box.width, box.height)
        if item.kind == "group":
            levels[item.id].x += x
            levels[item.id].y += y
    curves = {
        edge: _curve(nodes[edge[0]], nodes[edge[1]], [point for level, leg in way for point in level.route(leg)])
        for edge, way in legs.items()
    }
    return Drawing(levels[None].width, levels[None].height, nodes, curves)


class _Leg(NamedTuple):
    """The part of an edge inside one group: between two of its members or ports, on behalf of the edge's ends."""

    start: str
    source: str
    end: str
    target: str


class _Level:
    """The inside of one open group, or the top of the DAG."""

    def __init__(self) -> None:
        self.boxes: dict[str, Box] = {}
        self.legs: dict[_Leg, Link | None] = {}
        self.routes: dict[Link, list[Point]] = {}
        self.x = self.y = self.width = self.height = self.middle = 0.0

    def arrange(self, levels: dict[str | None, "_Level"]) -> None:
        def height_of(member: str, port: str) -> float:
            inner = levels.get(member)
            return inner.y + inner.boxes[port].y - inner.middle if inner else 0

        for leg in self.legs:
            start_dy, end_dy = height_of(leg.start, f"out {leg.source}"), height_of(leg.end, f"in {leg.target}")
            self.legs[leg] = Link(self.boxes[leg.start], start_dy, self.boxes[leg.end], end_dy)
        links = list(dict.fromkeys(filter(None, self.legs.values())))
        self.width, self.height, self.routes = arrange(list(self.boxes.values()), links)

    def enclose(self, frame: Box) -> None:
        """Size the group's frame. Ports lie on its border; a side without them needs padding."""
        ports = {box.port for box in self.boxes.values()}
        left, right = (0 if side in ports else GROUP_PADDING for side in ("in", "out"))
        needed = left + self.width + right
        frame.width, frame.height = max(frame.width, needed), GROUP_HEADER + self.height + GROUP_PADDING
        self.x, self.y, self.middle = left + (frame.width - needed) / 2, GROUP_HEADER, frame.height / 2

    def route(self, leg: _Leg) -> list[Point]:
        link = self.legs[leg]
        assert link is not None
        return [(self.x + x, self.y + y) for x, y in self.routes[link]]


def _legs(
    edge: Pair, paths: dict[str | None, list[str | None]], levels: dict[str | None, _Level]
) -> list[tuple[_Level, _Leg]]:
    """An edge's way out of its source's groups, across the group that holds both ends, and into its target's."""
    source, target = edge
    up, down = paths[source], paths[target]
    fork = next(depth for depth, (a, b) in enumerate(zip(up, down, strict=False)) if a != b)
    way = []
    for depth in range(len(up) - 1, fork, -1):
        levels[up[depth - 1]].boxes.setdefault(f"out {source}", Box(port="out"))
        way.append((levels[up[depth - 1]], _Leg(str(up[depth]), source, f"out {source}", "")))
    way.append((levels[up[fork - 1]], _Leg(str(up[fork]), source, str(down[fork]), target)))
    for depth in range(fork + 1, len(down)):
        levels[down[depth - 1]].boxes.setdefault(f"in {target}", Box(port="in"))
        way.append((levels[down[depth - 1]], _Leg(f"in {target}", "", str(down[depth]), target)))
    for level, leg in way:
        level.legs[leg] = None
    return way


def _text(item: Item) -> str:
    if item.kind == "label":
        return shorten(item.label, DETAIL_SIZE, TEXT_ROOM)
    return shorten(item.label, TITLE_SIZE, TEXT_ROOM, bold=True) + " [ ]" * item.mapped


def _box(item: Item) -> Box:
    if item.kind == "junction":
        return Box(8, 8)
    if item.kind == "label":
        return Box(round(text_width(_text(item), DETAIL_SIZE)) + 14, 18)
    # Room for counts by state is kept from the start, so that nothing moves while a run is going.
    counts = 96 if item.mapped or item.kind == "folded" else 48
    detail = min(text_width(item.detail, DETAIL_SIZE), TEXT_ROOM)
    title = text_width(_text(item), TITLE_SIZE, bold=True) + (10 if item.kind == "folded" else 0)
    width = TEXT_LEFT + round(max(title, detail, counts)) + 12
    return Box(width, CARD_HEIGHT, stretches=item.kind != "group")


def _curve(source: Placed, target: Placed, controls: list[Point]) -> list[Point]:
    start, end = (source.x + source.width, source.centre[1]), (target.x, target.centre[1])
    # A control at or behind an end would turn the curve, and the arrowhead, the wrong way.
    if controls and controls[0][0] < start[0] + 4:
        controls = controls[1:]
    if controls and controls[-1][0] > end[0] - 10:
        controls = controls[:-1]
    return [start, *controls, end]

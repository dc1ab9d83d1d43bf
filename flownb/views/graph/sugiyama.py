"""Boxes of any size in columns, left to right, with lanes between them for long edges.

The steps are Sugiyama's: give each box a column, put a lane marker in every column that an edge crosses, order each
column by where its neighbours are, then slide boxes towards their neighbours without letting them overlap.
The same input always gives the same picture.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil, inf, sqrt
from statistics import fmean
from typing import Literal, NamedTuple

COLUMN_GAP = 38
ROW_GAP = 16
LANE_GAP = 10
SWEEPS = 4
SLIM = 30
"""Boxes lower than this are labels, junctions and markers."""

Point = tuple[float, float]


@dataclass(eq=False, slots=True)
class Box:
    """`x` is the left side and `y` the middle. A port is where edges enter or leave the whole arrangement."""

    width: float = 0
    height: float = 0
    stretches: bool = False
    port: Literal["in", "out"] | None = None
    x: float = 0
    y: float = 0
    column: int = 0
    before: list[tuple["Box", float]] = field(default_factory=list, repr=False)
    after: list[tuple["Box", float]] = field(default_factory=list, repr=False)
    """Neighbours in the next column, each with how far below it this box would be if their edge were level."""
    beside: "Box | None" = None
    """For the marker of an edge that runs backwards, the box to stay near."""


class Link(NamedTuple):
    """An edge, and how far below the middle of each box it is attached."""

    source: Box
    source_dy: float
    target: Box
    target_dy: float


class Arrangement(NamedTuple):
    width: float
    height: float
    routes: dict[Link, list[Point]]
    """The control points of each link's curve, without its two ends."""


def arrange(boxes: list[Box], links: list[Link]) -> Arrangement:
    """Set every box's `x` and `y`, with the top left corner of the whole at 0, 0."""
    linked = {box for link in links for box in (link.source, link.target)}
    joined = [box for box in boxes if box in linked]
    _assign_columns(joined, links)
    lanes = _add_lanes(links)
    columns = _order(joined + [marker for markers in lanes.values() for marker in markers])
    _place_down(columns)
    _straighten(columns, lanes)
    height = _move_to_top(columns)
    spans = _place_across(columns)
    width, height = _tile([box for box in boxes if box not in linked], spans[-1][1] if spans else 0, height)
    for box in joined:
        if box.port == "out":
            box.x = width
    return Arrangement(width, height, {link: _route(link, lanes[link], spans) for link in links})


def _assign_columns(boxes: list[Box], links: list[Link]) -> None:
    following: dict[Box, list[Box]] = {box: [] for box in boxes}
    for link in links:
        following[link.source].append(link.target)
    order = _depth_first(boxes, following)[1][::-1]
    place = {box: index for index, box in enumerate(order)}
    # A path that leaves a group and returns to it makes a cycle of boxes. The edge that closes it has no say.
    following = {box: [other for other in others if place[other] > place[box]] for box, others in following.items()}
    incoming = Counter(other for others in following.values() for other in others)
    has_entries = any(box.port == "in" for box in boxes)
    for box in boxes:
        box.column = int(has_entries and box.port != "in")
    for box in order:
        for other in following[box]:
            other.column = max(other.column, box.column + 1)
    last = max((box.column for box in boxes if box.port != "out"), default=0) + 1
    for box in reversed(order):
        if box.port == "out":
            box.column = last
        elif not box.port and len(following[box]) > incoming[box]:
            box.column = min(other.column for other in following[box]) - 1


def _depth_first(boxes: list[Box], following: dict[Box, list[Box]]) -> tuple[list[Box], list[Box]]:
    """The boxes in the order in which a walk reaches them, and in which it leaves them."""
    reached: dict[Box, None] = {}
    left = []
    stack = [(box, False) for box in reversed(boxes)]
    while stack:
        box, leaving = stack.pop()
        if leaving:
            left.append(box)
        elif box not in reached:
            reached[box] = None
            stack.append((box, True))
            stack.extend((other, False) for other in reversed(following[box]))
    return list(reached), left


def _add_lanes(links: list[Link]) -> dict[Link, list[Box]]:
    """Markers for the columns that each link crosses. The edges of a fan share a lane for as long as they can."""
    leaving, arriving = Counter(link[:2] for link in links), Counter(link[2:] for link in links)
    markers: dict[tuple[object, ...], Box] = {}
    joined: set[tuple[Box, float, Box, float]] = set()
    lanes = {}
    for link in links:
        first, last = link.source.column, link.target.column
        if first < last:
            fan = ("in", link[2:]) if arriving[link[2:]] > leaving[link[:2]] else ("out", link[:2])
            for column in range(first + 1, last):
                if (fan, column) not in markers:
                    markers[fan, column] = Box(column=column)
            lanes[link] = [markers[fan, column] for column in range(first + 1, last)]
            stops = [link[:2], *((marker, 0.0) for marker in lanes[link]), link[2:]]
        else:
            lanes[link] = [Box(column=column, beside=link.source) for column in range(last, first + 1)]
            stops = [(marker, 0.0) for marker in lanes[link]]
        for (left, left_dy), (right, right_dy) in pairwise(stops):
            if (left, left_dy, right, right_dy) not in joined:
                joined.add((left, left_dy, right, right_dy))
                left.after.append((right, right_dy - left_dy))
                right.before.append((left, left_dy - right_dy))
    return lanes


def _order(boxes: list[Box]) -> list[list[Box]]:
    """Columns, each top to bottom: of the orders that the sweeps go through, the one with the fewest crossings."""
    columns: list[list[Box]] = [[] for _ in range(max((box.column + 1 for box in boxes), default=0))]
    for box in _depth_first(boxes, {box: [other for other, _ in box.after] for box in boxes})[0]:
        columns[box.column].append(box)
    for column in columns:
        _stack(column)
    best, fewest = [list(column) for column in columns], _crossings(columns)
    for sweep in range(2 * SWEEPS):
        if not fewest:
            break
        forwards = sweep % 2 == 0
        for column in columns if forwards else reversed(columns):
            wishes = {box: _wish(box, forwards) for box in column}
            if sweep % 4 >= 2:
                column.reverse()  # Tries ties the other way round.
            column.sort(key=wishes.__getitem__)
            _stack(column)
        if (crossings := _crossings(columns)) < fewest:
            best, fewest = [list(column) for column in columns], crossings
    return best


def _stack(column: list[Box]) -> None:
    offsets = _offsets(column)
    for box, offset in zip(column, offsets, strict=True):
        box.y = offset - offsets[-1] / 2


def _offsets(column: list[Box]) -> list[float]:
    """Where each box's middle is, from the first one's, when they are as close as allowed."""
    offsets = [0.0] if column else []
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + _apart(upper, lower))
    return offsets


def _apart(upper: Box, lower: Box) -> float:
    return (upper.height + lower.height) / 2 + (ROW_GAP if upper.height or lower.height else LANE_GAP)


def _crossings(columns: list[list[Box]]) -> int:
    count = 0
    for column in columns:
        ends: list[float] = []
        for _, end in sorted((box.y, other.y + dy) for box in column for other, dy in box.after):
            place = bisect_right(ends, end)
            count += len(ends) - place
            ends.insert(place, end)
    return count


def _wish(box: Box, forwards: bool) -> float:
    """The height at which a box's edges on one side would be most nearly level."""
    if box.beside and not (box.before if forwards else box.after):
        return box.beside.y + box.beside.height
    neighbours = (box.before or box.after) if forwards else (box.after or box.before)
    return sum(other.y + dy for other, dy in neighbours) / len(neighbours) if neighbours else box.y


def _place_across(columns: list[list[Box]]) -> list[Point]:
    """Set `x`, and return where each column starts and ends."""
    spans: list[Point] = []
    was_slim = False
    for column in columns:
        width = max((box.width for box in column), default=0)
        common = max((box.width for box in column if box.stretches), default=0)
        is_slim = all(box.height < SLIM for box in column)
        climb = max((abs(other.y + dy - box.y) for box in column for other, dy in box.before), default=0)
        gap = COLUMN_GAP * (0.5 if is_slim or was_slim else 1) + min(round(climb / 6), 2 * COLUMN_GAP)
        left = spans[-1][1] + gap if spans else 0
        for box in column:
            box.width = common if box.stretches else box.width
            box.x = left + (width - box.width) / 2
        spans.append((left, left + width))
        was_slim = is_slim
    return spans


def _place_down(columns: list[list[Box]]) -> None:
    for column in columns:
        _stack(column)
    # Left to themselves, columns would drift up or down the page. They get a little more room than the tallest needs.
    room = 1.15 * max((_offsets(c)[-1] + (c[0].height + c[-1].height) / 2 for c in columns if c), default=0) + 40
    for sweep in range(2 * SWEEPS + 1):
        forwards = sweep % 2 == 0
        for column in columns if forwards else reversed(columns):
            _slide(column, [_wish(box, forwards) for box in column], room)
    for column in reversed(columns):
        # Labels, ports and boxes that nothing leads to line up with what follows them.
        stay = [box.before and (box.height >= SLIM or len(box.after) != 1 or not box.width) for box in column]
        _slide(column, [box.y if stays else _wish(box, False) for box, stays in zip(column, stay, strict=True)], room)


def _straighten(columns: list[list[Box]], lanes: dict[Link, list[Box]]) -> None:
    """Keep each lane at one height for as many columns as have room for it there."""
    rows = {box: row for column in columns for row, box in enumerate(column)}

    def room(marker: Box) -> Point:
        column, row = columns[marker.column], rows[marker]
        top = column[row - 1].y + _apart(column[row - 1], marker) if row else -inf
        return top, column[row + 1].y - _apart(marker, column[row + 1]) if row + 1 < len(column) else inf

    # Twice, since the lane on the outside has to make way first.
    for link, lane in 2 * sorted(lanes.items(), key=lambda pair: len(pair[1])):
        level, low, high = link.source.y + link.source_dy, -inf, inf
        stretch: list[Box] = []
        for marker in lane:
            top, bottom = room(marker)
            if top > high or bottom < low:
                stretch, low, high = [], -inf, inf
            stretch.append(marker)
            low, high = max(low, top), min(high, bottom)
            if (y := min(max(level, low), high)) != stretch[0].y:
                for earlier in stretch:
                    earlier.y = y
            marker.y = y


def _move_to_top(columns: list[list[Box]]) -> float:
    """Put the highest box at 0, and return the height of the whole."""
    boxes = [box for column in columns for box in column]
    top = min((box.y - box.height / 2 for box in boxes), default=0)
    for box in boxes:
        box.y = round(box.y - top)
    return max((box.y + box.height / 2 for box in boxes), default=0)


def _slide(column: list[Box], wishes: list[float], room: float) -> None:
    """Put each box as near to its wish as the order allows: boxes that would collide move as one block."""
    if not column:
        return
    offsets = _offsets(column)
    highest, lowest = (column[0].height - room) / 2, (room - column[-1].height) / 2 - offsets[-1]
    blocks: list[tuple[float, float, int]] = []
    for box, wish, offset in zip(column, wishes, offsets, strict=True):
        # A lane gives way to a box, so that chains of tasks stay straight.
        at, weight, size = wish - offset, 1 if box.height else 0.001, 1
        while blocks and blocks[-1][0] > at:
            other_at, other_weight, other_size = blocks.pop()
            at = (at * weight + other_at * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        blocks.append((at, weight, size))
    starts = [at for at, _, size in blocks for _ in range(size)]
    for box, start, offset in zip(column, starts, offsets, strict=True):
        box.y = min(max(start, highest), lowest) + offset


def _tile(boxes: list[Box], width: float, height: float) -> Point:
    """Put boxes without edges in rows under the rest, and return the size of the whole."""
    if not boxes:
        return width, height
    common = max((box.width for box in boxes if box.stretches), default=0)
    for box in boxes:
        box.width = common if box.stretches else box.width
    step = fmean(box.width for box in boxes) + ROW_GAP
    room = max(width, step * ceil(sqrt(len(boxes) / 3)))
    x, top = 0.0, height + ROW_GAP if width else 0.0
    for box in boxes:
        if x and x + box.width > room:
            x, top = 0, height + ROW_GAP
        box.x, box.y = x, top + box.height / 2
        x += box.width + ROW_GAP
        width, height = max(width, box.x + box.width), max(height, top + box.height)
    return width, height


def _route(link: Link, lane: list[Box], spans: list[Point]) -> list[Point]:
    """A link runs level through columns and bends only in the gaps between them."""
    first, last = link.source.column, link.target.column
    start, end = link.source.y + link.source_dy, link.target.y + link.target_dy
    if first >= last:
        right, left = spans[first][1] + COLUMN_GAP / 2, spans[last][0] - COLUMN_GAP / 2
        back = [(x, marker.y) for marker in reversed(lane) for x in reversed(spans[marker.column])]
        return [(right, start), (right, lane[-1].y), *back, (left, lane[0].y), (left, end)]
    points = []
    heights = [start, *(marker.y for marker in lane), end]
    for column, (here, there) in enumerate(pairwise(heights), first):
        if abs(here - there) > 0.5:
            left, right = spans[column][1], spans[column + 1][0]
            gap = right - left
            points += [(left - gap * 0.3, here), (left + gap * 0.3, here)]
            points += [(right - gap * 0.45, there), (right + gap * 0.3, there)]
    return points

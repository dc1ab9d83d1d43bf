"""Which parts of a DAG are in the picture: folding, focus, and the cut that keeps a huge DAG drawable.

Everything here is plain data, so the widget, the SVG and the text tree all start from the same facts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from flownb.views.format import plural

MAX_NODES = 300
MAX_EDGES = 1000
WINDOW = 150

Kind = Literal["task", "folded", "group", "label", "junction"]
Direction = Literal["upstream", "downstream"]
Edges = dict[tuple[str, str], str]


class Item(NamedTuple):
    """A task or a group, or in a scene also an edge's label or a junction of many edges."""

    id: str
    kind: Kind
    label: str = ""
    detail: str = ""
    parent: str | None = None
    mapped: bool = False
    role: Literal["setup", "teardown", ""] = ""


@dataclass
class Outline:
    """A DAG's shape. Tasks are in an order in which they can run; an edge's value is its label."""

    tasks: dict[str, Item]
    edges: Edges
    groups: dict[str, Item] = field(default_factory=dict)

    @cached_property
    def downstream(self) -> dict[str, list[str]]:
        return _adjacency(self.edges)

    @cached_property
    def upstream(self) -> dict[str, list[str]]:
        return _adjacency((target, source) for source, target in self.edges)

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """Each group's tasks, at any depth."""
        return _adjacency((group, task.id) for task in self.tasks.values() for group in self.ancestors(task))

    def ancestors(self, item: Item) -> list[str]:
        """The groups around an item, outermost first."""
        groups: list[str] = []
        while item.parent is not None:
            groups.append(item.parent)
            item = self.groups[item.parent]
        return groups[::-1]

    def related(self, task_id: str, direction: Direction) -> list[str]:
        """A task and everything before it or after it, nearest first."""
        return list(_spread([task_id], self.upstream if direction == "upstream" else self.downstream))

    def only(self, task_ids: Iterable[str]) -> "Outline":
        kept = set(task_ids)
        tasks = {key: task for key, task in self.tasks.items() if key in kept}
        return Outline(tasks, _among(self.edges, kept), self.groups)

    def folded_at_first(self) -> set[str]:
        return set(self.groups) if len(self.tasks) > MAX_NODES else set()


@dataclass
class Scene:
    items: dict[str, Item]
    edges: Edges
    shown_as: dict[str, str]
    """For each task in the picture, the node that stands for it: itself, or its folded group."""
    cut: dict[str, int]
    """For each node on the rim of a cut picture, how many of its neighbours are left out."""
    notice: str


def compose(
    outline: Outline,
    folded: set[str] | None = None,
    focus: tuple[str, Direction] | None = None,
    around: str | None = None,
    whole: bool = False,
) -> Scene:
    """What to draw. When that is too much, it is the part nearest to the task `around`, or else the start."""
    folded = outline.folded_at_first() if folded is None else folded
    wanted = set(outline.related(*focus)) if focus else outline.tasks
    shown_as = {
        task.id: next((group for group in outline.ancestors(task) if group in folded), task.id)
        for task in outline.tasks.values()
        if task.id in wanted
    }
    edges = _edges_between(outline.edges, shown_as)
    nodes = list(dict.fromkeys(shown_as.values()))
    centre = shown_as.get(around or "") or (shown_as[focus[0]] if focus else None)
    kept = set(nodes) if whole else _drawable(nodes, edges, centre)
    cut = Counter(a if a in kept else b for a, b in edges if (a in kept) != (b in kept))
    shown_as = {task: node for task, node in shown_as.items() if node in kept}
    items = _items(outline, [node for node in nodes if node in kept])
    edges = _with_helpers(outline, items, _among(edges, kept))
    return Scene(items, edges, shown_as, cut, _notice(outline, items, shown_as, focus, centre, len(kept) < len(nodes)))


def _adjacency(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found


def _spread(starts: Iterable[str], neighbours: Mapping[str, list[str]]) -> Iterator[str]:
    """Breadth first from each start in turn."""
    seen: set[str] = set()
    for start in starts:
        queue = [start]
        for node in queue:
            if node not in seen:
                seen.add(node)
                queue.extend(neighbours.get(node, ()))
                yield node


def _edges_between(edges: Edges, shown_as: dict[str, str]) -> Edges:
    between: Edges = {}
    for (source, target), label in edges.items():
        if source in shown_as and target in shown_as and shown_as[source] != shown_as[target]:
            pair = shown_as[source], shown_as[target]
            between[pair] = between.get(pair) or label
    return between


def _among(edges: Edges, nodes: set[str]) -> Edges:
    return {pair: label for pair, label in edges.items() if pair[0] in nodes and pair[1] in nodes}


def _drawable(nodes: list[str], edges: Edges, centre: str | None) -> set[str]:
    if len(nodes) <= MAX_NODES and _lines(edges) <= MAX_EDGES:
        return set(nodes)
    if centre is not None:
        nodes = list(islice(_spread([centre, *nodes], _adjacency([*edges, *((b, a) for a, b in edges)])), WINDOW))
    nodes = nodes[:WINDOW]
    while _lines(edges := _among(edges, set(nodes))) > MAX_EDGES:
        nodes = nodes[: len(nodes) * 3 // 4]
    return set(nodes)


def _lines(edges: Edges) -> int:
    """How many lines these edges come to, once junctions have replaced the all-to-all ones."""
    return len(edges) - sum(len(a) * len(b) - len(a) - len(b) for a, b in _all_to_all(edges))


def _all_to_all(edges: Edges) -> list[tuple[list[str], list[str]]]:
    """Sets of sources that all lead to the same targets, where a junction would be easier to read."""
    sharing: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for target, sources in _adjacency((b, a) for (a, b), label in edges.items() if not label).items():
        sharing[tuple(sorted(sources))].append(target)
    return [(list(a), b) for a, b in sharing.items() if min(len(a), len(b)) > 1 and len(a) * len(b) >= 8]


def _items(outline: Outline, nodes: list[str]) -> dict[str, Item]:
    items: dict[str, Item] = {}
    for node in nodes:
        item = outline.tasks.get(node)
        if item is None:
            item = outline.groups[node]._replace(kind="folded", detail=plural(len(outline.members[node]), "task"))
        items |= {group: outline.groups[group] for group in outline.ancestors(item)}
        items[node] = item
    return items


def _with_helpers(outline: Outline, items: dict[str, Item], edges: Edges) -> Edges:
    """Send edges through junctions and through their labels, which join `items` so that they get room of their own."""

    def route(kind: Kind, label: str, sources: list[str], targets: list[str]) -> None:
        paths = zip(*(outline.ancestors(items[end]) for end in sources + targets), strict=False)
        shared = [level[0] for level in paths if len(set(level)) == 1]
        helper = f"{kind} {sources[0]} {targets[0]}"  # No task id holds a space.
        items[helper] = Item(helper, kind, label, parent=shared[-1] if shared else None)
        for source in sources:
            edges[source, helper] = ""
            for target in targets:
                del edges[source, target]
        edges.update({(helper, target): "" for target in targets})

    for sources, targets in _all_to_all(edges):
        route("junction", "", sources, targets)
    for (source, target), label in list(edges.items()):
        if label:
            route("label", label, [source], [target])
    return edges


def _notice(
    outline: Outline,
    items: dict[str, Item],
    shown_as: dict[str, str],
    focus: tuple[str, Direction] | None,
    centre: str | None,
    is_cut: bool,
) -> str:
    share = f"{len(shown_as):,} of {len(outline.tasks):,} tasks"
    if is_cut:
        part = f"those nearest to {centre}" if centre else "the first to run"
        return f"Too large to draw whole. Showing {share}: {part}."
    if focus:
        return f"Showing {share}: {focus[0]} and what is {focus[1]} of it."
    if len(outline.tasks) > MAX_NODES and any(item.kind == "folded" for item in items.values()):
        return f"This DAG has {len(outline.tasks):,} tasks, so its groups start folded."
    return ""

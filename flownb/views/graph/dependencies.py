"""How DAGs lead to each other: by triggers, sensors and assets."""

from collections.abc import Mapping
from typing import Any

from flownb.views.graph.layout import lay_out
from flownb.views.graph.scene import Edges, Item, Outline, compose
from flownb.views.graph.svg import graph_svg
from flownb.views.html import Markup
from flownb.views.state.status import status_of

_LABELS = {"triggers": "triggers", "waits for": "sensor", "marks": "marker", "updates": "", "follows": ""}


class Dependencies:
    """It draws itself in a notebook. `edges` are (from, to, how), where an end is a DAG's id or an asset's name."""

    def __init__(self, summaries: Mapping[str, Mapping[str, Any]], states: Mapping[str, str] | None = None) -> None:
        self._states = states or {}
        self._nodes: dict[str, Item] = {}
        self._edges: Edges = {}
        self._summaries = summaries
        assets: dict[str, str] = {}
        links = [(dag_id, kind, what) for dag_id, summary in summaries.items() for kind, what in summary["links"]]
        # Whole assets come first, so that a reference by name or URI finds the node that it means.
        for dag_id, kind, (name, *keys) in sorted(links, key=lambda link: -len(link[2])):
            if keys:
                other = next((assets[key] for key in keys if key in assets), f"asset:{len(assets)}")
                assets.update(dict.fromkeys(keys, other))
                self._nodes.setdefault(other, Item(other, "task", name, "asset"))
            else:
                other = self._dag_node(name)
            ends = (self._dag_node(dag_id), other)
            self._edges.setdefault((ends[1], ends[0]) if kind in ("waits for", "follows") else ends, _LABELS[kind])

    def _dag_node(self, dag_id: str) -> str:
        summary = self._summaries.get(dag_id)
        self._nodes.setdefault(dag_id, Item(dag_id, "task", dag_id, summary["schedule"] if summary else "not loaded"))
        return dag_id

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        return sorted(
            (self._nodes[a].label, self._nodes[b].label, how or "asset") for (a, b), how in self._edges.items()
        )

    def svg(self) -> Markup:
        scene = compose(Outline(self._nodes, self._edges))
        statuses = {dag_id: status_of({state: 1}) for dag_id, state in self._states.items() if dag_id in self._nodes}
        return graph_svg(scene, lay_out(scene), statuses, "", [])

    def _repr_svg_(self) -> str | None:
        return self.svg() if self._edges else None

    def as_json(self) -> list[dict[str, str]]:
        return [{"from": source, "to": target, "how": how} for source, target, how in self.edges]

    def __repr__(self) -> str:
        return "\n".join(f"{a} → {b} ({how})" for a, b, how in self.edges) or "No DAG depends on another."

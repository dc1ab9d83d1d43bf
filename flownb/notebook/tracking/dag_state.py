"""One DAG, and which cell put each task, group and edge in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from itertools import repeat
from operator import attrgetter
from typing import Any

from flownb.model import scope
from flownb.model.errors import AirflowDagCycleException
from flownb.model.tasks.group import TaskGroup
from flownb.model.workflow import Workflow
from flownb.notebook.cell import Cell
from flownb.source.declarations import Declaration
from flownb.source.magic_lines import DagLine
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.linking.wiring import Linker
from flownb.source.task_cells.task import Wiring

Edge = tuple[str, str]


class DagState:
    """Records which cell owns each task, group and edge of a DAG, so that running a cell again can replace them.

    An edge may be drawn by several cells. While one of its ends is out of the DAG, it is kept in `waiting`.
    """

    def __init__(self, dag: Workflow, declarer: Cell | None = None) -> None:
        self.dag = dag
        #: None for a DAG that came from a file.
        self.declarer = declarer
        #: Its cell was deleted, or no longer declares it.
        self.retired = False
        #: The variable that `%dag` bound it to.
        self.variable: str | None = None
        self.line: DagLine | None = None
        # The values of these are never changed in place, so that a shallow copy is a snapshot.
        #: The cell that made each task and group, and the position that it has among the others.
        self.owners: dict[str, Cell] = {}
        self.places: dict[str, int] = {}
        #: The cells that drew each edge, with the label that each gave it.
        self.edges: dict[Edge, dict[Cell, str | None]] = {}
        #: By the id of a task that is gone, the edges to draw again when it comes back.
        self.waiting: dict[str, frozenset[Edge]] = {}
        #: The first cell of each task that is written as cells.
        self.task_cells: dict[str, TaskCell] = {}
        #: The cells that continue a task, with `--append`.
        self.appended: dict[Cell, TaskCell] = {}
        self.wirings: dict[str, Wiring] = {}
        #: What worked the wirings out. A snapshot does not put back what it has been given since.
        self.linker: Linker | None = None
        #: The places that the wirings were worked out for.
        self.wired_places: dict[str, int] = {}
        #: The names whose meaning in the plain cells the wirings depend on.
        self.consulted: frozenset[str] = frozenset()
        #: The names that task cells take from outside any task, and the tasks that watch for a change in place.
        self.outside: frozenset[str] = frozenset()
        self.watching: dict[str, None] = {}
        #: The tasks that are `--after` another, or that read a variable which a later cell replaces.
        self.sensitive: frozenset[str] = frozenset()
        #: Tasks whose latest test no longer serves, only because of what a later cell asks of them.
        self.to_test_again: frozenset[str] = frozenset()
        #: Task cells that lack the edge of an input, since it would close a cycle, each with the message.
        self.cycles: dict[str, str] = {}
        #: Those, and the task cells that would miss another's change in place.
        self.refused: frozenset[str] = frozenset()
        #: Groups that were taken out while they held what other cells had put in them.
        self.removed_groups: dict[str, TaskGroup] = {}
        #: All that each cell has ever made. They only spare a search, so they are never put back.
        self._ever_nodes: defaultdict[Cell, dict[str, None]] = defaultdict(dict)
        self._ever_edges: defaultdict[Cell, dict[Edge, None]] = defaultdict(dict)

    def nodes_of(self, cell: Cell) -> list[str]:
        return [node_id for node_id in self._ever_nodes.get(cell, ()) if self.owners.get(node_id) is cell]

    def _edges_of(self, cell: Cell, among: Iterable[Edge] | None = None) -> list[Edge]:
        edges = self._ever_edges.get(cell, ()) if among is None else among
        return [edge for edge in edges if cell in self.edges.get(edge, ())]

    def has(self, cell: Cell) -> bool:
        return cell in self.appended or bool(self.nodes_of(cell) or self._edges_of(cell))

    def contributors(self) -> set[Cell]:
        return set(self.owners.values()).union(self.appended, *self.edges.values())

    def appended_to(self, task_id: str) -> list[Cell]:
        """The cells that continue a task, in order."""
        cells = [cell for cell, part in self.appended.items() if part.task_id == task_id]
        return sorted(cells, key=lambda cell: cell.order)

    def task_positions(self) -> list[tuple[Cell, TaskCell, int]]:
        """The cells of its task cells in order, each with its position among the notebook's plain cells."""
        found: list[tuple[Cell, TaskCell, int]] = []
        for task_id in sorted(self.task_cells, key=self.places.__getitem__):
            parts = [(cell, self.appended[cell]) for cell in self.appended_to(task_id)] if self.appended else []
            for cell, part in [(self.owners[task_id], self.task_cells[task_id]), *parts]:
                # An input without an id that is entered again moves down, and takes the later tasks with it.
                found.append((cell, part, max(cell.order, found[-1][2]) if found and not cell.id else cell.order))
        for index in range(len(found) - 2, -1, -1):  # A cell that was inserted later is above the next task.
            found[index] = (*found[index][:2], min(found[index][2], found[index + 1][2]))
        return found

    def positions(self) -> dict[TaskCell, int]:
        """The same by cell. Where each task is one cell in its own place, there is nothing to work out."""
        orders = list(map(attrgetter("order"), map(self.owners.__getitem__, self.task_cells)))
        if not self.appended and orders == list(map(self.places.__getitem__, self.task_cells)):
            return dict(zip(self.task_cells.values(), orders, strict=True))
        return {part: position for _, part, position in self.task_positions()}

    def take_wirings(self, changed: dict[str, Wiring], are_all: bool) -> None:
        """These tasks have other wirings."""
        if are_all:
            self.wirings, self.watching = {}, {}
            self.consulted = self.outside = frozenset()
        self.wirings |= changed
        self.watching |= {name: None for name, each in changed.items() if each.read_later or each.separate}
        self.consulted = self.consulted.union(*(wiring.consulted for wiring in changed.values()))
        self.outside = self.outside.union(*(wiring.outside for wiring in changed.values()))
        self.sensitive |= {name for name, each in changed.items() if each.pinned or each.cell.line.after}

    def snapshot(self) -> Callable[[], None]:
        """A function that puts these records and the DAG back as they are now."""
        own = {name: copy(value) if type(value) is dict else value for name, value in vars(self).items()}
        restore_dag = self.dag.snapshot()

        def restore() -> None:
            vars(self).update(own)
            restore_dag()

        return restore

    def declaration(self) -> Declaration:
        return Declaration(self.dag.dag_id, str(self.declarer or self.dag.fileloc), self.line)

    def add_node(self, node_id: str, cell: Cell) -> None:
        self.owners[node_id], self._ever_nodes[cell][node_id] = cell, None
        self.places.setdefault(node_id, cell.order)
        if removed := self.removed_groups.pop(node_id, None):
            if node_id not in self.dag.task_group_dict:
                self.removed_groups[node_id] = removed
            else:
                self.dag.task_group_dict[node_id].adopt(removed.children)
        for edge in sorted(self.waiting.pop(node_id, ())):
            self._draw(edge)

    def add_edge(self, edge: Edge, cell: Cell, label: str | None = None) -> None:
        """`label` is the one that the edge now has, which another cell may have given it."""
        drawn, self._ever_edges[cell][edge] = self.edges.get(edge, {}), None
        self.edges[edge] = {**drawn, cell: drawn.get(cell) if label in drawn.values() else label}

    def link(self, edge: Edge, cell: Cell) -> None:
        """Draw an edge on a cell's behalf, now or when both its ends are there."""
        self.add_edge(edge, cell)
        try:
            self._draw(edge)
        except AirflowDagCycleException:
            del self.edges[edge]
            raise

    def _draw(self, edge: Edge) -> None:
        if edge not in self.edges:
            return
        for end in edge:
            if end not in self.dag.task_dict:
                self.waiting[end] = self.waiting.get(end, frozenset()) | {edge}
                return
        labels = [label for label in self.edges[edge].values() if label is not None]
        with scope.listening(scope.Listener()):
            self.dag.add_edge(*edge, label=labels[-1] if labels else None)

    def remove_edges(self, cell: Cell, edges: Iterable[Edge] | None = None) -> None:
        """Take back a cell's edges, or some of them. One that another cell drew too stays."""
        for edge in self._edges_of(cell, edges):
            others = {other: label for other, label in self.edges.pop(edge).items() if other is not cell}
            if all(end in self.dag.task_dict for end in edge):
                self.dag.remove_edge(*edge)
            if others:
                self.edges[edge] = others
                self._draw(edge)

    def remove_node(self, node_id: str) -> None:
        """Take out a task or a group. Its edges, and a group's members, wait for it to come back."""
        self.owners.pop(node_id, None)
        self.task_cells.pop(node_id, None)
        if node_id in self.dag.task_dict:
            edges = {(before, node_id) for before in self.dag.upstream[node_id]}
            edges |= {(node_id, after) for after in self.dag.downstream[node_id]}
            self.waiting[node_id] = frozenset(edges)
            self.dag.remove_task(node_id)
        elif group := self.dag.task_group_dict.get(node_id):
            members, group.children = group.children, {}
            self.dag.remove_group(node_id)
            group.children = members
            self.removed_groups[node_id] = group

    def retract(self, cell: Cell) -> None:
        """Take out exactly what a cell put in."""
        self.appended.pop(cell, None)
        self.remove_edges(cell)
        for node_id in self.nodes_of(cell):
            self.remove_node(node_id)
            self.places.pop(node_id, None)

    def remove_orphaned_members(self) -> dict[Cell, str]:
        """Take out the members of groups that did not come back. Gives each cell that lost one, with the group."""
        lost = {}
        while self.removed_groups:
            group_id, group = self.removed_groups.popitem()
            for member in list(group.children):
                if member in self.owners:
                    lost[self.owners[member]] = group_id
                self.remove_node(member)
        return lost

    def missing_tasks(self) -> dict[Cell, str]:
        """Each cell with an edge to a task that is gone, and that task."""
        waiting = ((task_id, edge) for task_id, edges in self.waiting.items() for edge in edges)
        orphans = {cell: part.task_id for cell, part in self.appended.items() if part.task_id not in self.task_cells}
        return orphans | {cell: task_id for task_id, edge in waiting for cell in self.edges.get(edge, ())}

    def follow_moves(self) -> None:
        self.places |= {node_id: cell.order for node_id, cell in self.owners.items() if cell.id}
        self.restore_order()

    def misnumbered(self) -> dict[Cell, str]:
        """The cells that made `load__2`, say, and are now above the one that made `load` or `load__1`."""
        found = {}
        for stem, numbers in self.dag._numbers.items():
            lowest = 0
            for node_id in [stem, *(f"{stem}__{number}" for number in sorted(numbers))]:
                if owner := self.owners.get(node_id):
                    if owner.order < lowest:
                        found[owner] = node_id
                    lowest = max(lowest, owner.order)
        return found

    def restore_order(self) -> None:
        """Put replaced tasks back in their places, so that they run and are drawn as after Run All."""
        for node_id in self.places.keys() - self.owners.keys() if len(self.places) > len(self.owners) else ():
            del self.places[node_id]
        groups = (self.dag.task_group, *self.dag.task_group_dict.values())
        tables: list[dict[str, Any]] = [self.dag.task_dict, self.dag.task_group_dict, self.task_cells]
        for table in tables + [group.children for group in groups]:
            places = list(map(self.places.get, table, repeat(-1)))
            if places != sorted(places):
                ordered = sorted(table, key=dict(zip(table, places, strict=True)).__getitem__)
                table.update(zip(ordered, list(map(table.pop, ordered)), strict=True))
        self.dag.revision += 1

"""The tasks, groups and edges of one DAG. Edges are kept by id, so they outlive a task that is replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from flownb.model import scope
from flownb.model.errors import AirflowDagCycleException, DuplicateTaskIdFound, FlownbError, TaskNotFound, suggest
from flownb.model.tasks import arguments
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

_TABLES = ("task_dict", "task_group_dict", "upstream", "downstream", "edge_info", "_rank", "_numbers", "_highest")
#: The attributes that `Graph` gives a DAG. The rest are its settings.
STRUCTURE = frozenset({*_TABLES, "dag_id", "revision", "_replaced", "task_group"})


class Graph:
    """The structure half of a `Workflow`."""

    def __init__(self, dag_id: str) -> None:
        self.dag_id = arguments.check_id("dag_id", dag_id)
        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.upstream: dict[str, set[str]] = {}
        self.downstream: dict[str, set[str]] = {}
        #: Edge labels: `edge_info[upstream_id][downstream_id]["label"]`.
        self.edge_info: dict[str, dict[str, dict[str, str]]] = {}
        #: Goes up with every change of tasks, their attributes, groups or edges.
        self.revision = 0
        #: For each revision that `replace_task` made, the task's id.
        self._replaced: dict[int, str] = {}
        #: Every edge goes to a higher rank. A revision is used as a rank that no task has yet.
        self._rank: dict[str, int] = {}
        self._numbers: dict[str, set[int]] = {}
        self._highest: dict[str, int] = {}
        self.task_group = TaskGroup(None, dag=self._workflow)

    @property
    def _workflow(self) -> Workflow:
        """The DAG that this is the structure of."""
        raise NotImplementedError

    # Reading

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task_id, task in self.task_dict.items() if not self.upstream[task_id]]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task_id, task in self.task_dict.items() if not self.downstream[task_id]]

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, group_id: str) -> bool:
        return group_id in self.task_group_dict

    def get_task(self, task_id: str) -> BaseOperator:
        """The task with this id, or an error that offers the nearest."""
        if task_id not in self.task_dict:
            listing = f" Its tasks: {', '.join(self.task_dict) or 'none yet'}." if len(self.task_dict) < 20 else ""
            hint = suggest(str(task_id), self.task_dict) or listing
            raise TaskNotFound(f"{self.dag_id} has no task {task_id!r}.{hint}")
        return self.task_dict[task_id]

    def __getitem__(self, node_id: str) -> BaseOperator | TaskGroup:
        return self.task_group_dict.get(node_id) or self.get_task(node_id)

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, str]:
        return self.edge_info.get(upstream_task_id, {}).get(downstream_task_id, {})

    def reach(self, task_ids: Iterable[str], upstream: bool = False) -> set[str]:
        """Every task that follows one of `task_ids`, or with `upstream` that one of them follows."""
        edges = self.upstream if upstream else self.downstream
        found: set[str] = set()
        todo = list(task_ids)
        while todo:
            new = edges.get(todo.pop(), set()) - found
            found |= new
            todo += new
        return found

    def topological_sort(self) -> list[BaseOperator]:
        """The tasks, each after all that it follows, in the same order every time."""
        position = {task_id: index for index, task_id in enumerate(self.task_dict)}
        waiting = {task_id: len(self.upstream[task_id]) for task_id in self.task_dict}
        order = [task_id for task_id, count in waiting.items() if not count]
        for task_id in order:
            for after in sorted(self.downstream[task_id], key=position.__getitem__):
                waiting[after] -= 1
                if not waiting[after]:
                    order.append(after)
        return [self.task_dict[task_id] for task_id in order]

    def replaced_since(self, revision: int) -> list[str] | None:
        """The ids of the tasks that have been replaced since that revision. None if anything else has changed."""
        later = range(revision + 1, self.revision + 1)
        return [self._replaced[each] for each in later] if all(map(self._replaced.__contains__, later)) else None

    # Changing

    def free_name(self, name: str, group: TaskGroup) -> str:
        """`name` if `group` has no such child yet; else numbered past the highest so far: `load__1`, `load__2`."""
        scope.listener.get().adding_task(self._workflow, group.child_id(name))
        if not self._is_taken(group.child_id(name)):
            return name
        stem = arguments.split_number(name)[0]
        return f"{stem}__{self._highest.get(group.child_id(stem), 0) + 1}"

    def add_task(self, task: BaseOperator, group: TaskGroup | None = None) -> None:
        """Take in a task. One that was removed goes back under its id, into its group if that is still there."""
        if self.task_dict.get(task.task_id) is task:
            return
        if task._dag is None:
            group = group or scope.current_group(self._workflow)
            task_id = group.child_id(task.task_id)
        elif task._dag is self:
            former = task.task_group.group_id if task.task_group else ""
            group, task_id = group or self.task_group_dict.get(former, self.task_group), task.task_id
        else:
            raise FlownbError(f"{task.task_id} is already in the DAG {task.dag_id}, and a task has only one.")
        self._claim(arguments.check_id("task_id", task_id) if len(task_id) > 250 else task_id)
        task.__dict__.update(task_id=task_id, task_group=group, _dag=self)
        self.task_dict[task_id] = group.children[task_id] = task
        self.upstream[task_id], self.downstream[task_id] = set(), set()
        self._rank[task_id] = self.revision
        scope.listener.get().task_added(self._workflow, task)

    def replace_task(self, task: BaseOperator) -> None:
        """Put a task that `detached` made in the place of the one with its id. The edges and the order stay."""
        assert task.task_group
        vars(task)["_built"] = True
        self.task_dict[task.task_id] = task.task_group.children[task.task_id] = task
        self.revision += 1
        self._replaced[self.revision] = task.task_id

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def add_group(self, group: TaskGroup) -> None:
        self._claim(group.group_id)
        parent = group.parent_group or self.task_group
        self.task_group_dict[group.group_id] = parent.children[group.group_id] = group
        scope.listener.get().group_added(self._workflow, group)

    def add_edge(self, upstream_id: str, downstream_id: str, label: str | None = None) -> None:
        self.get_task(upstream_id), self.get_task(downstream_id)
        self.revision += 1
        if downstream_id not in self.downstream[upstream_id]:
            self._order(upstream_id, downstream_id)
            self.downstream[upstream_id].add(downstream_id)
            self.upstream[downstream_id].add(upstream_id)
        if label is not None:
            self.edge_info.setdefault(upstream_id, {})[downstream_id] = {"label": label}
        scope.listener.get().edge_added(self._workflow, upstream_id, downstream_id)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.add_edge(upstream_task_id, downstream_task_id)

    def remove_edge(self, upstream_id: str, downstream_id: str) -> None:
        self.downstream[upstream_id].discard(downstream_id)
        self.upstream[downstream_id].discard(upstream_id)
        self.edge_info.get(upstream_id, {}).pop(downstream_id, None)
        self.revision += 1

    def remove_task(self, task_id: str) -> BaseOperator:
        """Take a task out, with its edges. `add_task` puts it back without them."""
        task = self.get_task(task_id)
        for before in list(self.upstream[task_id]):
            self.remove_edge(before, task_id)
        for after in list(self.downstream[task_id]):
            self.remove_edge(task_id, after)
        del self.task_dict[task_id], self.upstream[task_id], self.downstream[task_id], self._rank[task_id]
        self._release(task_id, task.task_group)
        return task

    def remove_group(self, group_id: str) -> TaskGroup:
        """Take a group out, with all that is in it."""
        group = self.task_group_dict[group_id]
        for child_id, child in list(group.children.items()):
            self.remove_group(child_id) if isinstance(child, TaskGroup) else self.remove_task(child_id)
        del self.task_group_dict[group_id]
        self._release(group_id, group.parent_group)
        return group

    def snapshot(self) -> Callable[[], None]:
        """A function that puts back the tasks, groups and edges as they are now."""
        saved = {name: _copied(getattr(self, name)) for name in _TABLES if name not in ("upstream", "downstream")}
        # Every cell takes a snapshot and few use it, so the edges are kept in the form that is quickest to make.
        task_ids, upstream = list(self.upstream), list(map(tuple, self.upstream.values()))
        members = [(group, dict(group.children)) for group in (self.task_group, *self.task_group_dict.values())]

        def restore() -> None:
            for name, table in saved.items():
                setattr(self, name, table)
            self.upstream = dict(zip(task_ids, map(set, upstream), strict=True))
            self.downstream = {task_id: set() for task_id in task_ids}
            for task_id, sources in self.upstream.items():
                for source in sources:
                    self.downstream[source].add(task_id)
            for group, children in members:
                group.children = {}
                group.adopt(children)
            self.revision += 1

        return restore

    def _is_taken(self, node_id: str) -> bool:
        return node_id in self.task_dict or node_id in self.task_group_dict

    def _claim(self, node_id: str) -> None:
        scope.listener.get().adding_task(self._workflow, node_id)
        if self._is_taken(node_id):
            kind = "task" if node_id in self.task_dict else "group"
            raise DuplicateTaskIdFound(f"{self.dag_id} already has a {kind} {node_id!r}. Give one of them another id.")
        stem, number = arguments.split_number(node_id)
        if number:
            self._numbers.setdefault(stem, set()).add(number)
            self._highest[stem] = max(number, self._highest.get(stem, 0))
        self.revision += 1

    def _release(self, node_id: str, group: TaskGroup | None) -> None:
        if group:
            del group.children[node_id]
        stem, number = arguments.split_number(node_id)
        if number:
            used = self._numbers[stem]
            used.discard(number)
            if number == self._highest[stem]:
                self._highest[stem] = number - 1 if number - 1 in used else max(used, default=0)
        self.revision += 1

    def _order(self, source: str, target: str) -> None:
        """Rank `source` before `target`, moving only the tasks ranked between them (Pearce and Kelly's method)."""
        rank = self._rank
        low, high = rank[target], rank[source]
        if high < low:
            return
        if source != target and not self.upstream[source]:
            rank[source] = -self.revision
        elif source != target and not self.downstream[target]:
            rank[target] = self.revision
        else:
            ahead = self._walk(target, self.downstream, low, high)
            if source in ahead:
                path = [source]
                while path[-1] != target:
                    path.append(ahead[path[-1]])
                cycle = " → ".join([*reversed(path), target])
                raise AirflowDagCycleException(f"{source} >> {target} would close a cycle in {self.dag_id}: {cycle}")
            behind = self._walk(source, self.upstream, low, high)
            moved = [*sorted(behind, key=rank.__getitem__), *sorted(ahead, key=rank.__getitem__)]
            rank.update(zip(moved, sorted(map(rank.__getitem__, moved)), strict=True))

    def _walk(self, start: str, edges: dict[str, set[str]], low: int, high: int) -> dict[str, str]:
        """The tasks in a range of ranks that `start` reaches, each with the one it was reached from."""
        came_from = {start: start}
        todo = [start]
        for step in todo:
            for other in sorted(edges[step] - came_from.keys()):
                if low <= self._rank[other] <= high:
                    came_from[other] = step
                    todo.append(other)
        return came_from


def _copied(table: dict[str, Any]) -> dict[str, Any]:
    """A copy, with copies of the sets or dicts that it holds."""
    kind: Any = type(next(iter(table.values()), None))
    return dict(zip(table, map(kind.copy, table.values()), strict=True)) if kind in (set, dict) else dict(table)

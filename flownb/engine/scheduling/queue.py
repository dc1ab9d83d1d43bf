"""The task instances that are cleared to run, and which of them may start now."""

from __future__ import annotations

import heapq
import itertools
import os
from collections.abc import Callable
from typing import NamedTuple

from flownb.engine.scheduling.nodes import Node
from flownb.model.errors import FlownbError, suggest
from flownb.model.records import TaskRecord
from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow
from flownb.store import pools
from flownb.store.database import Store

Ready = tuple[Node, TaskRecord]
#: Minus the priority, the order of arrival, and the instance.
_Entry = tuple[int, int, Ready]
_LIMITING = frozenset({"pool", "max_active_tis_per_dag", "max_active_tis_per_dagrun"})
_ORDERING = frozenset({"priority_weight", "weight_rule"})
_EITHER = _LIMITING | _ORDERING


class _Claim(NamedTuple):
    """A task needs `slots` of the `size` that a limit has."""

    limit: str
    size: int
    slots: int = 1


class ReadyQueue:
    """One run's queue. `gate` says whether a task with `depends_on_past` may start yet.

    Instances leave by priority if any task sets one, and else as they came. One that can't start is parked with all
    that wait for the same thing, so that only the first of them is looked at again.
    """

    def __init__(
        self,
        dag: Workflow,
        tasks: list[BaseOperator],
        store: Store,
        gate: Callable[[Node], bool],
        note: Callable[[str], None],
    ) -> None:
        """Refuses one of the `tasks` that its limits would never let start."""
        self._dag, self._store, self._gate, self._note = dag, store, gate, note
        self._free: list[_Entry] = []
        self._parked: dict[_Claim | Node, list[_Entry]] = {}
        self._order = itertools.count()
        self._held: dict[Node, list[list[int]]] = {}
        self._pools = pools.pools(store)
        self._priorities: dict[str, int] = {}
        special = [task for task in tasks if not _EITHER.isdisjoint(vars(task))]
        if any(task.priority_weight != 1 or task.weight_rule != "downstream" for task in special):
            from flownb.engine.scheduling.priorities import priorities

            self._priorities = priorities(dag)
        if dag.max_active_tasks < 1:
            raise FlownbError(f"{dag.dag_id} has max_active_tasks={dag.max_active_tasks}, so no task could start.")
        # Airflow 3 counts `max_active_tasks` in each run, as the runner does. Airflow 2 counts it over all runs.
        self._common = [_Claim(f"dag {dag.dag_id}", dag.max_active_tasks)] if dag.dialect.task_limit_spans_runs else []
        limited = tasks if pools.DEFAULT in self._pools else special
        self._claims = {task.task_id: claims for task in limited if (claims := self._claims_of(task))}

    def _claims_of(self, task: BaseOperator) -> list[_Claim]:
        claims, name, pool = [], f"task {self._dag.dag_id} {task.task_id}", self._pools.get(task.pool)
        for setting, limit in (
            ("max_active_tis_per_dagrun", f"{name} {os.urandom(8)!r}"),
            ("max_active_tis_per_dag", name),
        ):
            if (size := getattr(task, setting)) is not None:
                if size < 1:
                    raise FlownbError(f"{task.task_id} has {setting}={size}, so it could never start.")
                claims.append(_Claim(limit, size))
        if pool and pool.slots != pools.UNLIMITED:
            if task.pool_slots > pool.slots:
                raise FlownbError(
                    f"{task.task_id} needs {task.pool_slots} of the {pool.slots} slots of the pool {pool.name}, so it "
                    f"could never start. Enlarge the pool: flownb pools set {pool.name} {task.pool_slots}"
                )
            claims.append(_Claim(f"pool {pool.name}", pool.slots, task.pool_slots))
        elif not pool and task.pool != pools.DEFAULT:
            self._note(
                f"The pool {task.pool} is not set here, so it limits nothing: flownb pools set {task.pool} SLOTS. "
                f"Airflow starts no task of a pool that it lacks.{suggest(task.pool, self._pools)}"
            )
        return claims and claims + self._common

    def __bool__(self) -> bool:
        return bool(self._free or self._parked)

    def add(self, ready: Ready) -> None:
        priority = self._priorities.get(ready[1].task_id, 0) if self._priorities else 0
        heapq.heappush(self._free, (-priority, next(self._order), ready))

    def take(self) -> Ready | None:
        """The next instance to start, now holding its slots; None if a limit holds back all that are left."""
        free = self._free
        if not (self._claims or self._common or self._parked or (free and free[0][2][0].task.depends_on_past)):
            return heapq.heappop(free)[2] if free else None
        hopeful = dict(self._parked)
        while queues := [queue for queue in (free, *hopeful.values()) if queue]:
            entry = heapq.heappop(min(queues, key=lambda queue: queue[0]))
            obstacle = self._obstacle(entry[2][0])
            if obstacle is None:
                self._parked = {reason: queue for reason, queue in self._parked.items() if queue}
                return entry[2]
            heapq.heappush(self._parked.setdefault(obstacle, []), entry)
            hopeful.pop(obstacle, None)
        return None

    def _obstacle(self, node: Node) -> _Claim | Node | None:
        """What an instance has to wait for. If nothing, it now holds its slots."""
        if node.task.depends_on_past and not self._gate(node):
            return node
        if claims := self._claims.get(node.task.task_id, self._common):
            slots, taken = pools.slots_of(self._store), list[int]()
            self._held.setdefault(node, []).append(taken)
            for claim in claims:
                if not slots.take(*claim, taken):
                    self.release(node)
                    return claim
        return None

    def release(self, node: Node) -> None:
        """An instance that was taken holds its slots no longer."""
        if self._held and (held := self._held.get(node)):
            pools.slots_of(self._store).give_back(held[-1])
            held.pop()

    def close(self) -> None:
        """The run is over. An interrupt may have kept it from releasing something."""
        for node, held in self._held.items():
            while held:
                self.release(node)

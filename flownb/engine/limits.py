"""The task instances that are cleared to run, and which of them may start now."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from flownb.engine.nodes import Node
from flownb.model.records import TaskRecord
from flownb.model.workflow import Workflow
from flownb.store.database import Store

Ready = tuple[Node, TaskRecord]


class ReadyQueue:
    """One run's queue. `gate` says whether a task with `depends_on_past` may start yet."""

    def __init__(self, dag: Workflow, store: Store, gate: Callable[[Node], bool]) -> None:
        self._gate = gate
        self._free: deque[Ready] = deque()
        self._gated: list[Ready] = []

    def __len__(self) -> int:
        return len(self._free) + len(self._gated)

    def add(self, ready: Ready) -> None:
        (self._gated if ready[0].task.depends_on_past else self._free).append(ready)

    def take(self) -> Ready | None:
        """The next instance to start, now holding its slots; None if a limit holds back all that are left."""
        if self._free:
            return self._free.popleft()
        position = next((i for i, (node, _) in enumerate(self._gated) if self._gate(node)), None)
        return None if position is None else self._gated.pop(position)

    def release(self, node: Node) -> None:
        """An instance that was taken holds its slots no longer."""

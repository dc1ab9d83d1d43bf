"""What runs next: a pure state machine over one run's task instances. No clock, no I/O, no threads.

It goes in rounds, as Airflow's scheduler does. `decide` looks at the instances whose upstream has changed since the
last round, and gives each a verdict from the states as they stood when the round began: it is cleared to run, or
ends as skipped or upstream_failed, or waits. The caller runs what was cleared, and reports each with `end`.

A node keeps counts of how its upstream instances ended, so a run costs one step for each edge, whatever its shape.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, Protocol

from flownb.engine.scheduling import nodes
from flownb.engine.scheduling.nodes import Node
from flownb.engine.scheduling.trigger_rules import FAIL, NOT_WAITING, RUN, SKIP, Verdict
from flownb.model.errors import FlownbError, LimitExceeded
from flownb.model.records import TaskRecord
from flownb.model.states import DagRunState, State, TaskInstanceState
from flownb.model.tasks.xcom_arg import SKIP_KEY
from flownb.model.workflow import Workflow

MAX_INSTANCES = 1_000_000


class Outputs(Protocol):
    """What the plan needs to know of finished tasks' XComs."""

    def output_length(self, task_id: str) -> int | None: ...

    def decode(self, text: str) -> Any: ...


class Plan:
    """One run's instances.

    `only` limits the run to some tasks, `forced` ones ignore their trigger rule, and `map_index` picks one instance
    of those. With `part`, the other tasks are not even looked at.
    """

    def __init__(
        self,
        dag: Workflow,
        outputs: Outputs,
        only: Collection[str] | None = None,
        forced: Collection[str] = (),
        map_index: int | None = None,
        part: Collection[str] | None = None,
    ) -> None:
        self.nodes = nodes.build(dag, part)
        self.outputs = outputs
        self.only = only
        self.map_index = map_index
        for task_id in forced:
            self.nodes[task_id].is_forced = True
        #: Instances that have changed, and mapped tasks that were expanded. The caller empties both.
        self.changed: dict[TaskRecord, None] = {}
        self.expanded: list[str] = []
        #: Nodes to look at in the next round: some indexes of each, or None for all.
        self.dirty: dict[Node, set[int] | None] = {}
        self._size = 0
        self._aside: set[TaskRecord] = set()
        self._earlier: dict[tuple[str, int], TaskRecord] = {}

    def begin(self, kept: Iterable[TaskRecord] = ()) -> None:
        """Create the instances. Of the `kept` ones, the finished stand, and the others go on counting their tries."""
        by_task: dict[str, list[TaskRecord]] = {}
        for record in kept:
            if record.task_id in self.nodes:
                by_task.setdefault(record.task_id, []).append(record)
        finished = []
        for task_id, node in self.nodes.items():
            records = by_task.get(task_id, ())
            if records and (done := [record for record in records if record.state in State.finished]):
                self._populate(node, list(records))
                finished += done
            elif self.only is None or task_id in self.only:
                if records:
                    self._earlier.update({(task_id, record.map_index): record for record in records})
                literal_length = node.expansion and node.expansion.length(lambda task_id: None)
                self._populate(node, self._new(node, literal_length or 0))
        for record in finished:
            self.nodes[record.task_id].undecided -= 1
            self._count(self.nodes[record.task_id], record, was_active=False)
        for record in finished:
            self._apply_skips(self.nodes[record.task_id], record)

    def records(self) -> Iterator[TaskRecord]:
        for node in self.nodes.values():
            yield from node.instances.values()

    def decide(self) -> list[tuple[Node, TaskRecord]]:
        """One round. Returns the instances that are now cleared to run."""
        dirty, self.dirty = self.dirty, {}
        verdicts: list[tuple[Node, TaskRecord, TaskInstanceState]] = []
        for node, indexes in dirty.items():
            if node.undecided:
                self._judge(node, indexes, verdicts)
        cleared = []
        for node, record, verdict in verdicts:
            node.undecided -= 1
            record.state = verdict
            if verdict is RUN:
                node.own.active += 1
                for after in node.feeds:
                    after.inputs.active += 1
                cleared.append((node, record))
            else:
                self.changed[record] = None
                self._count(node, record, was_active=False)
        return cleared

    def end(self, node: Node, record: TaskRecord, state: TaskInstanceState) -> None:
        """Give an unfinished instance its final state."""
        was_active = record.state is not None and record not in self._aside
        node.undecided -= record.state is None
        record.state = state
        self.changed[record] = None
        self._count(node, record, was_active)
        if record.xcoms and SKIP_KEY in record.xcoms:
            self._apply_skips(node, record)

    def set_aside(self, node: Node, record: TaskRecord) -> None:
        """An instance will go on in a later round, so verdicts no longer wait for it."""
        if record not in self._aside:
            self._aside.add(record)
            self._count(node, record, was_active=True)

    def outcome(self) -> DagRunState:
        """The run's state once nothing more can run: its last tasks decide, and one left waiting fails it."""
        present = [node for node in self.nodes.values() if node.instances]
        if not all(node.own.done for node in present):
            return DagRunState.FAILED
        if not any(node.own.bad for node in present):
            return DagRunState.SUCCESS

        def counts(node: Node) -> bool:
            return bool(node.instances) and (not node.task.is_teardown or node.task.on_failure_fail_dagrun)

        def followers(node: Node) -> list[Node]:
            return list(filter(None, map(self.nodes.get, node.task.downstream_task_ids)))

        leaves = [node for node in present if counts(node) and not any(map(counts, followers(node)))]
        leaves = leaves or [node for node in present if not any(after.instances for after in followers(node))]
        return DagRunState.FAILED if any(node.own.bad for node in leaves) else DagRunState.SUCCESS

    def may_have_raced(self) -> bool:
        """A quick look, which spares most runs the search of `races`."""
        return any(node.own.bad or node.task.trigger_rule in NOT_WAITING for node in self.nodes.values())

    # Verdicts

    def _judge(
        self, node: Node, indexes: Iterable[int] | None, verdicts: list[tuple[Node, TaskRecord, TaskInstanceState]]
    ) -> None:
        placeholder = node.instances.get(-1)
        if placeholder:
            length = node.expansion.length(self._source_length) if node.expansion else None
            verdict: Verdict = node.verdict(-1, bool(length))
            if verdict is RUN and node.expansion:
                if length:
                    self._populate(node, self._new(node, length))
                    self.expanded.append(placeholder.task_id)
                    self.changed.update(dict.fromkeys(node.instances.values()))
                    self._judge(node, None, verdicts)
                    return
                verdict = FAIL if length is None else SKIP
            if verdict:
                verdicts.append((node, placeholder, verdict))
            return
        alike = not (node.group or node.ruled_out)
        shared = node.verdict(0, True) if alike else None
        if alike and not shared:
            return
        for record in node.instances.values() if indexes is None else map(node.instances.get, sorted(indexes)):
            if record and record.state is None and (verdict := shared or node.verdict(record.map_index, True)):
                verdicts.append((node, record, verdict))

    def _source_length(self, task_id: str) -> int | None:
        source = self.nodes[task_id]
        # Airflow can't tell how many values a task of a mapped group gives, so mapping over one fails there too.
        return self.outputs.output_length(task_id) if source.own.done and not source.group else None

    def skipped_by(self, node: Node, record: TaskRecord) -> Iterable[str]:
        """The tasks that a branch did not follow, or that a short circuit cut off."""
        text = (record.xcoms or {}).get(SKIP_KEY)
        decision = self.outputs.decode(text) if text else {}
        names = node.task.downstream_task_ids - set(decision["followed"]) if "followed" in decision else ()
        return names or decision.get("skipped", ())

    def _apply_skips(self, node: Node, record: TaskRecord) -> None:
        for target in filter(None, map(self.nodes.get, self.skipped_by(node, record))):
            if target.is_forced:
                continue
            if record.map_index < 0:
                # What was cleared to run in the same round runs. What a failure had ruled out becomes skipped.
                for other in [other for other in target.instances.values() if other.state in (None, FAIL)]:
                    if other.state is FAIL:
                        self._reopen(target, other)
                    self.end(target, other, SKIP)
            elif target.expansion:
                if not isinstance(target.ruled_out, set):
                    target.ruled_out = set()
                target.ruled_out.add(record.map_index)
                self._touch(target, record.map_index)

    # Bookkeeping

    def _new(self, node: Node, length: int) -> list[TaskRecord]:
        task = node.task
        self._size += length or 1
        if self._size > MAX_INSTANCES:
            raise LimitExceeded(
                f"With {task.task_id}, the run would have over {MAX_INSTANCES:,} task instances, which is the limit. "
                "Give each instance a batch of items."
            )
        indexes: Iterable[int] = range(length) if length else (-1,)
        if length and node.is_forced and self.map_index is not None:
            if not 0 <= self.map_index < length:
                raise FlownbError(f"{task.task_id} has map indexes 0 to {length - 1}, not {self.map_index}.")
            indexes = (self.map_index,)
        name, earlier = task.operator_name, self._earlier
        return [earlier.get((task.task_id, index)) or TaskRecord(task.task_id, index, name) for index in indexes]

    def _populate(self, node: Node, records: list[TaskRecord]) -> None:
        node.instances = {record.map_index: record for record in records}
        node.undecided = len(records)
        for record in records:
            if record.state not in State.finished:
                record.state = None
        self.dirty[node] = None
        if growth := len(records) - node.own.total:
            node.own.total += growth
            for after in node.feeds:
                after.inputs.total += growth
        for watcher in node.watchers:
            self.dirty[watcher] = None

    def _reopen(self, node: Node, record: TaskRecord) -> None:
        record.state = None
        node.undecided += 1
        node.own.upstream_failed -= 1
        for after in node.feeds:
            after.inputs.upstream_failed -= 1

    def _count(self, node: Node, record: TaskRecord, was_active: bool) -> None:
        state = record.state
        node.own.end(state)
        node.own.active -= was_active
        for after in node.feeds:
            after.inputs.end(state)
            after.inputs.active -= was_active
            self.dirty[after] = None
        for watcher in node.watchers:
            if record.map_index >= 0 and watcher.group and watcher.group is node.group:
                self._touch(watcher, record.map_index)
            else:
                self.dirty[watcher] = None

    def _touch(self, node: Node, index: int) -> None:
        indexes = self.dirty.setdefault(node, set())
        if indexes is not None:
            indexes.add(index)

"""A DAG's tasks as the plan sees them, and the verdict on one task instance."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from flownb.engine.scheduling import trigger_rules
from flownb.engine.scheduling.trigger_rules import FAIL, RUN, SKIP, Counts, Verdict
from flownb.model.records import TaskRecord
from flownb.model.states import State, TriggerRule
from flownb.model.tasks.expansion import Expansion
from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.workflow import Workflow


class Node:
    """One task in one run. Most have only `inputs` and `feeds`; the rest stays at the class's empty defaults."""

    #: Upstream tasks of the same mapped group. Only the instance with the same index counts.
    peers: Sequence[Node] = ()
    #: The tasks whose output it, or its group, maps over.
    sources: Sequence[Node] = ()
    #: Setups that it relies on through other tasks. For a teardown, its own setups.
    setups: Sequence[Node] = ()
    #: For a teardown, the tasks between it and its setups.
    scope: Sequence[Node] = ()
    #: Nodes that have this one among their peers, sources, setups or scope.
    watchers: Sequence[Node] = ()
    #: Indexes that a branch or short circuit of the same index has ruled out.
    ruled_out: frozenset[int] | set[int] = frozenset()
    is_mapped_over = False
    #: It runs whatever its upstream's states are.
    is_forced = False
    #: It depends on a past that will not come, so it never starts.
    is_blocked = False
    is_simple = True
    expansion: Expansion | None = None

    def __init__(self, task: BaseOperator, position: int) -> None:
        self.task = task
        self.position = position
        self.group = task.get_closest_mapped_task_group()
        #: By map index. Until a mapped task is expanded, one instance at -1 stands for it.
        self.instances: dict[int, TaskRecord] = {}
        self.undecided = 0
        self.own = Counts(1)
        #: The instances of its upstream tasks, peers aside, kept up to date as they end.
        self.inputs = Counts()
        self.feeds: list[Node] = []
        if isinstance(task, MappedOperator):
            self.expansion = task.expansion
        elif self.group:
            self.expansion = self.group.expansion

    def verdict(self, index: int, known_length: bool) -> Verdict:
        """What to do with an undecided instance. `known_length`: its group has a known, non-zero length."""
        if self.is_forced:
            return RUN
        rule = self.task.trigger_rule
        if self.is_simple:
            return trigger_rules.RULES[rule](self.inputs) if self.inputs.total else RUN
        if index in self.ruled_out:
            return SKIP
        found = []
        if rule != TriggerRule.ALWAYS:
            waits_for_any = rule in trigger_rules.EAGER and index < 0
            upstream = self.inputs + self._counts(self.peers, index, known_length and not waits_for_any)
            found.append(trigger_rules.RULES[rule](upstream) if upstream.total else RUN)
            setups = self._counts(self.setups, index, known_length)
            if not self.task.is_teardown:
                found.append(trigger_rules.all_success(setups))
            elif found[-1] is RUN:
                found.append(trigger_rules.after_setups(setups))
                found.append(RUN if self._counts(self.scope, index, known_length).done else None)
        # When both end the instance, the trigger rule's verdict stands over that of what it maps over.
        by_rule = trigger_rules.strictest(found)
        return (
            by_rule
            if by_rule in (FAIL, SKIP)
            else trigger_rules.strictest([by_rule, *map(_after_source, self.sources)])
        )

    def _counts(self, nodes: Iterable[Node], index: int, by_index: bool) -> Counts:
        total = Counts()
        for node in nodes:
            if not (by_index and self.group and node.group is self.group):
                total += node.own
            elif record := node.instances.get(index) or node.instances.get(-1):
                total.total += 1
                total.end(record.state)
                total.active += record.state in (RUN, State.RUNNING)
        return total


def _after_source(source: Node) -> Verdict:
    """There is nothing to map over if the source itself did not succeed, whatever the trigger rule."""
    record = source.instances.get(-1)
    state = record.state if record else None
    return FAIL if state in State.failed_states else SKIP if state is SKIP else RUN


def build(dag: Workflow, part: Collection[str] | None = None) -> dict[str, Node]:
    """A node for each task, or for those of `part`, wired to the others."""
    chosen = dag.task_dict if part is None else part
    nodes = {task_id: Node(dag.task_dict[task_id], position) for position, task_id in enumerate(chosen)}
    for task_id, node in nodes.items():
        peers = []
        for before in filter(None, map(nodes.get, dag.upstream[task_id])):
            if node.group and before.group is node.group:
                peers.append(before)
            else:
                before.feeds.append(node)
                node.inputs.total += 1
        if node.expansion:
            node.peers = _watch(node, peers)
            names = [dag.get_task(task.task_id).task_id for task in node.expansion.sources()]
            node.sources = _watch(node, [nodes[name] for name in names if name in nodes])
            for source in node.sources:
                source.is_mapped_over = not source.task.is_mapped
    for setup in [node for node in nodes.values() if node.task.is_setup and part is None]:
        _bind_setup(dag, nodes, setup)
    return nodes


def _bind_setup(dag: Workflow, nodes: dict[str, Node], setup: Node) -> None:
    """Tie a setup to its teardowns, and to the tasks between them (to all that follow it, if it has none)."""
    children = dag.downstream[setup.task.task_id]
    teardowns = [name for name in children if nodes[name].task.is_teardown]
    served = dag.reach([setup.task.task_id])
    for name in teardowns:
        teardown = nodes[name]
        teardown.setups = [*teardown.setups, *_watch(teardown, [setup])]
        if dag.dialect.teardown_waits_for_scope:
            between = (served & dag.reach([name], upstream=True)) - dag.upstream[name]
            teardown.scope = [*teardown.scope, *_watch(teardown, [nodes[other] for other in between])]
    if teardowns:
        served &= dag.reach(teardowns, upstream=True)
    for node in map(nodes.__getitem__, served - children):
        if not node.task.is_teardown:
            node.setups = [*node.setups, *_watch(node, [setup])]


def _watch(watcher: Node, watched: list[Node]) -> list[Node]:
    watcher.is_simple = False
    for node in watched:
        if not isinstance(node.watchers, list):
            node.watchers = []
        node.watchers.append(watcher)
    return watched

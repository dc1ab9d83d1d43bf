"""The tasks of a finished run whose result, on a server, depends on which of two others ends first.

With one task at a time, the plan gives the same answer every time. A scheduler judges a task by what has ended when it
looks, so it may give another, and so may a run here with several workers.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import islice

from flownb.engine.scheduling.nodes import Node
from flownb.engine.scheduling.plan import Plan
from flownb.engine.scheduling.trigger_rules import EAGER, NOT_WAITING
from flownb.model.states import TriggerRule
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import references
from flownb.model.workflow import Workflow

NOTE = "On a server its result depends on timing"
_MOST_NOTED = 20
_ENDED_BY_A_SKIP = {TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE_MIN_ONE_SUCCESS, TriggerRule.NONE_SKIPPED}
_ENDED_BY_A_FAILURE = {TriggerRule.ALL_SUCCESS, TriggerRule.NONE_FAILED, TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}


def note(plan: Plan, dag: Workflow) -> None:
    """Put a note on each such task."""
    for node, why in islice(_Races(plan, dag).found(), _MOST_NOTED):
        record = next(iter(node.instances.values()))
        if (text := f"{NOTE}: {why}.") not in (record.notes or ()):
            record.notes, plan.changed[record] = [*(record.notes or ()), text], None


class _Races:
    def __init__(self, plan: Plan, dag: Workflow) -> None:
        self.nodes, self.dag = plan.nodes, dag
        self.above = functools.cache(lambda task_id: dag.reach([task_id], upstream=True))
        self.waiting_for = functools.cache(self._waiting_for)
        #: For each task, the branches and short circuits that skip it.
        self.skippers: dict[str, list[str]] = {}
        for task_id, node in plan.nodes.items():
            for target in {name for record in node.instances.values() for name in plan.skipped_by(node, record)}:
                self.skippers.setdefault(target, []).append(task_id)
        self.has_failure = any(node.own.bad for node in plan.nodes.values())
        self.has_early_starts = any(node.task.trigger_rule in NOT_WAITING for node in plan.nodes.values())

    def found(self) -> Iterator[tuple[Node, str]]:
        for task_id, node in self.nodes.items():
            why = self._skip_or_failure(task_id, node) if self.has_failure and not node.own.success else ""
            if self.has_early_starts:
                why = why or self._early_skip(task_id) or self._early_read(task_id, node)
            if why and node.instances:
                yield node, why

    def _skip_or_failure(self, task_id: str, node: Node) -> str:
        """The first of the two to happen decides between `skipped` and `upstream_failed`."""
        rule, upstream = (
            node.task.trigger_rule,
            [self.nodes[name] for name in self.dag.upstream[task_id] & self.nodes.keys()],
        )
        needed = [
            *(() if node.task.is_teardown else node.setups),
            *(each for each in node.sources if not each.expansion),
        ]
        skips = {each.task.task_id for each in needed + upstream * (rule in _ENDED_BY_A_SKIP) if each.own.skipped}
        failures = {each.task.task_id for each in needed + upstream * (rule in _ENDED_BY_A_FAILURE) if each.own.bad}
        skips.update(self.skippers.get(task_id, ()))
        if not (skips and failures) or node.own.failed:
            return ""
        skip = min((name for name in skips if not failures & self.above(name)), default=None)
        failure = min((name for name in failures if not skips & self.above(name)), default=None)
        if not (skip and failure):
            return ""
        return (
            f"a skip from {skip} and a failure from {failure} both end it, and the first to come decides whether it is "
            "skipped or upstream_failed, and perhaps the state of the run"
        )

    def _early_skip(self, task_id: str) -> str:
        for skipper in self.skippers.get(task_id, ()):
            if task_id not in self.waiting_for(skipper):
                return f"{skipper} skips it, but a trigger rule lets it start before {skipper} has ended"
        return ""

    def _early_read(self, task_id: str, node: Node) -> str:
        if node.task.trigger_rule not in NOT_WAITING:
            return ""
        read = {source.task_id for source, _ in references(list(vars(node.task).values()))}
        for name in sorted(read.union(each.task.task_id for each in node.sources) & self.nodes.keys()):
            source = self.nodes[name].own
            is_one_of_many = source.total > 1 and self.nodes[name] not in node.peers
            if (source.success or self.nodes[name] in node.sources) and (
                is_one_of_many or task_id not in self.waiting_for(name)
            ):
                return f"it reads the output of {name}, and the rule {node.task.trigger_rule} does not wait for that"
        return ""

    def _waiting_for(self, other: str) -> set[str]:
        """The task, and those that can't start before it has ended."""
        found = {other}
        for task in self.in_order:
            rule, upstream = task.trigger_rule, self.dag.upstream[task.task_id] & self.nodes.keys()
            if rule in EAGER:
                waits = upstream and found.issuperset(each for each in upstream if self._starts(each, rule))
            else:
                waits = rule != TriggerRule.ALWAYS and not found.isdisjoint(upstream)
            if waits:
                found.add(task.task_id)
        return found

    @functools.cached_property
    def in_order(self) -> list[BaseOperator]:
        return [task for task in self.dag.topological_sort() if task.task_id in self.nodes]

    def _starts(self, task_id: str, rule: str) -> bool:
        ended = self.nodes[task_id].own
        by_failure = ended.bad if rule == TriggerRule.ONE_FAILED else ended.failed * (rule == TriggerRule.ONE_DONE)
        return bool(by_failure or (ended.success and rule != TriggerRule.ONE_FAILED))

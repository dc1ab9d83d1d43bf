"""Each task's priority: its `priority_weight`, plus those of the tasks that its `weight_rule` names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from flownb.model.errors import Unsupported
from flownb.model.states import WeightRule
from flownb.model.workflow import Workflow

_RULES = tuple(WeightRule)


def priorities(dag: Workflow) -> dict[str, int]:
    """By task id."""
    rules = {task_id: task.weight_rule for task_id, task in dag.task_dict.items()}
    for task_id, rule in rules.items():
        if rule not in _RULES:
            raise Unsupported(f"{task_id} has the weight_rule {rule!r}. flownb knows {', '.join(_RULES)}.")
    own = {task_id: task.priority_weight for task_id, task in dag.task_dict.items()}
    found = dict(own)
    for rule, edges, back in (
        (WeightRule.DOWNSTREAM, dag.downstream, dag.upstream),
        (WeightRule.UPSTREAM, dag.upstream, dag.downstream),
    ):
        if rule in rules.values():
            found.update((task_id, total) for task_id, total in _totals(own, edges, back) if rules[task_id] == rule)
    return found


def _totals(
    own: Mapping[str, int], edges: Mapping[str, set[str]], back: Mapping[str, set[str]]
) -> Iterable[tuple[str, int]]:
    """Each task's weight plus that of every task it reaches, counted once. Sets of tasks are the bits of integers."""
    left = {task_id: len(edges[task_id]) for task_id in own}
    todo = [task_id for task_id, count in left.items() if not count]
    reached: dict[str, int] = {}
    #: The tasks so far whose weight is not 1, by how much more it is.
    unusual: dict[int, int] = {}
    for position, task_id in enumerate(todo):
        bits = reached.pop(task_id, 0) | 1 << position
        if extra := own[task_id] - 1:
            unusual[extra] = unusual.get(extra, 0) | 1 << position
        yield task_id, bits.bit_count() + sum(extra * (bits & tasks).bit_count() for extra, tasks in unusual.items())
        for other in back[task_id]:
            reached[other] = reached[other] | bits if other in reached else bits
            left[other] -= 1
            if not left[other]:
                todo.append(other)

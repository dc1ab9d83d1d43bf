"""The ways to draw edges: shifts, labels, `chain` and its kin, and `with` a setup or teardown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from flownb.model import scope
from flownb.model.errors import BadArgument, FlownbError
from flownb.model.tasks import foreign

if TYPE_CHECKING:
    from flownb.model.tasks.group import TaskGroup
    from flownb.model.tasks.operator import BaseOperator

Ends: TypeAlias = "Linkable | Sequence[Linkable]"
E = TypeVar("E", bound=Ends)


class Linkable:
    """Anything that can stand on either side of `>>`."""

    @property
    def roots(self) -> list[BaseOperator]:
        """The tasks that an edge into this reaches."""
        raise NotImplementedError

    @property
    def leaves(self) -> list[BaseOperator]:
        """The tasks that an edge out of this starts from."""
        return self.roots

    def set_downstream(self, task_or_task_list: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        """Make other tasks follow this: `extract.set_downstream([clean, count])`."""
        link([self], _as_list(task_or_task_list), edge_modifier)

    def set_upstream(self, task_or_task_list: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        """Make this follow other tasks: `load.set_upstream([clean, count])`."""
        link(_as_list(task_or_task_list), [self], edge_modifier)

    def __rshift__(self, other: E) -> E:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: E) -> E:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Ends) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Ends) -> Self:
        self.set_downstream(other)
        return self

    def _sources(self) -> list[BaseOperator]:
        return self.leaves

    def _follows(self, upstream: Linkable) -> None:
        """Told of each thing that is linked into this."""

    def _enclosing_group(self) -> TaskGroup | None:
        return None


class EdgeModifier(Linkable):
    """Text on the edges that pass through it: `check >> Label("no rows") >> alert`."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._before: list[Linkable] = []
        self._after: list[Linkable] = []

    def _attach(self, before: list[Linkable], after: list[Linkable]) -> None:
        self._before += before
        self._after += after
        groups = {id(task.task_group) for end in self._before + self._after for task in end.roots}

        def held(ends: list[Linkable]) -> list[Linkable]:
            # As in Airflow, a label that leaves a group ties the whole group, not only the task it was put on.
            return [end._enclosing_group() or end for end in ends] if len(groups) > 1 else ends

        link(before or held(self._before), after or held(self._after), self)


Label = EdgeModifier


def link(upstream: list[Linkable], downstream: list[Linkable], label: EdgeModifier | None = None) -> None:
    """Draw an edge from every one of `upstream` to every one of `downstream`."""
    for before in upstream:
        if isinstance(before, EdgeModifier):
            before._attach([], downstream)
            continue
        sources = before._sources()
        for after in downstream:
            if isinstance(after, EdgeModifier):
                after._attach([before], [])
                continue
            after._follows(before)
            for target in after.roots:
                for source in sources:
                    _join(source, target, label.label if label else None)


def _join(source: BaseOperator, target: BaseOperator, label: str | None) -> None:
    dag = source.get_dag() or target.get_dag()
    if dag is None:
        raise FlownbError(
            f"{source.task_id} and {target.task_id} are in no DAG, so they can't be linked. "
            "Create them inside `with DAG(...)` or a %%dag cell, or pass dag=."
        )
    for task in (source, target):
        if not task.has_dag():
            task.dag = dag
        elif task.dag is not dag:
            raise FlownbError(
                f"{source.task_id} is in the DAG {source.dag_id} and {target.task_id} in another, {target.dag_id}. "
                "An edge stays inside one DAG. If you declared the DAG again, run the cells with its tasks again too."
            )
    dag.add_edge(source.task_id, target.task_id, label)


def _as_list(ends: Ends) -> list[Linkable]:
    items = list(ends) if isinstance(ends, Sequence) and not isinstance(ends, str) else [ends]
    if foreign.converters:
        items = foreign.converted(items)
    for item in items:
        if not isinstance(item, Linkable):
            hint = " Call it first: name()." if callable(item) else ""
            raise BadArgument(f"An edge joins tasks, their outputs or groups, and {item!r} is none of these.{hint}")
    return items


def chain(*tasks: Ends) -> None:
    """Link in order. Two lists side by side are paired off: `chain(start, [a1, b1], [a2, b2], end)`."""
    for before, after in pairwise(foreign.converted(tasks)):
        if isinstance(before, Linkable) or isinstance(after, Linkable):
            link(_as_list(before), _as_list(after))
        elif len(before) != len(after):
            raise BadArgument(
                f"chain pairs off neighbouring lists, but these have {len(before)} and {len(after)} items. "
                "To link each to each, use chain_linear."
            )
        else:
            for one, other in zip(before, after, strict=True):
                link(_as_list(one), _as_list(other))


def chain_linear(*elements: Ends) -> None:
    """Link in order, each item of a list to each of the next: `chain_linear(start, [a, b], [c, d, e])`."""
    if len(elements) < 2:
        raise BadArgument("chain_linear needs two or more arguments. To pass a list of steps, unpack it with *.")
    if any(isinstance(element, EdgeModifier) for element in elements):
        raise BadArgument("Airflow's chain_linear takes no Label. Use chain, or >>.")
    for before, after in pairwise(elements):
        link(_as_list(before), _as_list(after))


def cross_downstream(from_tasks: Iterable[Linkable], to_tasks: Ends) -> None:
    """Link each of the first list to each of the second: `cross_downstream([a, b], [c, d])`."""
    link(_as_list(list(from_tasks)), _as_list(to_tasks))


class Bracket:
    """An open `with setup >> teardown:`. The tasks made inside it come to stand between the two."""

    def __init__(self, ends: list[BaseOperator]) -> None:
        for end in ends:
            if not (end.is_setup or end.is_teardown):
                raise FlownbError(f"`with` takes a setup or a teardown, and {end.task_id} is neither.")
        near = dict.fromkeys(task for end in ends for task in (end, *_partners(end)))
        self.setups = [task for task in near if task.is_setup]
        self.teardowns = [task for task in near if task.is_teardown]
        self.members: list[BaseOperator] = []

    def add_task(self, task: Linkable) -> None:
        """Take in a task that was made before the `with`."""
        self.members += task.roots

    def close(self) -> None:
        work = [task for task in self.members if not (task.is_setup or task.is_teardown)]
        first = [task for task in work if not task.upstream_task_ids] or work[:1]
        last = [task for task in work if not task.downstream_task_ids] or work[-1:]
        cross_downstream(self.setups, first)
        cross_downstream(last, self.teardowns)
        for outer in scope.brackets.get()[-1:]:
            cross_downstream(outer.setups, self.setups)
            cross_downstream(self.teardowns, outer.teardowns)


def _partners(end: BaseOperator) -> list[BaseOperator]:
    """A setup's nearest teardowns, or a teardown's nearest setups."""
    layer = [end]
    while layer:
        layer = list(dict.fromkeys(other for task in layer for other in task.get_direct_relatives(end.is_teardown)))
        if found := [task for task in layer if (task.is_setup if end.is_teardown else task.is_teardown)]:
            return found
    return []


class TaskLike(Linkable):
    """A task or its output: either can be marked as a setup or a teardown, and opened with `with`."""

    def as_setup(self) -> Self:
        """Mark as a setup: `create.as_setup() >> work`."""
        for task in self.roots:
            if task.is_teardown:
                raise BadArgument(f"{task.task_id} is a teardown, so it can't be a setup too.")
            task.is_setup = True
        return self

    def as_teardown(self, *, setups: Any = None, on_failure_fail_dagrun: bool | None = None) -> Self:
        """Mark as a teardown, which runs whenever its setup succeeded: `delete.as_teardown(setups=create)`."""
        for task in self.roots:
            if task.is_setup:
                raise BadArgument(f"{task.task_id} is a setup, so it can't be a teardown too.")
            task.is_teardown = True
            task.trigger_rule = "all_done_setup_success"
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in [setups] if isinstance(setups, TaskLike) else setups or ():
            setup.as_setup() >> self
        return self

    def __enter__(self) -> Bracket:
        bracket = Bracket(self.roots)
        scope.push(scope.brackets, bracket)
        return bracket

    def __exit__(self, *error: object) -> None:
        scope.pop(scope.brackets).close()


class context_wrapper(list[TaskLike], TaskLike):
    """Several setups or teardowns for one `with`: `with create >> context_wrapper([drop_a, drop_b]):`."""

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for item in self for task in item.roots]

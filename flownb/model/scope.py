"""What is in force while a DAG is being written: the open DAG and group, the dialect, and who is listening."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from flownb.model.dialect import DialectChoice

if TYPE_CHECKING:
    from flownb.model.tasks.group import TaskGroup
    from flownb.model.tasks.links import Bracket
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

T = TypeVar("T")


class Listener:
    """Hears of definitions as they are made. Override what you need."""

    def declared_before(self, kind: type, dag_id: object) -> Workflow | None:
        """A DAG is about to be declared. Gives the object to use again for it, if there is one."""
        return None

    def dag_created(self, dag: Workflow) -> None:
        """A DAG was declared, with no tasks yet."""

    def adding_task(self, dag: Workflow, task_id: str) -> None:
        """An id (of a task or a group) is about to be claimed: the last chance to free it."""

    def task_added(self, dag: Workflow, task: BaseOperator) -> None:
        """A task joined. Its own `__init__` may not have finished."""

    def group_added(self, dag: Workflow, group: TaskGroup) -> None:
        """A group joined, with no children yet."""

    def edge_added(self, dag: Workflow, upstream_id: str, downstream_id: str) -> None:
        """An edge was declared, whether or not it was there already."""


# The stacks are tuples in context variables, so that a file loaded in another thread has its own.
dags: ContextVar[tuple[Workflow, ...]] = ContextVar("dags", default=())
groups: ContextVar[tuple[TaskGroup, ...]] = ContextVar("groups", default=())
brackets: ContextVar[tuple[Bracket, ...]] = ContextVar("brackets", default=())
listener: ContextVar[Listener] = ContextVar("listener", default=Listener())  # noqa: B039 - it has no state
dialect_choice: ContextVar[DialectChoice] = ContextVar("dialect_choice", default=DialectChoice())  # noqa: B039


def push(stack: ContextVar[tuple[Any, ...]], item: object) -> None:
    stack.set((*stack.get(), item))


def pop(stack: ContextVar[tuple[T, ...]]) -> T:
    *rest, last = stack.get()
    stack.set(tuple(rest))
    return last


def current_dag() -> Workflow | None:
    """The DAG of the innermost `with`, of a DAG or of a group."""
    open_dags = dags.get()
    return open_dags[-1] if open_dags else None


def current_group(dag: Workflow) -> TaskGroup:
    """The group that a new task of `dag` joins."""
    open_groups = groups.get()
    return open_groups[-1] if open_groups and open_groups[-1].dag is dag else dag.task_group


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give a context variable a value for the length of a `with`."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def listening(new: Listener) -> AbstractContextManager[None]:
    """Send the definitions made inside the `with` to `new`, in place of any other listener."""
    return holding(listener, new)


def choosing_dialect(choice: DialectChoice) -> AbstractContextManager[None]:
    """Tell the DAGs declared inside the `with` what was asked for and how their source is spelled."""
    return holding(dialect_choice, choice)

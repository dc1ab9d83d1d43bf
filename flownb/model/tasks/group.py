"""Task groups: plain, mapped, and made by `@task_group`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

from flownb.model import scope, strictness
from flownb.model.errors import BadArgument, FlownbError, TaskNotFound, Unsupported, suggest
from flownb.model.tasks import arguments, foreign
from flownb.model.tasks.expansion import Expansion, GroupArgument, Product, Rows
from flownb.model.tasks.links import Linkable
from flownb.model.tasks.mapping import refuse_repeats
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.xcom_arg import referenced_tasks

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow


class TaskGroup(Linkable):
    """Tasks that are drawn and linked as one. Their ids take the group's as a prefix.

    >>> with DAG("shop"):
    ...     with TaskGroup("checks") as checks:
    ...         EmptyOperator(task_id="not_empty") >> EmptyOperator(task_id="no_duplicates")
    ...     extract() >> checks
    """

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: Workflow | None = None,
        default_args: Mapping[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        dag, parent_group = foreign.converted((dag, parent_group))
        dag = dag or (parent_group.dag if parent_group else scope.current_dag())
        if dag is None:
            raise FlownbError(f"The group {group_id!r} is in no DAG. Create it inside `with DAG(...)`, or pass dag=.")
        self.dag: Workflow = dag
        self.prefix_group_id = prefix_group_id
        self.tooltip = tooltip
        self.ui_color = ui_color
        self.ui_fgcolor = ui_fgcolor
        self.doc_md = doc_md
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.default_args = dict(default_args or {})
        self.parent_group: TaskGroup | None = None
        self.mapped_group: MappedTaskGroup | None = None
        self.group_id: str = ""
        self.label = ""
        #: What was linked into the group: while it is empty, an edge out of it starts from these.
        self._entries: list[BaseOperator] = []
        if group_id is not None:
            parent = self.parent_group = parent_group or scope.current_group(dag)
            name = arguments.check_id("group_id", group_id)
            name = dag.free_name(name, parent) if add_suffix_on_collision else name
            self.group_id, self.label = parent.child_id(name), group_display_name or name
            self.default_args = parent.default_args | self.default_args
            self.mapped_group = parent.mapped_group
            dag.add_group(self)

    @property
    def is_root(self) -> bool:
        return self.parent_group is None

    @property
    def node_id(self) -> str:
        return self.group_id

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def get_child_by_label(self, label: str) -> BaseOperator | TaskGroup:
        child_id = self.child_id(label)
        if child_id not in self.children:
            raise TaskNotFound(f"The group {self.group_id} has no {label!r}.{suggest(child_id, self.children)}")
        return self.children[child_id]

    __getitem__ = get_child_by_label

    def add(self, task: BaseOperator) -> BaseOperator:
        """Move a task into this group. It keeps its id."""
        if not task.has_dag():
            self.dag.add_task(task, self)
        elif task.task_group is not None:
            del task.task_group.children[task.task_id]
            self.children[task.task_id], task.task_group = task, self
        return task

    def adopt(self, members: Mapping[str, BaseOperator | TaskGroup]) -> None:
        """Take in tasks and groups that are in the DAG already, and in no other group."""
        self.children.update(members)
        for member in members.values():
            if isinstance(member, TaskGroup):
                member.parent_group = self
            else:
                member.task_group = self

    def __iter__(self) -> Iterator[BaseOperator]:
        """Its tasks, those of inner groups included."""
        for child in self.children.values():
            yield from child if isinstance(child, TaskGroup) else [child]

    iter_tasks = __iter__

    def has_task(self, task: BaseOperator) -> bool:
        return any(member.task_id == task.task_id for member in self)

    @property
    def roots(self) -> list[BaseOperator]:
        inside = {task.task_id for task in self}
        return [task for task in self if inside.isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> list[BaseOperator]:
        """Its last tasks. Teardowns don't count: what follows a group does not wait for its cleaning up."""
        inside = {task.task_id: task for task in self}

        def last_work(task: BaseOperator) -> Iterator[BaseOperator]:
            if not task.is_teardown:
                yield task
                return
            for before in task.upstream_list:
                if before.task_id in inside and not before.is_setup:
                    followers = (inside[name] for name in before.downstream_task_ids if name in inside)
                    if before.is_teardown or all(follower.is_teardown for follower in followers):
                        yield from last_work(before)

        ends = (task for task in inside.values() if inside.keys().isdisjoint(task.downstream_task_ids))
        return list(dict.fromkeys(task for end in ends for task in last_work(end)))

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    def _sources(self) -> list[BaseOperator]:
        if self._entries and not self.children and not self.dag.dialect.edges_pass_empty_groups:
            strictness.tolerate(f"no edge passes through the empty group {self.group_id} there. Link round it.")
        return self.leaves or self._entries

    def _follows(self, upstream: Linkable) -> None:
        if not self.children:
            self._entries += upstream._sources()

    def _enclosing_group(self) -> TaskGroup | None:
        return self.parent_group if self.parent_group and not self.parent_group.is_root else None

    def __enter__(self) -> Self:
        scope.push(scope.dags, self.dag)
        scope.push(scope.groups, self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.pop(scope.groups)
        scope.pop(scope.dags)

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"


class MappedTaskGroup(TaskGroup):
    """A group that runs once for each item, each instance apart from the others."""

    def __init__(self, *, expansion: Expansion, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.mapped_group:
            self.dag.remove_group(self.group_id)
            raise Unsupported(f"{self.group_id} is mapped inside another mapped group, which Airflow can't run.")
        self.expansion = expansion
        self.mapped_group = self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self.set_upstream(referenced_tasks(self.expansion.value))
        if always := [task.task_id for task in self if task.trigger_rule == "always" and self.expansion.sources()]:
            raise BadArgument(
                f"{always[0]} is in a group that maps over a task's output, so its rule can't be 'always'."
            )


class GroupFactory:
    """A `@task_group` function. Calling it makes the group."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], shared: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.options = {"group_id": function.__name__, "tooltip": function.__doc__ or "", **options}
        self.shared = shared

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._fill(TaskGroup(**{"add_suffix_on_collision": True, **self.options}), args, kwargs)

    def override(self, **options: Any) -> GroupFactory:
        """The same function with other group arguments: `checks.override(group_id="second")()`."""
        return GroupFactory(self.function, self.options | options, self.shared)

    def partial(self, **kwargs: Any) -> GroupFactory:
        """Fix the arguments that every mapped instance of the group shares."""
        refuse_repeats(self.shared, kwargs)
        return GroupFactory(self.function, self.options, self.shared | kwargs)

    def expand(self, **mapped: Any) -> Any:
        """Run the group once for each combination of the items: `per_file.expand(path=list_files())`."""
        refuse_repeats(self.shared, mapped)
        return self._map(Product(mapped), list(mapped))

    def expand_kwargs(self, kwargs: Any) -> Any:
        """Run the group once for each dict of arguments."""
        names = [name for name in inspect.signature(self.function).parameters if name not in self.shared]
        return self._map(Rows(kwargs), names)

    def loop(self, **options: Any) -> NoReturn:
        raise Unsupported("flownb has no task loops. Loop inside one task, or map the group with expand().")

    def _map(self, expansion: Expansion, names: list[str]) -> Any:
        group = MappedTaskGroup(expansion=expansion, **{"add_suffix_on_collision": True, **self.options})
        return self._fill(group, (), self.shared | {name: GroupArgument(expansion, name) for name in names})

    def _fill(self, group: TaskGroup, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with group:
            result = self.function(*args, **kwargs)
        return group if result is None else result


def task_group(function: Callable[..., Any] | str | None = None, /, **options: Any) -> Any:
    """Make a function's tasks a group, each time it is called. Its arguments are `TaskGroup`'s.

    >>> @task_group
    ... def per_file(path):
    ...     return load(check(path))
    """
    if callable(function):
        return GroupFactory(function, options, {})
    named = options if function is None else {"group_id": function, **options}
    return lambda function: GroupFactory(function, named, {})

"""One of our DAGs and the real DAG beside it, and copying tasks, groups and edges from the real one to ours."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Iterable
from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flownb.airflow_names import import_paths
from flownb.model import scope
from flownb.model.errors import FlownbError, Unsupported
from flownb.model.params import NOTSET
from flownb.model.tasks import arguments
from flownb.model.tasks.expansion import Product, Rows
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator
from flownb.model.tasks.settings import SETTINGS, Settings
from flownb.model.workflow import DagSettings
from flownb.providers.libraries import values
from flownb.providers.libraries.operator import LibraryOperator, MappedLibraryOperator, RealOperator, state_of
from flownb.providers.libraries.real import classes
from flownb.providers.runtime.patch_airflow import is_airflow_3

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

#: Set while we make real objects ourselves, which are then not copied back.
making_real: ContextVar[bool] = ContextVar("making_real", default=False)
#: The settings of a task that are copied, also when they are assigned later.
TASK_SETTINGS = SETTINGS | {"is_setup", "is_teardown", "on_failure_fail_dagrun"}
_GROUP_SETTINGS = ("prefix_group_id", "tooltip", "ui_color", "ui_fgcolor")
_DAG_SETTINGS = frozenset(DagSettings.__annotations__) - {"template_undefined", "access_control", "allowed_run_types"}
#: Airflow's operators that need its servers. Ours of the same name run instead.
_REPLACED = ("TriggerDagRunOperator", "ExternalTaskSensor", "ExternalTaskMarker", "LatestOnlyOperator")

_by_our_dag: weakref.WeakKeyDictionary[Workflow, weakref.ref[DagPair]] = weakref.WeakKeyDictionary()


class DagPair:
    """The real DAG holds its pair, and real operators hold that DAG, so a pair lasts as long as any is in use."""

    def __init__(self, dag: Workflow, real: Any) -> None:
        self.dag, self.real = dag, real
        self._real_groups: dict[str, Any] = {}
        self._copied_groups: set[str] = set()
        #: The ids of the real tasks that have been copied.
        self.copied_tasks: set[str] = set()
        #: A cell that is run again declares its tasks again, and needs a real DAG that does not have them yet.
        self.listener = scope.listener.get()
        vars(real)["_flownb_pair"] = self
        _by_our_dag[dag] = weakref.ref(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the real DAG, such as one in a worker, is paired with nothing."""
        return type(None), ()

    def real_group(self, group: TaskGroup) -> Any:
        """The real group for one of ours."""
        if group.parent_group is None:
            return self.real.task_group
        if group.group_id not in self._real_groups:
            parent = group.parent_group
            own_id = group.group_id.removeprefix(parent.child_id(""))
            settings = {"prefix_group_id": group.prefix_group_id, "default_args": _plain(group.default_args)}
            above = self.real_group(parent)
            with scope.holding(making_real, True):
                made = classes().TaskGroup(own_id, parent_group=above, dag=self.real, **settings)
            self._real_groups[group.group_id] = made
        return self._real_groups[group.group_id]

    def group(self, real: Any) -> TaskGroup:
        """Ours for a real group, made if need be."""
        if real is None or not real.group_id:
            return self.dag.task_group
        if real.group_id not in self._real_groups:
            if isinstance(real, classes().MappedTaskGroup):
                raise Unsupported(
                    f"flownb can't take over the mapped group {real.group_id}, which a library made. "
                    "Map a @task_group of your own, and call the library inside it."
                )
            settings = {name: getattr(real, name) for name in _GROUP_SETTINGS}
            settings |= {"default_args": ours(real.default_args), "parent_group": self.group(real.parent_group)}
            TaskGroup(real._group_id, group_display_name=getattr(real, "group_display_name", ""), **settings)
            self._real_groups[real.group_id] = real
        return self.dag.task_group_dict[real.group_id]

    def task(self, real: Any) -> BaseOperator:
        """Ours for a real task, made if need be."""
        if real.task_id in self.copied_tasks:
            return self.dag.get_task(real.task_id)
        group = self.group(real.task_group)
        place = {"task_id": real.task_id.removeprefix(group.child_id("")), "dag": self.dag, "task_group": group}
        task = _mapped_task(real, place) if isinstance(real, classes().MappedOperator) else _plain_task(real, place)
        self.copied_tasks.add(real.task_id)
        for name in TASK_SETTINGS:
            self.copy_setting(real, name)
        if own := {name: real.params.get_param(name) for name in real.params if _is_own(name, real, self.real)}:
            task.params = ours(own)
        self.copy_edges(real, real.upstream_task_ids, real.downstream_task_ids)
        return task

    def copy_setting(self, real: Any, name: str) -> None:
        task = self.dag.task_dict.get(real.task_id)
        if task is None or (name == "sla" and not self.dag.dialect.slas):
            return
        value = values.setting(getattr(real, name, None), _node)
        is_default = value == getattr(task, name) or (not value and not getattr(task, name))
        if value is not None and not is_default and not (name.endswith("_date") and value == getattr(self.real, name)):
            setattr(task, name, value)

    def copy_edges(self, real: Any, upstream: Iterable[str], downstream: Iterable[str]) -> None:
        edges = [*((other, real.task_id) for other in upstream), *((real.task_id, other) for other in downstream)]
        for before, after in edges:
            if before in self.copied_tasks and after in self.copied_tasks:
                self.dag.add_edge(before, after, self.real.get_edge_info(before, after).get("label"))

    def copy_dag_setting(self, name: str) -> None:
        """For one that is assigned after the real DAG was made."""
        if name in _DAG_SETTINGS or name in ("catchup", "start_date", "end_date"):
            value = getattr(self.real, name)
            setattr(self.dag, name, sorted(value) if name == "tags" else value)
        elif name == "params":
            self.dag.params = self.dag.params.merged(ours(self.real.params))


def ours(value: Any) -> Any:
    """`value` with flownb's objects in place of real Airflow's."""
    return values.translated(value, _node)


def pair_of(real_dag: Any) -> DagPair | None:
    return vars(real_dag).get("_flownb_pair") if real_dag is not None else None


def pair_for(dag: Workflow) -> DagPair:
    """The pair through which libraries add to one of our DAGs now."""
    pair = _by_our_dag[dag]() if dag in _by_our_dag else None
    if pair and pair.listener is scope.listener.get() and pair.copied_tasks <= dag.task_dict.keys():
        return pair
    settings: dict[str, Any] = {"start_date": dag.start_date, "end_date": dag.end_date, "tags": list(dag.tags)}
    settings |= {"default_args": _plain(dag.default_args), "description": dag.description}
    defaults = {name: param.value for name, param in dag.params.items() if param.value is not NOTSET}
    with scope.holding(making_real, True):
        real = classes().DAG(dag.dag_id, schedule=None, catchup=False, params=defaults, **settings)
    real.fileloc = dag.fileloc
    return DagPair(dag, real)


def take_over(real: Any, given: dict[str, Any], params: Any) -> None:
    """Make ours for a real DAG that has just been made with these arguments."""
    found = {name: getattr(real, name, None) for name in _DAG_SETTINGS}
    settings = {name: value for name, value in found.items() if value and value != getattr(DagSettings, name)}
    settings |= {
        name: False for name, value in found.items() if value is False and getattr(DagSettings, name) is not False
    }
    settings |= {"tags": sorted(real.tags), "catchup": real.catchup, "end_date": real.end_date}
    settings |= {"default_args": ours(real.default_args), "params": ours(params)}
    if start := real.start_date:
        settings["start_date"] = start.astimezone(real.timezone)
    if getattr(real, "fail_stop", False):
        settings["fail_fast"] = True
    for name in ("schedule", "schedule_interval", "timetable"):
        schedule = values.schedule(given.get(name, NOTSET), ours)
        if schedule is not NOTSET and (schedule is not None or "schedule" not in settings):
            settings["schedule"] = schedule
    # Unless the project says which Airflow it is for, that is the one which the library is running on.
    choice = scope.dialect_choice.get()._replace(spelled=3 if is_airflow_3() else 2)
    with scope.choosing_dialect(choice):
        DagPair(_public("DAG")(real.dag_id, **settings), real)


def _node(value: Any) -> Any:
    real = classes()
    if isinstance(value, real.DAG):
        return pair.dag if (pair := pair_of(value)) else value
    if isinstance(value, real.TaskGroup):
        return pair.group(value) if (pair := pair_of(value.dag)) else value
    if isinstance(value, real.BaseOperator | real.MappedOperator):
        if pair := pair_of(value.get_dag()):
            return pair.task(value)
        if not value.has_dag():
            raise FlownbError(
                f"{value.task_id} is a library's operator, and is in no DAG. Create it inside `with DAG(...)`, "
                "or pass dag=."
            )
    return value


def _plain_task(real: Any, place: dict[str, Any]) -> BaseOperator:
    cls = type(real)
    if cls.__name__ in _REPLACED and cls.__module__.startswith("airflow."):
        replacement = _public(cls.__name__)
        given = {name: getattr(real, name, value) for name, value in real._BaseOperator__init_kwargs.items()}
        own = arguments.accepted_names(replacement) - arguments.accepted_names(BaseOperator)
        task: BaseOperator = replacement(**place, **ours({name: given[name] for name in own & given.keys()}))
        return task
    hooks = {"pre_execute": real._pre_execute_hook, "post_execute": real._post_execute_hook}
    state = RealOperator(cls, functools.partial(state_of, real, ours))
    return LibraryOperator(library_class=cls, real=state, **hooks, **place)


def _mapped_task(real: Any, place: dict[str, Any]) -> BaseOperator:
    into = "op_kwargs" if hasattr(real, "op_kwargs_expand_input") else None
    mapped = real._get_specified_expand_input()
    expansion = (Product if type(mapped).__name__.startswith("Dict") else Rows)(ours(mapped.value))
    general = {*vars(Settings), *arguments.accepted_names(BaseOperator), *TASK_SETTINGS, "task_concurrency"}
    shared = {name: ours(value) for name, value in real.partial_kwargs.items() if name not in general}
    if into:
        shared["python_callable"] = real.python_callable
    return MappedLibraryOperator(
        operator_class=LibraryOperator,
        expansion=expansion,
        into=into,
        strict=real._disallow_kwargs_override,
        library_class=real.operator_class,
        **shared,
        **place,
    )


def _public(name: str) -> Any:
    """flownb's class for one of Airflow's, as a DAG file would import it."""
    module, attribute = import_paths.location(name)
    return getattr(import_module(module), attribute)


def _is_own(param: str, task: Any, dag: Any) -> bool:
    """A real task has its DAG's params among its own."""
    return param not in dag.params or bool(task.params.get_param(param).value != dag.params.get_param(param).value)


def _plain(default_args: dict[str, Any]) -> dict[str, Any]:
    """Our `default_args` for real operators. Settings that hold objects of ours reach our own tasks anyway."""
    return {name: copy.copy(value) for name, value in default_args.items() if name not in ("inlets", "outlets")}

"""Patches real Airflow's DAG, groups and operators, so that they work in our `with DAG` and report what is added.

Real objects that are made outside flownb's cells, files and DAGs behave as they always do.
"""

import functools
import itertools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from flownb.model import runtime, scope
from flownb.model.code_location import PACKAGE_FOLDER, is_installed
from flownb.model.tasks import foreign
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.links import Label, Linkable
from flownb.model.tasks.mapping import OperatorPartial
from flownb.model.workflow import Workflow
from flownb.providers.libraries import pairs
from flownb.providers.libraries.operator import LibraryOperator, MappedLibraryOperator
from flownb.providers.libraries.real import classes
from flownb.providers.runtime.patch_airflow import is_airflow_3


def install() -> None:
    if pairs.ours in foreign.converters:
        return
    real = classes()
    current = ("get_current", "get_current") if is_airflow_3() else ("get_current_dag", "get_current_task_group")
    _wrap(real.DagContext, current[0], _current_dag, staticmethod)
    _wrap(real.TaskGroupContext, current[1], _current_group, staticmethod)
    _wrap(real.DAG, "__init__", _new_dag)
    _wrap(real.DAG, "__setattr__", _set_on_dag)
    _wrap(real.DAG, "add_task", _add_task)
    for name in ("test", "run"):  # Airflow 2's `run` is a backfill in its database.
        if hasattr(real.DAG, name):
            _wrap(real.DAG, name, _run_ours)
    real.DAG.__getattr__ = _ours_instead
    _wrap(real.TaskGroup, "__init__", _new_group)
    for cls in (real.DAG, real.TaskGroup):
        _wrap(cls, "__enter__", _enter)
        _wrap(cls, "__exit__", _exit)
    _wrap(type(real.BaseOperator), "__call__", _new_operator)
    _wrap(real.MappedOperator, "__attrs_post_init__", _new_mapped_operator)
    for cls in (real.BaseOperator, real.MappedOperator):
        _wrap(cls, "__setattr__", _set_on_operator)
    for cls in (real.DAGNode, real.TaskGroup):
        _wrap(cls, "_set_relatives", _link)
    real.BaseOperator.partial = classmethod(functools.partial(_partial, real.BaseOperator.partial.__func__))
    foreign.converters.append(pairs.ours)


def _wrap(cls: type, name: str, wrapper: Callable[..., Any], kind: Callable[[Any], Any] = lambda same: same) -> None:
    """`wrapper` gets the original first. The signature stays, since libraries read it."""
    original = type.__call__ if name == "__call__" else getattr(cls, name)

    @functools.wraps(original, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(cls, name, kind(wrapped))


def _our_open_dag() -> Workflow | None:
    return None if runtime.current.get() else scope.current_dag()


def _current_dag(original: Any) -> Any:
    dag = _our_open_dag()
    return pairs.pair_for(dag).real if dag else original()


def _current_group(original: Any, dag: Any = None) -> Any:
    open_dag = _our_open_dag()
    pair = pairs.pair_of(dag) if dag else open_dag and pairs.pair_for(open_dag)
    if pair and pair.dag is open_dag:
        return pair.real_group(scope.current_group(pair.dag))
    return original(dag)


def _real_places(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with real ones in place of our DAG and groups."""
    for name in ("dag", "task_group", "parent_group"):
        if isinstance(place := kwargs.get(name), Workflow):
            kwargs[name] = pairs.pair_for(place).real
        elif isinstance(place, TaskGroup):
            kwargs[name] = pairs.pair_for(place.dag).real_group(place)
    return kwargs


# DAGs and groups


def _new_dag(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    ours = {name: kwargs[name] for name in ("schedule", "params") if name in kwargs and _holds_ours(kwargs[name])}
    original(self, *args, **{name: value for name, value in kwargs.items() if name not in ours})
    if foreign.in_cell_or_file() and not pairs.making_real.get() and not runtime.current.get():
        pairs.take_over(self, kwargs, ours.get("params", self.params))
        foreign.dag_makers.update(_entry_point())


def _entry_point() -> list[tuple[str, str]]:
    """The package and name of the library's function that the user's code is calling, if it is calling one."""
    frames = (
        frame for frame, _ in traceback.walk_stack(None) if not frame.f_code.co_filename.startswith(PACKAGE_FOLDER)
    )
    in_libraries = list(itertools.takewhile(lambda frame: is_installed(frame.f_code.co_filename), frames))
    return [(frame.f_globals["__name__"].partition(".")[0], frame.f_code.co_name) for frame in in_libraries[-1:]]


def _holds_ours(value: Any) -> bool:
    """Such as the assets or params that a DAG file hands to a library's DAG."""
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple, set) else [value]
    return any(cls.__module__.startswith("flownb.") for item in items for cls in type(item).__mro__)


def _set_on_dag(original: Any, self: Any, name: str, value: Any) -> None:
    original(self, name, value)
    if pair := pairs.pair_of(self):
        pair.copy_dag_setting(name)


def _ours_instead(self: Any, name: str) -> Any:
    """So that `dag.run()` and `dag.graph()` work on a library's DAG in a cell."""
    pair = None if name.startswith("__") else pairs.pair_of(self)
    if pair is None or not hasattr(type(pair.dag), name):
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
    return getattr(pair.dag, name)


def _run_ours(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    pair = pairs.pair_of(self)
    return getattr(pair.dag, original.__name__)(*args, **kwargs) if pair else original(self, *args, **kwargs)


def _new_group(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **_real_places(kwargs))
    if not pairs.making_real.get():
        pairs.ours(self)


def _enter(original: Any, self: Any) -> Any:
    if (ours := pairs.ours(self)) is not self:
        ours.__enter__()
    return original(self)


def _exit(original: Any, self: Any, *error: Any) -> Any:
    if (ours := pairs.ours(self)) is not self:
        ours.__exit__(*error)
    if isinstance(self, classes().DAG) and (pair := pairs.pair_of(self)):
        for name in ("params", "tags"):  # These are changed in place.
            pair.copy_dag_setting(name)
    return original(self, *error)


# Tasks and edges


def _new_operator(original: Any, cls: type, *args: Any, **kwargs: Any) -> Any:
    real = original(cls, *args, **_real_places(kwargs))
    if not runtime.current.get() and pairs.pair_of(real.get_dag()):
        pairs.ours(real)
    return real


def _add_task(original: Any, self: Any, task: Any) -> None:
    if (pair := pairs.pair_of(self)) and isinstance(task, Linkable):
        pair.dag.add_task(task)  # type: ignore[arg-type]
        return
    original(self, task)
    if pair and getattr(task, "_BaseOperator__instantiated", False):  # It was made outside any DAG.
        pair.task(task)


def _partial(original: Any, cls: type, **kwargs: Any) -> Any:
    """In one of our DAGs the mapped task is ours, and so can map over our outputs as well as over real ones."""
    place = kwargs.get("dag") or kwargs.get("task_group")
    is_ours = isinstance(pairs.ours(place), Workflow | TaskGroup) if place else _our_open_dag()
    if not is_ours:
        return original(cls, **kwargs)
    return OperatorPartial(LibraryOperator, {**pairs.ours(kwargs), "library_class": cls}, MappedLibraryOperator)


def _new_mapped_operator(original: Any, self: Any) -> None:
    original(self)
    if not runtime.current.get() and pairs.pair_of(self.dag):
        pairs.ours(self)


def _set_on_operator(original: Any, self: Any, name: str, value: Any) -> None:
    original(self, name, value)
    if name in pairs.TASK_SETTINGS or name in getattr(self, "template_fields", ()):
        pair = pairs.pair_of(getattr(self, "_dag" if isinstance(self, classes().BaseOperator) else "dag", None))
        if pair and self.task_id in pair.copied_tasks and pair.real.task_dict.get(self.task_id) is self:
            pair.copy_setting(self, name) if name in pairs.TASK_SETTINGS else pair.task(self)._follow(pairs.ours(value))


def _link(original: Any, self: Any, task_or_task_list: Any, upstream: bool = False, edge_modifier: Any = None) -> None:
    others = list(task_or_task_list) if isinstance(task_or_task_list, Sequence) else [task_or_task_list]
    pair = pairs.pair_of(self.get_dag() if hasattr(self, "get_dag") else self.dag)
    if any(isinstance(end, Linkable) or (pair and _is_elsewhere(end, pair)) for end in (self, *others)):
        ours = pairs.ours(self)
        (ours.set_upstream if upstream else ours.set_downstream)(others, edge_modifier and Label(edge_modifier.label))
        return
    if isinstance(self, classes().TaskGroup):  # It links its tasks one by one.
        original(self, task_or_task_list, upstream, edge_modifier)
        return
    known = set(self.upstream_task_ids if upstream else self.downstream_task_ids)
    original(self, task_or_task_list, upstream, edge_modifier)
    if pair := pairs.pair_of(self.get_dag()):
        new = (self.upstream_task_ids if upstream else self.downstream_task_ids) - (set() if edge_modifier else known)
        pair.copy_edges(self, new if upstream else (), () if upstream else new)


def _is_elsewhere(other: Any, pair: pairs.DagPair) -> bool:
    """Whether only our graph has both ends: this one came from an earlier cell, or is a group with tasks of ours."""
    if isinstance(other, classes().TaskGroup):
        ours = pairs.ours(other)
        return ours is not other and any(task.task_id not in pair.copied_tasks for task in ours)
    tasks = getattr(other, "roots", ())
    return any(task.has_dag() and task.get_dag() is not pair.real for task in tasks) and pairs.ours(other) is not other

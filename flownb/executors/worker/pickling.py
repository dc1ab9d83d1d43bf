"""Pickling a run and its tasks for workers.

A task travels alone, so that it costs the same in a DAG of any size, and one that can't be sent fails alone. Its
DAG travels once, as an outline in which each task is a `TaskProxy` stand-in.
"""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from flownb.engine.task import tracebacks
from flownb.executors.worker import unpickling
from flownb.model.errors import FlownbError
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import BaseOperator
from flownb.model.workflow import Workflow

#: Only the run's own process needs these of a DAG.
_NOT_SENT = frozenset({"origin", "on_success_callback", "on_failure_callback", "sla_miss_callback"})
_DEEPEST_SEARCH = 12
_CACHED = type(functools.cache(int))

#: The classes that were sent by value, by `id`, so that instances can come back. Per process, as warm workers are.
classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
#: Our own functions and classes, of which every pickle has a dozen, once cloudpickle has found them importable.
_by_name: dict[int, object] = {}


class Unsendable(FlownbError):
    """Something that a task needs can't be pickled."""


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles `subject`, and only names the DAG, its groups and its other tasks."""

    def __init__(self, dag: Workflow, subject: object, is_trial: bool = False) -> None:
        self._is_trial = is_trial
        self.buffer = io.BytesIO()
        super().__init__(self.buffer, pickle.HIGHEST_PROTOCOL)
        self.dag, self.subject = dag, subject
        self.definitions: list[tuple[int, Any]] = []
        self.files: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in _by_name:
            return NotImplemented
        kind = type(obj)
        if kind is CodeType:
            # cloudpickle would drop the file's name, which tracebacks need.
            self.files.add(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)
        if issubclass(kind, (BaseOperator, TaskGroup, Workflow)):
            return self._member(obj)
        if kind is functools.cached_property:  # It holds a lock on Python 3.11.
            return kind, (obj.func,), {"attrname": obj.attrname}
        if kind is _CACHED and not _is_importable(obj):
            return unpickling.cached, (obj.__wrapped__, obj.cache_parameters())
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented:
            self.definitions.append((id(obj), obj))
            if kind is not FunctionType:
                classes[id(obj)] = obj
            elif "globals" in obj.__code__.co_names and obj.__module__ != "__main__" and not self._is_trial:
                reduced[2][1]["__globals__"].update(self._all_globals(obj))
        elif isinstance(obj, FunctionType | type) and str(obj.__module__).startswith(("flownb.", "cloudpickle.")):
            _by_name[id(obj)] = obj
        return reduced

    def _all_globals(self, function: FunctionType) -> dict[str, Any]:
        """A DAG file's function that calls `globals()` may read any. A notebook's would take all its data along."""
        public = {name: value for name, value in function.__globals__.items() if not name.startswith("__")}
        return {name: value for name, value in public.items() if not _fails(self.dag, value, None)}

    def _member(self, obj: BaseOperator | TaskGroup | Workflow) -> Any:
        if obj is self.subject or not self._belongs(obj):
            return NotImplemented
        return unpickling.member, (None if isinstance(obj, Workflow) else obj.node_id,)

    def _belongs(self, obj: BaseOperator | TaskGroup | Workflow) -> bool:
        dag = self.dag
        owner = obj if isinstance(obj, Workflow) else obj._dag if isinstance(obj, BaseOperator) else obj.dag
        # A DAG that was loaded again shares its tasks with the new one.
        if owner is None or owner.task_dict is not dag.task_dict:
            return False
        if isinstance(obj, Workflow) or obj is dag.task_group:
            return True
        return obj.node_id in dag.task_dict or obj.node_id in dag.task_group_dict

    def pack(self, value: Any) -> bytes:
        self.dump(value)
        sources = {name: source for name in self.files if (source := _source(name))}
        self.dump((list(self.definitions), sources))
        return self.buffer.getvalue()


class _DagPacker(_Packer):
    """Pickles the DAG itself and its groups."""

    def _member(self, obj: BaseOperator | TaskGroup | Workflow) -> Any:
        if not self._belongs(obj) or isinstance(obj, TaskGroup):
            return NotImplemented
        if isinstance(obj, BaseOperator):
            current = self.dag.task_dict.get(obj.task_id, obj)
            facts = {name: getattr(current, name) for name in unpickling.FACTS}
            return unpickling.TaskProxy, (), facts, None, None, unpickling.set_state
        if obj is not self.dag:
            return unpickling.same, (self.dag,)
        return object.__new__, (type(obj),), _outline(obj), None, None, unpickling.set_state


def _is_importable(function: Any) -> bool:
    is_by_value = function.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    return not is_by_value and getattr(sys.modules.get(function.__module__), function.__qualname__, None) is function


def _outline(dag: Workflow) -> dict[str, Any]:
    state = {name: value for name, value in vars(dag).items() if name not in _NOT_SENT}
    state["settings"] = {name: value for name, value in dag.settings.items() if name not in _NOT_SENT}
    if folders := dag.template_searchpath:
        listed = [folders] if isinstance(folders, str | os.PathLike) else folders
        state["template_searchpath"] = [os.path.abspath(folder) for folder in listed]
    return state


def _source(filename: str) -> tuple[str, str] | None:
    """What a worker's tracebacks need to show a cell or a DAG file: its name for users, and its text."""
    text = "" if tracebacks.is_ours(filename) else "".join(linecache.getlines(filename))
    names = (namer(filename) for namer in tracebacks.namers)
    return (next(filter(None, names), filename), text) if text else None


def pack_run(dag: Workflow, more: Any) -> bytes:
    """The outline of `dag`, paired with `more`."""
    if dag.origin:
        with suppress(ValueError):  # No worker can import a DAG file, and what is not in `sys.modules` goes by value.
            cloudpickle.register_pickle_by_value(dag.origin.modules()[0])
    try:
        return _DagPacker(dag, None).pack((dag, more))
    except Exception as error:
        raise _unsendable(f"The DAG {dag.dag_id}", dag, _outline(dag), error) from None


def pack(dag: Workflow, value: Any, name: str) -> bytes:
    """A task of `dag`, or any other value. `name` is what an error calls it."""
    try:
        return _Packer(dag, value).pack(value)
    except Exception as error:
        raise _unsendable(name, dag, value, error) from None


def _unsendable(name: str, dag: Workflow, value: Any, error: Exception) -> Unsendable:
    path, seen = [], {id(value)}
    for _ in range(_DEEPEST_SEARCH):
        parts = ((label, part) for label, part in _parts(value) if id(part) not in seen)
        found = next(((label, part) for label, part in parts if _fails(dag, part, value)), None)
        if found is None:
            break
        label, value = found
        path.append(label)
        seen.add(id(value))
    return Unsendable(
        f"{name} can't be sent to a worker: {' → '.join(path) or 'it'} is a {type(value).__name__}, which does not "
        f'pickle ({error}). Create it inside the task, or use executor="threads".'
    )


def _fails(dag: Workflow, part: Any, whole: Any) -> bool:
    try:
        _Packer(dag, whole if isinstance(whole, BaseOperator) else None, is_trial=True).dump(part)
    except Exception:
        return True
    return False


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    """What a value holds, under the names that its author knows."""
    if isinstance(value, FunctionType):
        codes = [value.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, CodeType)]
            yield from ((name, value.__globals__[name]) for name in code.co_names if name in value.__globals__)
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):
                yield name, cell.cell_contents
        yield "its defaults", [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    elif isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    elif isinstance(value, list | tuple | set):
        yield from ((f"item {position}", item) for position, item in enumerate(value))
    elif isinstance(value, BaseOperator) or not _is_from_a_library(value):
        yield from getattr(value, "__dict__", {}).items()
        yield from (("its class", kind) for kind in (value.__bases__ if isinstance(value, type) else [type(value)]))


def _is_from_a_library(value: Any) -> bool:
    """Its insides would mean nothing to the user."""
    module = (value if isinstance(value, type) else type(value)).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (module.partition(".")[0] in sys.stdlib_module_names or "-packages" in file)


class _ResultUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (unpickling.__name__, unpickling.original.__name__):
            return classes.__getitem__
        return super().find_class(module, name)


def unpack(data: bytes) -> Any:
    """What a worker sent back."""
    return _ResultUnpickler(io.BytesIO(data)).load()

"""A DAG as plain data that is the same in any process: its tasks, edges, arguments, code and the code's values."""

from __future__ import annotations

import dis
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from flownb.airflow_names.retired import successor
from flownb.fingerprint.values import data_digest
from flownb.model.assets import BaseAsset
from flownb.model.tasks.group import TaskGroup
from flownb.model.tasks.operator import PLACEMENT, BaseOperator
from flownb.model.tasks.settings import SETTINGS
from flownb.model.tasks.xcom_arg import PlainXComArg
from flownb.model.workflow import DagSettings, Workflow

# A fact is a string, or a dict of facts. Its first character tells a text (') and a moment (@) from the rest.
Fact = Any
_DEPTH = 30
_LONG = 200
_UNCOMPARED = PLACEMENT | {"_defaults", "_early", "_late", "_source", "template_fields", "default_args"}
_GLOBAL_LOADS = {dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_NAME"]}
# The same source compiles to other instructions for these, by whether its module imports the name.
_INCIDENTAL = {
    dis.opmap.get(name)
    for name in ("CACHE", "NOP", "EXTENDED_ARG", "PUSH_NULL", "LOAD_METHOD", "LOAD_ATTR", "LOAD_SUPER_ATTR")
}
_TELLING = {*dis.haslocal, *dis.hascompare, *map(dis.opmap.get, ("BINARY_OP", "IS_OP", "CONTAINS_OP"))}


class Describer:
    """`file` is the DAG's own; `text` rewrites each string first, as the export will have."""

    def __init__(self, file: str, text: Callable[[str], str] = str) -> None:
        self._file, self._text = file, text
        self.opaque: set[str] = set()  # The types of the objects that are described by their type alone.
        self._open: list[int] = []
        self._known: dict[int, tuple[Any, Fact]] = {}

    def dag(self, dag: Workflow) -> Fact:
        settings = {name: getattr(dag, name) for name in (*DagSettings.__annotations__, "start_date", "end_date")}
        scheduled = dag.timetable.can_be_scheduled and dag.start_date
        settings |= {"catchup": scheduled and dag.catchup, "params": dict(dag.params.items()), "timezone": dag.timezone}
        return {
            **self._each(settings),
            "schedule": self._schedule(dag),
            "group": {name: self._group(group) for name, group in dag.task_group_dict.items()},
            "edge labels": self.value(dag.edge_info),
            "task": {task.task_id: self._task(task) for task in dag.tasks},
        }

    def _schedule(self, dag: Workflow) -> Fact:
        """A bare cron string is the same as the timetable that it stands for."""
        timetable = dag.timetable
        if self._is_own_class(type(timetable)):
            return self.value(timetable)
        details = {name: getattr(timetable, name, None) for name in ("interval", "asset_condition")}
        details["timezone"] = getattr(getattr(timetable, "ticks", None), "zone", None)
        return {"kind": f"{self.value(type(timetable))}({timetable.summary})", **self._each(details)}

    def _group(self, group: TaskGroup) -> Fact:
        return self._each(
            {"tasks": sorted(group.children), "tooltip": group.tooltip, "over": getattr(group, "expansion", None)}
        )

    def _task(self, task: BaseOperator) -> Fact:
        state = {name: value for name, value in vars(task).items() if name not in _UNCOMPARED}
        if provider := getattr(type(task), "provider", None):
            # Under the names that its class has today, which the export uses.
            given = state.pop("given", {})
            state = {name: value for name, value in state.items() if name not in given}
            state |= {name: value for name, value in successor(*provider).arguments(given).items() if value is not None}
        if partial := state.pop("partial_kwargs", None):
            state["partial"] = {
                name: value for name, value in partial.items() if name not in (*SETTINGS, "provide_context")
            }
        for name in SETTINGS.intersection(state):
            if state[name] is getattr(BaseOperator, name):
                del state[name]
        state["defaults"] = {"uses": _borrowed(state)}
        state.pop("borrowed", None)
        return {
            "operator": self.value(type(task)),
            "upstream": ", ".join(sorted(task.upstream_task_ids)) or "none",
            **self._each(state),
        }

    def _each(self, values: Mapping[str, Any]) -> dict[str, Fact]:
        return {name: self.value(value) for name, value in values.items()}

    def value(self, value: Any) -> Fact:
        if isinstance(value, str):
            return f"'{self._text(str.__str__(value.value if isinstance(value, Enum) else value))}"
        if value is None or isinstance(value, bool | int | float):
            return repr(value)
        if id(value) in self._known:
            return self._known[id(value)][1]
        if id(value) in self._open or len(self._open) > _DEPTH:
            return "itself"
        self._open.append(id(value))
        try:
            fact = self._composite(value)
        finally:
            self._open.pop()
        if not isinstance(value, FunctionType | type) or not self._open:
            self._known[id(value)] = value, fact
        return fact

    def _composite(self, value: Any) -> Fact:
        match value:
            case datetime():
                return f"@{(value.astimezone(UTC) if value.tzinfo else value).isoformat()}"
            case timedelta():
                return f"{value.total_seconds()} seconds"
            case tzinfo():
                return getattr(value, "key", None) or str(value.utcoffset(None) or "UTC")
            case date() | time():
                return f"@{value.isoformat()}"
            case PlainXComArg():
                return f"the output {value.key} of {value.task_id}"
            case BaseOperator() | TaskGroup():
                return f"the task or group {value.node_id}"
            case Workflow():
                return f"the DAG {value.dag_id}"
            case ModuleType():
                return "a module"
            case dict():
                items = {str(self.value(key)).removeprefix("'"): self.value(item) for key, item in value.items()}
                return (
                    items
                    if len(items) <= _LONG
                    else f"{len(items)} items with the digest {_digest(sorted(items.items()))}"
                )
            case list() | tuple() | set() | frozenset():
                return self._collection(value)
            case FunctionType():
                return self._function(value)
            case MethodType():
                return self._each({"method": value.__func__, "of": value.__self__})
            case functools.partial():
                return self._each({"function": value.func, "args": value.args, "keywords": value.keywords})
            case type():
                return self._class(value)
            case staticmethod() | classmethod():
                return self.value(value.__func__)
            case property():
                return self.value(value.fget)
        return self._object(value)

    def _collection(self, value: Collection[Any]) -> Fact:
        items = [self.value(item) for item in value]
        items = sorted(items, key=str) if isinstance(value, set | frozenset) else items
        if len(items) > _LONG:
            return f"{len(items)} items with the digest {_digest(items)}"
        return {"length": str(len(items)), **{f"item {index}": item for index, item in enumerate(items)}}

    def _is_own(self, function: FunctionType) -> bool:
        """Defined by the code that is exported, rather than imported by it."""
        names = function.__globals__
        return names.get("__name__") == "__main__" or names.get("__file__") == self._file

    def _is_own_class(self, kind: type) -> bool:
        return kind.__module__ == "__main__" or getattr(sys.modules.get(kind.__module__), "__file__", "") == self._file

    def _function(self, function: FunctionType) -> Fact:
        if not self._is_own(function):
            wrapped = vars(function).get("__wrapped__")
            return self.value(wrapped) if wrapped else f"the imported {function.__name__}"
        code, names = function.__code__, function.__globals__
        uses = {name: names[name] for name in _global_names(code) if name in names and not name.startswith("__")}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not yet bound.
                uses[name] = cell.cell_contents
        defaults = {"defaults": function.__defaults__, "keyword defaults": function.__kwdefaults__}
        return {"def": code.co_name, "code": _code_digest(code), **self._each(defaults), "uses": self._each(uses)}

    def _class(self, kind: type) -> Fact:
        if not self._is_own_class(kind) or kind.__name__ == "PapermillOperator":  # Export writes that one out.
            provider = getattr(kind, "provider", None)
            return (
                successor(*provider).name if isinstance(provider, tuple) else kind.__name__.replace("Dataset", "Asset")
            )
        members = {
            name: member
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType) or not (name.startswith("_") and name.endswith(("_", "_abc_impl")))
        }
        return {"class": kind.__name__, "bases": self.value(list(kind.__bases__)), **self._each(members)}

    def _object(self, value: Any) -> Fact:
        kind = type(value)
        package = kind.__module__.partition(".")[0]
        if isinstance(value, Enum):
            return f"{kind.__name__}.{value.name}"
        if package in ("pandas", "polars", "numpy") and hasattr(value, "shape"):
            return f"a {kind.__name__} of shape {value.shape} with the digest {(data_digest(value) or b'').hex()[:10]}"
        if package in ("flownb", "types") or self._is_own_class(kind):
            slots = {
                name: getattr(value, name, None) for base in kind.__mro__ for name in vars(base).get("__slots__", ())
            }
            state: dict[str, Any] = {
                name: item
                for name, item in (slots | getattr(value, "__dict__", {})).items()
                if not name.startswith("__")
            }
            if "_provider" in state:  # A hook, a notifier or a function, under the names that the export uses.
                today = successor(*state["_provider"])
                state |= {"_provider": today[:2], "_kwargs": today.arguments(state.get("_kwargs", {}))}
            if isinstance(value, BaseAsset):
                state.pop("group", None)  # A Dataset and an Asset differ in this label alone.
            return {"type": self.value(kind), **self._each(state)}
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            return self.value(wrapped)
        # A client, a logger or a lock has a state of its own in each process.
        stable = package in (
            "builtins",
            "pathlib",
            "decimal",
            "fractions",
            "re",
            "uuid",
            "collections",
            "dateutil",
            "sklearn",
        )
        if stable:
            return re.sub(r" at 0x\w+", "", repr(value))
        self.opaque.add(kind.__name__)
        return f"a {kind.__name__}"


def _borrowed(state: Mapping[str, Any]) -> dict[str, Any]:
    """The notebook's values that a task cell reads and then rebinds. In a file they are its function's defaults."""
    if borrowed := state.get("borrowed"):
        return dict(borrowed.values())
    function = state.get("python_callable")
    if not isinstance(function, FunctionType):
        return {}
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_loaded_globals(code)))


def _loaded_globals(code: CodeType) -> Iterator[str]:
    raw, extended = code.co_code, 0
    for operation, argument in zip(raw[::2], raw[1::2], strict=True):
        if operation in _GLOBAL_LOADS:
            yield code.co_names[(extended | argument) >> (operation == dis.opmap["LOAD_GLOBAL"])]
        extended = (extended | argument) << 8 if operation == dis.EXTENDED_ARG else 0
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_globals(constant)


@functools.lru_cache(maxsize=256)  # Many tasks lead to the same helpers.
def _code_digest(code: CodeType) -> str:
    """Comments, layout and the docstring make no difference."""
    raw, loaded, steps = code.co_code, [], []
    for operation, argument in zip(raw[::2], raw[1::2], strict=True):
        if operation not in _INCIDENTAL:
            steps.append((operation, argument if operation in _TELLING else 0))
        if operation in dis.hasconst:
            constant = code.co_consts[argument]
            loaded.append(
                _code_digest(constant)
                if isinstance(constant, CodeType)
                else sorted(map(repr, constant))
                if isinstance(constant, frozenset)
                else constant
            )
    return _digest([steps, loaded, code.co_names])


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:10]

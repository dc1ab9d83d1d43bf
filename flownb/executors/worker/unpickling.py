"""The worker's half of `pickling`."""

from __future__ import annotations

import functools
import io
import linecache
import pickle
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from flownb.model.tasks.operator import BaseOperator

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

#: What is known of every task without fetching it: enough to read its output or to skip it.
FACTS = ("task_id", "_dag", "task_group", "is_mapped", "multiple_outputs", "is_setup", "is_teardown")
_FROM_FACTS = frozenset(
    (*FACTS, "dag", "dag_id", "node_id", "get_closest_mapped_task_group", "upstream_task_ids", "downstream_task_ids")
)


class Current:
    """What unpickling needs of the job in hand, and has learnt from earlier ones."""

    dag: Workflow
    #: Gets a thing from the kernel: ("task", id) or ("class", module, name).
    fetch: Callable[..., Any]

    def __init__(self) -> None:
        #: Users' names for source files, such as `Cell In[3]`.
        self.file_names: dict[str, str] = {}
        #: The kernel's `id` of each class that came by value.
        self.originals: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
        #: Modules that exist only in the kernel, as a notebook's and a DAG file's do, with the names defined here.
        self.defined: dict[str, set[str]] = {}


#: One for the worker: the functions that a pickle names can't be handed it.
current = Current()


class TaskProxy(BaseOperator):
    """Another task of the DAG. The real one is fetched if anything but its facts is read."""

    def __getattribute__(self, name: str) -> Any:
        if name in _FROM_FACTS:
            return object.__getattribute__(self, name)
        state = object.__getattribute__(self, "__dict__")
        if "real" not in state:
            state["real"] = current.fetch("task", state["task_id"])
        return getattr(state["real"], name)


# It is made without arguments, and joins no DAG.
TaskProxy.__init__ = object.__init__  # type: ignore[assignment, method-assign]


def set_state(obj: object, state: dict[str, Any]) -> None:
    object.__getattribute__(obj, "__dict__").update(state)


def same(obj: object) -> object:
    return obj


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def member(node_id: str | None) -> object:
    """The DAG, or one of its groups or tasks."""
    dag = current.dag
    return dag if node_id is None else dag[node_id] if node_id else dag.task_group


def original(key: int) -> NoReturn:
    """Stands in a pickle for a class that the kernel sent, and is replaced there by the class itself."""
    raise pickle.UnpicklingError("Only the kernel can read this.")


def unpack(data: bytes) -> Any:
    reader = pickle.Unpickler(io.BytesIO(data))
    value, (definitions, sources) = reader.load(), reader.load()
    for filename, (name, text) in sources.items():
        current.file_names[filename] = name
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
    for key, definition in definitions:
        if isinstance(definition, type):
            current.originals[definition] = key
        if definition.__module__ in current.defined and definition.__qualname__.isidentifier():
            # `multiprocessing` pickles a function by its name.
            setattr(sys.modules[definition.__module__], definition.__qualname__, definition)
            current.defined[definition.__module__].add(definition.__qualname__)
    return value


def mirror(names: list[str]) -> None:
    """Stand in for modules that only the kernel has, forgetting what an earlier run defined in them."""
    for name, defined in current.defined.items():
        while defined:
            vars(sys.modules[name]).pop(defined.pop(), None)
    for name in names:
        if name not in current.defined:
            current.defined[name] = set()
            module = sys.modules.setdefault(name, ModuleType(name))
            vars(module)["__getattr__"] = _fetcher(name)


def _fetcher(module: str) -> Callable[[str], Any]:
    def look_up(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return current.fetch("class", module, name)

    return look_up


def pack(value: Any) -> bytes:
    """For the kernel. A class of its own is only named: a copy would overwrite the original's methods."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, type) and obj in current.originals:
                return original, (current.originals[obj],)
            return super().reducer_override(obj)

    buffer = io.BytesIO()
    Packer(buffer).dump(value)
    return buffer.getvalue()

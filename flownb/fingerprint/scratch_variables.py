"""The variables that `--run` and `%flow inputs` put in the notebook. They are there to explore: no task may use one."""

from __future__ import annotations

from typing import Any, NamedTuple

from flownb.fingerprint.values import Unrunnable
from flownb.model.params import NOTSET


class Leftover(NamedTuple):
    namespace: dict[str, Any]
    value: Any
    task_id: str
    #: The notebook's own value that it took the place of, or `NOTSET`.
    replaced: Any


class LeftoverUsed(Unrunnable):
    """A task would read a variable that exists only because another was tested."""

    def __init__(self, task_id: str, name: str, reader: str) -> None:
        super().__init__(
            f"{reader} reads {name}, which is in the notebook only because task {task_id} left it there to explore. "
            f"Hand it over instead: as a function's argument, or to a task cell that comes --after {task_id}. "
            f"If a plain cell sets {name} too, run that cell again."
        )


#: By name. A process has one notebook, and a fingerprint meets its variables with no way back to its session.
LEFT: dict[str, Leftover] = {}


def leave(namespace: dict[str, Any], name: str, value: Any, task_id: str) -> None:
    LEFT[name] = Leftover(namespace, value, task_id, own_value(namespace, name))
    namespace[name] = value


def find(namespace: dict[str, Any], name: str) -> Leftover | None:
    left = LEFT.get(name)
    return left if left and left.namespace is namespace and left.value is namespace.get(name, NOTSET) else None


def own_value(namespace: dict[str, Any], name: str) -> Any:
    """What the notebook's other cells gave the name, or `NOTSET`."""
    left = find(namespace, name)
    return left.replaced if left else namespace.get(name, NOTSET)

"""What a task cell says when it is defined: where its variables come from, and what may surprise its author."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from typing import Any

from flownb.fingerprint.scratch_variables import own_value
from flownb.model.params import NOTSET
from flownb.model.tasks.xcom_arg import XComArg
from flownb.notebook.tracking.dag_state import DagState
from flownb.source.task_cells.operator import CellTask
from flownb.source.task_cells.task import Wiring

_PULL = re.compile(r"""xcom_pull\((?:task_ids=)?['"]([\w.-]+)['"],\s*key=['"](\w+)""")


def describe(state: DagState, task_id: str, namespace: dict[str, Any]) -> str:
    wiring = state.wirings[task_id]
    own = {
        name: value for name in wiring.outside | wiring.context if (value := own_value(namespace, name)) is not NOTSET
    }
    sources = [f"{name} from {source}" for name, source in sorted(wiring.inputs.items())]
    sources += [f"{name} from the notebook" for name in sorted((wiring.borrowed - wiring.in_text) & own.keys())]
    sources += [f"{name} from the run, not the notebook" for name in sorted(wiring.context & own.keys())]
    heading = f"Task {task_id} of {state.dag.dag_id}" + (f" takes {', '.join(sources)}." if sources else ".")
    return "\n".join([heading, *_order(state, wiring, namespace), *_globals(own), *_storage(state, wiring)])


def _order(state: DagState, wiring: Wiring, namespace: dict[str, Any]) -> Iterator[str]:
    task_id, offered = wiring.cell.task_id, wiring.produced
    for name in wiring.cell.line.after:
        if state.places.get(name, -1) > state.places[task_id]:
            where = "is below" if state.owners[name].place else "was first run after"
            yield f"{name} {where} this cell. For Run All to work, its cell must be above this one."
    for other_id, other in () if offered.isdisjoint(state.outside) else state.wirings.items():
        if other is not wiring and not offered.isdisjoint(other.outside):
            for name in sorted((other.outside - other.borrowed) & offered):
                if own_value(namespace, name) is NOTSET and not hasattr(builtins, name):
                    fix = "Move it below" if state.owners[task_id].place else "Give it --after"
                    yield f"{other_id} reads {name}, but comes first. {fix} {task_id}."


def _globals(own: dict[str, Any]) -> Iterator[str]:
    for name, value in sorted(own.items()):
        if isinstance(value, XComArg):
            yield f"{name} stands for a task's output and is not its value. Pass it to a @task function instead."


def _storage(state: DagState, wiring: Wiring) -> Iterator[str]:
    tasks = state.dag.task_dict
    for source, name in _PULL.findall(wiring.cell.body):
        if source in state.wirings and name in state.wirings[source].produced - state.wirings[source].outputs:
            yield f"{source} stores {name} only if a task cell reads it. To pull it, give {source} --out {name}."
    for name, source in wiring.inputs.items():
        if isinstance(producer := tasks[source], CellTask) and name in producer.handover.unstorable:
            yield f"{source} will fail. {producer.handover.unstorable[name]}"
        elif isinstance(producer, CellTask) and name in producer.handover.withheld and not name.startswith("_"):
            yield (
                f"{name} holds a secret, so testing {source} did not store it. From now on it is an XCom, which is "
                "not encrypted. To keep it out of the store, read the secret in the task that uses it."
            )
    if isinstance(task := tasks[wiring.cell.task_id], CellTask) and task.handover.refusal:
        yield task.handover.refusal

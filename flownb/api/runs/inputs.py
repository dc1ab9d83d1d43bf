"""Values given by hand for one test: a task's arguments (`inputs=`) and other tasks' XComs (`xcoms=`)."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from flownb.api.runs import airflow_xcoms
from flownb.model.errors import FlownbError, suggest
from flownb.model.params import literal
from flownb.model.records import TaskRecord
from flownb.model.states import State
from flownb.model.tasks import arguments
from flownb.model.tasks.operator import BaseOperator, MappedOperator
from flownb.model.tasks.settings import SETTINGS
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.model.workflow import Workflow
from flownb.operators.calling import wants
from flownb.source.task_cells.operator import CellTask
from flownb.store.xcom.codec import Codec


def with_inputs(task: BaseOperator, inputs: Mapping[str, Any]) -> BaseOperator:
    """A copy of a task with these arguments in place of its own. A mapped task becomes one ordinary instance."""
    if not isinstance(inputs, Mapping):
        raise FlownbError(f"inputs takes a dict by argument name, not {inputs!r:.80}.")
    given = {name: _own_copy(value) for name, value in inputs.items()}
    if isinstance(task, MappedOperator):
        return _mapped_with(task, given)
    task = task.prepare_for_execution()
    if "python_callable" in vars(task):
        _replace_call(vars(task), task, given)
    else:
        _refuse_unknown(
            task,
            given,
            set(task.template_fields)
            | (arguments.accepted_names(type(task)) & vars(task).keys()) - SETTINGS - {"task_id", "task_group"},
        )
        vars(task).update(
            {name: literal(value) if name in task.template_fields else value for name, value in given.items()}
        )
    return task


def _own_copy(value: Any) -> Any:
    """A task that changes its argument must find it the same at the next test."""
    try:
        return deepcopy(value)
    except TypeError:
        return value


def _replace_call(call: dict[str, Any], task: BaseOperator, given: dict[str, Any]) -> None:
    wanted = wants(call["python_callable"])
    if not wanted.takes_all:
        _refuse_unknown(task, given, set(wanted.names))
    named = {name: literal(value) for name, value in given.items()}
    if positional := list(call.get("op_args") or ()):
        call["op_args"] = [named.pop(name, value) for name, value in zip(wanted.positional, positional, strict=False)]
        call["op_args"] += positional[len(wanted.positional) :]
    call["op_kwargs"] = {**(call.get("op_kwargs") or {}), **named}


def _mapped_with(task: MappedOperator, given: dict[str, Any]) -> BaseOperator:
    items = task.expansion.value
    mapped = set(items) if isinstance(items, dict) else set(given)
    if not mapped <= given.keys():
        raise FlownbError(
            f"{task.task_id} is mapped, so inputs must give one item for {', '.join(sorted(mapped))} too. "
            "Or give the whole list with xcoms=, and choose with map_index=."
        )
    return with_inputs(task.unmap({name: given[name] for name in mapped}), given)


def _refuse_unknown(task: BaseOperator, given: Mapping[str, Any], known: set[str]) -> None:
    for name in given.keys() - known:
        hint = suggest(name, known) or f" It takes: {', '.join(sorted(known)) or 'none'}."
        raise FlownbError(f"{task.task_id} has no argument {name!r} for inputs to give.{hint}")


def xcom_records(dag: Workflow, xcoms: Any, codec: Codec, notes: list[str]) -> list[TaskRecord]:
    """Finished task instances that hold the given XComs, marked as mocked."""
    xcoms = airflow_xcoms.loaded(xcoms)
    entries = airflow_xcoms.entries(xcoms, notes) if airflow_xcoms.is_from_the_api(xcoms) else _by_hand(dag, xcoms)
    records: dict[tuple[str, int], TaskRecord] = {}
    for (task_id, index, key), value in sorted(entries.items(), key=lambda entry: entry[0]):
        task = dag.get_task(task_id)
        pushed = {key: value}
        if key == RETURN_KEY and task.multiple_outputs and isinstance(value, Mapping):
            pushed = {**value, **pushed}
        new = TaskRecord(task_id, index, task.operator_name, State.SUCCESS, origin="mocked")
        record = records.setdefault((task_id, index), new)
        record.xcoms = {
            name: codec.encode(each, f"the XCom {name!r} given for {task_id}") for name, each in pushed.items()
        } | (record.xcoms or {})
    return list(records.values())


def _by_hand(dag: Workflow, xcoms: Mapping[Any, Any]) -> airflow_xcoms.Entries:
    entries: airflow_xcoms.Entries = {}
    for place, value in xcoms.items():
        task_id, key = place if isinstance(place, tuple) and len(place) == 2 else (place, RETURN_KEY)
        task = dag.get_task(task_id)
        if isinstance(task, CellTask) and key == RETURN_KEY:
            entries[task_id, -1, key] = task.steer(None, value)
        elif not task.get_needs_expansion():
            entries[task_id, -1, key] = value
        elif isinstance(value, list | tuple) and value:
            entries |= {(task_id, index, key): item for index, item in enumerate(value)}
        else:
            raise FlownbError(f"{task_id} is mapped, so its XComs are a list with a value for each map index.")
    return entries

"""Keeps the operators and edges of a DAG's task cells in step with what those cells read and assign."""

from __future__ import annotations

import builtins
import re
from dataclasses import replace
from types import ModuleType
from typing import Any

from flownb.cells import leftovers
from flownb.cells.task_cell import TaskCell, Wiring, produced, wire
from flownb.cells.task_cell_operator import Borrowed, CellTask, Handover, compile_cell, lost_change
from flownb.compat.rewriting import rewrite
from flownb.model import scope
from flownb.model.operator import BaseOperator
from flownb.model.params import NOTSET
from flownb.model.xcom_arg import RETURN_KEY, PlainXComArg, XComArg
from flownb.notebook.book import Book
from flownb.notebook.cell import Cell

_PULL = re.compile(r"""xcom_pull\((?:task_ids=)?['"]([\w.-]+)['"],\s*key=['"](\w+)""")


def add(book: Book, task_cell: TaskCell, namespace: dict[str, Any]) -> list[str]:
    """Make a cell a task. Returns what its arrival means for the others."""
    dag = book.dag
    for task_id in task_cell.line.after:
        if task_id not in dag.task_group_dict:
            dag.get_task(task_id)
    # The id and the place are claimed first, since the operator depends on what comes before it.
    BaseOperator(task_id=task_cell.task_id, dag=dag, task_group=dag.task_group)
    book.task_cells[task_cell.task_id] = task_cell
    book.wirings = {**book.wirings, task_cell.task_id: book.wirings.get(task_cell.task_id) or Wiring(task_cell)}
    return rewire(book, namespace, fresh=task_cell.task_id)


def rewire(book: Book, namespace: dict[str, Any], fresh: str | None = None, rebuild: bool = False) -> list[str]:
    """Make again each task cell whose inputs or outputs are no longer right, or with `rebuild` all of them."""
    before = book.wirings
    if not (fresh or rebuild) and before.keys() == book.task_cells.keys():
        return []
    wirings = _wirings(book, namespace, fresh)
    renewed = (each for name, each in wirings.items() if rebuild or name == fresh or each is not before[name])
    due = [each for each in renewed if rebuild or each.cell.task_id == fresh or each != before[each.cell.task_id]]
    book.wirings = wirings
    with scope.listening(scope.Listener()):
        owners = [book.owners[wiring.cell.task_id] for wiring in due]
        for owner in owners:
            book.remove_edges(owner)
        for wiring, owner in zip(due, owners, strict=True):
            _build(book, wiring, owner, namespace)
        for wiring, owner in zip(due, owners, strict=True):
            _connect(book, wiring, owner)
    if len(due) > 1 or not fresh:
        book.restore_order()
    _refuse_readers_of_lost_changes(book)
    return [note for wiring in due for note in _notes(book, wiring, before[wiring.cell.task_id], fresh)]


def _wirings(book: Book, namespace: dict[str, Any], fresh: str | None) -> dict[str, Wiring]:
    if fresh and book.wirings.keys() == book.task_cells.keys():
        old, cell = book.wirings[fresh], book.task_cells[fresh]
        if old.cell is not cell and _interface(old.cell) == _interface(cell):
            return {**book.wirings, fresh: replace(old, cell=cell)}
    in_order = sorted(book.task_cells.values(), key=lambda cell: book.places[cell.task_id])
    return wire(in_order, {name for name in namespace if not leftovers.find(namespace, name)})


def _interface(cell: TaskCell) -> tuple[Any, ...]:
    return cell.line.after, cell.line.out, cell.returned, cell.names, cell.imports, cell.definitions


def _build(book: Book, wiring: Wiring, owner: Cell, namespace: dict[str, Any]) -> None:
    cell, dag = wiring.cell, book.dag
    old = dag.task_dict.get(cell.task_id)
    book.remove_node(cell.task_id)
    arguments = {"task_id": cell.task_id, "dag": dag, "task_group": dag.task_group, **cell.line.arguments}
    if cell.line.bash:
        from flownb.operators.bash import BashOperator

        BashOperator(bash_command=cell.script, **arguments)
    else:
        offered = produced(wiring) - cell.imports.keys() - cell.definitions - {cell.returned}
        handover = Handover(cell.body, frozenset(wiring.outputs), frozenset(offered), wiring.read_later)
        if isinstance(old, CellTask):
            handover.changed, handover.unstorable = old.handover.changed, old.handover.unstorable
        CellTask(
            python_callable=compile_cell(wiring, namespace, rewrite),
            op_kwargs={},
            context_names=sorted(wiring.context),
            borrowed=Borrowed(namespace, sorted(wiring.borrowed)) if wiring.borrowed else None,
            handover=handover,
            returned=cell.returned,
            **arguments,
        )
    book.task_cells[cell.task_id] = cell
    book.add_node(cell.task_id, owner)


def _connect(book: Book, wiring: Wiring, owner: Cell) -> None:
    dag, task_id = book.dag, wiring.cell.task_id
    for source in wiring.inputs.values():
        book.link((source, task_id), owner)
    for name in wiring.cell.line.after:
        group = dag.task_group_dict.get(name)
        for source in [task.task_id for task in group.leaves] if group else [name]:
            book.link((source, task_id), owner)
    task = dag.task_dict[task_id]
    if isinstance(task, CellTask):
        for name, source in sorted(wiring.inputs.items()):
            task.op_kwargs[name] = PlainXComArg(
                dag.task_dict[source], RETURN_KEY if name in wiring.returned_inputs else name
            )


def _notes(book: Book, wiring: Wiring, before: Wiring, fresh: str | None) -> list[str]:
    task_id = wiring.cell.task_id
    if task_id == fresh:
        return []
    moved = {name: source for name, source in wiring.inputs.items() if before.inputs.get(name) != source}
    lost = sorted(before.inputs.keys() & wiring.outside)
    return [f"{task_id} now takes {name} from {source}." for name, source in moved.items()] + [
        f"{task_id} reads {name}, which no task before it assigns any more." for name in lost
    ]


def _refuse_readers_of_lost_changes(book: Book) -> None:
    """A task was seen to change an input before any later task read it. Such a reader must not pass silently."""
    tasks, refusals = book.dag.task_dict, {}
    for task_id, wiring in book.wirings.items():
        for name, reader in wiring.read_later.items():
            if name in vars(tasks[task_id])["handover"].changed:
                refusals[reader] = lost_change(task_id, name, reader)
    for task_id in (refusals.keys() | book.refused) & book.wirings.keys():
        if isinstance(task := tasks[task_id], CellTask):
            task.handover.refusal = refusals.get(task_id, "")
    book.refused = frozenset(refusals)


def describe(book: Book, task_id: str, namespace: dict[str, Any]) -> str:
    """Where a task cell's variables come from, and what may surprise its author."""
    wiring = book.wirings[task_id]
    sources = [f"{name} from {source}" for name, source in sorted(wiring.inputs.items())]
    own = {name for name in wiring.outside | wiring.context if leftovers.own_value(namespace, name) is not NOTSET}
    sources += [f"{name} from the notebook" for name in sorted(wiring.borrowed & own)]
    sources += [f"{name} from the run, not the notebook" for name in sorted(wiring.context & own)]
    lines = [f"Task {task_id} of {book.dag.dag_id}" + (f" takes {', '.join(sources)}." if sources else ".")]
    offered, changed = produced(wiring), wiring.cell.names.changed & own
    for other_id, other in book.wirings.items():
        if other is wiring or not (other.outside and (offered or changed or own)):
            continue
        for name in sorted((other.outside - other.borrowed) & offered):
            if leftovers.own_value(namespace, name) is NOTSET and not hasattr(builtins, name):
                lines.append(f"{other_id} reads {name}, but comes first. Give it --after {task_id}.")
        for name in sorted((other.outside & changed) | (other.cell.names.changed & other.outside & own)):
            if not isinstance(namespace.get(name), ModuleType):
                lines.append(
                    f"{task_id} and {other_id} share the notebook's {name}, and change it in place. On Airflow each "
                    f"task has its own copy: assign {name} in a task cell, or add --out {name} to the first."
                )
    for name in sorted(own & wiring.outside):
        if isinstance(namespace.get(name), XComArg):
            lines.append(
                f"{name} stands for a task's output and is not its value. Pass it to a @task function instead."
            )
    for source, name in _PULL.findall(wiring.cell.body):
        if source in book.wirings and name in produced(book.wirings[source]) - book.wirings[source].outputs:
            lines.append(
                f"{source} stores {name} only if a task cell reads it. To pull it, give {source} --out {name}."
            )
    for name in wiring.cell.line.after:
        if book.places.get(name, -1) > book.places[task_id]:
            lines.append(f"{name} was first run after this cell. For Run All to work, its cell must be above this one.")
    for name, source in wiring.inputs.items():
        if isinstance(producer := book.dag.task_dict[source], CellTask) and name in producer.handover.unstorable:
            lines.append(f"{source} will fail. {producer.handover.unstorable[name]}")
    if refusal := getattr(vars(book.dag.task_dict[task_id]).get("handover"), "refusal", ""):
        lines.append(refusal)
    return "\n".join(lines)

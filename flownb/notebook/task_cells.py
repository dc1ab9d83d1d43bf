"""Keeps the operators and edges of a DAG's task cells in step with what those cells read and assign."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from flownb.compat.loader.import_rewriter import rewrite
from flownb.fingerprint import scratch_variables
from flownb.model import scope
from flownb.model.errors import FlownbError, suggest
from flownb.model.operator import BaseOperator
from flownb.model.xcom_arg import RETURN_KEY, PlainXComArg
from flownb.notebook.cell import Cell
from flownb.notebook.dag_state import DagState
from flownb.source.task_cells.operator import Borrowed, CellTask, Handover, compile_cell, lost_change
from flownb.source.task_cells.wiring import TaskCell, Wiring, joined, produced, wire


def add(state: DagState, cell: Cell, task_cell: TaskCell, namespace: dict[str, Any]) -> list[str]:
    """Make a cell a task. Returns what its arrival means for the others."""
    dag = state.dag
    for task_id in task_cell.line.after:
        if task_id not in dag.task_group_dict:
            dag.get_task(task_id)
    if task_cell.line.append:
        if task_cell.task_id not in state.task_cells:
            hint = suggest(task_cell.task_id, state.task_cells) or " Run the task's first cell, without --append."
            raise FlownbError(f"{dag.dag_id} has no task cell {task_cell.task_id} to append to.{hint}")
        state.appended[cell] = task_cell
        return rewire(state, namespace, fresh=task_cell.task_id)
    # Inputs without ids can't be edited, so entering a task's first cell again starts the task afresh.
    for other in state.appended_to(task_cell.task_id):
        if not other.id:
            del state.appended[other]
    # The id and the place are claimed first, since the operator depends on what comes before it.
    BaseOperator(task_id=task_cell.task_id, dag=dag, task_group=dag.task_group)
    state.task_cells[task_cell.task_id] = task_cell
    state.wirings = {**state.wirings, task_cell.task_id: state.wirings.get(task_cell.task_id) or Wiring(task_cell)}
    return rewire(state, namespace, fresh=task_cell.task_id)


def rewire(state: DagState, namespace: dict[str, Any], fresh: str | None = None, rebuild: bool = False) -> list[str]:
    """Make again each task cell whose inputs or outputs are no longer right, or with `rebuild` all of them."""
    before = state.wirings
    cells = _whole_tasks(state)
    if not (fresh or rebuild) and cells == {name: wiring.cell for name, wiring in before.items()}:
        return []
    wirings = _wirings(state, cells, namespace, fresh)
    renewed = (each for name, each in wirings.items() if rebuild or name == fresh or each is not before[name])
    due = [each for each in renewed if rebuild or each.cell.task_id == fresh or each != before[each.cell.task_id]]
    state.wirings = wirings
    with scope.listening(scope.Listener()):
        owners = [state.owners[wiring.cell.task_id] for wiring in due]
        for owner in owners:
            state.remove_edges(owner)
        for wiring, owner in zip(due, owners, strict=True):
            _build(state, wiring, owner, namespace)
        for wiring, owner in zip(due, owners, strict=True):
            _connect(state, wiring, owner)
    if len(due) > 1 or not fresh:
        state.restore_order()
    _refuse_readers_of_lost_changes(state)
    return [note for wiring in due for note in _notes(state, wiring, before[wiring.cell.task_id], fresh)]


def _whole_tasks(state: DagState) -> dict[str, TaskCell]:
    """Each task cell, joined with the cells that are appended to it."""
    cells = dict(state.task_cells)
    for task_id in {part.task_id for part in state.appended.values()} & cells.keys():
        parts = (cells[task_id], *(state.appended[cell] for cell in state.appended_to(task_id)))
        known = state.wirings[task_id].cell
        cells[task_id] = known if known.parts == parts else joined(parts)
    return cells


def _wirings(
    state: DagState, cells: dict[str, TaskCell], namespace: dict[str, Any], fresh: str | None
) -> dict[str, Wiring]:
    if fresh and state.wirings.keys() == cells.keys():
        old, cell = state.wirings[fresh], cells[fresh]
        in_place = state.places[fresh] == state.wired_places.get(fresh)
        if in_place and old.cell is not cell and _interface(old.cell) == _interface(cell):
            return {**state.wirings, fresh: replace(old, cell=cell)}
    state.wired_places = dict(state.places)
    in_order = sorted(cells.values(), key=lambda cell: state.places[cell.task_id])
    return wire(in_order, {name for name in namespace if not scratch_variables.find(namespace, name)})


def _interface(cell: TaskCell) -> tuple[Any, ...]:
    return cell.line.after, cell.line.out, cell.returned, cell.names, cell.imports, cell.definitions


def _build(state: DagState, wiring: Wiring, owner: Cell, namespace: dict[str, Any]) -> None:
    cell, dag = wiring.cell, state.dag
    old = dag.task_dict.get(cell.task_id)
    state.remove_node(cell.task_id)
    arguments = {"task_id": cell.task_id, "dag": dag, "task_group": dag.task_group, **cell.line.arguments}
    if cell.line.bash:
        from flownb.operators.bash import BashOperator

        BashOperator(bash_command=cell.script, **arguments)
    else:
        offered = produced(wiring) - cell.imports.keys() - cell.definitions - {cell.returned}
        handover = Handover(cell.body, wiring, frozenset(wiring.outputs), frozenset(offered), wiring.read_later)
        if isinstance(old, CellTask):
            handover.changed, handover.unstorable = old.handover.changed, old.handover.unstorable
            handover.withheld = old.handover.withheld
        CellTask(
            python_callable=compile_cell(wiring, namespace, rewrite),
            op_kwargs={},
            context_names=sorted(wiring.context),
            borrowed=Borrowed(namespace, sorted(wiring.borrowed)) if wiring.borrowed else None,
            handover=handover,
            returned=cell.returned,
            **arguments,
        )
    state.task_cells[cell.task_id] = cell.parts[0] if cell.parts else cell
    state.add_node(cell.task_id, owner)


def _connect(state: DagState, wiring: Wiring, owner: Cell) -> None:
    dag, task_id = state.dag, wiring.cell.task_id
    for source in wiring.inputs.values():
        state.link((source, task_id), owner)
    for name in wiring.cell.line.after:
        group = dag.task_group_dict.get(name)
        for source in [task.task_id for task in group.leaves] if group else [name]:
            state.link((source, task_id), owner)
    task = dag.task_dict[task_id]
    if isinstance(task, CellTask):
        for name, source in sorted(wiring.inputs.items()):
            task.op_kwargs[name] = PlainXComArg(
                dag.task_dict[source], RETURN_KEY if name in wiring.returned_inputs else name
            )


def _notes(state: DagState, wiring: Wiring, before: Wiring, fresh: str | None) -> list[str]:
    task_id = wiring.cell.task_id
    if task_id == fresh:
        return []
    moved = {name: source for name, source in wiring.inputs.items() if before.inputs.get(name) != source}
    lost = sorted(before.inputs.keys() & wiring.outside)
    return [f"{task_id} now takes {name} from {source}." for name, source in moved.items()] + [
        f"{task_id} reads {name}, which no task before it assigns any more." for name in lost
    ]


def _refuse_readers_of_lost_changes(state: DagState) -> None:
    """A task was seen to change an input before any later task read it. Such a reader must not pass silently."""
    tasks, refusals = state.dag.task_dict, {}
    for task_id, wiring in state.wirings.items():
        for name, reader in wiring.read_later.items():
            if name in vars(tasks[task_id])["handover"].changed:
                refusals[reader] = lost_change(task_id, name, reader)
    for task_id in (refusals.keys() | state.refused) & state.wirings.keys():
        if isinstance(task := tasks[task_id], CellTask):
            task.handover.refusal = refusals.get(task_id, "")
    state.refused = frozenset(refusals)

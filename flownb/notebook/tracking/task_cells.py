"""Keeps the operators and edges of a DAG's task cells in step with what those cells read and assign."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from flownb import collector
from flownb.compat.loader.import_rewriter import rewrite
from flownb.fingerprint import scratch_variables
from flownb.model import scope
from flownb.model.errors import AirflowDagCycleException, FlownbError, suggest
from flownb.model.params import NOTSET
from flownb.model.tasks.operator import BaseOperator, detached
from flownb.model.tasks.xcom_arg import RETURN_KEY, PlainXComArg
from flownb.notebook.cell import Cell
from flownb.notebook.tracking import relinking
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.plain_cells import PlainCells
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.compiling import compile_cell
from flownb.source.task_cells.namespace import reached, with_globals
from flownb.source.task_cells.operator import Borrowed, CellTask, Handover
from flownb.source.task_cells.task import Wiring, lost_change


def add(state: DagState, cell: Cell, task_cell: TaskCell, plain: PlainCells) -> list[str]:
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
        return rewire(state, plain, fresh=task_cell.task_id)
    # Inputs without ids can't be edited, so entering a task's first cell again starts the task afresh.
    for other in state.appended_to(task_cell.task_id):
        if not other.id:
            del state.appended[other]
    # The id and the place are claimed first, since the operator depends on what comes before it.
    BaseOperator(task_id=task_cell.task_id, dag=dag, task_group=dag.task_group)
    state.task_cells[task_cell.task_id] = task_cell
    state.wirings.setdefault(task_cell.task_id, Wiring(task_cell))
    return rewire(state, plain, fresh=task_cell.task_id)


def replace_code(state: DagState, cell: Cell, task_cell: TaskCell, plain: PlainCells) -> list[str] | None:
    """Give a cell's task the cell's new code, if that changes no edge. Gives notes, or None if it would.

    Unlike `add`, this does not go through the tasks that the edit has no bearing on.
    """
    dag, task_id = state.dag, task_cell.task_id
    old = state.wirings.get(task_id)
    if not (cell.id and old and state.nodes_of(cell) == [task_id]):
        return None
    is_same_task = (
        state.task_cells.get(task_id) is old.cell
        and (task_cell.line is old.cell.line or replace(task_cell.line, run=old.cell.line.run) == old.cell.line)
        and cell.order == state.places[task_id] == state.wired_places.get(task_id)
        and not (state.retired or state.appended_to(task_id))
    )
    if not (is_same_task and (wirings := relinking.after_edit(state, task_cell, plain))):
        return None
    before = {name: state.wirings[name] for name in wirings}
    due = [each for name, each in wirings.items() if each != before[name]]
    if not all(_keeps_edges(state, each) for each in due):
        return None
    arguments = [_arguments(state, each, plain.namespace, dag.task_dict[each.cell.task_id]) for each in due]
    for task in [detached(CellTask, each, each) for each in arguments]:
        dag.replace_task(task)
    state.task_cells[task_id] = task_cell
    state.take_wirings(wirings, are_all=False)
    for wiring in due:
        _take_inputs(state, wiring)
    return _settle(state, due, before, task_id)


def _keeps_edges(state: DagState, wiring: Wiring) -> bool:
    task_id = wiring.cell.task_id
    sources = set(wiring.inputs.values())
    return (
        isinstance(state.dag.task_dict.get(task_id), CellTask)
        and sources == set(state.wirings[task_id].inputs.values())
        and state.dag.upstream[task_id] >= sources.union(wiring.cell.line.after)
    )


def rewire(
    state: DagState,
    plain: PlainCells,
    fresh: str | None = None,
    rebuild: bool = False,
    names: Collection[str] = (),
    is_moved: bool = False,
) -> list[str]:
    """Make again each task cell whose wiring is no longer right, or with `rebuild` all of them.

    `fresh` is a task whose cell has just been run. `names` have just been given other values by a plain cell.
    """
    cells = relinking.whole_tasks(state)
    is_forced = fresh or rebuild or state.cycles or (is_moved and cells) or not state.consulted.isdisjoint(names)
    if not is_forced and cells == {task_id: each.cell for task_id, each in state.wirings.items()}:
        return []
    return _rebuild_changed(state, cells, plain, fresh, rebuild, names)


@collector.paused()
def _rebuild_changed(
    state: DagState,
    cells: dict[str, TaskCell],
    plain: PlainCells,
    fresh: str | None,
    rebuild: bool,
    names: Collection[str],
) -> list[str]:
    wirings, namespace = relinking.changed_wirings(state, cells, plain, fresh), plain.namespace
    are_all = len(wirings) == len(cells)
    wirings |= {name: state.wirings[name] for name in state.cycles if name in cells and name not in wirings}
    before = {name: state.wirings[name] for name in wirings}
    due = [
        each
        for name, each in wirings.items()
        if rebuild
        or name == fresh
        or name in state.cycles
        or (
            each is not before[name]
            and (each != before[name] or (each.pinned and not each.consulted.isdisjoint(names)))
        )
    ]
    state.take_wirings(wirings, are_all)
    with scope.listening(scope.Listener()):
        owners = [state.owners[wiring.cell.task_id] for wiring in due]
        for owner in owners:
            state.remove_edges(owner)
        for wiring, owner in zip(due, owners, strict=True):
            _build(state, wiring, owner, namespace)
        for wiring, owner in zip(due, owners, strict=True):
            _link_after(state, wiring, owner)
        known_cycles, state.cycles = state.cycles, {}
        for wiring, owner in zip(due, owners, strict=True):
            # A task cell that closes a cycle fails and is undone. A move or a plain cell can't be.
            _link_inputs(state, wiring, owner, may_raise=bool(fresh) and wiring.cell.task_id not in known_cycles)
    if not fresh:  # Otherwise the end of its cell does this.
        state.restore_order()
    new_cycles = [refusal for name, refusal in state.cycles.items() if name not in known_cycles]
    return _settle(state, due, before, fresh) + new_cycles


def _settle(state: DagState, due: list[Wiring], before: dict[str, Wiring], fresh: str | None) -> list[str]:
    """These tasks have been made again. Gives what that means for all but the `fresh` one."""
    others = [each for each in due if each.cell.task_id != fresh]
    state.to_test_again |= {
        each.cell.task_id for each in others if _needs_another_test(each, before[each.cell.task_id])
    }
    _update_refusals(state)
    return [note for wiring in others for note in _notes(wiring, before[wiring.cell.task_id])]


def _needs_another_test(wiring: Wiring, before: Wiring) -> bool:
    """A later task has begun to read a variable that is private, or that it assigns only on some paths.

    Or a cell below has replaced a builtin that it uses, which it now imports.
    """
    is_private = any(name.startswith("_") for name in wiring.outputs - before.outputs)
    has_more = wiring.fallbacks > before.fallbacks or wiring.imports > before.imports
    return wiring.cell is before.cell and (is_private or has_more)


def task_globals(wiring: Wiring, namespace: dict[str, Any]) -> dict[str, Any]:
    """The notebook's variables, or if a later cell has replaced some, a copy of them as they are at the task's cell."""
    if not wiring.pinned:
        return namespace

    def value_of(name: str) -> Any:
        giver = wiring.pinned.get(name)
        return giver.saved.get(name, NOTSET) if giver else scratch_variables.own_value(namespace, name)

    found, functions = reached(namespace, sorted(wiring.outside), value_of)
    found.update({name: with_globals(found[name], found) for name in functions})
    return found


def _build(state: DagState, wiring: Wiring, owner: Cell, namespace: dict[str, Any]) -> None:
    cell, dag = wiring.cell, state.dag
    old = dag.task_dict.get(cell.task_id)
    state.remove_node(cell.task_id)
    if cell.line.bash:
        from flownb.operators.bash import BashOperator

        BashOperator(**_arguments(state, wiring, namespace, old))
    else:
        CellTask(**_arguments(state, wiring, namespace, old))
    state.task_cells[cell.task_id] = cell.parts[0] if cell.parts else cell
    state.add_node(cell.task_id, owner)


def _arguments(state: DagState, wiring: Wiring, namespace: dict[str, Any], old: BaseOperator | None) -> dict[str, Any]:
    """Those of a task cell's operator, which takes the place of `old`."""
    cell, dag = wiring.cell, state.dag
    arguments = {"task_id": cell.task_id, "dag": dag, "task_group": dag.task_group, **cell.line.arguments}
    if cell.line.bash:
        return arguments | {"bash_command": cell.script}
    handover, variables = Handover.of(wiring), task_globals(wiring, namespace)
    if isinstance(old, CellTask) and old.handover.source == cell.body:
        handover.changed, handover.unstorable = old.handover.changed, old.handover.unstorable
        handover.withheld, handover.overlapping = old.handover.withheld, old.handover.overlapping
    return arguments | {
        "python_callable": compile_cell(wiring, variables, rewrite, notebook=namespace),
        "op_kwargs": {},
        "context_names": sorted(wiring.context),
        "borrowed": Borrowed(variables, sorted(wiring.borrowed)) if wiring.borrowed else None,
        "handover": handover,
        "returned": cell.returned,
    }


def _link_after(state: DagState, wiring: Wiring, owner: Cell) -> None:
    for name in wiring.cell.line.after:
        group = state.dag.task_group_dict.get(name)
        for source in [task.task_id for task in group.leaves] if group else [name]:
            state.link((source, wiring.cell.task_id), owner)


def _link_inputs(state: DagState, wiring: Wiring, owner: Cell, may_raise: bool) -> None:
    task_id = wiring.cell.task_id
    for name, source in wiring.inputs.items():
        try:
            state.link((source, task_id), owner)
        except AirflowDagCycleException as error:
            if may_raise:
                raise
            state.cycles[task_id] = (
                f"Task {task_id} reads {name} from {source}, but {error}. Remove another of its edges."
            )
    _take_inputs(state, wiring)


def _take_inputs(state: DagState, wiring: Wiring) -> None:
    dag = state.dag
    if isinstance(task := dag.task_dict[wiring.cell.task_id], CellTask):
        for name, source in sorted(wiring.inputs.items()):
            task.op_kwargs[name] = PlainXComArg(
                dag.task_dict[source], RETURN_KEY if name in wiring.returned_inputs else name
            )


def _notes(wiring: Wiring, before: Wiring) -> list[str]:
    task_id = wiring.cell.task_id
    moved = {name: source for name, source in wiring.inputs.items() if before.inputs.get(name) != source}
    lost = sorted(before.inputs.keys() & wiring.outside)
    kept = sorted(wiring.pinned.keys() - before.pinned.keys())
    return [
        *(f"{task_id} now takes {name} from {source}." for name, source in moved.items()),
        *(f"{task_id} reads {name}, which no task before it assigns any more." for name in lost),
        *(f"{task_id} keeps {name} as it is at its cell, which {wiring.pinned[name].where} sets." for name in kept),
        *([wiring.refusal] if wiring.refusal and wiring.refusal != before.refusal else []),
    ]


def _update_refusals(state: DagState) -> None:
    """Refuse the tasks in `cycles`, and each later reader of an input that a task has been seen to change."""
    tasks, refusals = state.dag.task_dict, dict(state.cycles)
    for task_id in state.watching:
        wiring = state.wirings[task_id]
        for name, reader in wiring.read_later.items():
            if name in vars(tasks[task_id])["handover"].changed:
                refusals[reader] = lost_change(task_id, name, reader)
        for overlap in wiring.separate:
            if overlap[:3] in vars(tasks[task_id])["handover"].overlapping:
                refusals[overlap.reader] = str(overlap)
    for task_id in filter(state.wirings.__contains__, refusals.keys() | state.refused):
        if isinstance(task := tasks[task_id], CellTask):
            task.handover.refusal = state.wirings[task_id].refusal or refusals.get(task_id, "")
    state.refused = frozenset(refusals)

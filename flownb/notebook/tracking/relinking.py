"""Works out the wirings of a kernel's task cells: of only those that an edit bears on where it can, and else of all."""

from __future__ import annotations

from collections.abc import Mapping

from flownb.fingerprint import scratch_variables
from flownb.model.params import NOTSET
from flownb.notebook.tracking.dag_state import DagState
from flownb.notebook.tracking.plain_cells import PlainCells
from flownb.source.task_cells.cell import TaskCell, joined
from flownb.source.task_cells.linking.sources import COMMON_CONTEXT_NAMES, CONTEXT_NAMES
from flownb.source.task_cells.linking.wiring import Linker
from flownb.source.task_cells.task import Wiring

_CONTEXT_NAMES = COMMON_CONTEXT_NAMES | CONTEXT_NAMES


def whole_tasks(state: DagState) -> dict[str, TaskCell]:
    """Each task cell, joined with the cells that are appended to it."""
    cells = dict(state.task_cells)
    for task_id in {part.task_id for part in state.appended.values()} & cells.keys():
        parts = (cells[task_id], *(state.appended[cell] for cell in state.appended_to(task_id)))
        known = state.wirings[task_id].cell
        cells[task_id] = known if known.parts == parts else joined(parts)
    return cells


def after_edit(state: DagState, cell: TaskCell, plain: PlainCells) -> dict[str, Wiring] | None:
    """Those that change when a task of one cell gets new code and keeps its position. None if that is not known."""
    if not (state.linker and _is_in_step(state.linker, state)):
        return None
    wirings = _put(state.linker, cell, _same_position(state.linker, cell), plain)
    return wirings and _with_refusals(wirings)


def changed_wirings(
    state: DagState, cells: dict[str, TaskCell], plain: PlainCells, fresh: str | None
) -> dict[str, Wiring]:
    """Those that change when the tasks become `cells`, or all. `fresh` is a task whose cell has just been run."""
    in_order = list(map(cells.__getitem__, sorted(cells, key=state.places.__getitem__)))
    linker, positions, known = state.linker, state.positions(), state.wirings
    state.wired_places = dict(state.places)
    if linker and fresh and list((linker.cells | {fresh: cells[fresh]}).values()) == in_order:
        has_it = linker.latest is cells[fresh]  # From `after_edit`, when that found that an edge changes.
        if has_it or (_is_in_step(linker, state) and _put_if_others_stay(linker, cells[fresh], positions, plain)):
            return _with_refusals({name: each for name, each in linker.wirings.items() if each is not known[name]})
    state.linker = Linker(in_order, _context_names_in(plain), plain.code, positions)
    return _with_refusals(dict(state.linker.wirings))


def _is_in_step(linker: Linker, state: DagState) -> bool:
    """A cell that fails is taken out of the DAG, but stays in the linker."""
    if linker.latest is None:
        return True
    wiring = state.wirings.get(linker.latest.task_id)
    return wiring is not None and wiring.cell is linker.latest


def _put_if_others_stay(linker: Linker, cell: TaskCell, positions: dict[TaskCell, int], plain: PlainCells) -> bool:
    """Says whether the linker's wirings are now right."""
    old = linker.cells.get(cell.task_id)
    replaced = old.all_parts if old else ()
    moved = {part: was for part, was in linker.positions.items() - positions.items() if part not in replaced}
    if not moved:
        return bool(_put(linker, cell, positions, plain))
    # An input without an id takes the later tasks down with it. Below the last plain cell, that makes no difference.
    if not old or old.parts or cell.parts or linker.positions[old] <= plain.last_position:
        return False
    is_harmless = all(positions.get(part, 0) > was > plain.last_position for part, was in moved.items())
    return is_harmless and bool(_put(linker, cell, _same_position(linker, cell), plain))


def _put(
    linker: Linker, cell: TaskCell, positions: Mapping[TaskCell, int], plain: PlainCells
) -> dict[str, Wiring] | None:
    return linker.put(cell, _context_names_in(plain), positions)


def _same_position(linker: Linker, cell: TaskCell) -> dict[TaskCell, int]:
    return {cell: linker.positions[linker.cells[cell.task_id]]}


def _context_names_in(plain: PlainCells) -> set[str]:
    """The names of Airflow's context that are variables of the notebook too."""
    taken = plain.namespace.keys() & _CONTEXT_NAMES
    return {name for name in taken if scratch_variables.own_value(plain.namespace, name) is not NOTSET}


def _with_refusals(wirings: dict[str, Wiring]) -> dict[str, Wiring]:
    """Refuse each task that needs a value which the kernel no longer has."""
    for wiring in wirings.values():
        for name, giver in sorted(wiring.pinned.items()):
            if name not in giver.saved:
                wiring.refuse(
                    f"Task {wiring.cell.task_id} reads {name} as {giver.where} leaves it, and that has been replaced "
                    f"since. Run {giver.where} again."
                )
    return wirings

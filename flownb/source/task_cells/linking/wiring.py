"""Links the task cells of one DAG, so that they mean what the same plain cells would.

The cells are taken from the top. `sources.Sources` finds where each name of one cell comes from. What a cell passes to
those below it is kept here for variables, in `carried_settings` for libraries, and in `lost_changes` for changes in
place. All of that is in `tables`, so that an edit links again only the cells that it bears on. `demands` then adds
what each cell asks of those above it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial

from flownb import syntax_tree
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.source.scopes import Names
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.changes import Changes, changes_of
from flownb.source.task_cells.linking.above import Above, Producer
from flownb.source.task_cells.linking.carried_settings import CarriedSettings
from flownb.source.task_cells.linking.demands import Demands, Draft
from flownb.source.task_cells.linking.lost_changes import LostChanges
from flownb.source.task_cells.linking.sources import Sources
from flownb.source.task_cells.linking.tables import ONLY, Table
from flownb.source.task_cells.plain_code import RANDOM_GENERATORS, PlainCode, PlainStatement
from flownb.source.task_cells.settings import import_paths
from flownb.source.task_cells.task import Wiring


def wire(
    cells: Sequence[TaskCell], notebook_names: Container[str] = (), plain: PlainCode | None = None
) -> dict[str, Wiring]:
    """Link task cells, given in notebook order. `notebook_names` are bound by the other cells, which are `plain`.

    A variable comes from the latest earlier cell that produces it, unless a task of `--after` does. A task that would
    not mean what its cell does has a `refusal`.
    """
    plain = plain or PlainCode()
    return Linker(cells, notebook_names, plain, plain.positions).wirings


class Linker:
    """Has the `wirings` of some task cells, and keeps them right as cells are `put`.

    It holds for as long as the plain cells change nothing that a wiring has `consulted`.
    """

    def __init__(
        self,
        cells: Sequence[TaskCell],
        notebook_names: Container[str],
        plain: PlainCode,
        positions: Mapping[TaskCell, int],
    ) -> None:
        has_lookups = plain.has_lookups or any(cell.names.text.lookups for cell in cells)
        above = self._above = Above(plain, notebook_names, has_lookups, dict(positions))
        for cell in cells:
            above.put(cell)
        self.cells, self.positions = above.cells, above.positions
        above.last_position = max(map(above.position, cells), default=0)
        self._lazy_annotations = any(cell.lazy_annotations for cell in cells)
        #: What `--after` names that is not a task cell above.
        self._awaited: set[str] = set()
        #: By task: the variables for which it has looked at the cells below.
        self._looked_below: dict[str, set[str]] = {}
        #: The names that the tasks import.
        self._imports = Table[dict[str, str]](above.tables, {})
        #: By task: the variables that it produces, and those that it assigns into. If either changes, the tasks that
        #: are `--after` it are linked again.
        self._offers = Table[tuple[dict[str, Producer], set[str]]](above.tables, ({}, set()))
        #: The tasks' variables that hold a generator of random numbers, which any use changes.
        self._generators = Table(above.tables, False)
        self._settings, self._changes = CarriedSettings(above), LostChanges(above)
        self._demands = Demands(above.order)
        for cell in cells:
            self._link(cell)
        self.wirings = self._demands.changed_wirings()
        #: The cell that was last `put`.
        self.latest: TaskCell | None = None
        #: False once a `put` has been interrupted.
        self._is_whole = True

    def put(
        self, cell: TaskCell, notebook_names: Container[str], positions: Mapping[TaskCell, int]
    ) -> dict[str, Wiring] | None:
        """Take a task's new cell, or a new task at the end. `positions` has those of its parts.

        Gives at least the wirings that have changed, or None if only a new `Linker` can tell.
        """
        above, old = self._above, self.cells.get(cell.task_id)
        position = positions[cell.all_parts[-1]]
        if not self._is_whole or self._bears_on_all(old, cell, position):
            return None
        self.latest, self._is_whole = cell, False
        for part in old.all_parts if old else ():
            del above.positions[part]
        above.positions.update({part: positions[part] for part in cell.all_parts})
        above.put(cell)
        above.names, above.last_position = notebook_names, max(above.last_position, position)
        before, now = old.names if old else Names(), cell.names
        used_otherwise = (before.reads ^ now.reads) | (before.certain ^ now.certain)
        misled = (task_id for task_id, names in self._looked_below.items() if not names.isdisjoint(used_otherwise))
        self._link_again({above.order[task_id] for task_id in (cell.task_id, *misled)})
        self.wirings |= (changed := self._demands.changed_wirings())
        self._is_whole = True
        return changed

    def _bears_on_all(self, old: TaskCell | None, cell: TaskCell, position: int) -> bool:
        above, plain, index = self._above, self._above.plain, self._above.order.get(cell.task_id, len(self.cells))
        has_lookups = plain.has_lookups or bool(cell.names.text.lookups)
        reaches_lower = position > above.last_position
        return (
            (has_lookups and not above.has_lookups)
            or bool(old and old.names.text.lookups and not has_lookups)
            or cell.lazy_annotations != bool(old and old.lazy_annotations)
            or (old is not None and position < above.position(old))
            or any(task_id in self.cells or task_id == cell.task_id for task_id in self._awaited)
            or any(above.order.get(task_id, -1) >= index or task_id == cell.task_id for task_id in cell.line.after)
            or (reaches_lower and any(each.position > above.last_position for each in plain.settings))
            or (reaches_lower and bool(plain.random_between(above.last_position, float("inf"))))
        )

    def _link_again(self, indexes: set[int]) -> None:
        """These cells, and each one below that has read what another now leaves otherwise."""
        first, last, tables = min(indexes), max(indexes), self._above.tables
        for index, cell in enumerate(self._above.cells_from(first), first):
            if index > last and not tables.outdated:
                break
            if index in indexes or tables.is_outdated(index):
                self._link(cell)
        tables.outdated.clear()

    def _link(self, cell: TaskCell) -> None:
        above, draft = self._above, Draft(Wiring(cell, outputs=set(cell.line.out)))
        above.tables.begin(index := above.order[cell.task_id])
        self._awaited.update(task_id for task_id in cell.line.after if above.order.get(task_id, index) >= index)
        self._looked_below.pop(cell.task_id, None)
        if not cell.line.bash:
            self._fill(draft)
        self._demands.put(draft)
        above.tables.end()

    def _fill(self, draft: Draft) -> None:
        wiring, cell, above = draft.wiring, draft.wiring.cell, self._above
        wiring.lazy_annotations = self._lazy_annotations
        if cell.code:
            self._imports.set(ONLY, self._imports.get() | import_paths(cell.tree.body))
        above.imports = above.plain.imports | self._imports.get()
        sources = Sources(wiring, above, self._preferred(cell))
        unrepeated = self._settings.repeat(sources)
        self._note_fallbacks(sources, draft)
        sources.link_all()
        sources.check_parts()
        self._settings.check(sources, unrepeated)
        changes = sources.remembered("changes", sources.statements, partial(changes_of, sources.statements))
        handed = sources.names.changed | changes.assigned_into | changes.as_argument | changes.as_global
        if drawn := set(filter(self._generators.get, wiring.inputs)):
            handed, changes = handed | drawn, replace(changes, by_call=changes.by_call | drawn)
        self._note_generators(cell, changes)
        wiring.changes = changes.certain
        if RETURN_KEY in wiring.inputs or RETURN_KEY in cell.line.out:
            wiring.refuse(f"Airflow keeps the name {RETURN_KEY} for itself, so no task can hand it on. Rename it.")
        # `os.environ["A"] = ...` changes something in place too, but not a task's variable.
        wiring.produced = _produced(cell, handed & wiring.inputs.keys())
        draft.checks = self._changes.check(sources, changes)
        products = {name: Producer.of(cell, name, sources.position) for name in wiring.produced}
        for name, producer in products.items():
            above.producers.set(name, producer)
        self._offers.set((cell.task_id,), (products, cell.names.changed))
        self._note_deleted(sources)
        if above.has_lookups:
            above.strings.set((cell.task_id,), sources.text.strings)
        self._settings.take_from(sources)

    def _note_generators(self, cell: TaskCell, changes: Changes) -> None:
        generators = self._generators
        generators.clear(cell.names.certain)
        for name in _generators_made(cell):
            generators.set(name, True)
        for name in [name for name, others in changes.same_as.items() if any(map(generators.get, others))]:
            generators.set(name, True)

    def _note_deleted(self, sources: Sources) -> None:
        cell = sources.cell
        for name in cell.names.bound - cell.names.assigned:
            if any(type(each) is ast.Delete and name in names.bound for each, names in cell.statement_names.items()):
                self._above.producers.set(name, None)
                if isinstance(source := sources.source(name), PlainStatement):
                    self._above.deleted.set(name, (source, cell.task_id))

    def _preferred(self, cell: TaskCell) -> dict[str, TaskCell]:
        """The variables of the tasks that `--after` names, which may be below this one."""
        found: dict[str, TaskCell] = {}
        for other in (self.cells[task_id] for task_id in cell.line.after if task_id in self.cells):
            products, _ = self._offers.get((other.task_id,))
            changed = set(filter(self._above.producers.get, other.names.changed))
            found |= dict.fromkeys(products or _produced(other, changed), other)
        return found

    def _note_fallbacks(self, sources: Sources, draft: Draft) -> None:
        cell = sources.cell
        for name in cell.names.assigned - cell.names.certain - cell.names.reads:
            source = sources.source(name)
            if isinstance(source, TaskCell) and name not in source.code:
                draft.falls_back[name] = source.task_id
            elif source and self._is_read_later(name, cell):
                sources.wiring.fallbacks.add(name)

    def _is_read_later(self, name: str, cell: TaskCell) -> bool:
        self._looked_below.setdefault(cell.task_id, set()).add(name)
        for other in self._above.cells_from(self._above.order[cell.task_id] + 1):
            if name in other.names.reads or name in other.names.certain:
                return name in other.names.reads
        return False


def _generators_made(cell: TaskCell) -> set[str]:
    if not re.search("|".join(RANDOM_GENERATORS), cell.body):
        return set()
    found = set()
    for node in syntax_tree.walk(cell.tree):
        match node:
            case ast.Assign([ast.Name(id=name)], ast.Call(called)) if ast.unparse(called).endswith(RANDOM_GENERATORS):
                found.add(name)
    return found


def _produced(cell: TaskCell, changed_inputs: set[str]) -> set[str]:
    return {cell.returned} if cell.returned else cell.names.assigned | set(cell.line.out) | changed_inputs

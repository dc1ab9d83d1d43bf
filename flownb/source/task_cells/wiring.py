"""Links the task cells of one DAG, so that they mean what the same plain cells would.

The cells are taken from the top. `sources.Sources` finds where each name of one cell comes from. What a cell passes to
those below it is kept here for variables, in `carried_settings` for libraries, and in `lost_changes` for changes in
place.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from flownb import syntax_tree
from flownb.model.tasks.xcom_arg import RETURN_KEY
from flownb.source.task_cells.carried_settings import CarriedSettings
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.changes import Function, changes_of
from flownb.source.task_cells.function import is_plain
from flownb.source.task_cells.lost_changes import LostChanges
from flownb.source.task_cells.plain_code import RANDOM_GENERATORS, PlainCode, PlainStatement
from flownb.source.task_cells.settings import import_paths, settings_of
from flownb.source.task_cells.sources import Above, Sources
from flownb.source.task_cells.task import Wiring, lost_change
from flownb.source.text_names import Text


def wire(
    cells: Sequence[TaskCell], notebook_names: Container[str] = (), plain: PlainCode | None = None
) -> dict[str, Wiring]:
    """Link task cells, given in notebook order. `notebook_names` are bound by the other cells, which are `plain`.

    A variable comes from the latest earlier cell that produces it, unless a task of `--after` does. A task that would
    not mean what its cell does has a `refusal`.
    """
    return Linker(cells, notebook_names, plain or PlainCode()).wirings()


def rewired_alone(old: Wiring, cell: TaskCell) -> Wiring | None:
    """The wiring of an edited cell, if the edit can't bear on any other task. That spares linking them all again."""
    if (
        old.makes_settings
        or cell.code.keys() - cell.imports.keys()
        or old.refusal
        or old.repeated
        or cell.parts
        or old.cell.parts
    ):
        return None
    interface = _interface(cell, old.functions, old.has_lookups)
    if interface != (old.interface or _interface(old.cell, old.functions, old.has_lookups)):
        return None
    if any(settings_of(cell, old.known_imports, old.functions.get)):
        return None
    if any(is_plain(cell, name) != is_plain(old.cell, name) for name in old.handed_on):
        return None
    return replace(old, cell=cell, interface=interface)


def _interface(cell: TaskCell, functions: dict[str, Function], has_lookups: bool) -> tuple[Any, ...]:
    names = cell.names if has_lookups else replace(cell.names, text=Text(lookups=cell.names.text.lookups))
    words = re.findall(r"seed|set_?state|random\w*|sample|shuffle|split|plot|hist|to_\w+|savefig|\w+\.\w+\.", cell.body)
    line = cell.line.after, cell.line.out, cell.line.bash, cell.returned, cell.lazy_annotations
    return line, names, cell.imports, cell.code.keys(), words, changes_of(cell.tree.body, functions.get)


class Linker:
    """Takes task cells from the top. Each gets a draft `Wiring`, and `wirings` adds what later cells ask of it."""

    def __init__(self, cells: Sequence[TaskCell], notebook_names: Container[str], plain: PlainCode) -> None:
        self.drafts = {cell.task_id: Wiring(cell, outputs=set(cell.line.out)) for cell in cells}
        has_lookups = plain.has_lookups or any(cell.names.text.lookups for cell in cells)
        self.above = Above(plain, notebook_names, dict(plain.imports), has_lookups)
        self.above.order = {cell: index for index, cell in enumerate(cells)}
        self.positions = dict(plain.positions)
        self.above.last_position = max(map(self.above.position, cells), default=0)
        self.lazy_annotations = any(cell.lazy_annotations for cell in cells)
        #: Variables and tasks that would change a draft if a later cell read the one or were the other.
        self.awaited: set[str] = {name for cell in cells for name in cell.line.after} - self.drafts.keys()
        #: By task and variable: the earlier task whose value stands where the task assigns none.
        self.fallbacks: dict[tuple[str, str], str] = {}
        #: The tasks' variables that hold a generator of random numbers, which any use changes.
        self.generators: set[str] = set()
        #: By variable and the task that gives it: the lowest task that reads it.
        self._last_readers: dict[tuple[str, str], str] = {}
        self.settings, self.changes = CarriedSettings(self.above), LostChanges(self.above)
        for cell in cells:
            self._add(cell)

    def extend(self, cells: Sequence[TaskCell], notebook_names: Container[str]) -> bool:
        """Take one more cell at the end, if that leaves the drafts of the others as they are."""
        *known, cell = cells
        above, plain = self.above, self.above.plain
        if (
            known != list(above.order)
            or not self.positions.items() <= plain.positions.items()
            or not self.awaited.isdisjoint({cell.task_id, *cell.line.after, *cell.names.reads})
            or ((plain.has_lookups or cell.names.text.lookups) and not above.has_lookups)
            or cell.lazy_annotations
            or any(statement.position > above.last_position for statement in plain.settings)
            or plain.random_between(above.last_position, float("inf"))
        ):
            return False
        above.names, above.imports = notebook_names, plain.imports | above.imports
        above.order[cell], self.positions, above.last_position = len(known), dict(plain.positions), above.position(cell)
        self.drafts[cell.task_id] = Wiring(cell, outputs=set(cell.line.out))
        self.awaited |= set(cell.line.after) - self.drafts.keys()
        self._add(cell)
        return True

    def wirings(self) -> dict[str, Wiring]:
        wirings = {task_id: draft.copy() for task_id, draft in self.drafts.items()}
        _demand_outputs(wirings, dict(self.fallbacks))
        self._last_readers = {}
        for wiring in wirings.values():
            self._note_inputs(wiring, wirings)
        return wirings

    def wirings_due(self, known: dict[str, Wiring]) -> dict[str, Wiring]:
        """After `extend`: at least those that differ from the `known` ones. Mostly that is the new one's neighbours."""
        task_id = next(reversed(self.drafts))
        new = self.drafts[task_id].copy()
        taken = list(new.inputs.items())
        if self.changes.amends_others or any((producer, name) in self.fallbacks for name, producer in taken):
            return self.wirings()
        readers = [self._last_readers[each] for each in taken if each in self._last_readers]
        due = {name: _for_later_cell(known[name]) for name in sorted({*new.inputs.values(), *readers})}
        for name, producer in taken:
            _store(due[producer], name)
        self._note_inputs(new, due)
        return due | {task_id: new}

    def _note_inputs(self, wiring: Wiring, wirings: dict[str, Wiring]) -> None:
        """Note how each input is stored, and tell the task that read it last that it has a later reader."""
        task_id = wiring.cell.task_id
        for name, producer in wiring.inputs.items():
            if wirings[producer].cell.returned:
                wiring.returned_inputs.add(name)
            elif not is_plain(wirings[producer].cell, name):
                wiring.converted_inputs.add(name)
            elif is_plain(wirings[producer].cell, name, containers=False):
                wiring.unchangeable_inputs.add(name)
            earlier = wirings.get(self._last_readers.get((name, producer), ""))
            if earlier and name not in earlier.produced:
                earlier.read_later[name] = task_id
                if name in earlier.changes:
                    wiring.refuse(lost_change(earlier.cell.task_id, name, task_id))
            self._last_readers[name, producer] = task_id

    def _add(self, cell: TaskCell) -> None:
        wiring, above = self.drafts[cell.task_id], self.above
        if cell.line.bash:
            return
        wiring.lazy_annotations = self.lazy_annotations
        if cell.code:
            above.imports |= import_paths(cell.tree.body)
        sources = Sources(wiring, above, self._preferred(cell))
        unrepeated = self.settings.repeat(sources)
        self._note_fallbacks(sources)
        sources.link_all()
        sources.check_parts()
        self.settings.check(sources, unrepeated)
        changes = sources.remembered("changes", sources.statements, partial(changes_of, sources.statements))
        handed = sources.names.changed | changes.assigned_into | changes.as_argument | changes.as_global
        drawn = self.generators & wiring.inputs.keys()
        if drawn:
            handed, changes = handed | drawn, replace(changes, by_call=changes.by_call | drawn)
        self.generators = (self.generators - cell.names.certain) | _generators_made(cell)
        self.generators |= {name for name, others in changes.same_as.items() if others & self.generators}
        wiring.changes = changes.certain
        if RETURN_KEY in wiring.inputs.keys() | set(cell.line.out):
            wiring.refuse(f"Airflow keeps the name {RETURN_KEY} for itself, so no task can hand it on. Rename it.")
        # `os.environ["A"] = ...` changes something in place too, but not a task's variable.
        wiring.produced = _produced(cell, handed & wiring.inputs.keys())
        self.changes.check(sources, changes)
        for name in wiring.produced:
            above.producers.setdefault(name, []).append(cell)
        self._note_deleted(sources)
        above.strings[cell] = sources.text.strings
        wiring.known_imports, wiring.has_lookups, wiring.position = above.imports, above.has_lookups, sources.position
        wiring.functions = {name: found for name in wiring.consulted.copy() if (found := sources.function_named(name))}
        self.settings.take_from(sources)

    def _note_deleted(self, sources: Sources) -> None:
        cell = sources.cell
        for name in cell.names.bound - cell.names.assigned:
            if any(type(each) is ast.Delete and name in names.bound for each, names in cell.statement_names.items()):
                self.above.producers.pop(name, None)
                if isinstance(source := sources.source(name), PlainStatement):
                    self.above.deleted[name] = source, cell.task_id

    def _preferred(self, cell: TaskCell) -> dict[str, TaskCell]:
        """The variables of the tasks that `--after` names, which may be below this one."""
        found: dict[str, TaskCell] = {}
        for other in (self.drafts[task_id] for task_id in cell.line.after if task_id in self.drafts):
            changed = other.cell.names.changed & self.above.producers.keys()
            found |= dict.fromkeys(other.produced or _produced(other.cell, changed), other.cell)
        return found

    def _note_fallbacks(self, sources: Sources) -> None:
        cell = sources.cell
        for name in cell.names.assigned - cell.names.certain - cell.names.reads:
            source = sources.source(name)
            if isinstance(source, TaskCell) and name not in source.code:
                self.fallbacks[cell.task_id, name] = source.task_id
            elif source and self._is_read_later(name, cell):
                sources.wiring.fallbacks.add(name)
            elif source:
                self.awaited.add(name)

    def _is_read_later(self, name: str, cell: TaskCell) -> bool:
        for other in islice(self.above.order, self.above.order[cell] + 1, None):
            if name in other.names.reads or name in other.names.certain:
                return name in other.names.reads
        return False


def _demand_outputs(wirings: dict[str, Wiring], fallbacks: dict[tuple[str, str], str]) -> None:
    """Store what is read. A cell that assigns it only on some paths needs the earlier value for the others."""
    wanted = [(producer, name) for wiring in wirings.values() for name, producer in wiring.inputs.items()]
    while wanted:
        task_id, name = wanted.pop()
        _store(wirings[task_id], name)
        if earlier := fallbacks.pop((task_id, name), None):
            wirings[task_id].inputs[name] = earlier
            wirings[task_id].fallbacks.add(name)
            wanted.append((earlier, name))


def _store(producer: Wiring, name: str) -> None:
    if not producer.cell.returned:
        producer.outputs.add(name)
        producer.handed_on.add(name)


def _for_later_cell(known: Wiring) -> Wiring:
    """A copy that a later cell's reads can be added to."""
    return replace(known, outputs=set(known.outputs), handed_on=set(known.handed_on), read_later=dict(known.read_later))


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

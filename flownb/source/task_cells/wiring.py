"""Links the task cells of one DAG, so that they mean what the same plain cells would.

The cells are taken from the top. `sources.Sources` finds where each name of one cell comes from. This module keeps
what one cell passes to those below it: variables, changes in place, library settings and seeds.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from flownb.model.xcom_arg import RETURN_KEY
from flownb.source.task_cells.cell import TaskCell, joined, read_cell
from flownb.source.task_cells.changes import Changes, Function, changes_of
from flownb.source.task_cells.function import is_plain
from flownb.source.task_cells.plain_code import CONSOLE, SETTINGS, PlainCode
from flownb.source.task_cells.settings import PLOTS, Setting, import_paths, random_calls, settings_of
from flownb.source.task_cells.sources import COMMON_CONTEXT_NAMES, CONTEXT_NAMES, Above, Sources
from flownb.source.task_cells.task import Overlap, Wiring, lost_change
from flownb.source.text_names import Text
from flownb.source.tracer.known_calls import PLOTTING

__all__ = ["COMMON_CONTEXT_NAMES", "CONTEXT_NAMES", "TaskCell", "Wiring", "joined", "read_cell", "wire"]
#: Code whose result, and not only its log, depends on how tables and figures look.
_KEEPS_LOOKS = re.compile(r"\b(to_(string|html|latex|markdown)|savefig|array2string)\b")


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
    if _interface(cell, old.functions, old.has_lookups) != _interface(old.cell, old.functions, old.has_lookups):
        return None
    if any(settings_of(cell, old.known_imports, old.functions.get)):
        return None
    if any(is_plain(cell, name) != is_plain(old.cell, name) for name in old.handed_on):
        return None
    return replace(old, cell=cell)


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
        self.last_position = max(map(self.above.position, cells), default=0)
        self.lazy_annotations = any(cell.lazy_annotations for cell in cells)
        #: Variables and tasks that would change a draft if a later cell read the one or were the other.
        self.awaited: set[str] = {name for cell in cells for name in cell.line.after} - self.drafts.keys()
        #: By task and variable: the earlier task whose value stands where the task assigns none.
        self.fallbacks: dict[tuple[str, str], str] = {}
        self.settings: list[tuple[Setting, TaskCell]] = []
        #: `import a.b` of the tasks so far, by the package.
        self.submodules: dict[str, set[str]] = {}
        #: For each generator of random numbers: the position of its latest seed, and the task that has drawn since.
        self.seeds: dict[str, tuple[int, str | None]] = {}
        #: The variables that are the same object as another, or contain it.
        self.same_as: dict[str, set[str]] = {}
        self.contains: dict[str, set[str]] = {}
        #: Variables that a task has changed through another name: the task and that name.
        self.changed_as: dict[str, tuple[str, str]] = {}
        #: Pairs that may share memory, with the task that can tell. Then, for the second, the changes to the first.
        self.related: dict[tuple[str, str], Wiring] = {}
        self.maybe_changed: dict[str, list[tuple[Wiring, str, bool, str]]] = {}
        #: The plain cells' variables that a task has changed: the task, and whether a helper did it.
        self.changed_outside: dict[str, tuple[str, bool]] = {}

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
            or any(statement.position > self.last_position for statement in plain.settings)
        ):
            return False
        above.names, above.imports = notebook_names, plain.imports | above.imports
        above.order[cell], self.positions, self.last_position = len(known), dict(plain.positions), above.position(cell)
        self.drafts[cell.task_id] = Wiring(cell, outputs=set(cell.line.out))
        self.awaited |= set(cell.line.after) - self.drafts.keys()
        self._add(cell)
        return True

    def wirings(self) -> dict[str, Wiring]:
        wirings = {task_id: draft.copy() for task_id, draft in self.drafts.items()}
        _demand_outputs(wirings, dict(self.fallbacks))
        _note_later_readers(wirings)
        return wirings

    def _add(self, cell: TaskCell) -> None:
        wiring, above = self.drafts[cell.task_id], self.above
        if cell.line.bash:
            return
        wiring.lazy_annotations = self.lazy_annotations
        if cell.code:
            above.imports |= import_paths(cell.tree.body)
        sources = Sources(wiring, above, self._preferred(cell))
        unrepeated = self._repeat_settings(sources)
        self._note_fallbacks(sources)
        sources.link_all()
        self._check_unrepeated(sources, unrepeated)
        sources.check_parts()
        self._repeat_submodules(wiring)
        self._check_seeds(sources)
        self._check_later_settings(sources)
        changes = changes_of(sources.statements, sources.function_named)
        handed = sources.names.changed | changes.assigned_into | changes.as_argument | changes.as_global
        wiring.changes, wiring.may_change = changes.certain, changes.possible
        if RETURN_KEY in wiring.inputs.keys() | set(cell.line.out):
            wiring.refuse(f"Airflow keeps the name {RETURN_KEY} for itself, so no task can hand it on. Rename it.")
        # `os.environ["A"] = ...` changes something in place too, but not a task's variable.
        wiring.produced = _produced(cell, handed & wiring.inputs.keys())
        self._check_changes(sources, changes)
        for name in wiring.produced:
            above.producers.setdefault(name, []).append(cell)
        above.strings[cell] = sources.text.strings
        wiring.known_imports, wiring.has_lookups, wiring.position = above.imports, above.has_lookups, sources.position
        wiring.functions = {name: found for name in wiring.consulted.copy() if (found := sources.function_named(name))}
        settings = [] if cell.line.conn else list(settings_of(cell, above.imports, sources.function_named))
        self.settings += [(each, cell) for each in settings]
        wiring.makes_settings = bool(settings)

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

    # Settings

    def _repeat_settings(self, sources: Sources) -> list[tuple[Setting, TaskCell]]:
        """Gives those of the earlier tasks that can't be repeated."""
        unrepeated = []
        for setting, maker in self.settings:
            if setting.library in PLOTTING and not PLOTS.search(sources.code_text):
                continue
            if setting.generator and not self._takes_seed(sources, setting, maker):
                continue
            if setting.can_be_repeated and not any(sources.changed_since(each, maker) for each in setting.statements):
                sources.repeat(setting.statements, maker, "a setting")
            else:
                unrepeated.append((setting, maker))
        return unrepeated

    def _takes_seed(self, sources: Sources, setting: Setting, maker: TaskCell) -> bool:
        """Only the latest seed counts, until a task draws from it."""
        latest = next(each for each in reversed(self.settings) if each[0].generator == setting.generator)
        position, drawer = self.seeds.get(setting.generator or "", (CONSOLE, None))
        seeds = (
            each
            for statement in self.above.plain.settings
            for each in statement.settings
            if position < statement.position < sources.position
        )
        is_reseeded = any(each.generator == setting.generator for each in seeds)
        return latest == (setting, maker) and position == self.above.position(maker) and not (drawer or is_reseeded)

    def _check_unrepeated(self, sources: Sources, unrepeated: list[tuple[Setting, TaskCell]]) -> None:
        for setting, maker in unrepeated:
            is_only_looks = setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text)
            if not (setting.generator or is_only_looks) and self._relies_on(sources, setting):
                line = ast.unparse(setting.statements[-1]).partition("\n")[0]
                sources.wiring.refuse(
                    f"Task {maker.task_id} sets {setting.origin} in `{line}`, and {sources.cell.task_id} would run "
                    "without that, in a process of its own. Give the setting a line of its own at the top level of "
                    "the cell, with values that don't change afterwards."
                )

    def _check_later_settings(self, sources: Sources) -> None:
        """A plain cell's setting holds for every task, while in a notebook it does not hold for the cells above it."""
        sources.wiring.consulted.add(SETTINGS)
        # A file lists such lines with the others that wait for a mark. Below a kernel's last task, a cell may be a
        # new one that stands anywhere, or a change by hand.
        for statement in self.above.plain.settings if self.above.plain.is_kernel else ():
            if sources.position < statement.position < self.last_position and not statement.is_kept:
                for setting in statement.settings:
                    if self._would_notice(sources, setting):
                        sources.wiring.refuse(
                            f"{statement.where} sets {setting.origin} below task {sources.cell.task_id}, which would "
                            "get that setting too. Move the line into the first task that needs it, or mark it "
                            "`# flownb: keep` to apply it to all tasks."
                        )

    def _would_notice(self, sources: Sources, setting: Setting) -> bool:
        if setting.generator:
            return self.seeds.get(setting.generator, (0, None))[1] == sources.cell.task_id
        if setting.only_adds or (setting.is_for_looks and not _KEEPS_LOOKS.search(sources.code_text)):
            return False
        return self._relies_on(sources, setting)

    def _relies_on(self, sources: Sources, setting: Setting) -> bool:
        text, imports = sources.code_text, self.above.imports
        if setting.origin.startswith("os.environ") and setting.key:
            return setting.key in text
        if setting.library in PLOTTING:
            return PLOTS.search(text) is not None
        if setting.origin in ("os.chdir", "sys.path"):
            return True
        if setting.library in ("pandas", "numpy") and sources.wiring.inputs:  # Their objects are used without them.
            return True
        return any(imports.get(name, "").partition(".")[0] == setting.library for name in re.findall(r"\w+", text))

    def _repeat_submodules(self, wiring: Wiring) -> None:
        """`import xml.dom` makes `xml.dom` work wherever `xml` does."""
        cell = wiring.cell
        for package in self.submodules.keys() & (cell.names.reads | cell.names.bound | wiring.consulted):
            text = "\n".join([cell.body, *(ast.unparse(each.node) for each in wiring.repeated)])
            if used := {f"import {module}" for module in self.submodules[package] if module in text}:
                wiring.imports |= {each for each in used if each not in cell.body}
                wiring.outside.discard(package)
                wiring.borrowed.discard(package)
        for node in cell.tree.body:
            for alias in node.names if isinstance(node, ast.Import) else ():
                if "." in alias.name and not alias.asname:
                    self.submodules.setdefault(alias.name.partition(".")[0], set()).add(alias.name)

    def _check_seeds(self, sources: Sources) -> None:
        """After one seed, plain cells draw one run of numbers, while each task would start it from the beginning."""
        cell, imports, plain = sources.cell, self.above.imports, self.above.plain
        for statement in plain.settings:
            for generator in filter(None, (setting.generator for setting in statement.settings)):
                if self.seeds.get(generator, (CONSOLE - 1,))[0] < statement.position < sources.position:
                    self.seeds[generator] = statement.position, None
        if not (self.seeds or re.search("seed|set_?state", sources.code_text)):
            return
        reached = (each.node for statements in sources.reached.values() for each in statements)
        helpers = [
            node for node in (*reached, *(each.node for each in sources.wiring.repeated)) if hasattr(node, "name")
        ]
        own, in_helpers = random_calls(cell.tree.body, imports), random_calls(helpers, imports)
        for generator in own.keys() | in_helpers.keys():
            calls = sorted(in_helpers.get(generator, []), reverse=True)
            calls = [*calls, *own.get(generator, [])] if any(calls) else [*own.get(generator, []), *calls]
            position, drawer = self.seeds.get(generator, (None, None))
            if drawer and not calls[0]:
                sources.wiring.refuse(
                    f"Task {cell.task_id} draws random numbers after {drawer} has, from the same seed. In a process of "
                    f"its own it would get other numbers than it does in a notebook. Call {generator}.seed in "
                    f"{cell.task_id} too, or give it a generator of its own."
                )
            if (position := sources.position if any(calls) else position) is not None:
                self.seeds[generator] = position, None if calls[-1] else cell.task_id

    # Changes in place

    def _check_changes(self, sources: Sources, changes: Changes) -> None:
        """Refuse to read a variable without a change that plain cells would have made to it."""
        wiring, cell = sources.wiring, sources.cell
        for name in sorted(changes.certain & wiring.inputs.keys()):
            holders = {other for other, held in self.contains.items() if name in held}
            held = self.contains.get(name, set()) if name in changes.deep else set()
            for other in sorted(self.same_as.get(name, set()) | holders | held):
                self.changed_as.setdefault(other, (cell.task_id, name))
        for name in sorted(self.changed_as.keys() & wiring.inputs.keys()):
            changer, alias = self.changed_as[name]
            wiring.refuse(str(Overlap(alias, name, True, changer, cell.task_id)))
        for (name, other), maker in self.related.items():
            if name in changes.certain and name in wiring.inputs:
                self.maybe_changed.setdefault(other, []).append((maker, name, name in changes.deep, cell.task_id))
        for name in sorted(self.maybe_changed.keys() & wiring.inputs.keys()):
            for maker, changed, is_deep, changer in self.maybe_changed.pop(name):
                maker.separate.append(Overlap(changed, name, is_deep, changer, cell.task_id))
        for name in sorted(self.changed_outside.keys() & (sources.reached.keys() | wiring.outside)):
            changer, by_helper = self.changed_outside[name]
            if (name in wiring.outside and _looks_at(sources.statements, name)) or not (
                by_helper or name in wiring.outside
            ):
                wiring.refuse(
                    f"{changer} changes the notebook's {name} in place, but each task has its own copy, so "
                    f"{cell.task_id} would not see that. To hand it on, give {changer} --out {name}.",
                    misses_global_change=True,
                )
        for name in (changes.certain & sources.reached.keys()) - wiring.produced:
            if self.above.plain.is_data(name):
                by_helper = name not in changes.assigned_into | changes.by_call | changes.as_argument
                self.changed_outside.setdefault(name, (cell.task_id, by_helper))
        self._note_aliases(cell, changes)

    def _note_aliases(self, cell: TaskCell, changes: Changes) -> None:
        for name in cell.names.bound | set(cell.line.out):
            self.changed_outside.pop(name, None)
        for name in cell.names.bound:
            self.changed_as.pop(name, None)
            self.maybe_changed.pop(name, None)
        wiring = self.drafts[cell.task_id]
        own = cell.names.assigned | wiring.inputs.keys()
        wiring.related = {pair for pair in changes.related if own.issuperset(pair)}
        self.related = {pair: maker for pair, maker in self.related.items() if cell.names.bound.isdisjoint(pair)}
        self.related |= dict.fromkeys(sorted(wiring.related), wiring)
        for known, new in ((self.same_as, changes.same_as), (self.contains, changes.contains)):
            for name in list(known):
                known[name] -= cell.names.bound
                if name in cell.names.bound or not known[name]:
                    del known[name]
            known.update({name: set(others) for name, others in new.items()})
        for name, others in changes.same_as.items():
            for other in others:
                self.same_as.setdefault(other, set()).add(name)


def _demand_outputs(wirings: dict[str, Wiring], fallbacks: dict[tuple[str, str], str]) -> None:
    """Store what is read. A cell that assigns it only on some paths needs the earlier value for the others."""
    wanted = [(producer, name) for wiring in wirings.values() for name, producer in wiring.inputs.items()]
    while wanted:
        task_id, name = wanted.pop()
        if not wirings[task_id].cell.returned:
            wirings[task_id].outputs.add(name)
            wirings[task_id].handed_on.add(name)
        if earlier := fallbacks.pop((task_id, name), None):
            wirings[task_id].inputs[name] = earlier
            wirings[task_id].fallbacks.add(name)
            wanted.append((earlier, name))
    for wiring in wirings.values():
        for name, producer in wiring.inputs.items():
            if wirings[producer].cell.returned:
                wiring.returned_inputs.add(name)
            elif not is_plain(wirings[producer].cell, name):
                wiring.converted_inputs.add(name)


def _note_later_readers(wirings: dict[str, Wiring]) -> None:
    readers: dict[tuple[str, str], str] = {}
    for task_id, wiring in reversed(wirings.items()):
        for name, producer in wiring.inputs.items():
            if (reader := readers.get((name, producer))) and name not in wiring.produced:
                wiring.read_later[name] = reader
                if name in wiring.changes:
                    wirings[reader].refuse(lost_change(task_id, name, reader))
            readers[name, producer] = task_id


def _produced(cell: TaskCell, changed_inputs: set[str]) -> set[str]:
    return {cell.returned} if cell.returned else cell.names.assigned | set(cell.line.out) | changed_inputs


def _looks_at(statements: list[ast.stmt], name: str) -> bool:
    """Whether code reads a variable's contents, rather than only adds to it, as to a log."""
    uses = added = 0
    for node in (each for statement in statements for each in ast.walk(statement)):
        match node:
            case ast.Name(id=found) if found == name:
                uses += 1
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=found), "append" | "extend" | "add" | "update"))):
                added += found == name
            case ast.Subscript(ast.Name(id=found), ctx=ast.Store()):
                added += found == name
    return uses > added or not uses

"""Refuses a task cell that would miss a change in place which the same plain cell would see."""

from __future__ import annotations

import ast

from flownb import syntax_tree
from flownb.source.task_cells.changes import Changes
from flownb.source.task_cells.kept_state import state_used
from flownb.source.task_cells.plain_code import PlainStatement
from flownb.source.task_cells.sources import Above, Sources
from flownb.source.task_cells.task import Overlap, Wiring


class LostChanges:
    """Is given the task cells of one DAG in order."""

    def __init__(self, above: Above) -> None:
        self.above = above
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
        #: The same for what functions and objects keep: by variable and attribute, the task and what it called.
        self.changed_state: dict[tuple[object, str], dict[str, tuple[str, str]]] = {}
        #: The tasks that may have changed each of the plain cells' values.
        self.suspects: dict[PlainStatement, list[tuple[Wiring, str]]] = {}
        #: The first task to use each of the plain cells' iterators and seeded generators.
        self.sequence_users: dict[PlainStatement, str] = {}
        #: Whether the latest cell has added to the wiring of an earlier one.
        self.amends_others = False

    def check(self, sources: Sources, changes: Changes) -> None:
        """Refuse to read a variable without a change that plain cells would have made to it."""
        wiring, cell, self.amends_others = sources.wiring, sources.cell, False
        for name in sorted(changes.certain & wiring.inputs.keys()):
            holders = {other for other, held in self.contains.items() if name in held}
            held = self.contains.get(name, set()) if name in changes.deep else set()
            for other in sorted(self.same_as.get(name, set()) | holders | held):
                self.changed_as.setdefault(other, (cell.task_id, name))
        for name in sorted(self.changed_as.keys() & (wiring.inputs.keys() | sources.reached.keys())):
            changer, alias = self.changed_as[name]
            wiring.refuse(str(Overlap(alias, name, True, changer, cell.task_id)))
        for (name, other), maker in self.related.items():
            if name in (changes.deep if name == other else changes.certain | changes.augmented) & wiring.inputs.keys():
                self.maybe_changed.setdefault(other, []).append((maker, name, name in changes.deep, cell.task_id))
        for name in sorted(self.maybe_changed.keys() & wiring.inputs.keys()):
            for maker, changed, is_deep, changer in self.maybe_changed.pop(name):
                maker.separate.append(Overlap(changed, name, is_deep, changer, cell.task_id))
                self.amends_others = True
        self._check_notebook_variables(sources, changes)
        self._check_kept_state(sources)
        self._check_suspects(sources, changes)
        self._note_aliases(wiring, changes)

    def _check_kept_state(self, sources: Sources) -> None:
        changed, read = state_used(sources)
        task_id = sources.cell.task_id
        for name, attribute in sorted(read) if self.changed_state else ():
            for other, (changer, how) in self.changed_state.get((_maker(sources, name), name), {}).items():
                if attribute == other or not (attribute and other):
                    sources.wiring.refuse(
                        f"{changer} changes what {name} holds, in {how}, but each task has its own copy, so {task_id} "
                        "would not see that. Hand the value on in a variable, or join the cells with --append."
                    )
        for (name, attribute), how in changed.items():
            maker = sources.cell if name in sources.cell.code else _maker(sources, name)
            self.changed_state.setdefault((maker, name), {}).setdefault(attribute, (task_id, how))

    def _check_suspects(self, sources: Sources, changes: Changes) -> None:
        """Where the code doesn't tell if a plain cell's value is changed, the task watches it."""
        wiring, plain = sources.wiring, self.above.plain
        for name, (first, *_) in sources.reached.items():
            for suspect, watched in self.suspects.get(first, ()):
                if watched == name and name not in suspect.read_later:
                    suspect.read_later[name], self.amends_others = wiring.cell.task_id, True
        direct = (changes.certain | changes.augmented | changes.possible) & sources.reached.keys()
        for name in sorted(((changes.possible - changes.certain) & direct) | plain.related_to(direct)):
            if name not in wiring.cell.names.bound | wiring.produced and sources.watch(name):
                self.suspects.setdefault(sources.reached[name][0], []).append((wiring, name))

    def _check_notebook_variables(self, sources: Sources, changes: Changes) -> None:
        wiring, plain, task_id = sources.wiring, self.above.plain, sources.cell.task_id
        for name in sorted(self.changed_outside.keys() & (sources.reached.keys() | wiring.outside)):
            changer, by_helper = self.changed_outside[name]
            # A helper that both changes and reads a global is keeping a cache.
            if _looks_at(sources.statements, name) if name in wiring.outside else not by_helper:
                wiring.refuse(
                    f"{changer} changes the notebook's {name} in place, but each task has its own copy, so "
                    f"{task_id} would not see that. To hand it on, give {changer} --out {name}.",
                    misses_global_change=True,
                )
        for statement in (each for statements in sources.reached.values() for each in statements):
            for name in statement.names.declared_global:
                self.changed_outside.setdefault(name, (task_id, True))
        changed = plain.changed_data(changes) & sources.reached.keys()
        changed |= {name for name in changes.augmented & sources.reached.keys() if not plain.is_constant(name)}
        for name in plain.with_aliases(changed, changes.deep) - wiring.produced:
            by_helper = name in changes.as_global
            self.changed_outside.setdefault(name, (task_id, by_helper))
        for name, (first, *_) in sorted(sources.reached.items()):
            if first.makes_sequence and (user := self.sequence_users.setdefault(first, task_id)) != task_id:
                wiring.refuse(
                    f"{user} and {task_id} both take values from {name}. Each task has its own copy, so {task_id} "
                    f"would get the same values again. Make one for each task, inside the task."
                )

    def _note_aliases(self, wiring: Wiring, changes: Changes) -> None:
        cell = wiring.cell
        for name in cell.names.bound | set(cell.line.out):
            self.changed_outside.pop(name, None)
        for name in cell.names.bound:
            self.changed_as.pop(name, None)
            self.maybe_changed.pop(name, None)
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


def _maker(sources: Sources, name: str) -> object:
    """The statement or the task cell that made a variable's object."""
    return sources.reached[name][0] if name in sources.reached else sources.source(name)


def _looks_at(statements: list[ast.stmt], name: str) -> bool:
    """Whether code reads a variable's contents, rather than only adds to it, as to a log."""
    uses = added = 0
    for node in (each for statement in statements for each in syntax_tree.walk(statement)):
        match node:
            case ast.Name(id=found) if found == name:
                uses += 1
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=found), "append" | "extend" | "add" | "update"))):
                added += found == name
            case ast.Subscript(ast.Name(id=found), ctx=ast.Store()):
                added += found == name
    return uses > added or not uses

"""Refuses a task cell that would miss a change in place which the same plain cell would see."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from flownb import syntax_tree
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.changes import Changes
from flownb.source.task_cells.linking.above import Above
from flownb.source.task_cells.linking.kept_state import state_used
from flownb.source.task_cells.linking.sources import Sources
from flownb.source.task_cells.linking.tables import Relation, Table
from flownb.source.task_cells.task import Overlap, Wiring


class LostChanges:
    """Is given the task cells of one DAG in order."""

    def __init__(self, above: Above) -> None:
        self.above, tables = above, above.tables
        #: The variables that are the same object as another, or contain it.
        self.same_as, self.contains = Relation(tables), Relation(tables)
        #: Variables that a task has changed through another name: the task and that name.
        self.changed_as = Table[tuple[str, str] | None](tables, None)
        #: Pairs that may share memory, and the task that can tell. Then, for the second, the changes to the first.
        self.related, self.related_by = Relation(tables), Table(tables, "")
        self.maybe_changed = Table[list[tuple[str, str, bool, str]]](tables, [])
        #: The plain cells' variables that a task has changed: the task, and whether a helper did it.
        self.changed_outside = Table[tuple[str, bool] | None](tables, None)
        #: The same for what functions and objects keep: by variable, maker and attribute, the task and what it called.
        self.changed_state = Table[dict[tuple[object, str], tuple[str, str]]](tables, {})
        #: By a plain cell's statement and its variable, the tasks that may have changed it since a task last read it.
        self.suspects = Table[list[str]](tables, [])
        #: The first task to use each of the plain cells' iterators and seeded generators.
        self.sequence_users = Table(tables, "")

    def check(self, sources: Sources, changes: Changes) -> dict[str, list[Overlap | str]]:
        """Refuse to read a variable without a change that plain cells would have made to it.

        Gives what only running the earlier tasks can tell: see `Draft.checks`.
        """
        checks: dict[str, list[Overlap | str]] = {}
        self._check_aliases(sources, changes)
        for task_id, overlap in self._possible_overlaps(sources.wiring, changes):
            checks.setdefault(task_id, []).append(overlap)
        self._check_notebook_variables(sources, changes)
        self._check_kept_state(sources)
        for name, (first, *_) in sources.reached.items():
            for task_id in self.suspects.get((first, name)):
                checks.setdefault(task_id, []).append(name)
            self.suspects.set((first, name), [])
        self._note_suspects(sources, changes)
        self._note_aliases(sources.wiring, changes)
        return checks

    def _check_aliases(self, sources: Sources, changes: Changes) -> None:
        wiring, task_id = sources.wiring, sources.cell.task_id
        for name in sorted(changes.certain & wiring.inputs.keys()):
            held = self.contains.seconds.get(name) if name in changes.deep else frozenset()
            for other in self.same_as.seconds.get(name) | self.contains.firsts.get(name) | held:
                self.changed_as.setdefault(other, (task_id, name))
        for name in sorted(wiring.inputs.keys() | sources.reached.keys()):
            if changed := self.changed_as.get(name):
                changer, alias = changed
                wiring.refuse(str(Overlap(alias, name, True, changer, task_id)))

    def _possible_overlaps(self, wiring: Wiring, changes: Changes) -> Iterator[tuple[str, Overlap]]:
        """Those that would make the task miss a change, each with the task that can tell."""
        task_id = wiring.cell.task_id
        for name in sorted((changes.certain | changes.augmented | changes.deep) & wiring.inputs.keys()):
            for other in self.related.seconds.get(name):
                if name in (changes.deep if name == other else changes.certain | changes.augmented):
                    change = self.related_by.get((name, other)), name, name in changes.deep, task_id
                    self.maybe_changed.set(other, [*self.maybe_changed.get(other), change])
        for name in sorted(wiring.inputs):
            for maker, changed, is_deep, changer in self.maybe_changed.get(name):
                yield maker, Overlap(changed, name, is_deep, changer, task_id)
        self.maybe_changed.clear(wiring.inputs.keys())

    def _check_kept_state(self, sources: Sources) -> None:
        changed, read = state_used(sources)
        task_id = sources.cell.task_id
        for name, attribute in sorted(read):
            for (maker, other), (changer, how) in self.changed_state.get(name).items():
                if maker == _maker(sources, name) and (attribute == other or not (attribute and other)):
                    sources.wiring.refuse(
                        f"{changer} changes what {name} holds, in {how}, but each task has its own copy, so {task_id} "
                        "would not see that. Hand the value on in a variable, or join the cells with --append."
                    )
        for (name, attribute), how in sorted(changed.items()):
            place = task_id if name in sources.cell.code else _maker(sources, name), attribute
            if place not in (known := self.changed_state.get(name)):
                self.changed_state.set(name, known | {place: (task_id, how)})

    def _note_suspects(self, sources: Sources, changes: Changes) -> None:
        """Where the code doesn't tell if a plain cell's value is changed, the task watches it."""
        wiring, plain = sources.wiring, self.above.plain
        direct = (changes.certain | changes.augmented | changes.possible) & sources.reached.keys()
        for name in sorted(((changes.possible - changes.certain) & direct) | plain.related_to(direct)):
            if name not in wiring.cell.names.bound | wiring.produced and sources.watch(name):
                key = sources.reached[name][0], name
                self.suspects.set(key, [*self.suspects.get(key), wiring.cell.task_id])

    def _check_notebook_variables(self, sources: Sources, changes: Changes) -> None:
        wiring, plain, task_id = sources.wiring, self.above.plain, sources.cell.task_id
        for name in sorted(sources.reached.keys() | wiring.outside):
            changer, by_helper = self.changed_outside.get(name) or ("", False)
            # A helper that both changes and reads a global is keeping a cache.
            if changer and (_looks_at(sources.statements, name) if name in wiring.outside else not by_helper):
                wiring.refuse(
                    f"{changer} changes the notebook's {name} in place, but each task has its own copy, so "
                    f"{task_id} would not see that. To hand it on, give {changer} --out {name}.",
                    misses_global_change=True,
                )
        if not sources.reached:
            return
        for statement in (each for statements in sources.reached.values() for each in statements):
            for name in statement.names.declared_global:
                self.changed_outside.setdefault(name, (task_id, True))
        changed = plain.changed_data(changes) & sources.reached.keys()
        changed |= {name for name in changes.augmented & sources.reached.keys() if not plain.is_constant(name)}
        for name in plain.with_aliases(changed, changes.deep) - wiring.produced:
            self.changed_outside.setdefault(name, (task_id, name in changes.as_global))
        for name, (first, *_) in sorted(sources.reached.items()):
            if first.makes_sequence and (user := self.sequence_users.setdefault(first, task_id)) != task_id:
                wiring.refuse(
                    f"{user} and {task_id} both take values from {name}. Each task has its own copy, so {task_id} "
                    f"would get the same values again. Make one for each task, inside the task."
                )

    def _note_aliases(self, wiring: Wiring, changes: Changes) -> None:
        cell, bound = wiring.cell, wiring.cell.names.bound
        self.changed_outside.clear(bound.union(cell.line.out))
        self.changed_as.clear(bound)
        self.maybe_changed.clear(bound)
        own = cell.names.assigned | wiring.inputs.keys()
        wiring.related = {pair for pair in changes.related if own.issuperset(pair)}
        self.related.drop(bound)
        for pair in wiring.related:
            self.related.add(*pair)
            self.related_by.set(pair, cell.task_id)
        for known, new in ((self.same_as, changes.same_as), (self.contains, changes.contains)):
            known.drop(bound)
            for name, others in new.items():
                known.put(name, others)
        for name, others in changes.same_as.items():
            for other in others:
                self.same_as.add(other, name)


def _maker(sources: Sources, name: str) -> object:
    """The statement that made a variable's object, or the id of the task that did."""
    maker = sources.reached[name][0] if name in sources.reached else sources.source(name)
    return maker.task_id if isinstance(maker, TaskCell) else maker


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

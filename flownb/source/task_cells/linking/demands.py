"""What task cells ask of those above them: to store a variable, and not to change one that is read again."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from flownb.source.task_cells.function import is_plain
from flownb.source.task_cells.task import Overlap, Wiring, lost_change

_Form = Literal["returned", "converted", "unchangeable", "plain"]


@dataclass
class Draft:
    """One task cell, linked to those above it."""

    wiring: Wiring
    #: For a variable that it assigns only on some paths, the task whose value stands on the others.
    falls_back: dict[str, str] = field(default_factory=dict)
    #: By earlier task, what that has to check: that two variables don't overlap, or that it leaves one unchanged.
    checks: dict[str, list[Overlap | str]] = field(default_factory=dict)
    _forms: dict[str, _Form] = field(default_factory=dict)

    def form_of(self, name: str) -> _Form:
        """How one of its variables is stored."""
        if name not in self._forms:
            cell = self.wiring.cell
            if cell.returned:
                self._forms[name] = "returned"
            elif not is_plain(cell, name):
                self._forms[name] = "converted"
            else:
                self._forms[name] = "unchangeable" if is_plain(cell, name, containers=False) else "plain"
        return self._forms[name]


class Demands:
    """Turns the drafts of a DAG into its wirings, and knows which of those a new draft bears on."""

    def __init__(self, order: Mapping[str, int]) -> None:
        self._order = order
        self._drafts: dict[str, Draft] = {}
        #: By task and variable, the tasks that take it, in order.
        self._readers: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        #: By task, the later ones that have `checks` for it.
        self._askers: defaultdict[str, set[str]] = defaultdict(set)
        self._due: set[str] = set()

    def put(self, draft: Draft) -> None:
        task_id = draft.wiring.cell.task_id
        old, self._drafts[task_id] = self._drafts.get(task_id), draft
        self._due.add(task_id)
        before, after = self._reads(old) if old else set(), self._reads(draft)
        for name, producer, *_ in before - after:
            self._toggle_reader(task_id, name, producer)
        for name, producer, *_ in after - before:
            self._toggle_reader(task_id, name, producer)
        for name, readers in self._readers[task_id].items():
            if old and old.form_of(name) != draft.form_of(name):
                self._due.update(readers)
        if draft.checks != (old_checks := old.checks if old else {}):
            self._due.update(old_checks, draft.checks)
            for other in draft.checks:
                self._askers[other].add(task_id)

    def changed_wirings(self) -> dict[str, Wiring]:
        """At least those that have changed since the last call, in order."""
        due, self._due = sorted(self._due, key=self._order.__getitem__), set()
        return {task_id: self._finished(task_id) for task_id in due}

    def _inputs(self, draft: Draft) -> dict[str, str]:
        """A value to fall back on is taken only once a later task reads the variable."""
        read = self._readers[draft.wiring.cell.task_id]
        return draft.wiring.inputs | {name: earlier for name, earlier in draft.falls_back.items() if name in read}

    def _reads(self, draft: Draft) -> set[tuple[str, str, bool, bool]]:
        """Each input and its task, with all that the input's other readers depend on."""
        produced, changes = draft.wiring.produced, draft.wiring.changes
        return {(name, producer, name in produced, name in changes) for name, producer in self._inputs(draft).items()}

    def _toggle_reader(self, task_id: str, name: str, producer: str) -> None:
        """Add it to the readers of a task's variable, or if it is there, take it out."""
        while True:
            readers = self._readers[producer].setdefault(name, [])
            had_readers, place = bool(readers), self._place(task_id, readers)
            if readers[place : place + 1] == [task_id]:
                del readers[place]
            else:
                readers.insert(place, task_id)
            self._due.update([producer, *readers[max(place - 1, 0) : place + 2]])
            if not readers:
                del self._readers[producer][name]
            draft = self._drafts.get(producer)
            if (had_readers and readers) or not draft or name not in draft.falls_back or name in draft.wiring.inputs:
                return
            task_id, producer = producer, draft.falls_back[name]

    def _place(self, task_id: str, readers: list[str]) -> int:
        return bisect_left(readers, self._order[task_id], key=self._order.__getitem__)

    def _finished(self, task_id: str) -> Wiring:
        draft, read = self._drafts[task_id], self._readers[task_id].keys()
        wiring = draft.wiring.copy()
        wiring.inputs = self._inputs(draft)
        wiring.fallbacks |= draft.falls_back.keys() & read
        if not wiring.cell.returned:
            wiring.outputs |= read
            wiring.handed_on |= read
        for asker in sorted(self._askers.get(task_id, ()), key=self._order.__getitem__):
            for check in self._drafts[asker].checks.get(task_id, ()):
                if isinstance(check, Overlap):
                    wiring.separate.append(check)
                else:
                    wiring.read_later[check] = asker
        for name, producer in wiring.inputs.items():
            self._note_input(wiring, name, producer)
        return wiring

    def _note_input(self, wiring: Wiring, name: str, producer: str) -> None:
        """Note how it is stored, and which tasks read it just before and after this one."""
        match self._drafts[producer].form_of(name):
            case "returned":
                wiring.returned_inputs.add(name)
            case "converted":
                wiring.converted_inputs.add(name)
            case "unchangeable":
                wiring.unchangeable_inputs.add(name)
        task_id, readers = wiring.cell.task_id, self._readers[producer][name]
        place = self._place(task_id, readers)
        if place + 1 < len(readers) and name not in wiring.produced:
            wiring.read_later[name] = readers[place + 1]
        earlier = self._drafts[readers[place - 1]].wiring if place else None
        if earlier and name in earlier.changes and name not in earlier.produced:
            wiring.refuse(lost_change(earlier.cell.task_id, name, task_id))

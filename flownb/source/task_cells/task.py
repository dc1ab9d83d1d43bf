"""`Wiring`: all that is known of one task cell once it has its place among the others."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from flownb.source.task_cells.cell import TaskCell
    from flownb.source.task_cells.plain_code import PlainStatement


class Repeated(NamedTuple):
    """A statement of another cell that a task runs before its own."""

    node: ast.stmt
    source: TaskCell | PlainStatement


class Overlap(NamedTuple):
    """A task changes one variable in place, and a task reads another that may share memory with it."""

    changed: str
    read: str
    #: The change is to something that `changed` contains.
    is_deep: bool
    changer: str
    reader: str

    def __str__(self) -> str:
        if self.changed == self.read:
            return (
                f"{self.read} holds one object twice, and {self.changer} changes what it holds. But {self.changer} "
                "would get two copies, and change only one. Make two objects, or join the cells with --append."
            )
        return (
            f"{self.changer} changes {self.changed} in place, which in a notebook changes {self.read} too. But "
            f"{self.reader} would get {self.read} as a copy, without that change. Change it under one name, or join "
            "the cells with --append."
        )


@dataclass
class Wiring:
    """What a task cell takes, from where, and what it hands on."""

    cell: TaskCell
    #: The task that each variable comes from.
    inputs: dict[str, str] = field(default_factory=dict)
    #: The names that it takes only to hand them on where it assigns no value of its own.
    fallbacks: set[str] = field(default_factory=set)
    #: The inputs that are their task's whole return value, and those that were stored through `to_xcom`.
    returned_inputs: set[str] = field(default_factory=set)
    converted_inputs: set[str] = field(default_factory=set)
    #: The inputs that are sure to be text or a number.
    unchangeable_inputs: set[str] = field(default_factory=set)
    #: The values of Airflow's context that it reads.
    context: set[str] = field(default_factory=set)
    #: What else it reads: the notebook's own names, and builtins.
    outside: set[str] = field(default_factory=set)
    #: Names from outside that are parameters of its function: it binds them too, or names them only in text.
    borrowed: set[str] = field(default_factory=set)
    #: The notebook's variables that it reaches and a later cell replaces, each with the statement whose value it takes.
    pinned: dict[str, PlainStatement] = field(default_factory=dict)
    #: The variables that a library may look up by a name in a string.
    in_text: set[str] = field(default_factory=set)
    #: Import statements of other task cells that this one relies on.
    imports: set[str] = field(default_factory=set)
    #: The definitions and settings of other cells that it relies on, in order.
    repeated: list[Repeated] = field(default_factory=list)
    #: The variables that later cells would take from this one.
    produced: set[str] = field(default_factory=set)
    #: What is stored: the variables of `--out`, and those that other task cells read, which are `handed_on`.
    outputs: set[str] = field(default_factory=set)
    handed_on: set[str] = field(default_factory=set)
    #: The names from outside whose objects it changes in place.
    changes: set[str] = field(default_factory=set)
    #: The plain cells' variables that it may change through a view or an alias. Only running it tells.
    may_change: set[str] = field(default_factory=set)
    #: Variables that it must not change in place, each with a later task that would miss the change.
    read_later: dict[str, str] = field(default_factory=dict)
    #: Pairs of its variables that may share memory. Those that must not are `separate`: the first is changed later.
    related: set[tuple[str, str]] = field(default_factory=set)
    separate: list[Overlap] = field(default_factory=list)
    lazy_annotations: bool = False
    #: Why it would not mean what the same plain cell does. A file is refused for it, and in a kernel the task is.
    refusal: str = ""
    #: The refusal is only that it would miss another task's change to a plain cell's variable.
    misses_global_change: bool = False
    #: Every name whose meaning in the plain cells bears on the above.
    consulted: set[str] = field(default_factory=set, compare=False)

    def copy(self) -> Wiring:
        """With its own copy of all that later cells add to."""
        new = object.__new__(Wiring)
        vars(new).update(vars(self))
        new.inputs, new.outputs, new.fallbacks = dict(self.inputs), set(self.outputs), set(self.fallbacks)
        new.handed_on, new.returned_inputs, new.converted_inputs = set(), set(), set()
        new.unchangeable_inputs = set()
        new.read_later, new.separate = dict(self.read_later), list(self.separate)
        return new

    def refuse(self, reason: str, misses_global_change: bool = False) -> None:
        if not self.refusal or (self.misses_global_change and not misses_global_change):
            self.refusal, self.misses_global_change = reason, misses_global_change


def lost_change(task_id: str, name: str, reader: str) -> str:
    return (
        f"{task_id} changes {name} in place, and {reader} would read it without that change. "
        f"Hand it on with `%%task {task_id} --out {name}`, or work on a copy."
    )

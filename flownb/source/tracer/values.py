"""What tracing knows about a value, and what it learns about a statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef
NONE: frozenset[str] = frozenset()


class Kind(IntEnum):
    """When a value may be one of several kinds, the later one here wins."""

    DATA = auto()
    IMPORTED = auto()
    MODULE = auto()  # One of the project's own.
    INSTANCE = auto()
    CLASS = auto()
    FUNCTION = auto()
    TASK_DECORATOR = auto()
    DAG_DECORATOR = auto()
    TASK_FACTORY = auto()
    DAG_FACTORY = auto()
    PIECE = auto()  # A DAG, a task, a group or a task's output.
    RESULT = auto()  # Comes from running something.


class Does(IntEnum):
    """What a call or an assignment does, when the code behind it is not in sight."""

    READS = auto()  # Computes, shows, reads, or makes an object.
    CHANGES = auto()  # Changes an object in memory.
    SETS_UP = auto()  # Changes a library, a module or the environment, in this process only.
    MAKES_FOLDER = auto()
    WRITES_FILE = auto()
    UNCLEAR = auto()
    ACTS = auto()  # Is named as something that changes the world, such as a delete.


class Value(NamedTuple):
    kind: Kind = Kind.DATA
    origin: str = ""  # The dotted path of an import; `()` marks a call, as in `sqlite3.connect().execute`.
    text: str | None = None  # A string or a path, with `{}` for what is not known; or the id that a DAG will have.
    node: Definition | None = None
    scope: Scope | None = None  # Where a function was defined; the members of a class, an instance or a module.
    dags: frozenset[str] = NONE  # The DAGs it belongs to.
    parts: frozenset[str] = NONE  # The objects that it may be, or be inside of: see `is_object`.
    contents: frozenset[str] = NONE  # The objects that may be inside it.
    boxed: bool = False  # A container of such values, rather than one of them.
    is_client: bool = False  # It is, or is of, a library whose calls may reach the world.
    others: tuple[Value, ...] = ()  # The other functions that calling it may run, such as a decorator's wrapper.

    def box(self) -> Value:
        """A new container of it."""
        return self._replace(boxed=True, text=None, parts=NONE, contents=self.parts | self.contents)

    def item(self) -> Value:
        """Something inside it."""
        if self.origin.startswith(("pandas.", "polars.")) and "()" in self.origin and not self.boxed:
            return Value(self.kind, self.origin)  # What is picked out of a frame is a copy.
        return self._replace(boxed=False, text=None, parts=self.parts | self.contents)

    @property
    def surroundings(self) -> Scope | None:
        """Where a function's or a class's code finds the names that aren't its own."""
        return self.scope.parent if self.scope and isinstance(self.node, ast.ClassDef) else self.scope


DATA = Value()
RESULT = Value(Kind.RESULT)


def is_object(key: str) -> bool:
    """Effects speak of names, and of objects. An object's key is the first name that it had, a `#`, and a number."""
    return "#" in key


def name_of(key: str) -> str:
    return key.partition("#")[0]


def either(values: Iterable[Value]) -> Value:
    """A value that may be any of these."""
    best, dags, parts, contents, count = DATA, NONE, NONE, NONE, 0
    functions: dict[Definition | None, Value] = {}
    for value in values:
        best = value if (value.kind, value.is_client) >= (best.kind, best.is_client) else best
        dags, parts, contents, count = dags | value.dags, parts | value.parts, contents | value.contents, count + 1
        if value.kind is Kind.FUNCTION:
            functions |= {each.node: each._replace(others=(), boxed=False) for each in (value, *value.others)}
    if count < 2:
        return best
    others = tuple(each for each in functions.values() if each.node is not best.node)
    return best._replace(dags=dags, parts=parts, contents=contents, text=None, others=others)


@dataclass(eq=False)
class Scope:
    names: dict[str, Value] = field(default_factory=dict)
    parent: Scope | None = None
    is_class: bool = False
    stars: list[str] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)  # Declared `global` or `nonlocal`.

    def holder(self, name: str) -> Scope:
        """The scope that has the name, or else the module's."""
        scope = self
        while scope.parent and (name not in scope.names or name in scope.shared):
            scope = scope.parent
        return scope


class Made(NamedTuple):
    """A DAG that a statement makes. `key` tells DAGs apart; `dag_id` is None unless it is spelled out."""

    key: str
    dag_id: str | None
    registers: bool  # Airflow finds it even if no variable holds it.


class Call(NamedTuple):
    """A call of code that isn't in sight. `origin` is `.name` for a method of an unknown object."""

    origin: str
    node: ast.Call
    texts: tuple[str | None, ...]  # What is known of its object, if it has one, and of its arguments, as text.


class Action(NamedTuple):
    """A call or an assignment that does more than compute a value or change an object in memory."""

    does: Does
    origin: str
    node: ast.expr | ast.stmt
    #: The statements under way, from the top-level one inwards, through the functions that were called.
    path: tuple[ast.stmt, ...]
    #: The innermost of them that only the top level runs, and so the line on which a mark belongs.
    line: ast.stmt
    texts: tuple[str | None, ...] = ()
    objects: frozenset[str] = NONE  # Those that it is called on or given.
    #: The project's modules whose functions led to it, and the objects whose methods did.
    through: frozenset[str] = NONE
    #: It is a library's function whose result is used, which is how most values are made.
    gives_value: bool = False
    in_dag: bool = False  # It is inside a DAG's block.
    on_import: bool = False  # A module of the project does it while it is imported.


@dataclass
class Effects:
    """What running one top-level statement would do to the notebook's names, objects and DAGs."""

    binds: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # Objects changed in place; names rebound on some paths only.
    reads: set[str] = field(default_factory=set)
    may_read: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)  # By functions that it hands to tasks or to other code.
    makes: list[Made] = field(default_factory=list)
    touches: set[str] = field(default_factory=set)  # The keys of the DAGs that it defines or adds to.
    calls: list[Call] = field(default_factory=list)
    settings: list[tuple[str, str | None]] = field(default_factory=list)  # Such as ("os.environ", "HOME").
    actions: list[Action] = field(default_factory=list)
    #: For each line with an action: the names and objects that it gives a value, and the DAGs that it adds to.
    results: dict[ast.stmt, set[str]] = field(default_factory=dict)
    environment: set[str | None] = field(default_factory=set)  # The environment variables that it reads.
    runs: bool = False
    # What must go for the statement to define without running: each with the expression to leave in its place.
    cuts: list[tuple[ast.stmt, ast.expr | None]] = field(default_factory=list)

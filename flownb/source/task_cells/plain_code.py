"""The statements of a notebook's plain cells, by position, as task cells see them. A kernel or a file has one."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from flownb import syntax_tree
from flownb.source.scopes import Names, analyse
from flownb.source.statements import Statement
from flownb.source.task_cells.cell import Definition, TaskCell, makes_code
from flownb.source.task_cells.changes import Changes, Function, changes_of
from flownb.source.task_cells.settings import Setting, dotted, import_paths, plain_settings, random_calls
from flownb.source.tracer.known_calls import is_in_memory

#: The position of what is typed into a console beside a notebook. It applies to every task.
CONSOLE = -1
#: Stands among names for the plain cells' settings, which bear on every task.
SETTINGS = "(settings)"
_KEEPS_ARGUMENTS = re.compile(r"[A-Z]\w*|partial|make_\w+|vectorize|defaultdict|dict|list|(lru_)?cache")
_ITERATORS = frozenset(
    {"iter", "zip", "map", "filter", "enumerate", "cycle", "count", "chain", "csv.reader", "csv.DictReader"}
)
RANDOM_GENERATORS = ("default_rng", "RandomState", "Random", "Generator")
_DEFINES_DAG = re.compile(r"DAG|\w*(Operator|Sensor|TaskGroup)|\w*dag")


@dataclass(eq=False)
class PlainStatement:
    """A top-level statement. `where` names its cell in messages."""

    node: ast.stmt
    position: int
    where: str
    #: As it was written, if that is known.
    text: str | None = None
    #: Its cell has a `# flownb: keep` mark.
    is_kept: bool = False
    settings: list[Setting] = field(default_factory=list)
    #: Its seeds and draws: see `settings.random_calls`.
    random: dict[str, list[bool]] = field(default_factory=dict)
    #: The variables whose objects it changes in place. `PlainCode.read` works them out.
    changes: set[str] = field(default_factory=set)
    #: For a variable that it binds, the others that are the same object, and those that it contains.
    same_as: dict[str, set[str]] = field(default_factory=dict)
    contains: dict[str, set[str]] = field(default_factory=dict)
    #: Pairs of variables of which it takes one from the other, so that they may share memory.
    related: set[tuple[str, str]] = field(default_factory=set)
    #: In a kernel: what it had given the variables that other cells have since replaced or changed.
    saved: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def names(self) -> Names:
        return analyse([self.node])

    @property
    def touches(self) -> set[str]:
        return self.names.bound | self.changes

    @cached_property
    def sharing(self) -> set[str]:
        """The variables that it may make share an object."""
        aliases = (*self.same_as.values(), *self.contains.values(), *self.related)
        return {*self.same_as, *self.contains}.union(*aliases)

    @cached_property
    def is_import(self) -> bool:
        return makes_code(self.node) and any(
            isinstance(node, ast.Import | ast.ImportFrom)
            for node in (() if isinstance(self.node, Definition) else syntax_tree.walk(self.node))
        )

    @cached_property
    def makes_sequence(self) -> bool:
        """It assigns an iterator, or a generator of random numbers with a seed. Using one changes it."""
        return isinstance(self.node, ast.Assign | ast.AnnAssign) and is_sequence(self.node.value)

    @property
    def is_simple_function(self) -> bool:
        return isinstance(getattr(self.node, "value", None), ast.Lambda) or (
            isinstance(self.node, Function) and not self.node.decorator_list
        )


class PlainCode:
    """Which statement gives each variable its value at each position of the notebook."""

    def __init__(self, is_kernel: bool = False) -> None:
        #: A kernel knows positions only from the order of first runs. It can give a function other globals by copying
        #: it, where a file has to repeat the definition.
        self.is_kernel = is_kernel
        #: The position of each task cell.
        self.positions: dict[TaskCell, int] = {}
        #: For each name, the statement that gave it the value that it has now, or has at the end of the file.
        self.current: dict[str, PlainStatement] = {}
        #: The statements that make library settings, in order, and the dotted path of each imported name.
        self.settings: list[PlainStatement] = []
        self.imports: dict[str, str] = {}
        #: Whether a function may look variables up by a name in a string.
        self.has_lookups = False
        self._random: list[PlainStatement] = []
        self._related: dict[str, list[PlainStatement]] = {}
        self._aliasing: list[PlainStatement] = []
        self._history: dict[str, list[PlainStatement]] = {}

    def read(self, node: ast.stmt, position: int, where: str) -> PlainStatement:
        """Analyse a statement, without adding it."""
        statement = PlainStatement(node, position, where)
        changes = changes_of([node], self._current_function)
        statement.changes = self.with_aliases(self.changed_data(changes), changes.deep)
        statement.same_as, statement.contains = changes.same_as, changes.contains
        statement.related = {(one, other) for one, other in changes.related if one != other}
        if not makes_code(node):
            statement.changes |= {name for name in statement.names.immediate if self._is_sequence(name)}
        return statement

    def _is_sequence(self, name: str) -> bool:
        return (maker := self._maker(name)) is not None and maker.makes_sequence

    def _maker(self, name: str) -> PlainStatement | None:
        return next((each for each in reversed(self._history.get(name, ())) if name in each.names.bound), None)

    def is_constant(self, name: str) -> bool:
        value = getattr(maker.node, "value", None) if (maker := self._maker(name)) else None
        return isinstance(value, ast.Constant | ast.JoinedStr)

    def origin_of(self, name: str) -> str:
        """The dotted path of the library's class or function that made a variable's object, if one did."""
        value = getattr(maker.node, "value", None) if (maker := self._maker(name)) else None
        return dotted(value.func, self.imports) if isinstance(value, ast.Call) else ""

    def holds_data(self, name: str) -> bool:
        """Rather than a module, a DAG or a client."""
        return bool(self.changed_data(Changes(by_call={name})))

    def _current_function(self, name: str) -> Function | None:
        statement = self.current.get(name)
        return statement.node if statement and isinstance(statement.node, Function) else None

    def changed_data(self, changes: Changes) -> set[str]:
        """Of the variables that some code changes, those whose own value that makes another.

        A module's settings and a DAG's tasks belong to the whole file. A client's `add` or `update` acts elsewhere.
        """
        found = set()
        for name in changes.certain:
            made_by = self._maker(name)
            if made_by and (made_by.is_import or any(map(_DEFINES_DAG.fullmatch, made_by.names.called))):
                continue
            if not made_by or name in changes.assigned_into or not self._may_be_client(made_by):
                found.add(name)
        return found

    def with_aliases(self, changed: set[str], deep: set[str]) -> set[str]:
        """With the variables that are changed too: those that are the same object, contain it or are contained."""
        found = set(changed)
        for statement in self._aliasing if changed else ():
            for name in statement.same_as.keys() | statement.contains.keys():
                same, held = (
                    self._still(statement, each.get(name, ())) for each in (statement.same_as, statement.contains)
                )
                if self._still(statement, [name]):
                    found |= {name} if changed & (same | held) else set()
                    found |= (same | held if name in deep else same) if name in changed else set()
        return found

    def related_to(self, names: set[str]) -> set[str]:
        """The other variables that may share memory with these."""
        pairs = (pair for name in names for each in self._related.get(name, ()) for pair in each.related)
        return {other for one, other in pairs if one in names and other in self.current} - names

    def sharing_with(self, statements: Iterable[PlainStatement], names: set[str]) -> set[str]:
        """The plain cells' variables whose aliases are others, once these statements have touched these names."""
        found = set[str]().union(*(statement.sharing for statement in statements))
        found.update(*(each.sharing for each in self._aliasing if not each.sharing.isdisjoint(names)) if names else ())
        return found & self.current.keys()

    def random_between(self, start: float, end: float) -> list[PlainStatement]:
        """The statements from one position up to another that seed a shared generator or draw from one."""
        statements = self._random
        return statements[bisect_left(statements, start, key=_position) : bisect_left(statements, end, key=_position)]

    def _still(self, statement: PlainStatement, names: Iterable[str]) -> set[str]:
        """Those that no statement below this one binds."""
        return {
            name
            for name in names
            if not any(
                name in each.names.bound and each.position > statement.position for each in self._history.get(name, ())
            )
        }

    def _may_be_client(self, statement: PlainStatement) -> bool:
        value = getattr(statement.node, "value", None)
        while isinstance(value, ast.Call | ast.Attribute | ast.Subscript):
            value = value.func if isinstance(value, ast.Call) else value.value
        if not isinstance(value, ast.Name):
            return False
        if value.id in self.imports:
            return not is_in_memory(self.imports[value.id])
        source = self.current.get(value.id)
        return source is not None and source.position < statement.position and self._may_be_client(source)

    def add(self, statement: PlainStatement) -> None:
        for name in statement.touches:
            insort(self._history.setdefault(name, []), statement, key=_position)
            self.current[name] = statement
        if statement.same_as or statement.contains:
            self._aliasing.append(statement)
        names = statement.names
        self.has_lookups |= bool(names.text.lookups)
        if statement.is_import:
            self.imports |= import_paths([statement.node])
        elif not isinstance(statement.node, Definition):
            used = {name: self.imports[name] for name in names.immediate & self.imports.keys()}
            statement.settings = plain_settings(statement.node, used)
        if not makes_code(statement.node):
            helpers = filter(None, map(self._current_function, sorted(names.called)))
            statement.random = random_calls([*helpers, statement.node], self.imports)
        if statement.random:
            insort(self._random, statement, key=_position)
        for name in {one for one, _ in statement.related}:
            self._related.setdefault(name, []).append(statement)
        if statement.settings:
            insort(self.settings, statement, key=_position)

    def remove(self, statement: PlainStatement) -> None:
        for name in statement.touches:
            self._history[name].remove(statement)
        if statement.same_as or statement.contains:
            self._aliasing.remove(statement)
        if statement.settings:
            self.settings.remove(statement)
        if statement.random:
            self._random.remove(statement)
        for name in {one for one, _ in statement.related}:
            self._related[name].remove(statement)

    def statements_for(self, name: str, position: int) -> list[PlainStatement]:
        """Those that make what the variable is at a position: the one that binds it, then those that change it.

        If none is above the position, a cell below it will do, since a kernel does not know where a new cell is.
        """
        history = self._history.get(name)
        if not history:
            return []
        if self.current[name].position == CONSOLE and name in self.current[name].names.bound:
            return [self.current[name]]
        above = history[: bisect_left(history, position, key=_position)] or history
        start = next((index for index in range(len(above) - 1, 0, -1) if name in above[index].names.certain), 0)
        return above[start:] if any(name in each.names.bound for each in above) or above is not history else []

    def is_replaced(self, name: str, statement: PlainStatement) -> bool:
        """Whether the variable no longer has the value that the statement gave it."""
        now = self.current[name]
        if now.position == CONSOLE or (now.is_import and statement.is_import and _same_import(name, now, statement)):
            return False
        return now is not statement or name in statement.saved

    def is_changed_later(self, name: str, statement: PlainStatement) -> bool:
        """Whether a later statement changes in place the object that this one left."""
        history = self._history[name]
        return any(name in each.changes for each in history[history.index(statement) + 1 :])

    def code_held(self, statement: PlainStatement, position: int) -> tuple[set[str], set[str]]:
        """The globals that the statement's functions read when they are called, and the variables that it keeps."""
        names = statement.names
        if makes_code(statement.node):
            return (set(), set()) if statement.is_import else (_read_when_called(statement.node), names.immediate)
        read, kept = set[str](), set[str]()
        todo: list[Any] = [statement.node]
        for node in todo:
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    kept.add(name)
                case ast.Lambda() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    read |= _read_when_called(node)
                case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                    if self._returns_code(name, position):
                        kept.add(name)
                    if _KEEPS_ARGUMENTS.fullmatch(name) or name in kept or statement.changes:
                        todo += [*node.args, *node.keywords]
                case ast.BinOp() | ast.Compare() | ast.Subscript() | ast.JoinedStr() | ast.comprehension():
                    pass
                case _:
                    todo += ast.iter_child_nodes(node)
        return read, kept

    def _returns_code(self, name: str, position: int) -> bool:
        """Whether it is a class of the notebook's, or a function that makes functions or instances."""
        for statement in self.statements_for(name, position)[:1]:
            if isinstance(statement.node, Function):
                inner = [node for each in statement.node.body for node in syntax_tree.walk(each)]
                returned = (node.value for node in inner if isinstance(node, ast.Return))
                defined = {node.name for node in inner if isinstance(node, Definition)}
                return any(isinstance(each, ast.Lambda) or getattr(each, "id", None) in defined for each in returned)
            return isinstance(statement.node, ast.ClassDef)
        return False


def is_sequence(value: ast.expr | None) -> bool:
    """Whether it makes an iterator, or a generator of random numbers with a seed."""
    match value:
        case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name)):
            is_seeded = name in RANDOM_GENERATORS and bool(value.args or value.keywords)
            return is_seeded or ast.unparse(value.func).removeprefix("itertools.") in _ITERATORS
    return isinstance(value, ast.GeneratorExp)


def plain_code(statements: Iterable[tuple[int, Statement]]) -> PlainCode:
    """That of a file, from its statements and their positions."""
    code = PlainCode()
    for position, written in statements:
        statement = code.read(written.node, position, written.where)
        statement.text, statement.is_kept = written.text, has_keep_mark(written.cell.source)
        code.add(statement)
    return code


def has_keep_mark(source: str) -> bool:
    return re.search(r"(?i)#\s*flownb\s*:\s*keep\b", source) is not None


def _position(statement: PlainStatement) -> int:
    return statement.position


@lru_cache(maxsize=1024)
def _read_when_called(node: ast.AST) -> set[str]:
    names = analyse([node])
    if isinstance(node, Function | ast.Lambda) and names.immediate:  # A default's name may be in the body too.
        body = analyse(node.body if isinstance(node, Function) else [node.body])
        parameters = {each.arg for each in syntax_tree.walk(node.args) if isinstance(each, ast.arg)}
        return body.reads - body.bound - parameters
    return names.reads - names.immediate


def _same_import(name: str, one: PlainStatement, other: PlainStatement) -> bool:
    def source(statement: PlainStatement) -> set[str]:
        aliases = (node for node in syntax_tree.walk(statement.node) if isinstance(node, ast.alias))
        named = {alias.name if alias.asname else name for alias in aliases if name in (alias.asname, alias.name)}
        return {str(getattr(statement.node, "module", None)), *(named or [name])}

    return source(one) == source(other)

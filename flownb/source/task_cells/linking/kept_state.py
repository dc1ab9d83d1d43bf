"""What a task does to the state that the notebook's functions, classes and objects keep from one call to the next.

A counter, a registry or a fitted model of a plain cell starts afresh in each task's process. A cache does too, but that
changes no result, so filling one doesn't count.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from flownb import syntax_tree
from flownb.source.scopes import analyse
from flownb.source.task_cells.cell import Definition
from flownb.source.task_cells.changes import Function, is_changing_method
from flownb.source.task_cells.linking.sources import Sources
from flownb.source.task_cells.plain_code import is_sequence
from flownb.source.tracer import known_calls as known
from flownb.source.tracer.values import Does

#: In place of a variable: the object that a method is called on, or that holds an inner function.
_SELF = "(self)"
#: For `type(self)` and `self.__class__`.
_CLASS = "(class)"
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_FITS_ANEW = re.compile(r"fit(_\w+)?")


class Place(NamedTuple):
    """A variable's attribute, or with none the whole of it."""

    name: str
    attribute: str = ""


class Uses(NamedTuple):
    changed: set[Place]
    #: Without what is only added to, as a log is.
    read: set[Place]


def state_used(sources: Sources) -> tuple[dict[Place, str], set[Place]]:
    """The places that a task changes out of its own sight, each with what does so, and those that it reads."""
    definitions = {each.node.name: each.node for each in sources.wiring.repeated if isinstance(each.node, Definition)}
    definitions |= {node.name: node for node in sources.cell.tree.body if isinstance(node, Definition)}
    for name, (first, *_) in sources.reached.items():
        if isinstance(first.node, Definition):
            definitions.setdefault(name, first.node)
    if not (definitions or sources.reached):
        return {}, set()
    holders = {name: _held(name, sources, definitions) for name in sources.reached}
    changed, read = dict(_changed_objects(sources)), set(_read_by(sources.cell.tree))
    for definition, function in _functions_run(sources, definitions):
        uses = _uses_of(function, definition)
        owners = [name for name, held in holders.items() if definition.name in held]
        read.update(_with_owners(uses.read, owners))
        changed |= dict.fromkeys(_with_owners(uses.changed, owners), f"{function.name}()")
    refitted = {name for name in sources.reached if _is_fitted_first(name, sources.cell.tree)}
    return (
        {place: how for place, how in changed.items() if place.name in definitions or _is_data(place.name, sources)},
        {place for place in read if place.name not in refitted},
    )


@lru_cache(maxsize=4096)
def _read_by(tree: ast.Module) -> set[Place]:
    return _uses(tree.body).read


def _is_data(name: str, sources: Sources) -> bool:
    return name in sources.reached and sources.plain.holds_data(name)


def _with_owners(places: set[Place], owners: list[str]) -> Iterator[Place]:
    for place in places:
        yield from [Place(owner, place.attribute) for owner in owners] if place.name == _SELF else [place]


def _held(name: str, sources: Sources, definitions: dict[str, Definition]) -> set[str]:
    """The classes, factories and decorators that a variable's object was made with."""
    found = [name]
    for each in found:
        for statement in sources.reached.get(each, ()):
            found += sources.plain.code_held(statement, sources.position)[1].difference(found)
    return definitions.keys() & found[1:]


def _functions_run(sources: Sources, definitions: dict[str, Definition]) -> Iterator[tuple[Definition, Function]]:
    """Each function and method that the task may call, with the top-level definition that it is in."""
    mentioned = set().union(*map(_mentioned, sources.statements))
    for statement in (each for statements in sources.reached.values() for each in statements):
        if not isinstance(statement.node, Definition):  # As in `steps = [clean]`.
            mentioned |= sources.plain.code_held(statement, sources.position)[1] - statement.names.called
            mentioned |= statement.names.reads - statement.names.immediate
    waiting = [(each, function) for each in definitions.values() for function in _functions_in(each)]
    while due := [pair for pair in waiting if _is_called(*pair, mentioned)]:
        waiting = [pair for pair in waiting if pair not in due]
        mentioned.update(name for _, function in due for line in function.body for name in _mentioned(line))
        yield from due


def _is_called(definition: Definition, function: Function, mentioned: set[str]) -> bool:
    if function.name in _CONSTRUCTORS:
        return f"{definition.name}()" in mentioned
    is_inner = function is not definition and not isinstance(definition, ast.ClassDef)
    is_special = function.name.startswith("__") and function.name != "__init_subclass__"
    return is_inner or is_special or function.name in mentioned


@lru_cache(maxsize=4096)
def _mentioned(statement: ast.stmt) -> set[str]:
    """Its names and attributes. One that is called is there with `()` too."""
    found = set()
    for node in _outside_functions([statement]):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                found.add(name)
            case ast.Call(func=ast.Name(id=name)):
                found.add(f"{name}()")
            case ast.ClassDef(bases=[_, *_]):
                found.add("__init_subclass__")
    return found


def _outside_functions(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    found = list(nodes)
    for node in found:
        found += node.decorator_list if isinstance(node, Function) else ast.iter_child_nodes(node)
    return found


@lru_cache(maxsize=1024)
def _functions_in(definition: Definition) -> list[Function]:
    return [node for node in syntax_tree.walk(definition) if isinstance(node, Function)]


@lru_cache(maxsize=1024)
def _uses_of(function: Function, definition: Definition) -> Uses:
    """Without its local variables. What it keeps for its object, its class or itself is put under those."""
    given, names = function.args, analyse(function.body)
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    defaults = [*zip(positional[::-1], given.defaults[::-1], strict=False)]
    defaults += [(each.arg, value) for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value]
    kept = {name for name, value in defaults if not isinstance(value, ast.Constant | ast.Name)}
    shared = {
        name
        for node in syntax_tree.walk(function)
        if isinstance(node, ast.Global | ast.Nonlocal)
        for name in node.names
    }
    local = (names.bound - shared) | {each.arg for each in syntax_tree.walk(given) if isinstance(each, ast.arg)}
    is_method = isinstance(definition, ast.ClassDef)
    of_class = analyse(definition.body).bound - dict(_set_on_self(definition)).keys() if is_method else set()
    enclosing = set() if is_method or function is definition else analyse(definition.body).bound

    def placed(place: Place) -> Place | None:
        if is_method and place.name in (_CLASS, "cls"):
            return Place(definition.name, place.attribute)
        if is_method and place.name == "self":
            if place.attribute in of_class:
                return Place(definition.name, place.attribute)
            return Place(_SELF, place.attribute) if place.attribute and function.name not in _CONSTRUCTORS else None
        if place.name in kept:
            return Place(definition.name, place.name)
        if place.name in local:
            return None
        return Place(_SELF, place.name) if place.name in enclosing else place

    changed, read = (set(filter(None, map(placed, each))) for each in _uses(function.body))
    sequences = {Place(_SELF, name) for name, value in _set_on_self(definition) if is_sequence(value)}
    return Uses(changed | (read & sequences), read)


def _set_on_self(definition: Definition) -> Iterator[tuple[str, ast.expr]]:
    for node in syntax_tree.walk(definition):
        match node:
            case ast.Assign([ast.Attribute(ast.Name(id="self"), name)], value):
                yield name, value


def _uses(statements: list[ast.stmt]) -> Uses:
    nodes = _outside_functions(statements)
    tested = {_place(part) for node in nodes for part in _tested_for_absence(node)}
    uses, inner = Uses(set(), set()), set[ast.AST]()
    for node in nodes:
        match node:
            case ast.Assign(targets=[target]) if (place := _place(target)) in tested:  # It fills a cache.
                if place not in map(_place, syntax_tree.walk(node.value)):
                    inner.update(_chain(target))
            case ast.Expr(ast.Call(ast.Attribute(_, method) as called)) if is_changing_method(method, unused=True):
                uses.changed.add(_place(called.value))
                inner.update(_chain(called))
            case ast.Call(ast.Attribute(owner, method)) if is_changing_method(method, unused=False):
                uses.changed.add(_place(owner))
            case ast.Call(ast.Name(id="next"), [iterator, *_]):
                uses.changed.add(_place(iterator))
            case ast.Name() | ast.Attribute() | ast.Subscript() if node not in inner:
                (uses.read if type(node.ctx) is ast.Load else uses.changed).add(_place(node))
                inner.update(_chain(node))
    return uses


def _tested_for_absence(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [holder]) | ast.Compare(holder, [ast.Is() | ast.IsNot()]):
            return [holder]
        case ast.UnaryOp(ast.Not(), holder) | ast.Call(ast.Attribute(holder, "get"), [_]):
            return [holder]
        case ast.Call(ast.Name(id="hasattr"), [owner, ast.Constant(str(name))]):
            return [ast.Attribute(owner, name)]
    return []


def _chain(node: ast.AST) -> list[ast.AST]:
    """`a.b[0]`, then `a.b`, then `a`."""
    return [node, *_chain(node.value)] if isinstance(node, ast.Attribute | ast.Subscript) else [node]


def _place(node: ast.AST) -> Place:
    root, *steps = reversed(_chain(node))
    name, attributes = getattr(root, "id", ""), [getattr(step, "attr", "") for step in steps]
    if attributes[:1] == ["__class__"]:
        return Place(_CLASS, "".join(attributes[1:2]))
    is_type = isinstance(root, ast.Call) and getattr(root.func, "id", "") == "type"
    return Place(_CLASS if is_type else name, "".join(attributes[:1]))


def _changed_objects(sources: Sources) -> Iterator[tuple[Place, str]]:
    """The plain cells' generators that it uses, and the objects that it changes as `fit_transform` does a scaler."""
    for name, (first, *_) in sources.reached.items():
        match first.node:
            case ast.Assign(value=ast.Call(ast.Name(id=called))) if maker := sources.function_named(called):
                if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _outside_functions(maker.body)):
                    yield Place(name), f"{called}(), which yields"
    origins = {name: origin for name in sources.reached if (origin := sources.plain.origin_of(name))}
    for name, method, is_unused in _method_calls(sources.cell.tree) if origins else ():
        if name in origins:
            call = known.OutsideCall(f"{origins[name]}().{method}", on_object=True, unused=is_unused)
            is_shown = known.library_of(call.origin) in (*known.SHOWING, "tqdm", "pandas", "polars")
            if not is_shown and known.what_it_does(call) is Does.CHANGES:
                yield Place(name), f"{name}.{method}()"


@lru_cache(maxsize=4096)
def _method_calls(tree: ast.Module) -> list[tuple[str, str, bool]]:
    """The variable and the method of each, and whether its result goes unused."""
    nodes, found = _outside_functions(tree.body), []
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name(id=name), method)):
                found.append((name, method, node in unused))
    return found


@lru_cache(maxsize=4096)
def _is_fitted_first(name: str, tree: ast.Module) -> bool:
    """A model that is fitted again forgets what it had learned."""
    for statement in tree.body:
        nodes = list(syntax_tree.walk(statement))
        if any(getattr(node, "id", None) == name for node in nodes):
            uses = [node.attr for node in nodes if isinstance(node, ast.Attribute) and _place(node.value) == (name, "")]
            return any(map(_FITS_ANEW.fullmatch, uses))
    return False

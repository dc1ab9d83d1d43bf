"""Which objects a block of code changes in place, followed through aliases, loops and the notebook's functions.

An object is known by a label: the name by which the block found it, that name with `[]` for what it contains, or a
number if the block made it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from flownb import syntax_tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
_CHANGING_METHOD = re.compile(
    r"append(left)?|extend(left)?|insert|remove|clear|reverse|(\w+_)?update|add|discard|fill|resize|rotate|subtract"
    r"|move_to_end|register|(partial_)?fit|set_params|insert_column|replace_column"
)
#: These change their object whether or not their result is used.
_TAKING_METHOD = re.compile(r"pop(item|left)?|setdefault")
_CHANGING_FUNCTION = re.compile(r"shuffle|heap(push|pop|ify|replace)|insort\w*|setattr|fill_diagonal|copyto|putmask")
_ADDING_METHODS = ("append", "appendleft", "extend", "insert", "add", "update")
_ONLY_LOOKS = re.compile(
    r"print|display|show|plot|hist|scatter|bar|heatmap|info|debug|warning|error|dump|save|write|to_"
)
_MAY_SHARE = re.compile(
    r"get|copy|max|min|next|pop|setdefault|filter|choice|ravel|reshape|view|as\w*array|to_numpy|transpose|squeeze"
    r"|(array_|[hvd])?split|atleast_\w+|diagonal|flip\w*|rot90|swapaxes|moveaxis|expand_dims"
)
_SAME_ITEMS = frozenset({"enumerate", "zip", "list", "tuple", "reversed", "sorted", "dict", "values", "items"})


#: The label of what a container may hold in two places.
_TWICE = frozenset(["00"])


class _Value(NamedTuple):
    """The objects that a value may be, may contain, and may be a part or a view of."""

    same: frozenset[str] = frozenset()
    holds: frozenset[str] = frozenset()
    part_of: frozenset[str] = frozenset()

    def either(self, other: _Value) -> _Value:
        return _Value(self.same | other.same, self.holds | other.holds, self.part_of | other.part_of)

    @property
    def item(self) -> _Value:
        return _Value(self.holds, self.holds, self.part_of)


@dataclass
class Changes:
    """Each set has the names by which the block found the objects."""

    #: By `x[...] = `, `x.a = `, `del x[...]` or `inplace=True`.
    assigned_into: set[str] = field(default_factory=set)
    #: By a call such as `x.append(...)` or `shuffle(x)`.
    by_call: set[str] = field(default_factory=set)
    #: By a function of the notebook's that is given it.
    as_argument: set[str] = field(default_factory=set)
    #: By a function of the notebook's that reads it as a global.
    as_global: set[str] = field(default_factory=set)
    #: Those of the above in which something that they contain may have changed.
    deep: set[str] = field(default_factory=set)
    #: By `x += …`, if it is a list or an array.
    augmented: set[str] = field(default_factory=set)
    #: Those that only running tells of: a slice or an item was changed, or it was given to code out of sight.
    possible: set[str] = field(default_factory=set)
    #: When the block ends: for a variable, the others that are the same object, and those that it contains.
    same_as: dict[str, set[str]] = field(default_factory=dict)
    contains: dict[str, set[str]] = field(default_factory=dict)
    #: Pairs of variables of which one was taken from the other, or both from a third. They may share memory.
    #: One that may hold an object twice is paired with itself.
    related: set[tuple[str, str]] = field(default_factory=set)

    @property
    def certain(self) -> set[str]:
        return self.assigned_into | self.by_call | self.as_argument | self.as_global


def changes_of(statements: Iterable[ast.stmt], function_named: Callable[[str], Function | None]) -> Changes:
    """
    >>> sorted(changes_of(ast.parse("for part in [train, test]: part['x'] = 1").body, {}.get).assigned_into)
    ['test', 'train']
    """
    walker = _Walker(function_named, {})
    walker.each(statements)
    walker.note_aliases()
    return walker.changes


def is_changing_method(name: str, unused: bool) -> bool:
    """`unused` says that the call is a statement."""
    return bool(_TAKING_METHOD.fullmatch(name) or (unused and _CHANGING_METHOD.fullmatch(name)))


class _Walker(syntax_tree.Visitor):
    def __init__(self, function_named: Callable[[str], Function | None], known: dict[Function, Changes]) -> None:
        self.changes = Changes()
        self.variables: dict[str, _Value] = {}
        self.functions: dict[str, Function] = {}
        self._function_named, self._known = function_named, known
        self._numbers = count()

    def each(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)

    def variable(self, name: str) -> _Value:
        return self.variables.get(name) or _Value(frozenset([name]), frozenset([f"{name}[]"]))

    def value(self, node: ast.AST | None) -> _Value:
        match node:
            case ast.Name(id=name):
                return self.variable(name)
            case ast.IfExp():
                return self.value(node.body).either(self.value(node.orelse))
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items):
                values = [
                    self.value(getattr(item, "value", item) if type(item) is ast.Starred else item) for item in items
                ]
                twice = _TWICE if len({each.same for each in values}) < len(values) else frozenset()
                return self.new(holds=twice.union(*(each.same | each.holds for each in values)))
            case ast.BinOp(ast.List() as part, ast.Mult()) | ast.Call(ast.Attribute(attr="fromkeys"), [_, part]):
                return self.new(holds=self.value(part).holds | _TWICE)
            case ast.Call(ast.Name(id=name), sources) if name in _SAME_ITEMS:
                held = [
                    *(self.value(each).holds for each in sources),
                    *(self.value(k.value).same for k in node.keywords),
                ]
                return self.new(holds=frozenset().union(*held))
            case ast.Call(ast.Attribute(whole, name)) if name in _SAME_ITEMS:
                return self.new(holds=self.value(whole).holds)
            case ast.Attribute(whole) | ast.Subscript(whole):
                return self.taken_from([whole])
            case ast.Call(ast.Attribute(whole, name), sources) if _MAY_SHARE.fullmatch(name):
                return self.taken_from([whole, *sources[:1]])
            case ast.Call(ast.Name(id=name), sources) if _MAY_SHARE.fullmatch(name) or self.function(name):
                return self.taken_from(sources)
            case ast.ListComp(generators=loops) | ast.DictComp(generators=loops):
                is_named = isinstance(getattr(node, "elt", None) or getattr(node, "value", None), ast.Name)
                return self.taken_from([loop.iter for loop in loops])._replace(
                    holds=_TWICE if is_named else frozenset()
                )
            case ast.BinOp(ast.Name() | ast.List(), ast.Add() | ast.BitOr()):
                return self.taken_from([node.left, node.right])
        return self.new()

    def taken_from(self, sources: Iterable[ast.AST]) -> _Value:
        values = map(self.value, sources)
        return self.new()._replace(part_of=frozenset().union(*(label for each in values for label in each)))

    def new(self, holds: frozenset[str] = frozenset()) -> _Value:
        return _Value(frozenset([str(next(self._numbers))]), holds)

    def bind(self, target: ast.AST, value: _Value) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
            self.functions.pop(target.id, None)
        elif isinstance(target, ast.Tuple | ast.List):
            for each in target.elts:
                self.bind(each, value.item)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            self.visit(target)
            self.put_into(target.value, value)

    def put_into(self, container: ast.AST, value: _Value) -> None:
        if isinstance(container, ast.Name) and container.id in self.variables:
            held = self.variables[container.id]
            twice = _TWICE if any(value.same == each.same for each in self.variables.values()) else frozenset()
            self.variables[container.id] = held._replace(holds=held.holds | value.same | twice)

    def change(self, node: ast.AST, found: set[str], deep: bool = False) -> None:
        """Record that the object which an expression gives is changed."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            deep, node = deep or getattr(node, "attr", "") not in ("loc", "iloc", "at", "iat"), node.value
        value = self.value(node)
        labels = value.same | value.holds if deep else value.same
        found |= _names(labels)
        self.changes.possible |= _names(value.part_of)
        self.changes.deep |= _names(label for label in labels if label.endswith("[]"))

    def may_change(self, node: ast.AST) -> None:
        value = self.value(node)
        self.changes.possible |= _names(value.same | value.part_of)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        if node.value:
            self.visit(node.value)
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                sides = getattr(target, "elts", ()), getattr(node.value, "elts", ())
                pairs = zip(*sides, strict=True) if len(sides[0]) == len(sides[1]) > 0 else [(target, node.value)]
                for each, value in [(each, self.value(source)) for each, source in pairs]:
                    self.bind(each, value)

    visit_AnnAssign = visit_NamedExpr = visit_Assign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.generic_visit(node)
        if isinstance(node.target, ast.Name):  # For a list or an array it is a change, and for a number it is not.
            self.change(node.target, self.changes.augmented)

    def visit_Subscript(self, node: ast.Subscript | ast.Attribute) -> None:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            self.change(node.value, self.changes.assigned_into)
        elif getattr(node, "attr", "") in _ADDING_METHODS:  # As in `map(rows.append, …)`.
            self.may_change(node.value)

    visit_Attribute = visit_Subscript

    def visit_BinOp(self, node: ast.expr) -> None:
        """With a loop, since `a >> b >> …` may be deeper than Python lets calls go."""
        while isinstance(node, ast.BinOp):
            self.visit(node.right)
            node = node.left
        self.visit(node)

    def branches(self, *paths: Iterable[ast.AST]) -> None:
        before, ends = self.variables, []
        for path in paths:
            self.variables = dict(before)
            self.each(path)
            ends.append(self.variables)
        self.variables = ends.pop()
        for end in ends:
            for name in end.keys() | self.variables.keys():
                other = end.get(name) or _Value(frozenset([name]), frozenset([f"{name}[]"]))
                self.variables[name] = self.variable(name).either(other)

    def visit_If(self, node: ast.If | ast.While) -> None:
        self.visit(node.test)
        self.branches(node.body, node.orelse)

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        self.bind(node.target, self.value(node.iter).item)
        self.branches(node.body, node.orelse)
        # What the loop's variable is left with is not looked at again, as a rule.
        self.bind(node.target, self.new())

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        before = dict(self.variables)
        for loop in node.generators:
            self.visit(loop.iter)
            self.bind(loop.target, self.value(loop.iter).item)
        self.each([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.variables = before

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def visit_withitem(self, node: ast.withitem) -> None:
        self.visit(node.context_expr)
        if node.optional_vars:
            self.bind(node.optional_vars, self.new())

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.variables |= {alias.asname or alias.name.partition(".")[0]: self.new() for alias in node.names}

    visit_ImportFrom = visit_Import

    def visit_FunctionDef(self, node: Function | ast.ClassDef) -> None:
        for decorator in node.decorator_list:
            method = getattr(decorator, "func", decorator)
            if isinstance(method, ast.Attribute) and method.attr == "register":
                self.change(method.value, self.changes.by_call)
            elif isinstance(method, ast.Name) and (function := self.function(method.id)):
                self.call_function(function, ast.Call(method, [], []))
        self.variables[node.name] = self.new()
        if not isinstance(node, ast.ClassDef):
            self.functions[node.name] = node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        for part in syntax_tree.walk(node.body):
            if isinstance(part, ast.Attribute) and (
                part.attr in _ADDING_METHODS or is_changing_method(part.attr, False)
            ):
                self.may_change(part.value)

    def visit_Name(self, node: ast.AST) -> None:
        pass

    visit_Constant = visit_Name

    def visit_Expr(self, node: ast.Expr) -> None:
        self.call(node.value, unused=True) if isinstance(node.value, ast.Call) else self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        self.call(node, unused=False)

    def call(self, node: ast.Call, unused: bool) -> None:
        self.generic_visit(node)
        changes, called = self.changes, node.func
        name = getattr(called, "id", None) or getattr(called, "attr", "")
        keywords = {argument.arg: argument.value for argument in node.keywords}
        if isinstance(called, ast.Name) and (function := self.function(name)):
            self.call_function(function, node)
        elif isinstance(called, ast.Attribute) and getattr(keywords.get("inplace"), "value", "inplace" in keywords):
            self.change(called.value, changes.assigned_into)
        elif "out" in keywords or (_CHANGING_FUNCTION.fullmatch(name) and node.args and unused):
            self.change(keywords.get("out") or node.args[0], changes.by_call)
        elif isinstance(called, ast.Attribute) and (
            is_changing_method(name, unused) or (unused and name == "sort" and not node.args)
        ):
            self.change(called.value, changes.by_call)
            for argument in node.args if name in ("append", "insert") else ():
                self.put_into(called.value, self.value(argument))
        elif unused and not _ONLY_LOOKS.search(name):
            for argument in node.args:
                if isinstance(argument, ast.Name):
                    self.may_change(argument)

    def function(self, name: str) -> Function | None:
        return self.functions.get(name) if name in self.variables else self._function_named(name)

    def call_function(self, function: Function, call: ast.Call) -> None:
        if function not in self._known:
            inner = _Walker(self.function, self._known)
            self._known[function] = inner.changes
            inner.each(function.body)
        inside, given = self._known[function], function.args
        positional = [parameter.arg for parameter in (*given.posonlyargs, *given.args)]
        parameters = {*positional, *(each.arg for each in (*given.kwonlyargs, given.vararg, given.kwarg) if each)}
        names = [*positional, *[given.vararg.arg if given.vararg else ""] * len(call.args)]
        arguments = [*zip(names, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
        arguments += [
            (name, ast.Name(name)) for name in (inside.certain | inside.augmented | inside.possible) - parameters
        ]
        for name, argument in arguments:
            if name in inside.certain:
                found = self.changes.as_argument if name in parameters else self.changes.as_global
                self.change(argument, found, name in inside.deep)
            elif name in inside.augmented:
                self.change(argument, self.changes.augmented)
            elif name in inside.possible:
                self.may_change(argument)

    def note_aliases(self) -> None:
        names_by_label: dict[str, set[str]] = {}
        for name, value in self.variables.items():
            for label in value.same:
                names_by_label.setdefault(label, set()).add(name)
            for label in value.same | value.holds:
                if label.isidentifier() and label not in self.variables:
                    names_by_label.setdefault(label, set()).add(label)
        for name, value in self.variables.items():
            for labels, found in ((value.same, self.changes.same_as), (value.holds, self.changes.contains)):
                if others := {other for label in labels for other in names_by_label.get(label, ())} - {name}:
                    found[name] = others
        users: dict[str, set[str]] = {}
        for name, value in self.variables.items():
            for label in (value.same | value.holds | value.part_of) - _TWICE:
                outer = label.removesuffix("[]")
                users.setdefault(outer, set() if outer.isdigit() or outer in self.variables else {outer}).add(name)
        self.changes.related = {(one, other) for names in users.values() for one in names for other in names - {one}}
        self.changes.related |= {(name, name) for name, value in self.variables.items() if value.holds >= _TWICE}


def _names(labels: Iterable[str]) -> set[str]:
    return {label.removesuffix("[]") for label in labels if not label.isdigit()}

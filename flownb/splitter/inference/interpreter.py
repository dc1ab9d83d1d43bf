"""Walks a notebook's statements as Python would, through every branch and into the functions that get called."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from flownb import syntax_tree
from flownb.source.scopes import analyse
from flownb.source.tracer.known_calls import LIBRARY_STATE
from flownb.splitter.inference import libraries
from flownb.splitter.inference.arguments import Arguments
from flownb.splitter.inference.functions import Functions
from flownb.splitter.inference.state import State
from flownb.splitter.inference.values import (
    DATA,
    SCALAR,
    UNKNOWN,
    Code,
    Facts,
    Function,
    Kind,
    Scope,
    Value,
    container,
    either,
)

_MOST_TURNS = 6  # Of a loop, before its variables stop changing kind.


class Interpreter:
    """Give `run` the notebook's statements in order."""

    def __init__(self) -> None:
        self.state = State()
        self._functions = Functions(self.state, self._block)
        self._statements = 0

    def run(self, statements: Sequence[ast.stmt], section: int) -> Facts:
        self.state.section, self.state.facts = section, Facts()
        self._statements, self._functions.followed = self._statements + 1, 0
        self._block(statements)
        return self.state.facts

    # Statements

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value=ast.Call() as call):
                self._call(call, unused=True)
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if len(targets) == len(
                values
            ):
                for target, value in zip(targets, self._each(values), strict=True):
                    self._assign(target, value)
            case ast.Assign():
                value = self._evaluate(node.value)
                for target in node.targets:
                    value = self._assign(target, value)
            case ast.AnnAssign(value=ast.expr() as given):
                self._assign(node.target, self._evaluate(given))
            case ast.AugAssign():
                self._augment(node)
            case ast.Delete():
                for target in node.targets:
                    self._assign(target, SCALAR)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node)
            case ast.Global() | ast.Nonlocal():
                self._functions.outer_names[-1].update(node.names)
            case ast.Return(value=ast.expr() as returned) if self._functions.returned:
                self._functions.returned[-1].append(self._evaluate(returned))
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    value = self._evaluate(item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, value)
                self._block(node.body)
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.If():
                self._evaluate(node.test)
                self._branches(node.body, node.orelse)
            case ast.Try() | ast.TryStar():
                for statement in (*node.body, *node.orelse):  # It may stop after any of them.
                    self._branches([statement], [])
                for handler in node.handlers:
                    if handler.name:
                        self._bind(handler.name, UNKNOWN, handler)
                self._branches(*(handler.body for handler in node.handlers), [])
                self._block(node.finalbody)
            case ast.Match():
                subject = self._evaluate(node.subject)
                for name in analyse(case.pattern for case in node.cases).bound:
                    self._bind(name, either([subject, subject.item()]), node)
                self._branches(*(case.body for case in node.cases), [])
            case _:
                self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))

    def _scope(self) -> Scope:
        return self.state.scopes[-1] if self.state.scopes else self.state.globals

    def _branches(self, *paths: Sequence[ast.stmt]) -> None:
        scope, random = self._scope(), self.state.facts.random
        before, ends, seen = dict(scope), [], len(random)
        for path in paths:
            scope.update(before)
            self._block(path)
            ends.append(dict(scope))
        changed = {name for end in ends for name, _ in end.items() - before.items()}
        scope.update({name: either(end[name] for end in ends if name in end) for name in changed})
        # A generator that is seeded on some paths only goes on from where it was on the others.
        random[seen:seen] = [(name, False) for name, seeds in random[seen:] if seeds]

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        scope = self._scope()
        for _ in range(_MOST_TURNS):
            before = dict(scope)
            if isinstance(node, ast.While):
                self._evaluate(node.test)
            else:
                self._assign(node.target, self._evaluate(node.iter).item())
            self._branches(node.body, [])
            changed = dict(scope.items() - before.items())
            scope.update({name: either([before.get(name, value), value]) for name, value in changed.items()})
            if all(name in before and _outline(scope[name]) == _outline(before[name]) for name in changed):
                break
        self._branches(node.orelse, [])

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                path = alias.name if alias.asname else alias.name.partition(".")[0]
                self._bind(alias.asname or path, Value(Kind.IMPORTED, path), alias)
            elif alias.name == "*":
                self.state.star_modules.append(node.module or "")
            else:
                self._bind(
                    alias.asname or alias.name,
                    libraries.member(Value(Kind.IMPORTED, node.module or ""), alias.name),
                    alias,
                )

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        if isinstance(node, ast.ClassDef):
            bases, members, outside = self._each(node.bases), Scope(), self.state.scopes
            self.state.scopes = (*outside, members)
            self._block(node.body)
            self.state.scopes = outside
            parts = either([*bases, *members.values()])
            # Methods don't see the class's own names.
            code = tuple(
                each._replace(scopes=tuple(scope for scope in each.scopes if scope is not members))
                for each in parts.code
            )
            data = either(member for member in members.values() if not member.code)
            reaches_class = re.search(r"\b(__class__|type\(self\)|cls\.)", ast.unparse(node))
            itself = {f"class@{id(node)}": self.state.section} if reaches_class else {}
            value = Value(Kind.DEFINED, "class", objects={**data.objects, **itself}, code=code)
        else:
            value = self._function(node)
        for decorator in reversed(self._each(node.decorator_list)):
            if libraries.MAKES_CONSTANT.fullmatch(decorator.origin):
                continue
            wrapped = self._functions.apply(decorator, Arguments([value]))
            value = replace(either([value, wrapped]), kind=Kind.DEFINED, origin="class")
        self._bind(node.name, value, node)

    def _function(self, node: Function) -> Value:
        given = node.args
        pairs = [*zip((*given.posonlyargs, *given.args)[::-1], given.defaults[::-1], strict=False)]
        pairs += [(each, value) for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value]
        defaults = Scope()
        for parameter, default in pairs:
            self.state.bind(parameter.arg, self._evaluate(default), str(id(default)), defaults)
        code = Code(node, self.state.scopes, defaults)
        return Value(Kind.DEFINED, objects=either(defaults.values()).objects, code=(code,))

    def _bind(self, name: str, value: Value, node: ast.AST) -> Value:
        state, scope = self.state, None
        if name in self._functions.outer_names[-1]:
            scope = next((each for each in reversed(state.scopes[:-1]) if name in each), state.globals)
            value = either([value, scope.get(name, value)])
        return state.bind(name, value, f"{self._statements}.{id(node)}", scope)

    def _assign(self, target: ast.expr, value: Value) -> Value:
        match target:
            case ast.Name():
                return self._bind(target.id, value, target)
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    self._assign(element, value.item())
            case ast.Starred():
                self._assign(target.value, container([value], self.state.section))
            case ast.Attribute() | ast.Subscript():
                owner = self._evaluate(target.value)
                key = self._evaluate(target.slice) if isinstance(target, ast.Subscript) else SCALAR
                if owner.kind is Kind.IMPORTED or LIBRARY_STATE.match(owner.origin):
                    self.state.facts.settings.append(owner.origin)
                else:
                    # What `df.loc[…]` and the like are given goes into the frame.
                    self.state.change(
                        owner, either([value, key if key.kind > Kind.HOLDER and not owner.origin else SCALAR])
                    )
        return value

    def _augment(self, node: ast.AugAssign) -> None:
        old, new = self._each([node.target, node.value])
        added = new.shared_item()
        if not isinstance(node.target, ast.Name):
            self._assign(node.target, added)
        if old.kind is not Kind.SCALAR:
            self.state.change(old, added)
        elif isinstance(node.target, ast.Name):
            self._assign(node.target, self._combined([old, new]))

    # Expressions

    def _each(self, nodes: Iterable[ast.expr | None]) -> list[Value]:
        return [self._evaluate(node) for node in nodes if node]

    def _evaluate(self, node: ast.expr) -> Value:
        section = self.state.section
        match node:
            case ast.Constant(value=str(text)):
                self._functions.strings.add(text)
                return Value(text=text)
            case ast.Constant():
                return SCALAR
            case ast.Name():
                return self.state.look_up(node.id)
            case ast.Attribute():
                return libraries.member(self._evaluate(node.value), node.attr)
            case ast.Subscript():
                return self._subscript(*self._each([node.value, node.slice]))
            case ast.Call():
                return self._call(node)
            case ast.List() | ast.Tuple() | ast.Set():
                return container(self._each(node.elts), section)
            case ast.Dict():
                return container(self._each([*node.keys, *node.values]), section)
            case ast.Starred():
                return self._evaluate(node.value).item()
            case ast.JoinedStr():
                parts = self._each(part.value if isinstance(part, ast.FormattedValue) else part for part in node.values)
                self._functions.call_back([part for part in parts if part.kind is Kind.OBJECT])
                return Value(text="".join("{}" if part.text is None else part.text for part in parts))
            case ast.NamedExpr():
                return self._assign(node.target, self._evaluate(node.value))
            case ast.Lambda():
                return self._function(node)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.IfExp():
                return either(self._each([node.test, node.body, node.orelse])[1:])
            case ast.BoolOp():
                return either(self._each(node.values))
            case ast.BinOp():
                return self._operation(node)
            case ast.Yield() | ast.YieldFrom() if self._functions.returned:
                yielded = container(self._each([node.value]), section)
                self._functions.returned[-1].append(replace(yielded, kind=max(yielded.kind, Kind.HOLDER)))
                return UNKNOWN
        values = self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        if isinstance(node, ast.Slice):
            return Value(Kind.HOLDER)
        return self._combined(values) if isinstance(node, ast.Compare | ast.UnaryOp) else UNKNOWN

    def _subscript(self, owner: Value, key: Value) -> Value:
        self._functions.call_back([key])
        if owner.kind is Kind.GROUPED:
            return owner
        if owner.origin == "os.environ":
            return SCALAR
        return Value(Kind.DATA, "pandas") if libraries.is_independent(owner) else owner.item()

    def _operation(self, node: ast.BinOp) -> Value:
        operands, left = [], node
        while isinstance(left.left, ast.BinOp) and type(left.left.op) is type(node.op):  # Chains can be very long.
            operands.append(left.right)
            left = left.left
        values = self._each([left.left, left.right, *reversed(operands)])
        value = self._combined(values)
        if isinstance(node.op, ast.Add | ast.Div) and any(each.text for each in values):
            return replace(
                value, text=("/" if isinstance(node.op, ast.Div) else "").join(each.text or "{}" for each in values)
            )
        return value

    def _combined(self, operands: list[Value]) -> Value:
        """The result of an operator: a new object, though containers that are joined share their items."""
        self._functions.call_back([each for each in operands if each.kind is Kind.OBJECT])
        value = either(operands)
        if value.kind is Kind.SCALAR:
            return SCALAR
        if value.kind > Kind.HOLDER:
            return replace(value, kind=Kind.OBJECT, text=None)
        if any(each.origin == "pandas" for each in operands):
            return Value(Kind.DATA, "pandas")
        return either([DATA, *(replace(each, kind=Kind.DATA) for each in operands if each.nested_since is not None)])

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        outside, names = self.state.scopes, self._functions.outer_names[-1]
        self.state.scopes = (*outside, Scope())
        self._functions.outer_names.append(
            names | {part.target.id for part in syntax_tree.walk(node) if isinstance(part, ast.NamedExpr)}
        )
        for loop in node.generators:
            self._assign(loop.target, self._evaluate(loop.iter).item())
            self._each(loop.ifs)
        value = container(
            self._each([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]), self.state.section
        )
        self._functions.outer_names.pop()
        self.state.scopes = outside
        return replace(value, kind=max(value.kind, Kind.HOLDER)) if isinstance(node, ast.GeneratorExp) else value

    def _call(self, node: ast.Call, unused: bool = False) -> Value:
        subject = self._evaluate(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        keywords = {each.arg or "**": self._evaluate(each.value) for each in node.keywords}
        switched_on = {each.arg or "**" for each in node.keywords if ast.unparse(each.value) not in ("None", "False")}
        given = Arguments(self._each(node.args), keywords, switched_on)
        return self._functions.call(node, subject, given, unused)


def _outline(value: Value) -> object:
    return value.kind, value.origin, value.objects

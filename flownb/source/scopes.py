"""Which names a cell takes from outside and which it binds, following Python's order of evaluation."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from flownb import syntax_tree
from flownb.fingerprint.bytecode import QUERY_VARIABLE
from flownb.source.text_names import Text

#: The builtins that `import *` may replace, as it does from numpy, math or os.
OFTEN_REPLACED = frozenset(
    {"abs", "all", "any", "bool", "compile", "divmod", "max", "min", "open", "pow", "round", "sum"}
)
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass
class Names:
    """The names of one block of code."""

    reads: set[str] = field(default_factory=set)
    """May be read before the block binds them, by the block or by a function it defines."""
    immediate: set[str] = field(default_factory=set)
    """The reads that are outside any function."""
    called: set[str] = field(default_factory=set)
    """Called by name, outside any function."""
    bound: set[str] = field(default_factory=set)
    """Bound or deleted anywhere: as a function's body, the block would have these as locals."""
    assigned: set[str] = field(default_factory=set)
    """May hold a value of the block's making when it ends."""
    certain: set[str] = field(default_factory=set)
    """Do so on every path."""
    changed: set[str] = field(default_factory=set)
    """Changed in place by `x[...] = `, `x.a = `, `del x[...]` or `inplace=True`."""
    text: Text = field(default_factory=Text)
    """Its strings, and the calls that look variables up by a name in a string."""
    bound_at_lookups: set[str] | None = None
    """What is sure to be bound at each such call."""
    declared_global: set[str] = field(default_factory=set)
    function_only: list[ast.stmt | ast.expr] = field(default_factory=list)
    """Each `return`, `yield` and `await` that is outside any function."""


def analyse(statements: Iterable[ast.AST]) -> Names:
    """The names of a block.

    >>> names = analyse(ast.parse("df = df.dropna()").body)
    >>> names.reads, names.assigned
    ({'df'}, {'df'})
    """
    return _Block().finish(statements)


class _Block(syntax_tree.Visitor):
    def __init__(self) -> None:
        self.names = Names()
        # A function's free names are read when it is first used, which may be after the block has bound them.
        self.waiting: dict[str, set[str]] = {}

    def finish(self, statements: Iterable[ast.AST]) -> Names:
        self.each(statements)
        while self.waiting:
            self.read_later(self.waiting.popitem()[1])
        return self.names

    def each(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    def read(self, name: str) -> None:
        if name not in self.names.certain:
            self.names.immediate.add(name)
        self.read_later([name])

    def read_later(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names.certain:
                self.names.reads.add(name)
            if name in self.waiting:
                self.read_later(self.waiting.pop(name))

    def bind(self, name: str) -> None:
        self.names.bound.add(name)
        self.names.assigned.add(name)
        self.names.certain.add(name)

    def change(self, node: ast.expr) -> None:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if isinstance(node, ast.Name):
            self.names.changed.add(node.id)

    def branches(self, *paths: Sequence[ast.AST]) -> None:
        """Exactly one of the paths is taken. One that ends by raising binds nothing for the code after it."""
        before, ends = self.names.certain, []
        for path in paths:
            self.names.certain = set(before)
            self.each(path)
            if not (path and isinstance(path[-1], ast.Raise | ast.Continue | ast.Break)):
                ends.append(self.names.certain)
        self.names.certain = set.intersection(*ends) if ends else before

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self.names.text.strings.add(node.value)

    def note_lookup(self) -> None:
        names = self.names
        names.bound_at_lookups = names.certain & (
            names.certain if names.bound_at_lookups is None else names.bound_at_lookups
        )

    def take_text(self, inner: Names) -> None:
        self.names.text.strings |= inner.text.strings
        if inner.text.lookups:
            self.names.text.lookups |= inner.text.lookups
            self.note_lookup()

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.bind(node.id)
            return
        self.read(node.id)
        if isinstance(node.ctx, ast.Del):
            self.names.bound.add(node.id)
            self.names.assigned.discard(node.id)
            self.names.certain.discard(node.id)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> None:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            self.change(node)

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        if self.names.text.note_call(node):
            self.note_lookup()
        if isinstance(node.func, ast.Name):
            self.names.called.add(node.func.id)
        elif isinstance(node.func, ast.Attribute):
            if any(word.arg == "inplace" and getattr(word.value, "value", True) for word in node.keywords):
                self.change(node.func)
            if node.func.attr in ("query", "eval") and node.args:
                self.read_query(node.args[0])

    def read_query(self, query: ast.expr) -> None:
        for part in syntax_tree.walk(query):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                for name in filter(None, QUERY_VARIABLE.findall(part.value)):
                    self.read(name)

    def visit_BinOp(self, node: ast.expr) -> None:
        """With a loop, since `a >> b >> …` may be deeper than Python lets calls go."""
        operands = []
        while isinstance(node, ast.BinOp):
            operands.append(node.right)
            node = node.left
        self.each([node, *reversed(operands)])

    def visit_Assign(self, node: ast.Assign) -> None:
        self.each([node.value, *node.targets])

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.each([node.value, node.target])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self.read(node.target.id)
        self.each([node.value, node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.each([node.value, node.target])

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            self.bind(alias.asname or alias.name.partition(".")[0])

    visit_ImportFrom = visit_Import

    def visit_Global(self, node: ast.Global) -> None:
        self.names.declared_global.update(node.names)

    def visit_Return(self, node: ast.Return | ast.Yield | ast.YieldFrom | ast.Await) -> None:
        self.names.function_only.append(node)
        self.generic_visit(node)

    visit_Yield = visit_YieldFrom = visit_Await = visit_Return

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        self.branches(node.body, node.orelse)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        self.branches([node.body], [node.orelse])

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        self.branches(node.values[1:], [])

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        self.branches([node.target, *node.body], node.orelse, [])

    def visit_While(self, node: ast.While) -> None:
        self.visit(node.test)
        self.branches(node.body, node.orelse, [])

    def visit_With(self, node: ast.With) -> None:
        self.each(node.items)
        managers = (getattr(item.context_expr, "func", None) for item in node.items)
        if any("suppress" in (getattr(each, "id", None), getattr(each, "attr", None)) for each in managers):
            self.branches(node.body, [])
        else:
            self.each(node.body)

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        self.branches([*node.body, *node.orelse], *([handler, *handler.body] for handler in node.handlers))
        self.each(node.finalbody)
        self.names.assigned -= {handler.name for handler in node.handlers}

    visit_TryStar = visit_Try

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self.each([node.type])
        if node.name:
            self.bind(node.name)

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)
        last = node.cases[-1]
        exhaustive = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern and not last.guard
        self.branches(*([case] for case in node.cases), *([] if exhaustive else [[]]))

    def visit_MatchAs(self, node: ast.MatchAs | ast.MatchStar | ast.MatchMapping) -> None:
        self.generic_visit(node)
        if name := node.rest if isinstance(node, ast.MatchMapping) else node.name:
            self.bind(name)

    visit_MatchStar = visit_MatchMapping = visit_MatchAs

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.each(node.decorator_list)
        free = self.free_names(node)
        self.bind(node.name)
        self.waiting[node.name] = self.waiting.get(node.name, set()) | free

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.read_later(self.free_names(node))

    def free_names(self, node: _Function) -> set[str]:
        given = node.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]
        self.each([*given.defaults, *given.kw_defaults, *(parameter.annotation for parameter in parameters)])
        inner = analyse([node.body] if isinstance(node, ast.Lambda) else node.body)
        self.names.declared_global |= inner.declared_global
        self.take_text(inner)
        local = (inner.bound - inner.declared_global) | {parameter.arg for parameter in parameters}
        self.names.changed |= inner.changed - local
        return inner.reads - local

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.each([*node.decorator_list, *node.bases, *node.keywords])
        body = _Block()
        body.each(node.body)
        for name in body.names.immediate:
            self.read(name)
        self.names.declared_global |= body.names.declared_global
        self.take_text(body.names)
        self.bind(node.name)
        # Methods don't see the class's own names.
        self.waiting[node.name] = body.names.reads.union(*body.waiting.values())

    def visit_ListComp(self, node: _Comprehension) -> None:
        inner = _Block()
        for loop in node.generators:
            inner.each([loop.iter, loop.target, *loop.ifs])
        names = inner.finish([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        for name in names.immediate:
            self.read(name)
        self.read_later(names.reads)
        self.names.called |= names.called
        self.take_text(names)
        self.names.changed |= names.changed - names.bound
        # `:=` binds outside the comprehension, if the loop turns at all.
        self.branches([part.target for part in syntax_tree.walk(node) if isinstance(part, ast.NamedExpr)], [])

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

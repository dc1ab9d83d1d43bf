"""What each top-level statement of a notebook would do, worked out without running it.

The tracer walks the code as Python would, through every branch and into the functions that get called, carrying a
rough `Value` in place of each real one. That is enough to see through aliases, factories and helpers: which statements
make or wire a DAG, which run one, and which names each of them reads, binds or changes in place.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Sequence
from pathlib import Path

from flownb.cells import vocabulary as words
from flownb.cells.ipython_syntax import MAGIC
from flownb.cells.modules import find_module
from flownb.cells.scopes import analyse
from flownb.cells.values import DATA, NONE, Call, Creation, Definition, Effects, Kind, Scope, Value, either

RESULT = Value(Kind.RESULT)
Keywords = dict[str | None, Value]
_CALL_DEPTH = 12


class Tracer:
    """Give `trace` a notebook's statements in order. `folders` are where the project's own modules are."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self.top = self.scope = Scope()
        self.effects = Effects()
        self.functions: dict[str, Value] = {}  # By name, nested ones too, and methods as `Class.method`.
        self._folders = folders
        self._watched = {self.top}  # The scopes whose names are reported.
        self._modules: dict[str, Scope | None] = {}
        self._free: dict[Definition, frozenset[str]] = {}
        self._inside = NONE  # The DAGs of the enclosing `with` blocks.
        self._returned: list[list[Value]] = []  # One list for each call under way.
        self._results: dict[object, Value] = {}
        self._shown: ast.expr | None = None
        self._guessing = True  # That a call whose result is unused changes its object.
        self._definitions = self._runs = self._made = 0
        self._receiver: ast.expr | None = None

    def trace(self, node: ast.stmt, within: str | None = None, ends_cell: bool = False) -> Effects:
        """`within` is the variable of the DAG whose `%%dag` cell holds the statement."""
        self.effects, self._results, runs = Effects(), {}, self._runs
        self._inside = self.top.names.get(within or "", DATA).dags
        self._shown = node.value if ends_cell and isinstance(node, ast.Expr) else None
        self._execute(node)
        self.effects.runs = self._runs > runs
        if within and (self.effects.touches or self.effects.tasks):
            self.effects.reads.add(within)
        return self.effects

    def trace_call(self, function: Value) -> Effects:
        """What a task would do by calling the function. The names of the functions round it count as shared too."""
        self.effects, self._results, self._inside, scope = Effects(), {}, NONE, function.scope
        while scope:
            self._watched.add(scope)
            scope = scope.parent
        self._guessing = False
        self._enter(function, [], {}, NONE)
        self._watched, self._guessing = {self.top}, True
        return self.effects

    def free_names(self, node: Definition) -> frozenset[str]:
        """The names that a function's or a class's body takes from outside."""
        if node not in self._free:
            if isinstance(node, ast.ClassDef):
                self._free[node] = frozenset(analyse([node]).reads)
            else:
                body = analyse([node.body] if isinstance(node, ast.Lambda) else node.body)
                local = (body.bound - body.declared_global) | {each.arg for each in _parameters(node.args)}
                self._free[node] = frozenset(body.reads - local)
        return self._free[node]

    # Statements

    def _execute(self, node: ast.stmt) -> None:
        definitions, runs, cuts = self._definitions, self._runs, len(self.effects.cuts)
        self._statement(node)
        if self._runs > runs and not self._returned:
            if self._definitions == definitions:
                self.effects.cuts[cuts:] = [(node, None)]
            elif self._receiver and not hasattr(node, "body"):
                self.effects.cuts.append((node, self._receiver))
            self._receiver = None

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._execute(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value=ast.Call() as call):
                self._call(call, for_effect=call is not self._shown)
            case ast.Assign():
                value = self._kept(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AnnAssign():
                self._evaluate(node.annotation)
                if node.value:
                    self._assign(node.target, self._kept(node.value))
            case ast.AugAssign():
                old, new = self._evaluate(node.target), self._evaluate(node.value)
                if isinstance(node.op, ast.RShift | ast.LShift):
                    self._wire([old, new])
                self._change(old, new)
                self._assign(node.target, either([old, new]))
            case ast.Delete():
                for target in node.targets:
                    if not isinstance(target, ast.Name):
                        self._assign(target, DATA)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node)
            case ast.Global() | ast.Nonlocal():
                self.scope.shared.update(node.names)
            case ast.Return() if self._returned:
                self._returned[-1].append(self._evaluate(node.value))
            case ast.With() | ast.AsyncWith():
                self._with(node)
            case ast.For() | ast.AsyncFor():
                self._assign(node.target, self._evaluate(node.iter)._replace(boxed=False, text=None))
                self._branches(node.body, node.orelse)
                self._bound_for_good(node.target)
            case ast.If() | ast.While():
                self._evaluate(node.test)
                self._branches(node.body, node.orelse)
            case ast.Try() | ast.TryStar():
                for handler in node.handlers:
                    self._evaluate(handler.type)
                    if handler.name:
                        self._bind(handler.name, DATA)
                self._branches([*node.body, *node.orelse], *(handler.body for handler in node.handlers))
                self._block(node.finalbody)
            case ast.Match():
                self._evaluate(node.subject)
                for case in node.cases:
                    names = analyse([case.pattern])
                    self._each(ast.Name(name) for name in names.reads)
                    for name in names.bound:
                        self._bind(name, DATA)
                self._each(case.guard for case in node.cases)
                self._branches(*(case.body for case in node.cases), [])
            case _:
                self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))

    def _branches(self, *paths: list[ast.stmt]) -> None:
        """A name that only some paths bind keeps its earlier value on the others."""
        before, ends = self.effects.binds, []
        for path in paths:
            self.effects.binds = set(before)
            self._block(path)
            if not (path and isinstance(path[-1], ast.Raise)):
                ends.append(self.effects.binds)
        self.effects.binds = set.intersection(*ends) if ends else before
        self.effects.changes |= set().union(*ends) - self.effects.binds

    def _bound_for_good(self, target: ast.expr) -> None:
        self.effects.changes -= {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        outside = self._inside
        for item in node.items:
            value = self._evaluate(item.context_expr)
            if value.kind is Kind.PIECE:
                self._inside = value.dags or self._inside
            if item.optional_vars:
                self._assign(item.optional_vars, value)
        self._block(node.body)
        self._inside = outside

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                package = alias.name.partition(".")[0]
                self._bind(alias.asname or package, self._imported(alias.name if alias.asname else package))
                if not alias.asname and self.scope is self.top:  # `import a.b` adds to what `import a.c` gave.
                    self.effects.may_read |= {package} if "." in alias.name else set()
            elif alias.name == "*":
                self.scope.stars.append(node.module or "")
            else:
                self._bind(alias.asname or alias.name, self._attribute(self._imported(node.module or ""), alias.name))

    def _imported(self, name: str) -> Value:
        if name not in self._modules:
            self._modules[name] = None
            if not (words.is_ours(name) or words.knows_no_dags(name)) and (path := find_module(name, self._folders)):
                self._read_module(name, path)
        scope = self._modules[name]
        return Value(Kind.MODULE if scope else Kind.IMPORTED, name, scope=scope)

    def _read_module(self, name: str, path: Path) -> None:
        try:
            tree = ast.parse(path.read_bytes()) if path.is_file() else ast.Module([], [])
        except (SyntaxError, ValueError):
            return  # Importing it will say what is wrong.
        package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                node.module = ".".join([*package[: len(package) + 1 - node.level], *filter(None, [node.module])])
        saved = self.scope, self.effects, self._inside, self._definitions, self._runs
        self.scope, self.effects, self._inside = Scope(), Effects(), NONE
        self._modules[name] = self.scope
        self._block(tree.body)
        self.scope, self.effects, self._inside, self._definitions, self._runs = saved

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        decorators = [(each, self._evaluate(each, called=True)) for each in node.decorator_list]
        if isinstance(node, ast.ClassDef):
            value = self._class(node)
        else:
            self._each([*node.args.defaults, *node.args.kw_defaults], kept=True)
            self._each([node.returns, *(each.annotation for each in _parameters(node.args))])
            value = self.functions[node.name] = Value(Kind.FUNCTION, node=node, scope=self.scope)
        if self.scope is not self.top:
            self._escape(value)
        for expression, decorator in reversed(decorators):
            if decorator.kind is not Kind.DAG_DECORATOR:
                self._escape(value)
            decorated = self._apply(decorator._replace(call=expression), [value], {}, None)
            value = decorated if decorated.kind >= Kind.TASK_FACTORY else value
        self._bind(node.name, value)

    def _class(self, node: ast.ClassDef) -> Value:
        bases = self._each([*node.bases, *(each.value for each in node.keywords)])
        outside, self.scope = self.scope, Scope(parent=self.scope)
        for base in bases:
            self.scope.names |= base.scope.names if base.kind is Kind.CLASS and base.scope else {}
        self._block(node.body)
        inside, self.scope = self.scope, outside
        for name, member in inside.names.items():
            if member.scope is inside:  # Methods don't see the class's own names.
                inside.names[name] = self.functions[f"{node.name}.{name}"] = member._replace(scope=outside)
        if any(base.kind is Kind.TASK_FACTORY for base in bases):
            return Value(Kind.TASK_FACTORY)
        return Value(Kind.CLASS, next((base.origin for base in bases), ""), node=node, scope=inside)

    # Names

    def _bind(self, name: str, value: Value) -> None:
        scope = self.scope.holder(name) if name in self.scope.shared else self.scope
        scope.names[name] = value
        if scope in self._watched:
            (self.effects.changes if self._returned else self.effects.binds).add(name)

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                self._bind(target.id, value)
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    self._assign(element, value._replace(boxed=False, text=None))
            case ast.Starred():
                self._assign(target.value, value._replace(boxed=True))
            case ast.Attribute():
                self._change(self._evaluate(target.value), value, target.attr)
            case ast.Subscript():
                self._change(self._evaluate(target.value), value, self._evaluate(target.slice).text)

    def _change(self, target: Value, value: Value = DATA, key: str | None = None) -> None:
        if target.origin == "builtins.globals()":
            self._touch(value.dags)
        elif target.kind is Kind.IMPORTED and "()" not in target.origin:
            if words.LOOK_AND_FEEL.search(f"{target.origin}.{key}"):
                return
            self.effects.settings.append((target.origin, key))
            if target.origin.startswith(("os.", "sys.")):
                return
        self.effects.changes |= target.parts
        if target.kind is Kind.PIECE and not target.boxed:
            self._touch(target.dags | value.dags)
        if value.kind >= Kind.TASK_FACTORY:  # The container holds it from now on.
            for scope in (self.scope, self.top):
                for name in target.parts & scope.names.keys():
                    old = scope.names[name]
                    scope.names[name] = either([old, value])._replace(boxed=old.boxed or old.kind is not Kind.PIECE)

    def _look_up(self, name: str) -> Value:
        scope = self.scope.holder(name)
        value = scope.names.get(name)
        if scope in self._watched and name not in self.effects.binds:
            self.effects.reads.add(name)
        if value is None:
            if hasattr(builtins, name) or name in (MAGIC, "get_ipython"):
                return Value(Kind.IMPORTED, f"builtins.{name}")
            starred = (self._attribute(self._imported(module), name) for module in scope.stars)
            value = either(starred)
        self._runs += value.kind is Kind.RESULT
        return value._replace(parts=value.parts | {name}) if scope in self._watched else value

    def _escape(self, value: Value, now: bool = False) -> None:
        """A function is handed on. It will read its free names later, or perhaps `now`."""
        seen, waiting = set(), [value]
        while waiting:
            value = waiting.pop()
            if value.node and value.scope and value.node not in seen:
                seen.add(value.node)
                for name in self.free_names(value.node):
                    holder = value.scope.holder(name)
                    if holder is self.top:
                        (self.effects.may_read if now else self.effects.reads_later).add(name)
                    if now or holder is not self.top:
                        waiting.append(holder.names.get(name, DATA))

    # Expressions

    def _each(self, nodes: Iterable[ast.expr | None], kept: bool = False) -> list[Value]:
        return [self._kept(node) if kept else self._evaluate(node) for node in nodes if node]

    def _kept(self, node: ast.expr) -> Value:
        value = self._evaluate(node)
        if isinstance(node, ast.Name) and value.kind is not Kind.PIECE:
            self.effects.holds |= value.parts
        return value

    def _evaluate(self, node: ast.expr | None, called: bool = False) -> Value:
        match node:
            case None:
                return DATA
            case ast.Constant():
                return Value(text=node.value) if isinstance(node.value, str) else DATA
            case ast.Name():
                value = self._look_up(node.id)
                if value.node and not called:
                    self._escape(value)
                return value
            case ast.Attribute():
                return self._attribute(self._evaluate(node.value, called), node.attr)
            case ast.Call():
                return self._call(node)
            case ast.Subscript():
                value, key = self._each([node.value, node.slice])
                if value.origin == "os.environ":
                    self.effects.environment.add(key.text)
                return value._replace(boxed=value.boxed and isinstance(node.slice, ast.Slice), text=None)
            case ast.List() | ast.Tuple() | ast.Set():
                return either(self._each(node.elts, kept=True))._replace(boxed=True, text=None)
            case ast.Dict():
                self._each(node.keys)
                return either(self._each(node.values, kept=True))._replace(boxed=True, text=None)
            case ast.JoinedStr():
                parts = self._each(part.value if isinstance(part, ast.FormattedValue) else part for part in node.values)
                self._each(getattr(part, "format_spec", None) for part in node.values)
                text = "".join("{}" if part.text is None else part.text for part in parts)
                return RESULT if either(parts).kind is Kind.RESULT else Value(text=text[:300])
            case ast.Starred() | ast.Await():
                return self._evaluate(node.value)
            case ast.NamedExpr():
                self._assign(node.target, value := self._evaluate(node.value))
                return value
            case ast.Lambda():
                self._each([*node.args.defaults, *node.args.kw_defaults])
                self._escape(value := Value(Kind.FUNCTION, node=node, scope=self.scope))
                return value
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.IfExp():
                self._evaluate(node.test)
                return either(self._each([node.body, node.orelse]))
            case ast.BoolOp():
                return either(self._each(node.values))
            case ast.BinOp():
                return self._operation(node)
        values = self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return RESULT if any(value.kind is Kind.RESULT for value in values) else DATA

    def _operation(self, node: ast.BinOp) -> Value:
        operands, left = [], node
        while isinstance(left.left, ast.BinOp) and type(left.left.op) is type(node.op):  # Chains can be very long.
            operands.append(left.right)
            left = left.left
        values = self._each([left.left, left.right, *reversed(operands)])
        value = either(values)
        if isinstance(node.op, ast.RShift | ast.LShift) and (value.kind is Kind.PIECE or self._inside):
            return self._wire(values)
        if value.kind >= Kind.PIECE:
            return value._replace(parts=NONE)
        if isinstance(node.op, ast.Add | ast.Div) and any(each.text for each in values):
            return Value(text=("/" if isinstance(node.op, ast.Div) else "").join(each.text or "{}" for each in values))
        return DATA

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        outside, self.scope = self.scope, Scope(parent=self.scope)
        for loop in node.generators:
            self._assign(loop.target, self._evaluate(loop.iter)._replace(boxed=False, text=None))
            self._each(loop.ifs)
        value = self._each([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])[-1]
        self.scope = outside
        return value._replace(boxed=True, text=None)

    def _attribute(self, value: Value, name: str) -> Value:
        path = f"{value.origin}.{name}"[:200]
        match value.kind:
            case Kind.MODULE:
                assert value.scope
                found = value.scope.names.get(name) or self._imported(path)
                return found._replace(parts=value.parts)
            case Kind.IMPORTED | Kind.TASK_DECORATOR | Kind.DAG_DECORATOR:
                return _recognised(value._replace(origin=path, text=None))
            case Kind.PIECE if name in words.PLAIN_ATTRIBUTES:
                return DATA
            case Kind.PIECE if name == "runs":
                self._runs += 1
                return RESULT
            case Kind.TASK_FACTORY | Kind.DAG_FACTORY if name in ("function", "__wrapped__"):
                return Value(Kind.FUNCTION, node=value.node, scope=value.scope)
            case Kind.CLASS | Kind.INSTANCE if value.scope:
                member = value.scope.names.get(name) or Value(Kind.IMPORTED if value.origin else Kind.DATA, path)
                return member._replace(parts=value.parts)
        return value._replace(text=None) if value.kind >= Kind.PIECE else Value(parts=value.parts)

    # Calls

    def _call(self, node: ast.Call, for_effect: bool = False) -> Value:
        definitions = self._definitions
        method = node.func if isinstance(node.func, ast.Attribute) else None
        subject = self._evaluate(method.value if method else node.func, called=True)
        defined = self._definitions > definitions
        arguments = self._each(node.args)
        keywords = {each.arg: self._kept(each.value) for each in node.keywords}
        texts = tuple(each.text for each in (*[subject] * bool(method), *arguments, *keywords.values()))
        if subject.kind <= Kind.IMPORTED and (method or subject.origin):
            self.effects.calls.append(Call(subject.origin + (f".{method.attr}" if method else ""), node, texts))
            if self.effects.calls[-1].origin in ("os.getenv", "os.environ.get") and arguments:
                self.effects.environment.add(arguments[0].text)
        if method is None:
            return self._apply(subject, arguments, keywords, node)
        given, name = either([*arguments, *keywords.values()]), method.attr
        if subject.kind is Kind.PIECE and not subject.boxed and name in words.RUNNING:
            self._runs += 1
            self._receiver = method.value if defined and not self._returned else self._receiver
            return RESULT
        if subject.kind is Kind.TASK_FACTORY and not subject.boxed and name not in ("function", "__wrapped__"):
            if name in ("expand", "expand_kwargs"):
                return self._apply(subject, arguments, keywords, node)
            return subject._replace(dags=subject.dags | given.dags, call=None)
        if subject.kind is Kind.PIECE and not subject.boxed and name in words.WIRING:
            return self._wire([subject, given])
        callee = self._attribute(subject, name)
        if (
            callee.kind is Kind.FUNCTION
            and subject.kind in (Kind.INSTANCE, Kind.CLASS)
            and not _static(callee, subject)
        ):
            arguments = [subject, *arguments]
        if callee.kind in (Kind.DATA, Kind.IMPORTED, Kind.PIECE):
            library = (
                subject.kind is Kind.IMPORTED and "()" not in subject.origin and not subject.origin.endswith(_HELD)
            )
            in_place = any(each.arg == "inplace" and getattr(each.value, "value", True) for each in node.keywords)
            unknown = for_effect and self._guessing and not words.LOOKING.match(name) and subject.kind is not Kind.PIECE
            reads_into = for_effect and name == "read"
            if not library and (in_place or unknown or reads_into or words.CHANGING.match(name)):
                self._change(subject, given, arguments[0].text if arguments else None)
            if name in words.PASSING_ON and not library:
                return subject._replace(text=None, boxed=subject.boxed and name in ("values", "items"))
            if callee.kind is Kind.PIECE:
                return callee
        return self._apply(callee, arguments, keywords, node)

    def _apply(self, callee: Value, arguments: list[Value], keywords: Keywords, node: ast.Call | None) -> Value:
        given = either([*arguments, *keywords.values()])
        first = arguments[0] if arguments else DATA
        match callee.kind:
            case Kind.RESULT:
                return RESULT
            case Kind.DAG_DECORATOR if first.node:
                name = callee.text or getattr(first.node, "name", None)
                if callee.origin.endswith((".asset", ".multi")):
                    self._escape(first)
                    return self._make(name, None)
                return first._replace(kind=Kind.DAG_FACTORY, text=name, call=callee.call, parts=NONE)
            case Kind.DAG_DECORATOR:
                named = keywords.get("dag_id") or (first if arguments else None)
                return callee._replace(text=(named.text or "{}") if named else "{}" if None in keywords else None)
            case Kind.TASK_DECORATOR if arguments and first.text is None and not callee.origin.endswith("_if"):
                return Value(
                    Kind.TASK_FACTORY, callee.origin, None, first.node, first.scope, callee.dags, call=callee.call
                )
            case Kind.TASK_DECORATOR:
                return callee._replace(dags=given.dags, origin=callee.origin.removesuffix("_if"))
            case Kind.DAG_FACTORY:
                dag_id = callee.text if callee.node else keywords.get("dag_id", first).text
                made = self._make(dag_id, callee.call or node)
                self._enter(callee, arguments, keywords, made.dags)
                return made
            case Kind.TASK_FACTORY:
                dags = keywords["dag"].dags if "dag" in keywords else self._inside or callee.dags | given.dags
                self._touch(dags)
                self.effects.tasks.append(Creation("", None, callee.call if callee.origin else node))
                if callee.origin.endswith("task_group"):
                    self._enter(callee, arguments, keywords, dags)
                return Value(Kind.PIECE, dags=dags)
            case Kind.FUNCTION:
                return self._enter(callee, arguments, keywords, self._inside)
            case Kind.CLASS:
                instance = callee._replace(kind=Kind.INSTANCE, parts=NONE)
                self._escape(callee)
                self._escape(callee, now=True)
                self._enter(self._attribute(callee, "__init__"), [instance, *arguments], keywords, self._inside)
                return instance
        return self._call_outside(callee, arguments, given, node)

    def _call_outside(self, callee: Value, arguments: list[Value], given: Value, node: ast.Call | None) -> Value:
        """A call of code that isn't in sight."""
        origin, name = callee.origin, callee.origin.rpartition(".")[2]
        if name == MAGIC or name == "get_ipython" or (origin.startswith("flownb.") and name in words.OWN_COMMANDS):
            self._runs += not self._returned or name in words.OWN_COMMANDS
            return RESULT if name in words.OWN_COMMANDS else DATA
        if words.is_ours(origin):
            if name in words.WIRING_FUNCTIONS:
                return self._wire([given])
            return given._replace(parts=NONE) if given.kind is Kind.PIECE else Value(Kind.IMPORTED, f"{origin}()")
        for argument in arguments:
            self._escape(argument, now=True)
        if given.node:
            self._escape(given, now=True)
        if arguments and words.CHANGING_FIRST_ARGUMENT.search(origin):
            self._change(arguments[0], given)
        elif words.SETTING.search(origin) and "()" not in origin:
            self._change(callee, key=arguments[0].text if arguments else None)
        if given.kind is Kind.RESULT:
            return RESULT
        if origin == "functools.reduce" and given.kind is Kind.PIECE:
            return self._wire([given])
        if origin.startswith(("itertools.", "functools.")) or (
            origin == f"builtins.{name}" and name in words.COLLECTING
        ):
            return given._replace(text=None, parts=given.parts if given.kind is Kind.PIECE else NONE)
        if origin and "()" not in origin and not words.knows_no_dags(origin):
            if name.endswith(("Dag", "DAG")):
                return self._make(None, None)
            if dags := self._inside | given.dags:
                self._touch(dags)
                return Value(Kind.PIECE, dags=dags)
        path = "/".join(each.text or "{}" for each in arguments) if words.PATH_MAKER.search(origin) else None
        return Value(Kind.IMPORTED, f"{origin}()", path) if origin else DATA

    def _enter(self, function: Value, arguments: list[Value], keywords: Keywords, inside: frozenset[str]) -> Value:
        node, key = function.node, (function.node, inside, *arguments, *keywords.items())
        if node is None or isinstance(node, ast.ClassDef):
            return DATA
        if key in self._results or len(self._returned) > _CALL_DEPTH or len(self._results) > 2000:
            self._escape(function, now=True)
            return self._results.get(key, DATA)
        self._results[key] = DATA
        saved = self.scope, self._inside
        self.scope, self._inside = Scope(_bound_arguments(node.args, arguments, keywords), function.scope), inside
        self._returned.append([])
        self._block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        self.scope, self._inside = saved
        self._results[key] = either(self._returned.pop())
        return self._results[key]

    def _make(self, dag_id: str | None, call: ast.expr | None) -> Value:
        self._made += 1
        dag_id = dag_id if dag_id and "{" not in dag_id else None
        self.effects.makes.append(Creation(key := str(self._made), dag_id, call))
        self._touch(frozenset([key]))
        return Value(Kind.PIECE, dags=frozenset([key]))

    def _wire(self, values: list[Value]) -> Value:
        joined = either(values)
        dags = joined.dags or self._inside
        self._touch(dags)
        for name in joined.parts:
            # A task that has no DAG yet joins one through its edges.
            if (old := self.top.names.get(name, DATA)).kind is Kind.PIECE and not old.dags:
                self.top.names[name] = old._replace(dags=dags)
                self.effects.changes.add(name)
        return Value(Kind.PIECE, dags=dags, parts=values[-1].parts)

    def _touch(self, dags: frozenset[str]) -> None:
        self.effects.touches |= dags
        self._definitions += bool(dags)


# Containers that a library keeps for the whole process.
_HELD = (".environ", "sys.path")


def _recognised(value: Value) -> Value:
    """An imported name, with the kind that its path gives it."""
    name = value.origin.rpartition(".")[2]
    if value.kind is Kind.TASK_DECORATOR or "()" in value.origin:
        return value
    if words.is_ours(value.origin):
        if name == "DAG":
            return value._replace(kind=Kind.DAG_FACTORY)
        if name in words.TASK_DECORATORS and ".utils." not in value.origin:
            return value._replace(kind=Kind.TASK_DECORATOR)
        if (name in ("dag", "asset") and not value.origin.endswith(_MODULES)) or value.origin.endswith("asset.multi"):
            return value._replace(kind=Kind.DAG_DECORATOR)
    if words.OPERATOR.search(value.origin) and not words.knows_no_dags(value.origin):
        return Value(Kind.TASK_FACTORY)
    return value._replace(kind=Kind.IMPORTED)


_MODULES = ("airflow.models.dag", "definitions.dag", "definitions.asset")


def _static(method: Value, subject: Value) -> bool:
    decorators = {getattr(each, "id", "") for each in getattr(method.node, "decorator_list", ())}
    return "staticmethod" in decorators or (subject.kind is Kind.CLASS and "classmethod" not in decorators)


def _parameters(given: ast.arguments) -> list[ast.arg]:
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]


def _bound_arguments(given: ast.arguments, arguments: list[Value], keywords: Keywords) -> dict[str, Value]:
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    names = dict.fromkeys((each.arg for each in _parameters(given)), DATA) | dict(
        zip(positional, arguments, strict=False)
    )
    if given.vararg:
        names[given.vararg.arg] = either(arguments[len(positional) :])._replace(boxed=True)
    if given.kwarg:
        names[given.kwarg.arg] = either(value for name, value in keywords.items() if name not in names)._replace(
            boxed=True
        )
    return names | {name: value for name, value in keywords.items() if name and name in names}

"""What each top-level statement of a notebook would do, worked out without running it.

The tracer walks the code as Python would, through every branch and into the functions that get called, carrying a
rough `Value` in place of each real one. That is enough to see through aliases, factories and helpers: which statements
make or wire a DAG, which run one, and which names each of them reads, binds or changes in place.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours
from flownb.source.scopes import analyse
from flownb.source.tracer import known_names as words
from flownb.source.tracer.expressions import ExpressionTracer
from flownb.source.tracer.known_calls import is_in_memory
from flownb.source.tracer.modules import find_module, is_main_block, modules_named
from flownb.source.tracer.names import parameters
from flownb.source.tracer.values import DATA, NONE, Action, Effects, Kind, Scope, Value, either

_METACLASSES = ("builtins.type", "abc.ABCMeta")
_WITH = ("__enter__", "__exit__")


class Tracer(ExpressionTracer):
    """Give `trace` a notebook's statements in order. `folders` are where the project's own modules are."""

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        super().__init__()
        self.folders = list(folders)
        self._modules: dict[str, Scope | None] = {}
        self._import_actions: dict[str, list[Action]] = {}  # What importing each of the project's modules does.
        self._module_imports: dict[str, set[str]] = {}
        self.lists_subclasses = False  # Whether any code calls `__subclasses__`.
        self._ancestors: dict[Scope | None, list[Value]] = {}  # A class's bases and metaclasses, and theirs.
        self._shown: ast.expr | None = None

    def trace(self, node: ast.stmt, within: str | None = None, ends_cell: bool = False) -> Effects:
        """`within` is the variable of the DAG whose `%%dag` cell holds the statement."""
        self.effects, self._results, self._current, runs = Effects(), {}, node, self._runs
        self._objects, self._written = 0, []
        self._inside = self.top.names.get(within or "", DATA).dags
        self._shown = node.value if ends_cell and isinstance(node, ast.Expr) else None
        self._execute(node)
        self.effects.runs = self._runs > runs
        if within and (self.effects.touches or within not in self.top.names):
            self.effects.reads.add(within)
        for call in self.effects.calls:
            if call.origin in ("sys.path.insert", "sys.path.append") and (folder := call.texts[-1]):
                self.folders += [Path(folder).resolve()] if Path(folder).is_dir() else []
        return self.effects

    def trace_call(self, function: Value) -> Effects:
        """What a task would do by calling the function. The names of the functions round it count as shared too."""
        self.effects, self._results, self._inside, scope = Effects(), {}, NONE, function.scope
        while scope:
            self._watched.add(scope)
            scope = scope.parent
        self._guessing, self._current = False, None
        self._enter(function, [], {}, NONE)
        self.effects.changes = {
            key for key in self.effects.changes if f"#{id(None)}." not in key
        }  # Not its own objects.
        self._watched, self._guessing = {self.top}, True
        return self.effects

    def assume_imported(self, paths: Mapping[str, str]) -> None:
        """Go on as if each name had been imported from its dotted path."""
        for name, path in paths.items():
            self._bind(name, words.recognised(Value(Kind.IMPORTED, path)))

    def with_their_imports(self, modules: Iterable[str]) -> set[str]:
        """These dotted names, and all that the project's own modules among them import."""
        found, waiting = set[str](), list(modules)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                self._imported(name)
                waiting += [name.rpartition(".")[0], *self._module_imports.get(name, ())]
        return found

    def is_own_module(self, name: str) -> bool:
        return self._imported(name).kind is Kind.MODULE

    # Statements

    def _execute(self, node: ast.stmt) -> None:
        definitions, runs, cuts = self._definitions, self._runs, len(self.effects.cuts)
        actions, written = len(self.effects.actions), len(self._written)
        self._path.append(node)
        self._statement(node)
        self._path.pop()
        if len(self.effects.actions) > actions:
            self.effects.results.setdefault(node, set()).update(self._written[written:])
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
                self._call(call, unused=True, shown=call is self._shown)
            case ast.Assign(targets=[ast.Tuple(elts=left)], value=ast.Tuple(elts=right)) if _pair_up(left, right):
                for target, item in zip(left, self._each(right), strict=True):
                    self._assign(target, item)
            case ast.Assign():
                value = self._evaluate(node.value)
                for target in node.targets:  # In `a = b = []`, both name one list.
                    self._assign(target, value := self._identified(value, getattr(target, "id", "item")))
                if isinstance(node.value, ast.Constant):
                    self._constants |= value.parts
            case ast.AnnAssign():
                self._evaluate(node.annotation)
                if node.value:
                    self._assign(node.target, self._evaluate(node.value))
            case ast.AugAssign():
                self._augment(node)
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
                self._assign(node.target, self._evaluate(node.iter).item())
                self._branches([*node.body, *node.orelse], [])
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
            case _ if type(node).__name__ == "TypeAlias":  # Python 3.12.
                self._assign(node.name, DATA)  # type: ignore[attr-defined]
                self.effects.reads_later |= analyse([node.value]).reads  # type: ignore[attr-defined]
            case _:
                self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))

    def _branches(self, *paths: list[ast.stmt]) -> None:
        """A name that only some paths bind keeps its earlier value on the others."""
        before, ends, scope = self.effects.binds, [], self.scope
        names, outcomes = dict(scope.names), []
        for path in paths:
            self.effects.binds, scope.names = set(before), dict(names)
            self._block(path)
            outcomes.append(scope.names)
            if not (path and isinstance(path[-1], ast.Raise)):
                ends.append(self.effects.binds)
        for name in {name for each in outcomes for name, value in each.items() if value is not names.get(name)}:
            scope.names[name] = either(each[name] for each in outcomes if name in each)
        self.effects.binds = set.intersection(*ends) if ends else before
        self.effects.changes |= set().union(*ends) - self.effects.binds

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        outside = self._inside
        for item in node.items:
            value = self._evaluate(item.context_expr)
            if value.kind is Kind.PIECE:
                self._inside = value.dags or self._inside
                self.effects.makes = [
                    each._replace(registers=True) if each.key in value.dags else each for each in self.effects.makes
                ]
            elif value.kind is Kind.INSTANCE and not value.boxed:
                entered, _ = (self._enter(self._attribute(value, name), [value], {}, self._inside) for name in _WITH)
                value = either([value, entered])
            if item.optional_vars:
                self._assign(item.optional_vars, value)
        self._block(node.body)
        self._inside = outside

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                package = alias.name.partition(".")[0]
                self._bind(alias.asname or package, self._imported(alias.name if alias.asname else package))
            elif alias.name == "*":
                self.scope.stars.append(node.module or "")
            else:
                self._bind(alias.asname or alias.name, self._attribute(self._imported(node.module or ""), alias.name))
        for name in modules_named(node):
            self._imported(name)
            for action in self._import_actions.get(name, ()):
                self._note(
                    action.does, action.origin, texts=action.texts, on_import=True, gives_value=action.gives_value
                )

    def _imported(self, name: str) -> Value:
        if name not in self._modules:
            self._modules[name] = None
            if not (is_ours(name) or words.knows_no_dags(name)) and (path := find_module(name, self.folders)):
                self._read_module(name, path)
        if scope := self._modules[name]:
            return Value(Kind.MODULE, name, scope=scope)
        return Value(Kind.IMPORTED, name, is_client=not is_in_memory(name))

    def _read_module(self, name: str, path: Path) -> None:
        try:
            tree = ast.parse(path.read_bytes()) if path.is_file() else ast.Module([], [])
        except (SyntaxError, ValueError):
            return  # Importing it will say what is wrong.
        package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
        imports = self._module_imports[name] = set()
        for node in syntax_tree.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                node.module = ".".join([*package[: len(package) + 1 - node.level], *filter(None, [node.module])])
            imports.update(modules_named(node))
        saved = self.scope, self.effects, self._inside, self._definitions, self._runs, self._written
        self.scope, self.effects, self._inside, self._written = Scope(), Effects(), NONE, []
        self._modules[name], self._module_of[self.scope] = self.scope, name
        self._importing.append(name)
        self._block(each for each in tree.body if not is_main_block(each))
        self._importing.pop()
        self._import_actions[name] = self.effects.actions
        self.scope, self.effects, self._inside, self._definitions, self._runs, self._written = saved

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        self._decorators.update(node.decorator_list)
        decorators = [self._evaluate(each, called=True) for each in node.decorator_list]
        if isinstance(node, ast.ClassDef):
            value = self._class(node)
        else:
            if not getattr(node, "type_params", None):
                self._each([node.returns, *(each.annotation for each in parameters(node.args))])
            value = self.functions[node.name] = self._function(node)
        if self.scope is not self.top:
            self._escape(value)
        for decorator in reversed(decorators):
            if decorator.kind is not Kind.DAG_DECORATOR:
                self._escape(value)
            if decorator.kind <= Kind.IMPORTED and (not words.is_library(decorator) or ".register" in decorator.origin):
                self._change(decorator)  # As `@show.register` changes `show`.
            decorated = self._apply(decorator, [value], {})
            if decorated.kind >= Kind.TASK_FACTORY:
                value = decorated
            elif decorated.kind is value.kind is Kind.FUNCTION and decorated.node is not value.node:
                value = value._replace(others=(*value.others, decorated))
        self._bind(node.name, value)

    def _class(self, node: ast.ClassDef) -> Value:
        bases = self._each([*node.bases, *(each.value for each in node.keywords)])
        outside, self.scope = self.scope, Scope(parent=self.scope, is_class=True)
        self._block(node.body)
        inside, self.scope = self.scope, outside
        for base in bases:
            inside.names = base.scope.names | inside.names if base.kind is Kind.CLASS and base.scope else inside.names
        self._tell_ancestors(inside, bases)
        self.functions |= {f"{node.name}.{name}": member for name, member in inside.names.items() if member.node}
        if any(base.kind is Kind.TASK_FACTORY for base in bases):
            return Value(Kind.TASK_FACTORY)
        if any(base.kind is Kind.DAG_FACTORY for base in bases):
            return Value(Kind.DAG_FACTORY)
        return Value(Kind.CLASS, next((base.origin for base in bases), ""), node=node, scope=inside)

    def _tell_ancestors(self, members: Scope, bases: list[Value]) -> None:
        """Defining a subclass changes the classes above it, if they or any code can notice it."""
        own = [base for base in bases if base.kind is Kind.CLASS and base.scope]
        ancestors = self._ancestors[members] = [
            *own,
            *(far for base in own for far in self._ancestors.get(base.scope, ())),
        ]
        for ancestor in ancestors:
            assert ancestor.scope
            hook, is_metaclass = ancestor.scope.names.get("__init_subclass__"), ancestor.origin in _METACLASSES
            if hook or is_metaclass or self.lists_subclasses:
                for each in ancestors:
                    self._change(each)
            hooks = [ancestor.scope.names.get(name) for name in ("__new__", "__init__")] if is_metaclass else [hook]
            for function in filter(None, hooks):
                self._may_enter(function, [ancestor], {})

    def _augment(self, node: ast.AugAssign) -> None:
        old, new = self._evaluate(node.target), self._evaluate(node.value)
        if isinstance(node.op, ast.RShift | ast.LShift):
            self._wire([old, new])
        elif old.boxed or new.boxed or old.contents:  # A number or a string is replaced, and a list changed.
            self._change(old, new.item())
        self._assign(node.target, either([old, new._replace(parts=NONE)]))


def _pair_up(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    return len(targets) == len(values) and not any(isinstance(each, ast.Starred) for each in (*targets, *values))


def settings_made(statement: ast.stmt, imports: Mapping[str, str]) -> list[tuple[str, str | None]]:
    """The library settings that a statement is known to make, given the dotted path of each imported name.

    >>> settings_made(ast.parse("pd.set_option('mode.x', 1)").body[0], {"pd": "pandas"})
    [('pandas.set_option', 'mode.x')]
    """
    tracer = Tracer()
    tracer.assume_imported(imports)
    return tracer.trace(statement).settings

"""What a call does, as the tracer sees it: it makes a DAG or a task, runs one, changes an object, or none of these."""

from __future__ import annotations

import ast

from flownb.airflow_names import authoring
from flownb.airflow_names.import_paths import is_ours
from flownb.model.tasks import foreign
from flownb.source.ipython_syntax import MAGIC
from flownb.source.tracer import known_names as words
from flownb.source.tracer.names import parameters
from flownb.source.tracer.outside import Keywords, OutsideTracer, Site
from flownb.source.tracer.values import (
    DATA,
    NONE,
    RESULT,
    Call,
    Definition,
    Does,
    Effects,
    Kind,
    Made,
    Scope,
    Value,
    either,
)

_CALL_DEPTH = 12
_CALLS_OF_ONE = 12  # How often one statement's calls of a function are followed. Later ones do as those did.
_OBJECTS = 300  # Once a statement has made this many, each function is followed only once.
_SOME_DAG = frozenset(["unknown"])


class CallTracer(OutsideTracer):
    def __init__(self) -> None:
        super().__init__()
        self._results: dict[Definition, list[Value]] = {}  # Of the calls that this statement has made.
        self._entered: set[Definition] = set()
        self.not_followed: set[Definition | None] = set()  # Functions that only give their argument back.
        self._receiver: ast.expr | None = None  # The `make()` of `make().run()`.
        self._clients_given: set[tuple[Definition, str]] = set()  # A function is followed anew for each kind of client.
        self.functions: dict[str, Value] = {}  # By name, nested ones too, and methods as `Class.method`.

    def _call(self, node: ast.Call, unused: bool = False, shown: bool = False) -> Value:
        """`unused` says that the call is a statement, and `shown` that it ends a cell."""
        definitions, made = self._definitions, len(self.effects.makes)
        method = node.func if isinstance(node.func, ast.Attribute) else None
        subject = self._evaluate(method.value if method else node.func, called=True)
        defined = self._definitions > definitions
        arguments = [self._evaluate(each) for each in node.args]
        keywords = {each.arg: self._evaluate(each.value) for each in node.keywords}
        site = Site(node, arguments, keywords, unused, shown)
        if subject.kind <= Kind.IMPORTED and (method or subject.origin):
            origin = subject.origin + (f".{method.attr}" if method else "")
            given = (*[subject] * bool(method), *arguments, *keywords.values())
            self.effects.calls.append(Call(origin, node, tuple(each.text for each in given)))
            if origin in ("os.getenv", "os.environ.get") and arguments:
                self.effects.environment.add(arguments[0].text)
        if method is None:
            result = self._function_call(subject, site)
            if unused and subject.kind is Kind.DAG_FACTORY:
                self._discard(made)
            return result
        if subject.kind is Kind.PIECE and not subject.boxed and method.attr in authoring.RUNNING:
            self._runs += 1
            if self._discard(made):
                self._definitions = definitions
            elif defined and not self._returned:
                self._receiver = method.value
            return RESULT
        return self._method(subject, method.attr, site)

    def _discard(self, since: int) -> bool:
        """Forget DAGs that were made only to be looked at, as in `DAG(...).next_runs(3)`."""
        made = self.effects.makes[since:]
        if not made or any(each.registers for each in made):
            return False
        del self.effects.makes[since:]
        self.effects.touches -= {each.key for each in made}
        return True

    def _function_call(self, callee: Value, site: Site) -> Value:
        """Of a name or an expression, or of a module's function. It may still be a method, as after `rm = fs.rm`."""
        if callee.kind is Kind.IMPORTED and not callee.boxed:
            for wrapped in callee.others if site.node not in self._decorators else ():  # As in `retry(upload)(…)`.
                self._may_enter(wrapped, site.arguments, site.keywords)
            does = self._outside(callee, callee.origin, "()" in callee.origin, site)
            if does is Does.CHANGES:
                self._change(callee, site.given)
            elif does > Does.SETS_UP and not self._may_add_tasks(callee, site, does):
                return self._result_of(callee.origin, site.arguments, site.given)
        elif callee.kind is Kind.DATA and site.unused and self._guessing:  # As after `add = rows.append`.
            self._change(callee, site.given)
        elif callee.kind is Kind.INSTANCE and (call := self._attribute(callee, "__call__")).node:
            return self._apply(call, [callee, *site.arguments], site.keywords)
        return self._apply(callee, site.arguments, site.keywords)

    def _method(self, subject: Value, name: str, site: Site) -> Value:
        arguments, keywords, given = site.arguments, site.keywords, site.given
        if subject.kind is Kind.TASK_FACTORY and not subject.boxed and name not in words.UNDERLYING:
            if name in ("expand", "expand_kwargs"):
                return self._apply(subject, arguments, keywords)
            self._hold(given)
            return subject._replace(dags=subject.dags | given.dags)
        if (subject.kind is Kind.PIECE or subject.dags) and not subject.boxed and name in authoring.WIRING:
            return self._wire([subject, given])
        if subject.origin == "builtins.super()":
            for method in [each for path, each in self.functions.items() if path.endswith(f".{name}")]:
                if method.node not in self._entered:
                    self._may_enter(method, [self.scope.names.get("self", DATA), *arguments], keywords)
        if name in words.KEEPS_TEXT and (text := subject.text or (site.first or DATA).text) and not subject.is_client:
            return Value(text=f"{text}{{}}")
        callee = self._attribute(subject, name)
        if words.is_library(subject) or (subject.kind is Kind.MODULE and not subject.boxed):
            return self._function_call(callee, site)
        if callee.kind is Kind.FUNCTION and _takes_self(callee, subject):
            arguments = [subject, *arguments]
        if callee.kind in (Kind.DATA, Kind.IMPORTED, Kind.PIECE):
            if self._changes_subject(subject, callee, name, site):
                merged = given.item() if name in ("update", "extend") else given
                self._change(subject, merged, arguments[0].text if arguments else None)
            if callee.is_client:
                return self._apply(callee, arguments, keywords)
            if name in ("values", "items", "copy") and not subject.origin.startswith("pandas."):
                return subject.item().box()
            if name in ("get", "setdefault", "pop") and subject.origin != "os.environ":
                return subject.item()
            if callee.kind is Kind.PIECE:
                return callee._replace(parts=NONE)
        return self._apply(callee, arguments, keywords)

    def _apply(self, callee: Value, arguments: list[Value], keywords: Keywords) -> Value:
        given = either([*arguments, *keywords.values()])
        first = arguments[0] if arguments else DATA
        if callee.kind not in (Kind.DATA, Kind.FUNCTION) and not words.knows_no_dags(callee.origin):
            for argument in (*arguments, *keywords.values()):
                self._hold(argument)
        match callee.kind:
            case Kind.RESULT:
                return RESULT
            case Kind.DAG_DECORATOR if first.node:
                name = callee.text or getattr(first.node, "name", None)
                if callee.origin.endswith((".asset", ".multi")):
                    self._escape(first)
                    return self._make(name)
                return first._replace(kind=Kind.DAG_FACTORY, text=name, parts=NONE)
            case Kind.DAG_DECORATOR:
                named = keywords.get("dag_id") or (first if arguments else keywords.get(None))
                return callee._replace(text=named and (named.text or "{}"))
            case Kind.TASK_DECORATOR if arguments and first.text is None and not callee.origin.endswith("_if"):
                return Value(Kind.TASK_FACTORY, callee.origin, None, first.node, first.scope, callee.dags | first.dags)
            case Kind.TASK_DECORATOR:
                return callee._replace(dags=callee.dags | given.dags, origin=callee.origin.removesuffix("_if"))
            case Kind.PIECE if first.node:  # `@my_dag.task`
                return Value(Kind.TASK_FACTORY, node=first.node, scope=first.scope, dags=callee.dags)
            case Kind.DAG_FACTORY:
                made = self._make(callee.text if callee.node else keywords.get("dag_id", first).text, bool(callee.node))
                self._enter(callee, arguments, keywords, made.dags)
                return made
            case Kind.TASK_FACTORY:
                dags = keywords.get("dag", DATA).dags or self._inside or callee.dags | given.dags
                self._touch(dags := dags or (_SOME_DAG if "dag" in keywords else NONE))
                if callee.origin.endswith("task_group"):
                    self._enter(callee, arguments, keywords, dags)
                return Value(Kind.PIECE, dags=dags)
            case Kind.FUNCTION:
                for other in callee.others:
                    self._may_enter(other, arguments, keywords)
                return self._enter(callee, arguments, keywords, self._inside)
            case Kind.CLASS if callee.scope:
                members = Scope(dict(callee.scope.names), callee.scope.parent)
                instance = callee._replace(kind=Kind.INSTANCE, scope=members, parts=NONE, contents=given.parts)
                instance = self._identified(instance, getattr(callee.node, "name", ""))
                self._escape(callee)
                self._escape(callee, now=True)
                for name in ("__new__", "__init__", "__post_init__"):
                    self._enter(self._attribute(callee, name), [instance, *arguments], keywords, self._inside)
                return instance
        return self._call_outside(callee, arguments, given)

    def _call_outside(self, callee: Value, arguments: list[Value], given: Value) -> Value:
        """A call of code that isn't in sight."""
        origin, name = callee.origin, callee.origin.rpartition(".")[2]
        if name in (MAGIC, "get_ipython"):
            self._runs += not self._returned
            return DATA
        if is_ours(origin):
            return self._call_airflow(origin, name, given)
        for argument in (*arguments, given):
            self._escape(argument, now=True)
        if given.kind is Kind.RESULT:
            return RESULT
        if origin == "functools.reduce" and given.kind is Kind.PIECE:
            return self._wire([given])
        if origin.startswith("functools.") and given.kind >= Kind.FUNCTION:
            self._hold(given)
            return given._replace(parts=NONE, text=None)
        if origin.startswith("itertools.") or origin in words.COLLECTING:
            return given.item() if origin in words.PICKING else given.item().box()
        if arguments and (same := self._same_as_argument(origin, arguments)):
            return same
        dags = NONE
        if origin and "()" not in origin and not words.knows_no_dags(origin):
            if name.endswith(("Dag", "DAG")) or foreign.has_made_dag(origin):
                return self._make(None)
            self._touch(dags := self._inside | given.dags)  # It may well add tasks.
        wrapped = tuple(each for each in arguments[:1] if each.kind is Kind.FUNCTION and not each.boxed)
        return self._result_of(origin, arguments, given)._replace(dags=dags, others=wrapped)

    def _call_airflow(self, origin: str, name: str, given: Value) -> Value:
        if origin.startswith("flownb.") and name in words.OWN_COMMANDS:
            self._runs += 1
            return RESULT
        if name in authoring.WIRING_FUNCTIONS:
            return self._wire([given])
        return given._replace(parts=NONE) if given.kind is Kind.PIECE else self._result_of(origin, [], DATA)

    def _enter(self, function: Value, arguments: list[Value], keywords: Keywords, inside: frozenset[str]) -> Value:
        node = function.node
        if node is None or isinstance(node, ast.ClassDef):
            return DATA
        if node in self.not_followed:
            return arguments[0] if arguments else DATA
        results = self._results.setdefault(node, [])
        spent = len(results) >= _CALLS_OF_ONE or (results and self._objects > _OBJECTS)
        clients = {(node, each.origin) for each in (*arguments, *keywords.values()) if each.is_client}
        if (spent and clients <= self._clients_given) or node in self._entered or len(self._entered) > _CALL_DEPTH:
            self._escape(function, now=True)
            for argument in (*arguments, *keywords.values()) if self._guessing and results else ():
                self.effects.changes |= argument.parts
            return either(results)
        self._clients_given |= clients
        saved = self.scope, self._inside, self._markable, self._through
        if arguments and arguments[0].kind is Kind.INSTANCE:
            self._through |= arguments[0].parts
        if function.scope in self._module_of:
            self._through |= {self._module_of[function.scope]}
        # Only the top level runs the body of a `@dag` function, so its lines can be marked like any other.
        is_own_dag = function.kind in (Kind.DAG_FACTORY, Kind.TASK_FACTORY) and function.scope not in self._module_of
        if self._markable is None and not is_own_dag:
            self._markable = len(self._path) or None
        names = dict.fromkeys(self.local_names(node), DATA)
        names |= _bound(node.args, self._defaults.get(node, {}), arguments, keywords)
        self.scope, self._inside = Scope(names, function.scope), inside
        self._entered.add(node)
        self._returned.append([])
        self._block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        self._entered.remove(node)
        self.scope, self._inside, self._markable, self._through = saved
        results.append(either(self._returned.pop()))
        return results[-1]

    def _may_enter(self, function: Value, arguments: list[Value], keywords: Keywords) -> None:
        """A function that the call may run as well. What it changes and does counts, but not what it defines."""
        effects, counts, self.effects = self.effects, (self._definitions, self._runs), Effects()
        self._enter(function, arguments, keywords, self._inside)
        effects.actions += self.effects.actions
        effects.settings += self.effects.settings
        effects.changes |= self.effects.changes
        effects.may_read |= self.effects.may_read | self.effects.reads
        self.effects, (self._definitions, self._runs) = effects, counts

    def _make(self, dag_id: str | None, registers: bool = True) -> Value:
        key = f"{id(self._current)}.{len(self.effects.makes)}"
        self.effects.makes.append(Made(key, dag_id if dag_id and "{" not in dag_id else None, registers))
        self._touch(frozenset([key]))
        return Value(Kind.PIECE, dags=frozenset([key]))


def _takes_self(method: Value, subject: Value) -> bool:
    decorators = {getattr(each, "id", "") for each in getattr(method.node, "decorator_list", ())}
    if subject.kind is Kind.CLASS:
        return "classmethod" in decorators
    return subject.kind is Kind.INSTANCE and "staticmethod" not in decorators


def _bound(
    given: ast.arguments, defaults: dict[str, Value], arguments: list[Value], keywords: Keywords
) -> dict[str, Value]:
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    names = {each.arg: defaults.get(each.arg, DATA) for each in parameters(given)}
    names.update(zip(positional, arguments, strict=False))
    if given.vararg:
        names[given.vararg.arg] = either(arguments[len(positional) :]).box()
    if given.kwarg:
        names[given.kwarg.arg] = either(value for name, value in keywords.items() if name not in names).box()
    return names | {name: value for name, value in keywords.items() if name and name in names}

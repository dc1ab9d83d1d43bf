"""What a call does, as the tracer sees it: it makes a DAG or a task, runs one, changes an object, or none of these."""

from __future__ import annotations

import ast
from typing import NamedTuple

from flownb.airflow_names import authoring
from flownb.source.ipython_syntax import MAGIC
from flownb.source.tracer import known_calls as known
from flownb.source.tracer import known_names as words
from flownb.source.tracer.known_calls import OutsideCall
from flownb.source.tracer.names import NameTracer, parameters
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

Keywords = dict[str | None, Value]
_CALL_DEPTH = 12
_CALLS_OF_ONE = 12  # How often one statement's calls of a function are followed. Later ones do as those did.
_OBJECTS = 300  # Once a statement has made this many, each function is followed only once.
_SOME_DAG = frozenset(["unknown"])


class _Site(NamedTuple):
    """A call, with what is known of its arguments."""

    node: ast.Call
    arguments: list[Value]
    keywords: Keywords
    unused: bool = False
    shown: bool = False

    @property
    def first(self) -> Value | None:
        return self.arguments[0] if self.arguments else None

    @property
    def given(self) -> Value:
        return either([*self.arguments, *self.keywords.values()])


class CallTracer(NameTracer):
    def __init__(self) -> None:
        super().__init__()
        self._results: dict[Definition, list[Value]] = {}  # Of the calls that this statement has made.
        self._entered: set[Definition] = set()
        self._guessing = True  # Whether a method of unknown meaning, called for its effect, changes its object.
        self._receiver: ast.expr | None = None  # The `make()` of `make().run()`.
        self._decorators: set[ast.expr] = set()
        self._wired: set[ast.expr] = set()  # The operands of `>>` and `<<` inside a DAG.
        self._clients_given: set[tuple[Definition, str]] = set()  # A function is followed anew for each kind of client.
        self.functions: dict[str, Value] = {}  # By name, nested ones too, and methods as `Class.method`.
        self._seeded: set[str] = set()

    def _call(self, node: ast.Call, unused: bool = False, shown: bool = False) -> Value:
        """`unused` says that the call is a statement, and `shown` that it ends a cell."""
        definitions, made = self._definitions, len(self.effects.makes)
        method = node.func if isinstance(node.func, ast.Attribute) else None
        subject = self._evaluate(method.value if method else node.func, called=True)
        defined = self._definitions > definitions
        arguments = [self._evaluate(each) for each in node.args]
        keywords = {each.arg: self._evaluate(each.value) for each in node.keywords}
        site = _Site(node, arguments, keywords, unused, shown)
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

    def _function_call(self, callee: Value, site: _Site) -> Value:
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

    def _method(self, subject: Value, name: str, site: _Site) -> Value:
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

    def _changes_subject(self, subject: Value, callee: Value, name: str, site: _Site) -> bool:
        """Whether a method that is not in sight changes its object in memory. Anything else that it does is noted."""
        origin = callee.origin if callee.kind is Kind.IMPORTED else f".{name}"
        if not (callee.is_client or subject.boxed):  # It may have been taken out of some holder.
            within = subject.parts if known.is_data_method(name) else self.reach(subject)
            origin = next((f"{self._clients[key]}.{name}" for key in sorted(within) if key in self._clients), origin)
        if subject.boxed or subject.kind is Kind.PIECE or not self._guessing:
            site = site._replace(unused=False)
        if site.node in self._decorators:  # As in `@app.route("/")`.
            return subject.kind is not Kind.PIECE
        in_place = any(each.arg == "inplace" and getattr(each.value, "value", True) for each in site.node.keywords)
        return self._outside(subject, origin, True, site) is Does.CHANGES or in_place

    def _outside(self, subject: Value, origin: str, on_object: bool, site: _Site) -> Does:
        """Note what a call of code that is not in sight does, and follow the function that it is given to call."""
        values = [*site.arguments, *site.keywords.values()]
        texts = tuple(each.text for each in values)
        does = known.what_it_does(OutsideCall(origin, on_object, texts, tuple(site.keywords), site.unused, site.shown))
        if any(each.origin == "builtins.globals()" for each in values) and "dag" in origin.rpartition(".")[2]:
            self._make(None)  # As dag-factory's `load_yaml_dags(globals())` does.
            return Does.READS
        if site.node in self._wired and not on_object:
            does = Does.READS  # It makes a task, whatever its name.
        elif site.node in self._decorators:
            does = Does.SETS_UP if ".register" in origin else Does.READS
        if changed := site.keywords.get("out") or (words.CHANGING_FIRST_ARGUMENT.search(origin) and site.first):
            self._change(changed, either(site.arguments[1:]), texts[1] if len(site.arguments) > 1 else None)
        elif does is Does.SETS_UP:
            self._change(subject._replace(kind=Kind.IMPORTED, origin=origin), key=next(iter(texts), None))
        elif does > Does.SETS_UP:
            objects = NONE.union(*(each.parts | each.contents for each in (subject, *values))) - self._constants
            gives_value = not (on_object or site.unused) or (
                does is Does.UNCLEAR and self._may_add_tasks(subject, site, does)
            )
            details = {"objects": objects, "gives_value": gives_value, "in_dag": bool(self._inside or subject.dags)}
            self._note(does, origin, site.node, texts=(subject.text, *texts), **details)
        if on_object and known.MOVES_POSITION.match(origin):
            positions = {f"{key}.position" for key in subject.parts}
            (self.effects.binds if origin.endswith(".execute") else self.effects.changes).update(positions)
        if drawn := known.RANDOM.match(origin):
            self._draw(f"{drawn[1]}#state", seeds=does is Does.SETS_UP)
        if words.CALLING_BACK.search(origin) and self._guessing:
            self._call_back(subject if on_object else DATA, site)
        return does

    def _draw(self, generator: str, seeds: bool) -> None:
        """Once a library's random numbers are seeded, each one that is drawn decides the next."""
        if seeds or generator in self._seeded:
            self._seeded.add(generator)
            self.effects.changes.add(generator)

    def _call_back(self, subject: Value, site: _Site) -> None:
        """As in `map(fs.rm, paths)` or `frame.apply(lambda row: …)`."""
        item = either([subject, *site.arguments[1:]]).item()
        item = subject if getattr(site.node.func, "attr", "") == "pipe" else item
        named = (each for name, each in site.keywords.items() if name in ("key", "func") or each.node)
        for function in (*site.arguments[:1], *named):
            if function.kind is Kind.FUNCTION and not function.boxed:
                self._apply(function, [item], {})
            elif function.kind is Kind.IMPORTED and not function.boxed and not function.origin.endswith("()"):
                self._outside(function, function.origin, "()" in function.origin, _Site(site.node, [item], {}))

    def _may_add_tasks(self, callee: Value, site: _Site, does: Does) -> bool:
        """Whether a function of an installed library is to be taken as part of a DAG's definition."""
        if not words.is_library(callee) or words.knows_no_dags(callee.origin) or words.is_ours(callee.origin):
            return False
        is_named_so = words.BUILDS_TASKS.search(callee.origin.rpartition(".")[2]) is not None
        if site.given.dags:
            return True
        return bool(self._inside) and (is_named_so or (does is Does.UNCLEAR and not site.unused))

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
        if words.is_ours(origin):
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
            if name.endswith(("Dag", "DAG")):
                return self._make(None)
            self._touch(dags := self._inside | given.dags)  # It may well add tasks.
        wrapped = tuple(each for each in arguments[:1] if each.kind is Kind.FUNCTION and not each.boxed)
        return self._result_of(origin, arguments, given)._replace(dags=dags, others=wrapped)

    def _same_as_argument(self, origin: str, arguments: list[Value]) -> Value | None:
        """The result of a function that is only another way to name something."""
        first, last = arguments[0], arguments[min(1, len(arguments) - 1)]
        if words.PASSING_ON.match(origin) or (origin.startswith("copy.") and first.is_client):
            return first
        if origin in words.IMPORTING and first.text:
            return self._imported(first.text)
        if origin == "builtins.getattr":
            return self._attribute(first, last.text or "?")
        return None

    def _result_of(self, origin: str, arguments: list[Value], given: Value) -> Value:
        if not origin:
            return DATA
        kept = given.parts | given.contents if origin.startswith(("types.", "collections.", "dataclasses.")) else NONE
        # A path and a file are known by their name, and SQLAlchemy's `text(…)` by its SQL.
        text = "/".join(each.text or "{}" for each in arguments) if words.PATH_MAKER.search(origin) else None
        text = arguments[0].text if arguments and origin in ("builtins.open", "sqlalchemy.text") else text
        return Value(Kind.IMPORTED, f"{origin}()", text, contents=kept, is_client=not known.is_in_memory(f"{origin}()"))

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

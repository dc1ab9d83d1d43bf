"""The tracer's layer for calls of code that is not in sight: it notes what `known_calls` says that each does."""

from __future__ import annotations

import ast
from abc import abstractmethod
from typing import NamedTuple

from flownb.airflow_names.import_paths import is_ours
from flownb.model.tasks import foreign
from flownb.source.tracer import known_calls as known
from flownb.source.tracer import known_names as words
from flownb.source.tracer.known_calls import OutsideCall
from flownb.source.tracer.names import NameTracer
from flownb.source.tracer.values import (
    DATA,
    NONE,
    Does,
    Kind,
    Value,
    either,
)

Keywords = dict[str | None, Value]


class Site(NamedTuple):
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
    def values(self) -> list[Value]:
        return [*self.arguments, *self.keywords.values()]

    @property
    def given(self) -> Value:
        return either(self.values)


class OutsideTracer(NameTracer):
    def __init__(self) -> None:
        super().__init__()
        self._guessing = True  # Whether a method of unknown meaning, called for its effect, changes its object.
        self._decorators: set[ast.expr] = set()
        self._wired: set[ast.expr] = set()  # The operands of `>>` and `<<` inside a DAG.
        self._seeded: set[str] = set()

    @abstractmethod
    def _apply(self, callee: Value, arguments: list[Value], keywords: Keywords) -> Value: ...

    @abstractmethod
    def _make(self, dag_id: str | None, registers: bool = True) -> Value: ...

    def _changes_subject(self, subject: Value, callee: Value, name: str, site: Site) -> bool:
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

    def _outside(self, subject: Value, origin: str, on_object: bool, site: Site) -> Does:
        """Note what a call of code that is not in sight does, and follow the function that it is given to call."""
        texts = tuple(each.text for each in site.values)
        does = self._judged(origin, on_object, site, texts)
        if changed := _argument_changed(origin, site):
            self._change(changed, either(site.arguments[1:]), texts[1] if len(site.arguments) > 1 else None)
        elif does is Does.SETS_UP:
            self._change(subject._replace(kind=Kind.IMPORTED, origin=origin), key=next(iter(texts), None))
        elif does > Does.SETS_UP:
            self._note(
                does,
                origin,
                site.node,
                texts=(subject.text, *texts),
                objects=NONE.union(*(each.parts | each.contents for each in (subject, *site.values))) - self._constants,
                gives_value=not (on_object or site.unused) or self._may_add_tasks(subject, site, does),
                in_dag=bool(self._inside or subject.dags),
            )
        if on_object and known.MOVES_POSITION.match(origin):
            positions = {f"{key}.position" for key in subject.parts}
            (self.effects.binds if origin.endswith(".execute") else self.effects.changes).update(positions)
        if drawn := known.RANDOM.match(origin):
            self._draw(f"{drawn[1]}#state", seeds=does is Does.SETS_UP)
        if words.CALLING_BACK.search(origin) and self._guessing:
            self._call_back(subject if on_object else DATA, site)
        return does

    def _judged(self, origin: str, on_object: bool, site: Site, texts: tuple[str | None, ...]) -> Does:
        """By the call's place in the code if that tells, and otherwise by its name."""
        if "dag" in origin.rpartition(".")[2] and any(each.origin == "builtins.globals()" for each in site.values):
            self._make(None)  # As dag-factory's `load_yaml_dags(globals())` does.
            return Does.READS
        if (site.node in self._wired or foreign.has_made_dag(origin)) and not on_object:
            return Does.READS  # It makes a task, or a DAG.
        if site.node in self._decorators:
            return Does.SETS_UP if ".register" in origin else Does.READS
        return known.what_it_does(OutsideCall(origin, on_object, texts, tuple(site.keywords), site.unused, site.shown))

    def _draw(self, generator: str, seeds: bool) -> None:
        """Once a library's random numbers are seeded, each one that is drawn decides the next."""
        if seeds or generator in self._seeded:
            self._seeded.add(generator)
            self.effects.changes.add(generator)

    def _call_back(self, subject: Value, site: Site) -> None:
        """As in `map(fs.rm, paths)` or `frame.apply(lambda row: …)`."""
        item = either([subject, *site.arguments[1:]]).item()
        item = subject if getattr(site.node.func, "attr", "") == "pipe" else item
        named = (each for name, each in site.keywords.items() if name in ("key", "func") or each.node)
        for function in (*site.arguments[:1], *named):
            if function.kind is Kind.FUNCTION and not function.boxed:
                self._apply(function, [item], {})
            elif function.kind is Kind.IMPORTED and not function.boxed and not function.origin.endswith("()"):
                self._outside(function, function.origin, "()" in function.origin, Site(site.node, [item], {}))

    def _may_add_tasks(self, callee: Value, site: Site, does: Does) -> bool:
        """Whether a function of an installed library is to be taken as part of a DAG's definition."""
        if not words.is_library(callee) or words.knows_no_dags(callee.origin) or is_ours(callee.origin):
            return False
        is_named_so = words.BUILDS_TASKS.search(callee.origin.rpartition(".")[2]) is not None
        if site.given.dags:
            return True
        return bool(self._inside) and (is_named_so or (does is Does.UNCLEAR and not site.unused))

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


def _argument_changed(origin: str, site: Site) -> Value | None:
    if origin.startswith("numpy.") and "out" in site.keywords:
        return site.keywords["out"]
    return site.first if words.CHANGING_FIRST_ARGUMENT.search(origin) else None

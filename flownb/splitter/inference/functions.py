"""Follows a call: into the notebook's own functions and classes, or on to what is known of a library."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace

from flownb.source.text_names import CODE, Text, lookups_of
from flownb.splitter.inference import libraries
from flownb.splitter.inference.arguments import Arguments
from flownb.splitter.inference.calls import Calls
from flownb.splitter.inference.state import State
from flownb.splitter.inference.values import (
    SCALAR,
    UNKNOWN,
    UNSHARED,
    Code,
    Function,
    Kind,
    Scope,
    Value,
    container,
    either,
)

_MOST_CALLS = 500  # Of the notebook's functions, for one statement. Further ones may do anything.


class Functions:
    """`run_block` walks the statements of a function's body."""

    def __init__(self, state: State, run_block: Callable[[Iterable[ast.stmt]], None]) -> None:
        self.state, self._block = state, run_block
        #: For each function being followed, innermost last: what it may return, and its `global` and `nonlocal` names.
        self.returned: list[list[Value]] = []
        self.outer_names: list[set[str]] = [set()]
        #: How many calls this statement has led to.
        self.followed = 0
        #: Every text that the code has spelled out so far.
        self.strings: set[str] = set()
        self._calls = Calls(state, self.call_back)
        self._called_back: set[Function] = set()
        self._entered: list[Function] = []

    def call(self, node: ast.Call, subject: Value, given: Arguments, unused: bool) -> Value:
        """`subject` is what is called, or the object of a method. `unused` says that the call is a statement."""
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        self._look_up_names_in_text(node, given)
        for value in (subject, *given.all):
            if libraries.RANDOM_GENERATOR.fullmatch(value.origin):
                self.state.change(value)
        if method is None:
            return self.apply(subject, given, unused)
        self._calls.note_change_by_method(subject, method, given)
        if subject.kind <= Kind.GROUPED or (subject.nested_since is not None and libraries.is_container_method(method)):
            return self._calls.method_of_data(subject, method, given)
        if subject.kind is Kind.DEFINED or subject.origin.startswith("class"):
            return self._use_class(subject, given)
        return self._calls.function(subject.origin and f"{subject.origin}.{method}", subject, given, unused)

    def _look_up_names_in_text(self, node: ast.Call, given: Arguments) -> None:
        """As DuckDB does for a table's name. A text that isn't known may be made of any that came before."""
        if lookups := set(lookups_of(node)):
            known = {each.text for each in given.all if each.text and "{}" not in each.text}
            text = Text(known or set(self.strings), lookups)
            text.note_call(node)
            for name in text.names():
                value = self.state.look_up(name)
                self.call_back([value] if value.kind is Kind.DEFINED else [])
                if CODE in lookups:
                    self.state.change(value)

    def apply(self, callee: Value, given: Arguments, unused: bool = False) -> Value:
        if callee.kind is Kind.DEFINED and callee.origin == "class":
            # Making an object changes what it may share with its class, and not the class itself.
            shared = {key: since for key, since in callee.objects.items() if since != UNSHARED}
            return self._use_class(replace(callee, objects=shared), given)
        if callee.kind is Kind.DEFINED:
            return either([self._enter(code, given) for code in callee.code])
        if callee.origin.startswith("class"):
            return self._use_class(callee, given)
        return self._calls.function(callee.origin, callee, given, unused)

    def _use_class(self, subject: Value, given: Arguments) -> Value:
        """Which method runs is not followed: any may, on anything that the object was given."""
        held = either([subject, *given.all])
        instance = Value(Kind.OBJECT, "class()", objects=held.objects, code=held.code)
        returned = self.call_back([instance])
        return replace(instance, objects=either([instance, returned]).objects)

    def call_back(self, values: list[Value]) -> Value:
        """Run the functions among a call's subject and arguments on the others, as the call may."""
        others = either(each for each in values if not each.is_function)
        given = Arguments(keywords={"**": others.item() if others.kind < Kind.OBJECT else others})
        # The methods of an object are each followed once, and not again from each other.
        due = [code for value in values for code in value.code if code.node not in self._called_back]
        outer, self._called_back = self._called_back, self._called_back | {code.node for code in due}
        results = [self._enter(code, given) for code in due]
        self._called_back = outer
        for origin in (value.origin for value in values[1:] if value.kind is Kind.IMPORTED):
            if libraries.is_known(origin):
                self.state.facts.random += [(name, False) for name in libraries.generators_drawn_from(origin)]
            else:
                results.append(self._calls.function(origin, SCALAR, Arguments()))
        return either(results)

    def _enter(self, code: Code, given: Arguments) -> Value:
        node, state = code.node, self.state
        self.followed += 1
        state.facts.calls.add(getattr(node, "name", "lambda"))
        if node in self._entered:
            return either([*given.all, *self.returned[self._entered.index(node)]])
        if self.followed > _MOST_CALLS:
            state.facts.unknown_setting = getattr(node, "name", "lambda")
            return UNKNOWN
        outside, callers = state.scopes, state.callers
        state.callers, state.scopes = (*callers, *outside), (*code.scopes, _parameters(code, given, state.section))
        self._entered.append(node)
        self.returned.append([])
        self.outer_names.append(set())
        self._block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        self.outer_names.pop()
        self._entered.pop()
        state.callers, state.scopes = callers, outside
        return either(self.returned.pop())


def _parameters(code: Code, given: Arguments, section: int) -> Scope:
    """One that no argument is seen to fill may get any of them, through `*` or `**`."""
    declared, anything = code.node.args, either(given.all)
    positional = [each.arg for each in (*declared.posonlyargs, *declared.args)]
    names = dict.fromkeys([*positional, *(each.arg for each in declared.kwonlyargs)], anything)
    names |= {
        name: either([value, anything]) if "**" in given.keywords else value for name, value in code.defaults.items()
    }
    names.update(zip(positional, given.positional, strict=False))
    names |= {name: value for name, value in given.keywords.items() if name in names}
    return names | {each.arg: container(given.all, section) for each in (declared.vararg, declared.kwarg) if each}

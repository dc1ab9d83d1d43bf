"""What a call of a library's function, or of a method of data, gives and does."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from flownb.source.tracer.known_names import PATH_MAKER
from flownb.splitter.inference import libraries
from flownb.splitter.inference.arguments import Arguments, file_use
from flownb.splitter.inference.state import State
from flownb.splitter.inference.values import DATA, SCALAR, FileUse, Kind, Value, container, either

_IN_PIECES = {"chunksize", "iterator"}
_WRAPS = ("numpy.array", "numpy.asarray", "pandas.DataFrame", "pandas.Series")
_DATABASES = ("duckdb.", "sqlite3.", "sqlalchemy.", "pandas.read_sql", "DataFrame.")
# These work in another process or on another machine, and so set nothing up in this one.
_ELSEWHERE = ("subprocess.", "os.", "duckdb.", "requests.", "httpx.", "urllib.request.urlretrieve")


class Calls:
    """`call_back` runs the functions among a call's subject and arguments, and returns what they give."""

    def __init__(self, state: State, call_back: Callable[[list[Value]], Value]) -> None:
        self._state, self._call_back = state, call_back

    def method_of_data(self, subject: Value, name: str, given: Arguments) -> Value:
        facts, is_pandas = self._state.facts, subject.origin == "pandas"
        returned = self._call_back([subject, *given.all])
        if not libraries.is_known(f"pandas.{name}"):
            return self._unknown(f"DataFrame.{name}", SCALAR, given)
        facts.calls.add("builtins.str" if subject.kind is Kind.SCALAR and subject.text else f"data.{name}")
        if name == "sample" and "random_state" not in given.switched_on:
            facts.random.append(("numpy", False))
        self._note_outputs(f"data.{name}", subject, given)
        inserted = [each for each in given.all if name in libraries.INSERTING_METHODS and not each.is_function]
        mixed_in = [each for each in (returned, *inserted) if not (each.is_data and is_pandas)]
        return either([self._result_of_data(subject, name), *mixed_in])

    def _result_of_data(self, subject: Value, name: str) -> Value:
        kind = Kind.HOLDER if name == "values" else libraries.kind_of_member(name)
        if kind is Kind.OBJECT:
            return libraries.object_from_data(name)
        if subject.nested_since is not None:
            return replace(subject.item(), kind=max(kind, subject.item().kind))
        if name in libraries.NESTING_METHODS:
            return Value(kind, nested_since=self._state.section)
        if name == "to_numpy":
            return Value(kind, objects=subject.objects)
        is_view = kind is not Kind.DATA or (name in libraries.VIEWING_METHODS and not libraries.is_independent(subject))
        return Value(kind, subject.origin, objects=subject.objects if is_view else {})

    def note_change_by_method(self, subject: Value, name: str, given: Arguments) -> None:
        if "inplace" in given.switched_on or libraries.changes_its_object(subject, name):
            if name.endswith(("update", "extend")):
                added = [*(each.shared_item() for each in given.positional), *given.keywords.values()]
            else:
                added = given.positional
            self._state.change(subject, either(added))

    def function(self, origin: str, subject: Value, given: Arguments, unused: bool = False) -> Value:
        """A call of an imported name, or of a method of `subject`. `unused` says that the call is a statement."""
        facts = self._state.facts
        facts.calls.add(origin)
        if origin in libraries.SEEDS:
            facts.random.append((libraries.SEEDS[origin], True))
            return SCALAR
        if libraries.is_setting(origin):
            facts.settings.append(origin)
            return SCALAR
        returned = self._call_back([subject, *given.all])
        if not libraries.is_known(origin):
            is_function = origin and "()" not in origin and not origin.startswith(_ELSEWHERE)
            if unused and is_function and all(each.kind is Kind.SCALAR for each in given.all):
                facts.unknown_setting = origin
            return self._unknown(origin, subject, given)
        if not given.switched_on & {"random_state", "rng", "seed"}:
            facts.random += [(name, False) for name in libraries.generators_drawn_from(origin)]
        self._note_outputs(origin, subject, given)
        self._note_changed_arguments(origin, given)
        if libraries.ITERATES.fullmatch(origin) or libraries.COLLECTS.fullmatch(origin):
            return self._collected(origin, given, returned)
        return self._result(origin, subject, given)

    def _note_outputs(self, origin: str, subject: Value, given: Arguments) -> None:
        if use := file_use(origin, subject, given):
            self._state.facts.files.append(use)
        if "out" in given.keywords:
            self._state.change(given.keywords["out"])

    def _note_changed_arguments(self, origin: str, given: Arguments) -> None:
        overwrites = any(name.startswith(("overwrite_", "inplace")) for name in given.switched_on)
        if libraries.CHANGES_ARGUMENT.fullmatch(origin) and given.positional:
            first, *rest = given.positional
            if first.kind is Kind.IMPORTED:
                self._state.facts.settings.append(first.origin)
            self._state.change(first, SCALAR if origin.startswith("numpy.") else either(rest))
        elif overwrites or (given.keywords.keys() & {"copy", "copy_X"}) - given.switched_on:
            self._state.change(either(given.all))

    def _collected(self, origin: str, given: Arguments, returned: Value) -> Value:
        """A container of the arguments' items, an iterator over them, or one of them."""
        sources = [each for each in given.positional if not each.is_function]
        iterates = libraries.ITERATES.fullmatch(origin)
        if origin in ("builtins.min", "builtins.max") and len(sources) > 1:
            return either(sources)
        # Going over an array gives views of its rows.
        items = [each.item() if iterates else each.shared_item() for each in sources]
        items += [returned] if origin == "builtins.map" else []
        items += [each for name, each in given.keywords.items() if origin == "builtins.dict" or name == "default"]
        result = container(items, self._state.section)
        return replace(result, kind=max(result.kind, Kind.HOLDER)) if iterates else result

    def _result(self, origin: str, subject: Value, given: Arguments) -> Value:
        held = either(each for each in (subject, *given.all) if each.kind is not Kind.IMPORTED)
        if origin == "copy.deepcopy":
            return replace(held, objects={})
        if origin == "collections.defaultdict" and libraries.PLAIN_TYPE.fullmatch(either(given.all).origin):
            return container([DATA], self._state.section)
        text = "/".join(each.text or "{}" for each in given.positional) if PATH_MAKER.search(origin) else None
        kind = None if given.switched_on & _IN_PIECES else libraries.kind_of(f"{origin}()")
        if origin in _WRAPS and any(each.kind > Kind.HOLDER for each in given.positional[:1]):
            kind = None
        if kind is None or kind is Kind.OBJECT:
            return Value(Kind.OBJECT, f"{origin}()", text, held.objects, code=held.code)
        if kind is Kind.DATA and origin.startswith(("json.", "yaml.")):
            return container([DATA], self._state.section)
        result = Value(kind, "pandas" if origin.startswith("pandas.") and kind is Kind.DATA else "", text)
        shares = libraries.VIEWS.fullmatch(origin) and not libraries.is_independent(result)
        return replace(result, objects=held.objects) if shares else result

    def _unknown(self, origin: str, subject: Value, given: Arguments) -> Value:
        """Code that isn't in sight may do anything to its arguments, to files and to the random generators."""
        facts, held = self._state.facts, either([subject, *given.all])
        fetches = only_reads = False
        if origin.startswith(_DATABASES):
            only_reads = fetches = libraries.kind_of(f"{origin}()") is Kind.DATA
            if given.positional and re.search(r"\.(sql|query|execute|read_sql\w*)$", origin):
                only_reads = libraries.QUERY.fullmatch(given.positional[0].text or "") is not None
        else:
            facts.random += [("numpy", False), ("random", False)]
            self._state.change(held)
        facts.unknown.append((origin.replace("()", "") or "a call of unknown code", only_reads))
        facts.files.append(FileUse("{}", writes=not only_reads, adds=True))
        if fetches and not given.switched_on & _IN_PIECES:
            return DATA
        return Value(Kind.OBJECT, origin and f"{origin}()", objects=held.objects, code=held.code)

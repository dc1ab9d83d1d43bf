"""Which statements a notebook's DAGs need, and an order in which they work."""

from __future__ import annotations

import ast
import builtins
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from flownb import syntax_tree
from flownb.airflow_names.import_paths import is_ours
from flownb.model.errors import FlownbError
from flownb.source.cells import Cell
from flownb.source.ipython_syntax import MAGIC, magic_of
from flownb.source.program.desugar import Lowered, syntax_message
from flownb.source.scopes import OFTEN_REPLACED, analyse
from flownb.source.statements import Statement, annotation_names, without_runs
from flownb.source.text_names import CODE, LOOKUP_CALLS, Text
from flownb.source.tracer.modules import modules_named
from flownb.source.tracer.tracer import Tracer
from flownb.source.tracer.values import DATA, Value, is_object, name_of
from flownb.syntax_tree import imported_names

_ROUNDS = 4
_BINDS_ANY = re.compile(r"\bimport \*|\bglobals\(\)(\[.*\]\s*=[^=]|\.update\()|\bexec\(")
_MAY_LOOK_UP = re.compile(rf"\b({'|'.join(LOOKUP_CALLS)})\(|\bformula\s*=")
_GIVEN = {*vars(builtins), "__file__", "__builtins__", MAGIC, "get_ipython"} - {"display", "_", "__IPYTHON__"}


def trace_all(statements: Sequence[Statement], tracer: Tracer) -> list[Statement]:
    """The statements with their effects. One that defines a DAG and also runs it loses the running."""
    # Cells may be out of order. A name that is read above all its bindings is known only in the next round.
    known: dict[str, Value] = {}
    for _ in range(_ROUNDS):
        tracer.top.names = dict(known)
        traced, bound, early = _trace_once(statements, tracer), set[str](), set[str]()
        for statement in traced:
            early |= statement.effects.reads - bound
            bound |= statement.effects.binds
        found = {name: tracer.top.names[name] for name in (early & bound) - _GIVEN if name in tracer.top.names}
        if all(
            name in known and known[name].kind is new.kind and known[name].dags == new.dags
            for name, new in found.items()
        ):
            break
        known = found
    return traced


def _trace_once(statements: Sequence[Statement], tracer: Tracer) -> list[Statement]:
    traced, declared = list[Statement](), set[str | None]()
    for statement in statements:
        effects = statement.effects = tracer.trace(statement.node, statement.within, statement.ends_cell)
        again = effects.makes and all(made.dag_id and made.dag_id in declared for made in effects.makes)
        if effects.runs and effects.touches and effects.cuts and not again:
            statement = without_runs(statement)
            statement.effects = tracer.trace(statement.node, statement.within)
        if statement.is_docstring and statement.spaced and statement.cell is not (traced and traced[-1].cell):
            statement.effects.binds.add("__doc__")
        declared |= {made.dag_id for made in effects.makes}
        traced.append(statement)
    return traced


def definitions(statements: Sequence[Statement], dag_ids: Collection[str] | None = None) -> list[Statement]:
    """The statements that declare or add to a DAG, leaving out DAGs that are declared again, or not asked for."""
    defining = [each for each in statements if each.effects.touches and not each.effects.runs]
    made = [(made, each) for each in defining for made in each.effects.makes]
    latest = {creation.dag_id: each for creation, each in made}
    known = dag_ids is not None and all(dag_id in latest for dag_id in dag_ids)
    wanted = {
        creation.key
        for creation, each in made
        if (not known if creation.dag_id is None else latest[creation.dag_id] is each)
        and (dag_ids is None or creation.dag_id is None or creation.dag_id in dag_ids)
    }
    # A DAG that a module of the project makes has no statement here, but cells may add to it.
    local = {creation.key for each in statements for creation in each.effects.makes}
    return [each for each in defining if each.effects.touches & wanted or each.effects.touches - local]


class Slice(NamedTuple):
    statements: list[Statement]
    keys: set[str]  # The names and objects that they, and their functions, use.
    named_in_text: set[str]  # Such as a table in DuckDB's SQL.


class Slicer:
    """Follows each name that a statement reads back to the statements that gave it its value."""

    def __init__(
        self,
        lowered: Lowered,
        tracer: Tracer,
        cells: Sequence[Cell],
        skipped: Sequence[tuple[Cell, ast.stmt]],
        only_looking: bool,
    ) -> None:
        self._skipped, self._only_looking = skipped, only_looking
        self._all, self._broken, self._tracer, self._cells = lowered.statements, lowered.broken, tracer, cells
        self._place = {statement: index for index, statement in enumerate(self._all)}
        self._texts: dict[int, Text] = {}
        # These may bind any name: `import *`, `globals()[...] = ...` and `exec`.
        self._stars = [each for each in self._all if _BINDS_ANY.search(each.text) and not each.effects.runs]
        self._library_stars = [
            self._place[each]
            for each in self._stars
            if each.is_import and not is_ours(getattr(each.node, "module", ""))
        ]
        # For each name and each object, the statements that bind or change it.
        self._history: dict[str, list[int]] = {}
        for index, statement in enumerate(self._all):
            for key in statement.effects.binds | statement.effects.changes:
                self._history.setdefault(key, []).append(index)

    def needed(self, roots: Iterable[Statement]) -> Slice:
        """The roots and all that they need, each after what it needs at once and otherwise in the notebook's order."""
        before: dict[int, list[int]] = {}
        waiting, later = [self._place[root] for root in roots], set[str]()
        waiting += [index for index, each in enumerate(self._all) if getattr(each.node, "module", "") == "__future__"]
        in_text: set[str] = set()
        while waiting:
            if (index := waiting.pop()) not in before:
                self._refuse_unfit(self._all[index])
                before[index] = sorted(self._needed_at_once(index))
                waiting += [*before[index], *self._needed_later(index, later)]
            if not waiting:  # The text may be in any of the statements, so this comes once they are all known.
                waiting += [each for each in self._named_in_text(before, in_text, later) if each not in before]
        chosen = [self._all[index] for index in _ordered(before)]
        return Slice(chosen, later.union(*(each.effects.reads | each.effects.may_read for each in chosen)), in_text)

    def _named_in_text(self, chosen: Collection[int], found: set[str], later: set[str]) -> Iterator[int]:
        """The statements behind the variables that a library would look up by name. A task cell declares its own."""
        looking = [
            index for index in chosen if not self._all[index].task_id and _MAY_LOOK_UP.search(self._all[index].text)
        ]
        strings = {text for index in chosen for text in self._text_of(index).strings} if looking else set()
        names_by_lookups: dict[frozenset[str], set[str]] = {}
        for index in looking:
            statement = self._all[index]
            lookups = frozenset(self._text_of(index).lookups | ({CODE} if "globals()" in statement.text else set()))
            if lookups not in names_by_lookups:
                names_by_lookups[lookups] = Text(strings, set(lookups)).names(self._imported) & self._history.keys()
            if not (names := names_by_lookups[lookups]):
                continue
            functions = [
                node for node in syntax_tree.walk(statement.node) if isinstance(node, ast.FunctionDef | ast.Lambda)
            ]
            for name in sorted(names.difference(*map(self._tracer.local_names, functions))):
                found.add(name)
                if functions:
                    yield from self._last_values([(name, statement)], later)
                for key in (name, *self._tracer.reach(self._tracer.top.names.get(name, DATA))):
                    history = self._history.get(key, [])
                    yield from history[: bisect_left(history, index)][-1:] if not functions else ()

    def _text_of(self, index: int) -> Text:
        if index not in self._texts:
            self._texts[index] = analyse([self._all[index].node]).text
        return self._texts[index]

    @cached_property
    def _imported(self) -> set[str]:
        importing = (each.node for each in self._all if "import" in each.text)
        return {name for node in importing for inner in syntax_tree.walk(node) for name in modules_named(inner)}

    def _needed_at_once(self, index: int) -> set[int]:
        statement, found, from_below = self._all[index], set(), False
        effects = statement.effects
        for key in sorted(effects.reads | effects.may_read | effects.changes, key=lambda key: (is_object(key), key)):
            history = self._history.get(key, [])
            if above := bisect_left(history, index):
                found.add(history[above - 1])
            elif key in effects.reads and key not in _GIVEN and not _binds(statement, key):
                found.update([other for other in history[-1:] if other != index] or self._missing(key, statement))
                from_below = True
            elif key in OFTEN_REPLACED:
                found.update(star for star in self._library_stars if star < index)
            elif from_below and is_object(key) and key not in effects.changes:
                found.update(history[-1:])
        return found

    def _needed_later(self, index: int, seen: set[str]) -> Iterator[int]:
        """A function reads its names when a task runs, by when they have their last values."""
        waiting = [(key, self._all[index]) for key in sorted(self._all[index].effects.reads_later)]
        waiting += [(name, self._all[index]) for name in annotation_names(self._all[index]) if name in self._history]
        return self._last_values(waiting, seen)

    def _last_values(self, waiting: list[tuple[str, Statement]], seen: set[str]) -> Iterator[int]:
        """`waiting` has names and objects, each with the statement that reads it."""
        tracer = self._tracer
        while waiting:
            key, reader = waiting.pop()
            if key in seen:
                continue
            seen.add(key)
            if history := self._history.get(key):
                yield history[-1]
                reader = self._all[history[-1]]
            elif key in OFTEN_REPLACED:
                yield from self._library_stars
            elif not (is_object(key) or key in _GIVEN or (self._only_looking and self._skipped_setter(key))):
                yield from self._missing(key, reader)
            value = Value(parts=frozenset([key])) if is_object(key) else tracer.top.names.get(key, DATA)
            keys = set(tracer.reach(value))
            if value.node and (around := value.surroundings):
                keys |= {name for name in tracer.free_names(value.node) if around.holder(name) is tracer.top}
            waiting += [(each, reader) for each in sorted(keys)]

    def _skipped_setter(self, name: str) -> str | None:
        """Where a line that is marked `skip` sets the name."""
        return next((cell.where(node.lineno) for cell, node in self._skipped if name in analyse([node]).bound), None)

    def _missing(self, name: str, reader: Statement) -> list[int]:
        if place := self._skipped_setter(name):
            raise FlownbError(
                f"{reader.where} needs {name}, and the line that sets it ({place}) is marked `skip`. "
                "Mark it `keep`, or compute the value in a task."
            )
        if self._stars:
            return [self._place[star] for star in self._stars]
        word = re.compile(rf"\b{re.escape(name)}\b")
        if any(re.search(rf"\bglobal .*{word.pattern}", each.text) for each in self._all):
            return []  # A function sets it when it is first called.
        if name in self._unevaluated or name == "virtualenv_string_args":  # Airflow gives that to another Python.
            return []
        for cell, error in self._broken:
            if word.search(cell.source):
                raise FlownbError(f"{syntax_message(cell, error)}\n{reader.where} needs {name} from it.")
        users = (
            (each, node)
            for each in (reader, *self._all)
            for node in syntax_tree.walk(each.node)
            if isinstance(node, ast.Name) and node.id == name
        )
        user, node = next(users, (reader, reader.node))
        where = f"{user.cell.where()} (task {user.task_id})" if user.task_id else user.cell.where(node.lineno)
        raise FlownbError(f"{where} uses {name}, which no cell defines. {self._remedy(name, word)}")

    @cached_property
    def _unevaluated(self) -> set[str]:
        """The names that are only in annotations, if `from __future__ import annotations` leaves those as text."""
        if not any(("annotations", "__future__.annotations") in imported_names(each.node) for each in self._all):
            return set()
        nodes = [node for each in self._all for node in syntax_tree.walk(each.node)]
        annotations = filter(
            None, (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
        )
        inside = {
            node for annotation in annotations for node in syntax_tree.walk(annotation) if isinstance(node, ast.Name)
        }
        elsewhere = {node.id for node in nodes if isinstance(node, ast.Name) and node not in inside}
        return {node.id for node in inside} - elsewhere

    def _remedy(self, name: str, word: re.Pattern[str]) -> str:
        for cell in self._cells:
            line = cell.source.lstrip().partition("\n")[0]
            if line.startswith("%%task") and re.search(rf"^\s*{word.pattern}[^\n=(]*=[^=]", cell.source, re.MULTILINE):
                return (
                    f"The task cell {cell.where()} assigns it, and hands it only to the task cells of its DAG that are "
                    "below it. Move that cell up, or name it with --after."
                )
            magic = re.search(r"^%%?(run|store|sql|bash|sh|script|flow open)\b.*", cell.source, re.MULTILINE)
            if magic and cell.kind == "code" and (magic[1] in ("run", "flow open") or word.search(magic[0])):
                return f"If `{magic[0]}` in {cell.where()} sets it, import it or assign it in Python instead."
        return f"If its cell was deleted or edited, add a cell that sets {name} again."

    def _refuse_unfit(self, statement: Statement) -> None:
        if MAGIC in statement.text or "get_ipython" in statement.text:
            for node in syntax_tree.walk(statement.node):
                if command := magic_of(node) or ("get_ipython()" * (getattr(node, "id", "") == "get_ipython")):
                    raise FlownbError(
                        f"{statement.cell.where(getattr(node, 'lineno', None))}: a DAG depends on `{command}`, which "
                        "only IPython can run. Write it in Python, or make it a task with %%task NAME --bash."
                    )
        if statement.effects.runs:
            names = ", ".join(sorted(set(map(name_of, statement.effects.binds | statement.effects.changes))))
            raise FlownbError(
                f"{statement.where}: a DAG depends on {names}, which comes from running or loading a DAG here. "
                "Have a task compute the value and pass it on, write it out as a constant, or use another name here."
            )


def _binds(statement: Statement, name: str) -> bool:
    """Whether a loop or a branch of the statement may have set the name by the time it is read."""
    return hasattr(statement.node, "body") and name in analyse([statement.node]).bound


def _ordered(before: dict[int, list[int]]) -> Iterator[int]:
    entered = set()
    for start in sorted(before):
        stack = [] if start in entered else [(start, iter(before[start]))]
        entered.add(start)
        while stack:
            needs = stack[-1][1]
            if (need := next((each for each in needs if each not in entered), None)) is None:
                yield stack.pop()[0]
            else:
                entered.add(need)
                stack.append((need, iter(before[need])))

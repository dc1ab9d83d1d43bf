"""Which statements a notebook's DAGs need, and an order in which they work."""

from __future__ import annotations

import ast
import builtins
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence

from flownb.cells.ipython_syntax import MAGIC, magic_of
from flownb.cells.lowering import Lowered, syntax_message
from flownb.cells.reading import Cell
from flownb.cells.scopes import analyse
from flownb.cells.statements import Statement, without_runs
from flownb.cells.tracing import Tracer
from flownb.model.errors import FlownbError

_GIVEN = {*vars(builtins), "__file__", "__builtins__", MAGIC, "get_ipython"} - {"display", "_", "__IPYTHON__"}


def trace_all(statements: Iterable[Statement], tracer: Tracer) -> list[Statement]:
    """The statements with their effects. One that defines a DAG and also runs it loses the running."""
    traced, declared = [], set[str | None]()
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


class Slicer:
    """Follows each name that a statement reads back to the statements that gave it its value."""

    def __init__(self, lowered: Lowered, tracer: Tracer, cells: Sequence[Cell]) -> None:
        self._all, self._broken, self._tracer, self._cells = lowered.statements, lowered.broken, tracer, cells
        self._place = {statement: index for index, statement in enumerate(self._all)}
        self._stars = [
            each for each in self._all if isinstance(each.node, ast.ImportFrom) and each.node.names[0].name == "*"
        ]
        # For each name, when it is bound or changed, and by which statement.
        self._history: dict[str, list[tuple[float, int]]] = {}
        for index, statement in enumerate(self._all):
            for name in statement.effects.binds | statement.effects.changes:
                self._history.setdefault(name, []).append((index, index))
        self._moved: dict[tuple[str, int], float] = {}
        for name, history in self._history.items():
            self._move_early_changes(name, history)

    def _move_early_changes(self, name: str, history: list[tuple[float, int]]) -> None:
        """`cfg["x"] = 1` above `cfg = {}` can only have run after it."""
        first = next((at for at, (_, index) in enumerate(history) if not self._alters(index, name)), 0)
        for at, (_, index) in enumerate(history[:first]):
            self._moved[name, index] = history[first][0] + (at + 1) / (first + 1)
            history[at] = (self._moved[name, index], index)
        history.sort()

    def _alters(self, index: int, name: str) -> bool:
        return name in self._all[index].effects.reads and not _binds(self._all[index], name)

    def needed(self, roots: Iterable[Statement]) -> list[Statement]:
        """The roots and all that they need, each after what it needs at once and otherwise in the notebook's order."""
        before: dict[int, list[int]] = {}
        waiting, later = [self._place[root] for root in roots], set[str]()
        waiting += [index for index, each in enumerate(self._all) if getattr(each.node, "module", "") == "__future__"]
        while waiting:
            if (index := waiting.pop()) not in before:
                self._refuse_unfit(self._all[index])
                before[index] = sorted(self._needed_at_once(index))
                waiting += [*before[index], *self._needed_later(index, later)]
        return [self._all[index] for index in _ordered(before)]

    def _needed_at_once(self, index: int) -> set[int]:
        effects, found = self._all[index].effects, set()
        for name in effects.reads | effects.may_read | effects.changes:
            history = self._history.get(name, [])
            if at := bisect_left(history, (self._moved.get((name, index), index), -1)):
                found.add(history[at - 1][1])
            elif name in effects.reads and name not in _GIVEN:
                below = [other for _, other in history if other != index]
                if not _binds(self._all[index], name):
                    found.update(below[-1:] or self._missing(name, self._all[index]))
        return found

    def _needed_later(self, index: int, seen: set[str]) -> Iterator[int]:
        """A function reads its names when a task runs, by when they have their last values."""
        statement = self._all[index]
        for name in statement.effects.holds:
            history = self._history.get(name, [])
            for _, other in history[bisect_left(history, (index, index + 1)) :] if f"{name} held" not in seen else ():
                if name in self._all[other].effects.binds:
                    break
                yield other
            else:
                seen.add(f"{name} held")
        names = [(name, statement) for name in statement.effects.reads_later]
        while names:
            name, reader = names.pop()
            if name in seen:
                continue
            seen.add(name)
            if name not in self._history:
                yield from () if name in _GIVEN else self._missing(name, reader)
                continue
            yield (last := self._history[name][-1][1])
            if (value := self._tracer.top.names.get(name)) and value.node and value.scope:
                inner = self._tracer.free_names(value.node)
                names += [(each, self._all[last]) for each in inner if value.scope.holder(each) is self._tracer.top]

    def _missing(self, name: str, reader: Statement) -> list[int]:
        if self._stars:
            return [self._place[star] for star in self._stars]
        word = re.compile(rf"\b{re.escape(name)}\b")
        for cell, error in self._broken:
            if word.search(cell.source):
                raise FlownbError(f"{syntax_message(cell, error)}\n{reader.where} needs {name} from it.")
        users = (
            (each, node)
            for each in (reader, *self._all)
            for node in ast.walk(each.node)
            if isinstance(node, ast.Name) and node.id == name
        )
        user, node = next(users, (reader, reader.node))
        where = f"{user.cell.where()} (task {user.task_id})" if user.task_id else user.cell.where(node.lineno)
        raise FlownbError(f"{where} uses {name}, which no cell defines. {self._remedy(name, word)}")

    def _remedy(self, name: str, word: re.Pattern[str]) -> str:
        for cell in self._cells:
            line = cell.source.lstrip().partition("\n")[0]
            if line.startswith("%%task") and re.search(rf"^\s*{word.pattern}[^\n=(]*=[^=]", cell.source, re.MULTILINE):
                return (
                    f"The task cell {cell.where()} assigns it, and hands it only to the task cells of its DAG that are "
                    "below it. Move that cell up, or name it with --after."
                )
            if cell.kind == "code" and (
                magic := re.search(r"^%%?(run|store|sql|bash|sh|script|flow open)\b.*", cell.source, re.MULTILINE)
            ):
                if magic[1] in ("run", "flow open") or word.search(magic[0]):
                    return f"If `{magic[0]}` in {cell.where()} sets it, import it or assign it in Python instead."
        return f"If its cell was deleted or edited, add a cell that sets {name} again."

    def _refuse_unfit(self, statement: Statement) -> None:
        if MAGIC in statement.text or "get_ipython" in statement.text:
            for node in ast.walk(statement.node):
                if command := magic_of(node) or ("get_ipython()" * (getattr(node, "id", "") == "get_ipython")):
                    raise FlownbError(
                        f"{statement.cell.where(getattr(node, 'lineno', None))}: a DAG depends on `{command}`, which only "
                        "IPython can run. Write it in Python, or make it a task with %%task NAME --bash."
                    )
        if statement.effects.runs:
            names = ", ".join(sorted(statement.effects.binds | statement.effects.changes))
            raise FlownbError(
                f"{statement.where}: a DAG depends on {names}, which comes from running or loading a DAG in the notebook. "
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
            index, needs = stack[-1]
            if (need := next((each for each in needs if each not in entered), None)) is None:
                yield stack.pop()[0]
            else:
                entered.add(need)
                stack.append((need, iter(before[need])))

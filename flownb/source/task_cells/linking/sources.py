"""Finds where each name that one task cell reads comes from: a task, a plain cell, or the context."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import TypeVar, cast

from flownb.source.scopes import OFTEN_REPLACED, analyse
from flownb.source.task_cells.cell import NEXT_CELL, TaskCell, is_future_import, makes_code, use_of_globals
from flownb.source.task_cells.changes import Function
from flownb.source.task_cells.linking.above import Above, Producer
from flownb.source.task_cells.plain_code import CONSOLE, PlainStatement
from flownb.source.task_cells.task import Repeated, Wiring
from flownb.source.text_names import Text
from flownb.source.tracer.known_calls import library_of

T = TypeVar("T")
CONTEXT_NAMES = frozenset(
    {
        *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date", "run_id", "dag_run"),
        *("data_interval_start", "data_interval_end", "params", "ti", "task_instance", "task_instance_key_str"),
        *("prev_data_interval_start_success", "prev_data_interval_end_success"),
        *("prev_start_date_success", "prev_end_date_success", "triggering_asset_events", "outlet_events"),
        *("execution_date", "next_ds", "next_ds_nodash", "prev_ds", "prev_ds_nodash", "yesterday_ds", "tomorrow_ds"),
    }
)
#: Context values whose names are so common that a notebook variable of that name is what the cell means.
COMMON_CONTEXT_NAMES = frozenset({"conn", "var", "macros", "dag", "task"})

#: Where a value that can be watched comes from. A literal comes from no library.
_MAKE_DATA = ("", "numpy", "pandas", "polars", "collections", "json", "yaml")


class Sources:
    """Fills in what a `Wiring` takes. `preferred` has the variables of the tasks that `--after` names."""

    def __init__(self, wiring: Wiring, above: Above, preferred: dict[str, TaskCell]) -> None:
        self.wiring, self.cell = wiring, wiring.cell
        self.above, self.plain, self.preferred = above, above.plain, preferred
        self.position = above.position(self.cell)
        #: Those of the cell together with the statements that it repeats.
        self.names = self.cell.names
        #: The plain cells' variables that it reaches, itself or through their functions, and the statements of each.
        self.reached: dict[str, list[PlainStatement]] = {}
        self.text = self.cell.names.text
        self._linked: set[str] = set()

    @property
    def statements(self) -> list[ast.stmt]:
        return [*(each.node for each in self.wiring.repeated), *self.cell.tree.body]

    @cached_property
    def code_text(self) -> str:
        """That of the cell and of the functions that it calls."""
        helpers = filter(None, map(self.function_named, self.cell.names.reads))
        return "\n".join([self.cell.body, *map(_text_of, helpers)])

    def link_all(self) -> None:
        """Repeating a statement brings in the names that it reads, so go round until nothing is new."""
        wiring, analysed = self.wiring, 0
        while True:
            if len(wiring.repeated) > analysed:
                wiring.repeated.sort(key=self._order)
                self.names, analysed = analyse(self.statements), len(wiring.repeated)
                self.text |= self.names.text
            read = set[str]()
            while more := self._read() - read:  # The text that a name leads to may name others.
                read |= more
                for name in sorted(more):
                    self._reach(name)
            for name in sorted(read - self._linked):
                self.link(name)
            if len(wiring.repeated) == analysed and self._read() <= self._linked:
                break
        made_here = {name for each in wiring.repeated for name in analyse([each.node]).bound}
        wiring.outside -= made_here - self.names.reads
        wiring.borrowed = wiring.outside & (self.names.bound | wiring.in_text)
        wiring.lazy_annotations |= any(is_future_import(each.node) for each in self._statements_for("annotations"))

    def _read(self) -> set[str]:
        names = self.names
        if self.text.lookups:
            named = self.text.names({path.partition(".")[0] for path in self.above.imports.values()})
            self.wiring.in_text = {name for name in named if name in names.bound or self._is_known(name)}
        only_here = self.text.lookups <= names.text.lookups
        bound_first = names.bound_at_lookups or set() if only_here else set()
        in_text = {name for name in self.wiring.in_text - bound_first if self._is_known(name)}
        return (names.reads | (set(self.cell.line.out) - names.certain) | in_text | self.wiring.fallbacks) - {NEXT_CELL}

    def _is_known(self, name: str) -> bool:
        return bool(self.source(name)) or name in CONTEXT_NAMES

    def _statements_for(self, name: str) -> list[PlainStatement]:
        self.wiring.consulted.add(name)
        found = self.plain.statements_for(name, self.position)
        return [] if found and found[0].position > self.position and hasattr(builtins, name) else found

    def source(self, name: str) -> TaskCell | PlainStatement | None:
        """The latest cell above that gives the name a value."""
        if name in self.preferred:
            return self.preferred[name]
        statements, producer = self._statements_for(name), self.above.producers.get(name)
        if not producer:
            return statements[-1] if statements else None
        task = self.above.cells[producer.task_id]
        between = statements and [each for each in statements if producer.position < each.position < self.position]
        if not between:
            return task
        if isinstance(between[-1].node, ast.Delete) and name in between[-1].names.bound:
            return None
        return next((each for each in reversed(between) if name in each.names.assigned | each.changes), task)

    def function_named(self, name: str) -> Function | None:
        source = self.source(name)
        node = source.code.get(name, [None])[0] if isinstance(source, TaskCell) else source and source.node
        return node if isinstance(node, Function) else None

    def remembered(self, what: str, given: object, work: Callable[[Callable[[str], Function | None]], T]) -> T:
        """The result of an analysis that depends only on the cell, on `given` and on what it asks of `function_named`.

        A plain cell may have all the tasks linked again, and nearly all get the same answers. Don't change the result.
        """
        if what in self.cell.analyses:
            was_given, answers, result = self.cell.analyses[what]
            if was_given == given and all(self.function_named(name) is was for name, was in answers.items()):
                return cast("T", result)
        asked: dict[str, Function | None] = {}
        result = work(lambda name: asked.setdefault(name, self.function_named(name)))
        self.cell.analyses[what] = given, asked, result
        return result

    def link(self, name: str) -> None:
        self._linked.add(name)
        wiring, source = self.wiring, self.source(name)
        if (deleted := self.above.deleted.get(name)) and deleted[0] is source:
            wiring.refuse(f"Task {self.cell.task_id} reads {name}, which {deleted[1]} has deleted.")
        if isinstance(source, TaskCell):
            if name in source.imports:
                wiring.imports.add(source.imports[name])
            elif name in source.code:
                self.repeat(source.code[name], source, name)
            else:
                wiring.inputs[name] = source.task_id
        elif name in CONTEXT_NAMES or (name in COMMON_CONTEXT_NAMES and name not in self.above.names):
            wiring.context.add(name)
            if source and source.position < self.position and _is_own_value(name, source):
                wiring.refuse(
                    f"Task {self.cell.task_id} reads {name}, which both {source.where} and Airflow's context give. "
                    "Rename the notebook's variable, or if it stands in for the context's, mark it `# flownb: skip`."
                )
        elif not source and self._is_hidden_builtin(name):
            wiring.imports.add(f"from builtins import {name}")
        elif not (source and self._repeats_helper(name)):
            wiring.outside.add(name)

    def _is_hidden_builtin(self, name: str) -> bool:
        """Whether it means the builtin here, though the task itself or a cell below gives the name another value."""
        if not hasattr(builtins, name) or name.startswith("_"):
            return False
        stars = self._statements_for("*") if name in OFTEN_REPLACED else []
        if stars and stars[0].position < self.position:
            return False
        return bool(stars or name in self.names.bound or self.plain.statements_for(name, self.position))

    def watch(self, name: str) -> bool:
        """Have the task see whether it changes a plain cell's value, if the name is one."""
        source = self.source(name)
        if not isinstance(source, PlainStatement) or makes_code(source.node) or self.plain.is_constant(name):
            return False
        if not self.plain.holds_data(name) or library_of(self.plain.origin_of(name)) not in _MAKE_DATA:
            return False
        self._reach(name)
        self.link(name)
        self.wiring.may_change.add(name)
        return True

    # What it repeats

    def repeat(self, nodes: Iterable[ast.stmt], source: TaskCell | PlainStatement, what: str) -> None:
        for node in nodes:
            if Repeated(node, source) not in self.wiring.repeated:
                self.wiring.repeated.append(Repeated(node, source))
                if moved := self.changed_since(node, source):
                    self.wiring.refuse(
                        f"Task {self.cell.task_id} has to repeat {what} from {_where(source)}, but that uses {moved}, "
                        f"which has changed since. Give that value a name of its own, or write {what} in this cell."
                    )

    def changed_since(self, node: ast.stmt, source: TaskCell | PlainStatement) -> str | None:
        """A name that a statement reads as it runs, and that has another value by the time this task starts."""
        for name in sorted(analyse([node]).immediate):
            now = self.source(name)
            if isinstance(source, TaskCell) and now is source:
                after = source.tree.body[source.tree.body.index(node) :]
                if any(name in source.statement_names[each].bound for each in after):
                    return name
            elif now and self._order(Repeated(node, now))[:2] > self._order(Repeated(node, source))[:2]:
                is_import = name in now.imports if isinstance(now, TaskCell) else now.is_import
                if not is_import and (isinstance(now, TaskCell) or now.position < self.position):
                    return name
        return None

    def _order(self, repeated: Repeated) -> tuple[int, int, int]:
        source = repeated.source
        if isinstance(source, TaskCell):
            return self.above.position(source), self.above.order[source.task_id], repeated.node.lineno
        return source.position, -1, repeated.node.lineno

    # The plain cells' variables

    def _reach(self, name: str) -> None:
        """Follow a plain cell's variable to the globals that its functions read."""
        todo = [name]
        for each in todo:
            source = self.source(each)
            if isinstance(source, TaskCell) and self.above.has_lookups:
                self.text |= Text(self.above.strings.get((source.task_id,)) or source.names.text.strings)
            if each in self.reached or not isinstance(source, PlainStatement):
                continue
            statements = self.reached[each] = self._statements_for(each)
            if self.plain.is_replaced(each, statements[-1]):
                self.wiring.pinned[each] = statements[-1]
            for statement in statements:
                self.text |= statement.names.text if makes_code(statement.node) else Text(self._strings(statement))
                todo += sorted(set().union(*self.plain.code_held(statement, self.position)))
                self._refuse_unfit(each, statement)

    def _strings(self, statement: PlainStatement) -> set[str]:
        """Those of the statement, and of the variables that it may have built its value from."""
        parts = (self.plain.statements_for(name, statement.position + 1) for name in statement.names.immediate)
        built_from = (part for each in parts for part in each if not makes_code(part.node))
        return statement.names.text.strings.union(*(part.names.text.strings for part in built_from))

    def _refuse_unfit(self, name: str, statement: PlainStatement) -> None:
        task_id = self.cell.task_id
        may_use_globals = statement.names.reads & {"globals", "exec"} and makes_code(statement.node)
        if may_use_globals and (use := use_of_globals(statement.node)):
            self.wiring.refuse(
                f"Task {task_id} uses {name}, which has `{use}`, but a task's variables are not globals. "
                f"Pass {name} what it needs as an argument."
            )
        if found := self._task_variable_used(statement, set()):
            variable, producer, user = found
            self.wiring.refuse(
                f"Task {task_id} uses {name}, but {user.where} works on {variable} of task {producer.task_id} outside "
                "any task. Make that a task cell, or if it only explores, start it with `# flownb: skip`."
            )
        if self.cell.parts and (earlier := self._part_above(name, statement)):
            self.wiring.refuse(
                f"{statement.where} sets {name} between the cells of task {task_id}, which {earlier} it above that. "
                f"Start that cell with `%%task {task_id} --append`, or move it above the task."
            )

    def _task_variable_used(
        self, statement: PlainStatement, seen: set[PlainStatement]
    ) -> tuple[str, Producer, PlainStatement] | None:
        """A task's variable that a plain statement's value comes from, however indirectly."""
        seen.add(statement)
        if statement.position <= self.above.position(next(self.above.cells_from(0))):
            return None
        for name in sorted(statement.names.immediate):
            made_by = [
                each for each in self.plain.statements_for(name, statement.position + 1) if each is not statement
            ]
            made_by = [each for each in made_by if each.position <= statement.position]
            self.wiring.consulted.add(name)
            bound_at = max((each.position for each in made_by if name in each.names.bound), default=CONSOLE - 1)
            producers = filter(None, takewhile(bool, self.above.producers.so_far(name)))
            task = next((each for each in producers if each.position < statement.position), None)
            if task and not task.code and CONSOLE != bound_at < task.position:
                return name, task, statement
            for other in made_by:
                if other not in seen and (found := self._task_variable_used(other, seen)):
                    return found
        return None

    def _part_above(self, name: str, statement: PlainStatement) -> str | None:
        """Whether a cell of this task that is above a plain statement "reads" or "sets" the same name."""
        above = [part for part in self.cell.parts if self.above.positions.get(part, 0) < statement.position]
        if not above or len(above) == len(self.cell.parts) or statement.is_import:
            return None
        if any(name in part.names.bound for part in above):
            return "sets"
        had_value = any(
            each.position < statement.position for each in self.plain.statements_for(name, statement.position)
        )
        return "reads" if had_value and any(name in part.names.immediate for part in above) else None

    def check_parts(self) -> None:
        """A plain cell between two cells of the task can't give the task's own variables another value."""
        for index, part in enumerate(self.cell.parts[1:], 1):
            start = self.above.positions.get(self.cell.parts[index - 1], 0)
            for name in sorted(part.names.immediate & self.names.bound):
                self.wiring.consulted.add(name)
                for statement in self.plain.statements_for(name, self.above.positions.get(part, 0))[-1:]:
                    if statement.position > start:
                        self._refuse_unfit(name, statement)

    def _repeats_helper(self, name: str) -> bool:
        """A plain cell's function must read the task's variables as globals, so its definition goes into the task."""
        found = self._differing_global(name, True, set())
        if found is None:
            return False
        statements = self.reached[name]
        if len(statements) == 1 and makes_code(statements[0].node) and not statements[0].names.declared_global:
            self.repeat([statements[0].node], statements[0], name)
            return True
        helper, variable = found
        self.wiring.refuse(
            f"Task {self.cell.task_id} uses {name}, and {helper} ({self.reached[helper][0].where}) reads {variable} "
            f"as a global, which would not be the task's {variable}. "
            f"Pass it as an argument, or make {name} in the task."
        )
        return False

    def _differing_global(self, name: str, can_copy: bool, seen: set[str]) -> tuple[str, str] | None:
        """A function that a variable leads to, and a global of it that is something else inside this task."""
        seen.add(name)
        for statement in self.reached.get(name, ()):
            can_copy = can_copy and self.plain.is_kernel and statement.is_simple_function
            read, kept = self.plain.code_held(statement, self.position)
            if makes_code(statement.node) and statement.names.text.lookups:
                read = read | self.wiring.in_text
            for variable in sorted(read):
                if self._differs(variable, statement, can_copy):
                    return name, variable
            for other in sorted((read | kept) - seen):
                if found := self._differing_global(other, can_copy, seen):
                    return found
        return None

    def _differs(self, name: str, reader: PlainStatement, can_copy: bool) -> bool:
        source, statements = self.source(name), self._statements_for(name)
        is_imported = bool(statements) and statements[-1].is_import
        if name in self.cell.names.bound:
            return not (is_imported and name in self.cell.imports)
        if isinstance(source, TaskCell):
            # What is typed into a console is no part of the notebook, so no task is made to wait for another by it.
            return bool(statements or reader.position != CONSOLE) and not (is_imported and name in source.imports)
        if source is None:
            return name in CONTEXT_NAMES and name not in self.above.names
        return self.plain.is_replaced(name, source) and not can_copy


_text_of = lru_cache(maxsize=256)(ast.unparse)


def _is_own_value(name: str, statement: PlainStatement) -> bool:
    """Analyses use these names for their own ends. Text is taken for a date that stands in for the context's."""
    value = getattr(getattr(statement.node, "value", None), "value", None)
    return name in ("ds", "ts", "params") and not isinstance(value, str) and statement.position != CONSOLE


def _where(source: TaskCell | PlainStatement) -> str:
    return f"task {source.task_id}" if isinstance(source, TaskCell) else source.where

"""The statements that `%%task` cells stand for in a file: a `@task` function for each, its call, and its edges."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from flownb import syntax_tree
from flownb.source.cells import Cell
from flownb.source.edits import Edits
from flownb.source.literals import Writer, text_literal
from flownb.source.magic_lines import identifier
from flownb.source.statements import Statement, has_own_display, without_display
from flownb.source.task_cells.cell import TaskCell
from flownb.source.task_cells.function import call_source, function_source
from flownb.source.task_cells.helpers import Helpers
from flownb.source.task_cells.linking.wiring import wire
from flownb.source.task_cells.plain_code import PlainCode
from flownb.source.task_cells.settings import PLOTS
from flownb.source.task_cells.task import Wiring

_PEEK = re.compile(r"head|tail|sample|describe|value_counts|nunique|unique|count|sum|mean|min|max|round|len|list|type")


class Refusal(NamedTuple):
    """Why a task cell would not mean what the plain cell does. `rule` names any check that finds it too."""

    text: str
    dag_id: str
    rule: str


@dataclass
class _Planned:
    wiring: Wiring
    cell: Cell
    dag: str  # The DAG's variable.
    function: str = ""
    result: str = ""  # The variable that holds the task, if another statement needs it.


class TaskWriter:
    """`names` are those that the notebook's other cells bind. `texts` are those of all its cells."""

    def __init__(
        self, writer: Writer, paths: Mapping[str, str], names: set[str], plain: PlainCode, texts: Collection[str]
    ) -> None:
        self._writer, self._paths, self._names = writer, paths, names
        self._plots, self._prints = any(map(PLOTS.search, texts)), not any(map(has_own_display, texts))
        self._plain = plain
        self.refusals: list[Refusal] = []
        self._dags: dict[str, dict[str, _Planned]] = {}
        self._helpers = Helpers(writer, names)

    def plan(self, dag_id: str, variable: str, cells: list[tuple[TaskCell, Cell]]) -> None:
        wirings = wire([parsed for parsed, _ in cells], self._names, self._plain)
        for parsed, cell in cells:
            if refusal := wirings[parsed.task_id].refusal:
                rule = "shared-global" if wirings[parsed.task_id].misses_global_change else ""
                self.refusals.append(Refusal(f"{cell.where()}: {refusal}", dag_id, rule))
        planned = {parsed.task_id: _Planned(wirings[parsed.task_id], cell, variable) for parsed, cell in cells}
        self._dags[dag_id] = planned
        self._helpers.avoid(name for wiring in wirings.values() for name in wiring.cell.names.bound)
        self._writer.taken |= {name for wiring in wirings.values() for name in wiring.outside | wiring.in_text} - {
            "task",
            "timedelta",
        }
        linked = {name for parsed, _ in cells if parsed.line.after for name in (parsed.task_id, *parsed.line.after)}
        producers = {producer for wiring in wirings.values() for producer in wiring.inputs.values()}
        for task_id, task in planned.items():
            name = identifier(task_id)
            if name == "task":
                name = "task_"
            if task.wiring.cell.line.bash:
                task.result = self._writer.fresh(name, f"{name}_task") if task_id in linked else ""
                continue
            task.function = self._writer.fresh(name, f"{name}_task")
            if task_id in producers or task_id in linked:
                task.result = self._writer.fresh(f"{name}_out" if task_id in producers else f"{name}_done")

    def inputs(self) -> dict[str, dict[str, tuple[Cell, dict[str, str]]]]:
        return {
            dag_id: {name: (task.cell, task.wiring.inputs) for name, task in tasks.items()}
            for dag_id, tasks in self._dags.items()
        }

    def statements(self, dag_id: str, task_id: str) -> Iterator[Statement]:
        task = self._dags[dag_id][task_id]
        wiring, line = task.wiring, task.wiring.cell.line
        if line.bash:
            arguments = {"task_id": task_id, "bash_command": wiring.cell.script, **line.arguments}
            call = f"{self._writer.name(self._paths['BashOperator'])}({', '.join(self._writer.arguments(arguments))})"
        else:
            arguments = {"task_id": task_id} if task.function != task_id else {}
            arguments |= line.arguments | ({"multiple_outputs": True} if wiring.outputs else {})
            options = f"({', '.join(self._writer.arguments(arguments))})" if arguments else ""
            copied = {name for name, giver in wiring.pinned.items() if self._plain.is_changed_later(name, giver)}
            function = function_source(self._unshown(wiring), task.function, self._names, self._helpers.name, copied)
            decorator = self._writer.name(self._paths["task"])
            statement = Statement.written(f"@{decorator}{options}\n{function}", task.cell, 1)
            yield replace(statement, task_id=task_id, spaced=True)
            results = {other: self._dags[dag_id][other].result for other in wiring.inputs.values()}
            call = call_source(wiring, task.function, results)
        yield Statement.written(f"{task.result} = {call}" if task.result else call, task.cell, within=task.dag)

    def _unshown(self, wiring: Wiring) -> Wiring:
        parts = wiring.cell.all_parts
        between = f"\n{self._helpers.name('close_figures')}()\n\n" if self._plots and len(parts) > 1 else "\n\n"
        body = between.join(_unshown(part.body, wiring.outputs, self._prints).strip("\n") for part in parts)
        return replace(wiring, cell=replace(wiring.cell, body=body))

    @property
    def lazy_annotations(self) -> bool:
        """Whether a task cell has `from __future__ import annotations`, which must go to the top of the file."""
        return any(task.wiring.cell.lazy_annotations for tasks in self._dags.values() for task in tasks.values())

    def helpers(self, cell: Cell) -> list[Statement]:
        """The functions that the tasks written so far call."""
        return [replace(Statement.written(text, cell), spaced=True) for text in self._helpers.sources()]

    def edges(self, groups: Collection[str]) -> Iterator[Statement]:
        """Those of `--after`, which may name a task or a group that any cell defines."""
        for planned in self._dags.values():
            for task in planned.values():
                earlier = [
                    planned[name].result if name in planned else _looked_up(task.dag, name, groups)
                    for name in task.wiring.cell.line.after
                    if name not in task.wiring.inputs.values()
                ]
                if earlier:
                    left = earlier[0] if len(earlier) == 1 else f"[{', '.join(earlier)}]"
                    yield Statement.written(f"{left} >> {task.result}", task.cell, within=task.dag)


def _looked_up(dag: str, name: str, groups: Collection[str]) -> str:
    if name.rpartition(".")[2] in groups:
        return f"{dag}.task_group_dict[{text_literal(name)}]"
    return f"{dag}.get_task({text_literal(name)})"


def _unshown(body: str, outputs: set[str], prints: bool) -> str:
    """Without what only a notebook shows. A value that nothing else would use is printed to the task's log."""
    body = without_display(body, ast.parse(body)) if prints and "display" in body else body
    tree, edits = ast.parse(body), Edits(body)
    match tree.body[-1:]:
        case [ast.Expr(value=shown) as last] if _only_looks(shown):
            names = {node.id for node in syntax_tree.walk(shown) if isinstance(node, ast.Name)}
            if names & outputs and len(tree.body) > 1:
                edits.remove(last, alone=False)
            else:
                edits.wrap(shown, "print(", ")")
    return edits.result().rstrip()


def _only_looks(shown: ast.expr) -> bool:
    called = (node.func for node in syntax_tree.walk(shown) if isinstance(node, ast.Call))
    harmless = all(_PEEK.fullmatch(getattr(each, "attr", None) or getattr(each, "id", "")) for each in called)
    return harmless and not isinstance(shown, ast.Constant)

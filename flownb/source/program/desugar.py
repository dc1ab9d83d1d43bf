"""A notebook's cells as plain Python: `%%dag` as a DAG and its block, `%%task` as a function and its call."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from flownb.airflow_names.import_paths import is_ours, meaning
from flownb.model.errors import FlownbError
from flownb.source import ipython_syntax, magic_lines
from flownb.source.cells import Cell
from flownb.source.declarations import Declaration, dag_of, declares
from flownb.source.literals import Writer, text_literal
from flownb.source.scopes import analyse
from flownb.source.statements import Statement, has_own_display, split, without_display
from flownb.source.task_cells.cell import TaskCell, joined, read_cell
from flownb.source.task_cells.codegen import Refusal, TaskWriter
from flownb.source.task_cells.plain_code import plain_code
from flownb.source.tracer.tracer import Tracer
from flownb.syntax_tree import imported_names

# A cell that doesn't parse is exploration, unless it has one of these.
_DEFINING = re.compile(r"\bDAG\s*\(|@(dag|task|asset)\b|\btask_id\s*=|\bdag\s*=|\w\)?\s*>>\s*[\w\[]|\bchain\(")
_GROUP = re.compile(r"""(?:TaskGroup\(|group_id=|@task_group\()\s*["']([\w-]+)|@task_group.*\s+def (\w+)""")
_OLDER_PATHS = {
    "DAG": "airflow.DAG",
    "task": "airflow.decorators.task",
    "BashOperator": "airflow.operators.bash.BashOperator",
}


@dataclass
class Lowered:
    statements: list[Statement]
    broken: list[tuple[Cell, SyntaxError]] = field(default_factory=list)
    # For each DAG and each of its task cells, in order: the cell, and the task that each of its variables comes from.
    task_inputs: dict[str, dict[str, tuple[Cell, dict[str, str]]]] = field(default_factory=dict)
    # The functions of the cells in which `display` became `print`.
    printing: set[str] = field(default_factory=set)
    # The numbers of all the cells of a task, by that of its first.
    task_cells: dict[int, list[int]] = field(default_factory=dict)


@dataclass
class _Declaration:
    """A `%dag` or `%%dag` line."""

    line: magic_lines.DagLine
    cell: Cell
    number: int
    #: The line that gives the DAG its options, which may be a later one.
    options: magic_lines.DagLine | None = None


@dataclass
class _Task:
    parsed: TaskCell
    cell: Cell
    dag_id: str = ""


_Part = Statement | _Declaration | _Task


def lower(cells: Sequence[Cell], tracer: Tracer, refusals: list[Refusal] | None = None) -> Lowered:
    """`tracer` is a fresh one, to learn which DAGs the plain cells declare.

    A task cell that can't keep its meaning is an error, unless there is a list of `refusals` to add it to.
    """
    parts: list[_Part] = []
    broken = []
    prints = not any(has_own_display(cell.source) for cell in cells if cell.kind != "markdown")
    for cell in cells:
        try:
            parts += _parts(cell, prints) if cell.kind != "markdown" else ()
        except SyntaxError as error:
            if cell.kind == "file" or _DEFINING.search(cell.source) or re.match(r"\s*%%(dag|task)\b", cell.source):
                raise FlownbError(syntax_message(cell, error)) from None
            broken.append((cell, error))
        except (FlownbError, ValueError) as error:
            raise FlownbError(f"{cell.where()}: {error}") from None
    parts = _without_forgotten(parts)
    plain = [part for part in parts if isinstance(part, Statement)]
    texts = (cell.source for cell in cells if cell.kind != "markdown" and "display(" in cell.source)
    printing = {name for text in texts for name in re.findall(r"\bdef (\w+)", text)}
    if len(plain) == len(parts):
        return Lowered(plain, broken, {}, printing)
    written = _Magics(parts, plain, tracer)
    statements = written.statements()
    if refusals is not None:
        refusals += written.tasks.refusals
    elif written.tasks.refusals:
        raise FlownbError(written.tasks.refusals[0].text)
    return Lowered(statements, broken, written.tasks.inputs(), printing, written.numbers)


def _without_forgotten(parts: list[_Part]) -> list[_Part]:
    """`%flow forget TASK` undoes the definition above it."""
    kept: list[_Part] = []
    for part in parts:
        command = ipython_syntax.magic_of(part.node) if isinstance(part, Statement) else None
        if command and command.split()[:2] == ["%flow", "forget"]:
            for task_id in command.split()[2:]:
                kept = [each for each in kept if not _defines_only(each, task_id, part.cell)]
        kept.append(part)
    return kept


def _defines_only(part: _Part, task_id: str, forgetter: Cell) -> bool:
    if not isinstance(part, Statement):
        return isinstance(part, _Task) and part.parsed.task_id == task_id
    named = re.findall(r"""\btask_id\s*=\s*["']([^"']+)""", part.text)
    if named == [task_id] and isinstance(part.node, ast.Expr):
        return True
    if task_id in named or re.search(rf"@task\b.*\s+def {re.escape(task_id)}\(", part.text):
        raise FlownbError(
            f"{forgetter.where()} forgets the task {task_id}, which {part.where} still defines. "
            "Delete it there, and then the `%flow forget` line."
        )
    return False


def syntax_message(cell: Cell, error: SyntaxError) -> str:
    return f"{cell.where(error.lineno)} is not valid Python ({error.msg}): {(error.text or '').strip()}"


def _parts(cell: Cell, prints: bool) -> Iterator[_Part]:
    """With `prints`, `display` becomes `print`."""
    line, body = ipython_syntax.split_cell_magic(cell.source)
    name, _, rest = line.replace("\t", " ").partition(" ")
    top = cell.source[: max(cell.source.find(line), 0)].count("\n") + 1
    within = None
    if name == "%%task":
        yield _Task(read_cell(magic_lines.parse_task(rest), body.split("\n", top)[-1], first_line=top + 1), cell)
        return
    if name == "%%dag":
        yield (declaration := _Declaration(magic_lines.parse_dag(rest), cell, top))
        within = declaration.line.dag_id
    elif name:
        return
    text, tree = (body, ast.parse(body)) if cell.kind == "file" else ipython_syntax.parse(body)
    if prints and "display" in text and (printing := without_display(text, tree)) != text:
        text, tree = printing, ast.parse(printing)
    for statement in split(text, tree, cell, within):
        command = ipython_syntax.magic_of(statement.node) or ""
        if command.startswith("%dag "):
            yield _Declaration(magic_lines.parse_dag(command[5:]), cell, statement.node.lineno)
        else:
            yield statement


class _Magics:
    """Writes the statements that the magics stand for."""

    def __init__(self, parts: list[_Part], plain: list[Statement], tracer: Tracer) -> None:
        self.parts, self.tracer = parts, tracer
        imported, self.names = _bound_names(plain)
        self.names |= {part.line.variable for part in parts if isinstance(part, _Declaration)}
        # flownb's own names would turn Airflow 2's spelling into 3's.
        first = next(part.cell for part in parts if not isinstance(part, Statement))
        above = parts[: max(index for index, part in enumerate(parts) if part.cell is first) + 1]
        paths = [path for part in above if isinstance(part, Statement) for _, path in imported_names(part.node)]
        older = any(re.match(r"airflow\.(?!sdk)", path) for path in paths)
        self.paths = _OLDER_PATHS if older else {name: f"flownb.{name}" for name in _OLDER_PATHS}
        known = {name: self.paths.get(_last(path), path) if is_ours(path) else path for name, path in imported.items()}
        sources = {part.cell.source for part in parts}
        self.writer = Writer(self.names, known)
        has_tasks = any(isinstance(part, _Task) for part in parts)
        code = plain_code(
            (index, part) for index, part in enumerate(parts) if has_tasks and isinstance(part, Statement)
        )
        code.positions = {part.parsed: index for index, part in enumerate(parts) if isinstance(part, _Task)}
        self.tasks = TaskWriter(self.writer, self.paths, self.names, code, sources)
        self.variables: dict[str, str] = {}
        self.declared: dict[str, _Declaration] = {}
        self.plain: dict[str, int] = {}
        self.numbers: dict[int, list[int]] = {}

    def statements(self) -> list[Statement]:
        self._find_dags()
        tasks, cells = self.tasks, self._task_cells()
        for dag_id, of_dag in cells.items():
            tasks.plan(dag_id, self.variables[dag_id], [_joined(parts) for parts in of_dag.values()])
            self.numbers |= {parts[0].cell.number: [part.cell.number for part in parts] for parts in of_dag.values()}
        found: list[Statement] = []
        for part in self.parts:
            if isinstance(part, Statement):
                found.append(replace(part, within=self.variables[part.within]) if part.within else part)
            elif isinstance(part, _Declaration):
                variable = self.variables[part.line.dag_id]
                if self.declared.get(part.line.dag_id) is part:
                    found.append(self._header(part))
                elif part.line.variable != variable:
                    found.append(Statement.written(f"{part.line.variable} = {variable}", part.cell, part.number))
            elif cells[part.dag_id][part.parsed.task_id][-1] is part:
                found += tasks.statements(part.dag_id, part.parsed.task_id)
        found += tasks.edges({a or b for part in found for a, b in _GROUP.findall(part.text)})
        future = ["from __future__ import annotations"] if tasks.lazy_annotations else []
        imports = [Statement.written(text, found[0].cell) for text in (*future, *self.writer.imports)]
        return [*imports, *found, *tasks.helpers(found[-1].cell)]

    def _find_dags(self) -> None:
        """Give each magic the DAG that it means, and each such DAG a variable."""
        traced = any(
            isinstance(part, Statement) and re.search(r"DAG\b|@\S*dag\b|_dag\b", part.text) for part in self.parts
        )
        so_far: dict[str, Declaration] = {}
        last_above: list[tuple[_Task, list[Declaration]]] = []

        def declare(declaration: Declaration) -> None:
            so_far.pop(declaration.dag_id, None)
            so_far[declaration.dag_id] = declaration

        for index, part in enumerate(self.parts):
            if isinstance(part, Statement):
                for made in self.tracer.trace(part.node).makes if traced else ():
                    self.plain[made.dag_id or ""] = index
                    declare(Declaration(made.dag_id or "", part.where))
            elif isinstance(part, _Declaration):
                with _located(part.cell):
                    is_new = declares(part.line, so_far.get(part.line.dag_id))
                if is_new:
                    declare(Declaration(part.line.dag_id, part.cell.where(), part.line))
                    # The header stays where the DAG first appears, above all that adds to it.
                    first = self.declared.setdefault(part.line.dag_id, part)
                    first.options = part.line
                    self.variables[part.line.dag_id] = first.line.variable
                elif part.line.dag_id not in self.variables:
                    self._name_plain(part.line.dag_id, part.cell)
            else:
                last_above.append((part, list(so_far.values())[-1:]))
        for task, above in last_above:
            line = task.parsed.line
            task.dag_id = dag_of(line, task.cell.where(), above, list(so_far.values()) if line.dag_id else ())
            if task.dag_id not in self.variables:
                self._name_plain(task.dag_id, task.cell)

    def _name_plain(self, dag_id: str, cell: Cell) -> None:
        """Find, or add, the variable of a DAG that plain Python declares."""
        if not dag_id:
            raise FlownbError(
                f"{cell.where()} adds to a DAG whose id is computed. Write the id out, or declare it with %dag NAME."
            )
        statement = self.parts[self.plain[dag_id]]
        assert isinstance(statement, Statement)
        match statement.node:
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.With(items=[ast.withitem(optional_vars=ast.Name(id=name))])
            ):
                self.variables[dag_id] = name
            case ast.Expr(value=call) | ast.With(items=[ast.withitem(context_expr=call, optional_vars=None)]):
                name = self.variables[dag_id] = self.writer.fresh(
                    magic_lines.identifier(dag_id), magic_lines.identifier(f"{dag_id}_dag")
                )
                edits = statement.edits()
                edits.wrap(call, *((f"{name} = ", "") if isinstance(statement.node, ast.Expr) else ("", f" as {name}")))
                self.parts[self.plain[dag_id]] = statement.edited(edits.result())
            case _:
                raise FlownbError(
                    f"{cell.where()} adds to the DAG {dag_id}, which {statement.where} keeps in no variable. "
                    f"Declare it as `name = DAG(...)`, or with %dag {dag_id}."
                )

    def _task_cells(self) -> dict[str, dict[str, list[_Task]]]:
        """The cells of each task of each DAG."""
        cells: dict[str, dict[str, list[_Task]]] = {}
        for part in self.parts:
            if not isinstance(part, _Task):
                continue
            task_id, tasks = part.parsed.task_id, cells.setdefault(part.dag_id, {})
            if task_id in tasks and not part.parsed.line.append:
                raise FlownbError(
                    f"{tasks[task_id][0].cell.where()} and {part.cell.where()} both define the task {task_id}. "
                    "Delete one of them, rename it, or give the second --append."
                )
            if part.parsed.line.append and (above := next(reversed(tasks), None)) != task_id:
                found = f"the task cell above it is of {above}" if above else "no cell above it starts that task"
                raise FlownbError(
                    f"{part.cell.where()} appends to {task_id}, but {found}. "
                    f"Put it right below the other cells of {task_id}, or make it a task of its own."
                )
            tasks.setdefault(task_id, []).append(part)
        return cells

    def _header(self, part: _Declaration) -> Statement:
        line = part.line
        arguments = self.writer.arguments((part.options or line).options)
        call = (
            f"{self.writer.name(self.paths['DAG'])}({', '.join([f'dag_id={text_literal(line.dag_id)}', *arguments])})"
        )
        return replace(Statement.written(f"{line.variable} = {call}", part.cell, part.number), declares=line.variable)


def _joined(parts: list[_Task]) -> tuple[TaskCell, Cell]:
    with _located(parts[-1].cell):
        return joined([part.parsed for part in parts]), parts[0].cell


@contextmanager
def _located(cell: Cell) -> Iterator[None]:
    """Name the cell in any refusal."""
    try:
        yield
    except FlownbError as error:
        raise FlownbError(f"{cell.where()}: {error}") from None


def _bound_names(statements: list[Statement]) -> tuple[dict[str, str], set[str]]:
    """The path of each name that only ever stands for one import, and every name that the statements bind."""
    paths: dict[str, list[str]] = {}
    for statement in statements:
        for name, path in imported_names(statement.node):
            paths.setdefault(name, []).append(path)
    assigned = analyse(statement.node for statement in statements if not statement.is_import).bound
    imported = {
        name: found[0] for name, found in paths.items() if name not in assigned and len(set(map(meaning, found))) == 1
    }
    return imported, assigned | set(paths)


def _last(path: str) -> str:
    return path.rpartition(".")[2]

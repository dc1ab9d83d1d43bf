"""A `%%task` cell as a function: what it takes from which task, what it hands on, and its source."""

from __future__ import annotations

import ast
import textwrap
import zlib
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flownb.model.errors import FlownbError, suggest
from flownb.source.magic_lines import TaskLine, identifier
from flownb.source.scopes import Names, analyse
from flownb.source.task_cells.sql import python_for
from flownb.store.xcom.cell_values import to_xcom

CONTEXT_NAMES = frozenset(
    {
        *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date", "run_id", "dag_run"),
        *("data_interval_start", "data_interval_end", "params", "ti", "task_instance", "task_instance_key_str"),
        *("prev_data_interval_start_success", "prev_data_interval_end_success"),
        *("prev_start_date_success", "prev_end_date_success", "triggering_asset_events", "outlet_events"),
        *("execution_date", "next_ds", "next_ds_nodash", "prev_ds", "prev_ds_nodash", "yesterday_ds", "tomorrow_ds"),
    }
)
# Context values whose names are so common that a notebook variable of that name is what the cell means.
COMMON_CONTEXT_NAMES = frozenset({"conn", "var", "macros", "dag", "task"})
#: Called between the cells of one task. Jupyter closes pyplot's figures there, so that each cell draws its own.
NEXT_CELL = "_next_cell"


@dataclass(frozen=True, eq=False)
class TaskCell:
    """A parsed cell. `imports` maps each name that a top-level import binds to a statement that binds it."""

    line: TaskLine
    body: str
    tree: ast.Module
    names: Names
    imports: dict[str, str]
    definitions: frozenset[str]
    filename: str
    #: For a task of several cells: each of them.
    parts: tuple[TaskCell, ...] = ()

    @property
    def task_id(self) -> str:
        return self.line.task_id

    @property
    def reads(self) -> set[str]:
        return self.names.reads | (set(self.line.out) - self.names.certain)

    @property
    def returned(self) -> str | None:
        """The variable that a `--sql` cell returns as it is. Other cells return a dict of theirs."""
        return identifier(self.task_id) if self.line.conn else None

    @property
    def script(self) -> str:
        """A `--bash` cell's command. The newline keeps Airflow from taking a closing `x.sh` for a template file."""
        return self.body.strip("\n") + "\n"


@dataclass
class Wiring:
    """A cell's place among the task cells of its DAG."""

    cell: TaskCell
    inputs: dict[str, str] = field(default_factory=dict)
    """The task that each variable comes from."""
    outputs: set[str] = field(default_factory=set)
    """What is stored: the variables that other tasks read, and those of `--out`."""
    returned_inputs: set[str] = field(default_factory=set)
    """The inputs that are their task's whole return value."""
    context: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    """Import statements of other task cells that this one relies on."""
    outside: set[str] = field(default_factory=set)
    """What else it reads: the notebook's own names, and builtins."""
    read_later: dict[str, str] = field(default_factory=dict)
    """Inputs that it must not change in place, each with a later task that would miss the change."""

    handed_on: set[str] = field(default_factory=set)
    """The outputs that a task cell reads."""
    converted_inputs: set[str] = field(default_factory=set)
    """The inputs that were stored through `to_xcom`."""

    @property
    def borrowed(self) -> set[str]:
        """Names from outside that the cell also binds. They are locals that start with the notebook's value."""
        return self.outside & self.cell.names.bound


def read_cell(line: TaskLine, body: str, filename: str = "<cell>", first_line: int = 1) -> TaskCell:
    """Parse the body of a task cell, refusing what would mean something else inside a function."""
    if line.conn:
        body = python_for(identifier(line.task_id), line.conn, body)
    elif body.lstrip("\n")[:1] in (" ", "\t") and not line.bash:
        body = textwrap.dedent(body)
    tree = ast.Module([], []) if line.bash else _parse(line.task_id, "\n" * (first_line - 1) + body, filename)
    return _analysed(line, body, tree, filename)


def joined(parts: Sequence[TaskCell]) -> TaskCell:
    """The one task that a cell and those appended to it form."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.line.bash or first.line.conn:
        raise FlownbError(f"{first.task_id} is a shell or SQL task, and only a Python task can have cells appended.")
    after = tuple(dict.fromkeys(name for part in parts for name in part.line.after))
    out = tuple(dict.fromkeys(name for part in parts for name in part.line.out))
    body = f"\n{NEXT_CELL}()\n".join(part.body.strip("\n") for part in parts)
    filename = f"<task {first.task_id} {zlib.crc32(body.encode(errors='replace')):08x}>"
    whole = _analysed(replace(first.line, after=after, out=out), body, ast.parse(body, filename), filename)
    whole.names.reads.discard(NEXT_CELL)
    return replace(whole, parts=tuple(parts))


def _analysed(line: TaskLine, body: str, tree: ast.Module, filename: str) -> TaskCell:
    names = analyse(tree.body)
    _refuse_non_function_code(line, names)
    imports = {
        alias.asname or alias.name.partition(".")[0]: _import_of(statement, alias)
        for statement in tree.body
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
    }
    definitions = (each.name for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef))
    return TaskCell(line, body, tree, names, imports, frozenset(definitions), filename)


def _parse(task_id: str, source: str, filename: str) -> ast.Module:
    try:
        return ast.parse(source, filename)
    except SyntaxError as error:
        text = "".join(source.split("\n")[(error.lineno or 1) - 1 :][:1]).strip()
        if text.startswith(("!", "%")):
            raise FlownbError(
                f"Task {task_id} has the line `{text}`, which only IPython can run. "
                "Write it in Python, or make it a task of its own with %%task NAME --bash."
            ) from None
        raise


def _refuse_non_function_code(line: TaskLine, names: Names) -> None:
    task_id = line.task_id
    if names.function_only:
        word = type(names.function_only[0]).__name__.lower().removesuffix("from")
        raise FlownbError(
            f"Task {task_id} has `{word}` outside a function. To hand a value on, assign it to a variable; "
            "to wait for a coroutine, use asyncio.run."
        )
    if "*" in names.bound:
        raise FlownbError(f"Task {task_id} has `import *`, which a task can't. Name the imports, or use a plain cell.")
    if shared := sorted(names.declared_global):
        raise FlownbError(
            f"Task {task_id} declares `global {shared[0]}`, but a task's variables are its own. "
            "Pass the value to the function and return the new one."
        )
    for name in () if line.append else line.out:
        if name not in names.reads | names.assigned:
            hint = suggest(name, names.reads | names.assigned)
            raise FlownbError(f"Task {task_id} has --out {name}, but no such variable.{hint}")


def _import_of(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    source = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
    return f"{source}import {ast.unparse(alias)}"


def wire(cells: Sequence[TaskCell], notebook_names: Container[str] = ()) -> dict[str, Wiring]:
    """Link the task cells of one DAG, given in notebook order. `notebook_names` are bound by its other cells.

    A variable comes from the latest earlier cell that produces it, unless a task of `--after` does.
    """
    wirings = {cell.task_id: Wiring(cell, outputs=set(cell.line.out)) for cell in cells}
    latest: dict[str, TaskCell] = {}
    fallbacks: dict[tuple[str, str], str] = {}
    for cell in cells:
        wiring = wirings[cell.task_id]
        preferred = [wirings[task_id].cell for task_id in reversed(cell.line.after) if task_id in wirings]
        for name in sorted(cell.reads | (cell.names.assigned - cell.names.certain)):
            producer = next((each for each in preferred if name in _may_produce(each, latest)), latest.get(name))
            if name in cell.reads:
                _link(wiring, name, producer, notebook_names)
            elif producer and name not in producer.imports and name not in producer.definitions:
                fallbacks[cell.task_id, name] = producer.task_id
        latest.update(dict.fromkeys(produced(wiring), cell))
    _demand_outputs(wirings, fallbacks)
    _note_later_readers(wirings)
    return wirings


def produced(wiring: Wiring) -> set[str]:
    """The variables that later cells would take from this one."""
    return _may_produce(wiring.cell, wiring.inputs)


def _may_produce(cell: TaskCell, from_tasks: Container[str]) -> set[str]:
    if cell.returned:
        return {cell.returned}
    # `os.environ["A"] = ...` changes something in place too, but not a task's variable.
    return cell.names.assigned | set(cell.line.out) | {name for name in cell.names.changed if name in from_tasks}


def _link(wiring: Wiring, name: str, producer: TaskCell | None, notebook_names: Container[str]) -> None:
    if producer is None:
        in_context = name in CONTEXT_NAMES or (name in COMMON_CONTEXT_NAMES and name not in notebook_names)
        (wiring.context if in_context else wiring.outside).add(name)
    elif name in producer.imports:
        wiring.imports.add(producer.imports[name])
    elif name in producer.definitions:
        raise FlownbError(
            f"Task {wiring.cell.task_id} uses {name}, which task {producer.task_id} defines, and only data can "
            f"pass between tasks. Move the definition of {name} to a plain cell."
        )
    else:
        wiring.inputs[name] = producer.task_id


def _demand_outputs(wirings: dict[str, Wiring], fallbacks: dict[tuple[str, str], str]) -> None:
    """Store what is read. A cell that assigns it only on some paths needs the earlier value for the others."""
    wanted = [(producer, name) for wiring in wirings.values() for name, producer in wiring.inputs.items()]
    while wanted:
        task_id, name = wanted.pop()
        if not wirings[task_id].cell.returned:
            wirings[task_id].outputs.add(name)
            wirings[task_id].handed_on.add(name)
        if earlier := fallbacks.pop((task_id, name), None):
            wirings[task_id].inputs[name] = earlier
            wanted.append((earlier, name))
    for wiring in wirings.values():
        wiring.returned_inputs = {name for name, producer in wiring.inputs.items() if wirings[producer].cell.returned}
        stored = wiring.inputs.keys() - wiring.returned_inputs
        wiring.converted_inputs = {name for name in stored if not is_plain(wirings[wiring.inputs[name]].cell, name)}


def is_plain(cell: TaskCell, name: str) -> bool:
    """Whether a variable is sure to be text, a count or a simple literal, which needs no conversion to be stored."""
    later: list[ast.AST] = []
    for statement in reversed(cell.tree.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                may_change = isinstance(value, ast.List | ast.Dict) and any(type(each) is ast.Call for each in later)
                return _is_plain(value) and not may_change
            case ast.Expr(ast.Name()):
                continue
        later += (nodes := list(ast.walk(statement)))
        if any(getattr(node, "id", None) == name for node in nodes):
            break
    return False


def _is_plain(value: ast.expr) -> bool:
    match value:
        case ast.Call(func=ast.Name(id="len" | "str" | "bool")) | ast.JoinedStr():
            return True
    try:
        literal = ast.literal_eval(value)
    except (ValueError, TypeError):
        return False
    return bool(to_xcom(literal) == literal)


def _note_later_readers(wirings: dict[str, Wiring]) -> None:
    readers: dict[tuple[str, str], str] = {}
    for task_id, wiring in reversed(wirings.items()):
        for source in wiring.inputs.items():
            if source in readers and source[0] not in produced(wiring):
                wiring.read_later[source[0]] = readers[source]
            readers[source] = task_id


def function_source(
    wiring: Wiring, name: str, notebook_names: Container[str] = (), helper: Callable[[str], str] = str
) -> str:
    """The cell as `def name(...)`, comments kept. It wants `@task`, with `multiple_outputs=True` if it has outputs.

    `helper` gives the name that `to_xcom` or `from_xcom` has in the file.
    """
    # Airflow gives a default to each parameter that is named like a context value, so those follow the others.
    inputs = sorted(wiring.inputs, key=lambda each: (each in CONTEXT_NAMES | COMMON_CONTEXT_NAMES, each))
    borrowed = [f"{each}={each}" for each in sorted(wiring.borrowed) if each in notebook_names]
    lines = [f"def {name}({', '.join([*inputs, *sorted(wiring.context), *borrowed])}):"]
    lines += [f"    {statement}" for statement in sorted(wiring.imports)]
    lines += [f"    {each} = {helper('from_xcom')}({each})" for each in sorted(wiring.converted_inputs)]
    lines += _indented(wiring.cell.body)
    if wiring.cell.returned:
        lines.append(f"    return {wiring.cell.returned}")
    elif wiring.outputs:
        entries = ", ".join(f'"{each}": {_stored(wiring, each, helper)}' for each in sorted(wiring.outputs))
        lines.append(f"    return {{{entries}}}")
    elif not wiring.cell.tree.body:
        lines.append("    pass")
    return "\n".join(lines) + "\n"


def is_exact(wiring: Wiring, name: str, value: object) -> bool:
    """`to_xcom`'s `exact` for an output. Templates may pull one of `--out`, so a number there stays a number."""
    return name in wiring.handed_on and not (name in wiring.cell.line.out and isinstance(value, float))


def _stored(wiring: Wiring, name: str, helper: Callable[[str], str]) -> str:
    if is_plain(wiring.cell, name):
        return name
    if is_exact(wiring, name, 0.0):
        return f"{helper('to_xcom')}({name})"
    exact = f"not isinstance({name}, float)" if name in wiring.handed_on else "False"
    return f"{helper('to_xcom')}({name}, exact={exact})"


def call_source(wiring: Wiring, name: str, results: Mapping[str, str]) -> str:
    """The call that adds the task. `results` names the variable that holds each earlier task's call."""
    arguments = (
        f"{each}={results[producer]}" + ("" if each in wiring.returned_inputs else f'["{each}"]')
        for each, producer in sorted(wiring.inputs.items())
    )
    return f"{name}({', '.join(arguments)})"


def _indented(body: str) -> list[str]:
    """Indent all lines but those that continue a string, whose text would change."""
    body = body.replace("\r\n", "\n").strip("\n")
    inside_strings = {
        number
        for node in ast.walk(ast.parse(body))
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for number in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
    lines = enumerate(body.split("\n"), start=1)
    return [text if number in inside_strings or not text else f"    {text}" for number, text in lines]

"""One `%%task` cell, parsed: what it reads and binds, and which of its statements a later task can repeat."""

from __future__ import annotations

import ast
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from flownb import syntax_tree
from flownb.model.errors import FlownbError, suggest
from flownb.source.edits import Edits
from flownb.source.magic_lines import TaskLine, identifier
from flownb.source.scopes import Names, analyse
from flownb.source.task_cells.sql import python_for

#: Called between the cells of one task. Jupyter closes pyplot's figures there, so that each cell draws its own.
NEXT_CELL = "_next_cell"
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True, eq=False)
class TaskCell:
    """A task's cell, or its several cells as one. `body` starts on `first_line` of the file that `tree` is of."""

    line: TaskLine
    body: str
    tree: ast.Module
    names: Names
    filename: str
    first_line: int = 1
    #: It had `from __future__ import annotations`, which can't stay inside a function.
    lazy_annotations: bool = False
    #: For a task of several cells: each of them.
    parts: tuple[TaskCell, ...] = ()

    @property
    def task_id(self) -> str:
        return self.line.task_id

    @property
    def all_parts(self) -> tuple[TaskCell, ...]:
        """`parts`, or for a task of one cell, that cell."""
        return self.parts or (self,)

    @property
    def returned(self) -> str | None:
        """The variable that a `--sql` cell returns as it is. Other cells return a dict of theirs."""
        return identifier(self.task_id) if self.line.conn else None

    @property
    def script(self) -> str:
        """A `--bash` cell's command. The newline keeps Airflow from taking a closing `x.sh` for a template file."""
        return self.body.strip("\n") + "\n"

    @cached_property
    def analyses(self) -> dict[str, tuple[Any, ...]]:
        """What `Sources.remembered` keeps."""
        return {}

    @cached_property
    def statement_names(self) -> dict[ast.stmt, Names]:
        return {statement: analyse([statement]) for statement in self.tree.body}

    @cached_property
    def code(self) -> dict[str, list[ast.stmt]]:
        """The statements that make each name which ends up as a module, a function or a class.

        Those can't be stored, so a later task that uses one repeats the statements.
        """
        if not any(map(makes_code, self.tree.body)):
            return {}
        found: dict[str, list[ast.stmt]] = {}
        for statement, names in self.statement_names.items():
            for name in names.bound:
                found.pop(name, None)
            if makes_code(statement):
                found |= {name: [statement] for name in names.assigned}
            for name in found.keys() & _added_to(statement, names):
                if not isinstance(found[name][0], ast.Import | ast.ImportFrom | ast.Try | ast.If):
                    found[name].append(statement)
        return found

    @cached_property
    def imports(self) -> dict[str, str]:
        """For each name of `code` that a simple import binds, an import of that name alone."""
        return {
            name: text
            for statement in self.tree.body
            for name, text in single_imports(statement)
            if self.code.get(name) == [statement]
        }


def makes_code(statement: ast.stmt) -> bool:
    """Whether it is a definition, a pattern or an import: a plain one, or one that a `try` or an `if` chooses."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return True
        case ast.Assign(targets=[ast.Name()], value=ast.Lambda()):
            return True
        case ast.Assign(targets=[ast.Name()], value=ast.Call(called, arguments, [])):
            is_literal = not any(isinstance(node, ast.Call) for each in arguments for node in syntax_tree.walk(each))
            return is_literal and ast.unparse(called) in ("namedtuple", "collections.namedtuple", "re.compile")
        case ast.Try() | ast.If() | ast.With():
            inner = list(simple_statements(statement))
            return any(map(makes_code, inner)) and all(makes_code(each) or _is_filler(each) for each in inner)
    return False


def _is_filler(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Raise() | ast.Assign(targets=[ast.Name()], value=ast.Constant()):
            return True
        case ast.Expr(ast.Call(func=ast.Name(id="print"))):
            return True
    return False


def _added_to(statement: ast.stmt, names: Names) -> set[str]:
    """The functions and classes that it sets an attribute of, or registers something with."""
    if not isinstance(statement, Definition):
        return names.changed
    methods = (getattr(decorator, "func", decorator) for decorator in statement.decorator_list)
    return {each.value.id for each in methods if isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name)}


def simple_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements inside the branches and loops of a statement, or itself. A definition counts as one."""
    if isinstance(node, ast.stmt) and (isinstance(node, Definition) or not hasattr(node, "body")):
        yield node
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from simple_statements(child)


def single_imports(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Each name that an import statement binds, with a statement that imports it alone."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        source = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0], f"{source}import {ast.unparse(alias)}"


def is_future_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def read_cell(line: TaskLine, body: str, filename: str = "<cell>", first_line: int = 1) -> TaskCell:
    """Parse the body of a task cell, refusing what would mean something else inside a function."""
    if line.bash:
        return TaskCell(line, body, ast.Module([], []), Names(), filename, first_line)
    body = body.replace("\r\n", "\n")
    if line.conn:
        body = python_for(identifier(line.task_id), line.conn, body)
    elif body.lstrip("\n")[:1] in (" ", "\t"):
        body = _dedented(body)
    tree = _parse(line.task_id, "\n" * (first_line - 1) + body, filename)
    if future := list(filter(is_future_import, tree.body)):
        edits = Edits(body, first_line)
        for statement in future:
            edits.remove(statement, alone=False)
        lazy = any("annotations" in ast.unparse(statement) for statement in future)
        return replace(read_cell(line, edits.result(), filename, first_line), lazy_annotations=lazy)
    return _checked(TaskCell(line, body, tree, analyse(tree.body), filename, first_line))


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
    tree = ast.parse(body, filename)
    names = analyse(tree.body)
    names.reads.discard(NEXT_CELL)
    lazy = any(part.lazy_annotations for part in parts)
    return _checked(
        TaskCell(replace(first.line, after=after, out=out), body, tree, names, filename, 1, lazy, (*parts,))
    )


def _dedented(body: str) -> str:
    """IPython takes the first line's indentation off every line that has it."""
    dedented = textwrap.dedent(body)
    first = body.lstrip("\n")
    indentation = first[: len(first) - len(first.lstrip(" \t"))]
    if dedented.lstrip("\n")[:1] not in (" ", "\t") or not first.partition("\n")[0].strip():
        return dedented
    return "\n".join(line.removeprefix(indentation) for line in body.split("\n"))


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


def _checked(cell: TaskCell) -> TaskCell:
    task_id, names = cell.task_id, cell.names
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
    if names.reads & {"globals", "exec"} and (use := use_of_globals(cell.tree)):
        raise FlownbError(
            f"Task {task_id} has `{use}`, but a task's variables are not globals. "
            "Name the variable itself, or keep such values in a dict."
        )
    # An appended cell may name a variable of the cells before it, so it is checked with those.
    for name in () if cell.line.append else cell.line.out:
        if name not in names.reads | names.assigned:
            hint = suggest(name, names.reads | names.assigned)
            raise FlownbError(f"Task {task_id} has --out {name}, but no such variable.{hint}")
    return cell


def use_of_globals(tree: ast.AST) -> str | None:
    """An expression that reads or sets variables through `globals()`, or through `exec` with no namespace."""
    for parent in syntax_tree.walk(tree):
        for node in ast.iter_child_nodes(parent):
            match node:
                case ast.Call(ast.Name(id="globals"), []) | ast.Call(ast.Name(id="exec"), [_], []):
                    return ast.unparse(parent if isinstance(parent, ast.expr) else node)[:80]
    return None

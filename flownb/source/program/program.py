"""The plain Python of a notebook's DAG definitions: what loading executes, and what export starts from."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flownb.model.errors import FlownbError
from flownb.secrets.definition import is_secret_name
from flownb.source.cells import Cell, read_cells
from flownb.source.edits import indented
from flownb.source.ipython_syntax import MAGIC
from flownb.source.program.desugar import imported_names, lower, meaning
from flownb.source.program.slicing import Slicer, definitions, trace_all
from flownb.source.statements import Statement
from flownb.source.tracer.modules import folders_of
from flownb.source.tracer.tracer import Tracer


@dataclass
class Program:
    """`text`, and for each of its lines the statement and the line of the cell that it comes from."""

    text: str
    statements: list[Statement]
    origins: list[tuple[Statement, int]]

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    def imported_packages(self) -> set[str]:
        return {path.partition(".")[0] for each in self.statements for _, path in imported_names(each.node)}

    def statement_at(self, line: int) -> Statement:
        return self.origins[min(line, len(self.origins)) - 1][0]

    def where(self, line: int) -> str:
        """How a message names a line of `text`: "sales.ipynb, cell 3, line 2"."""
        statement, number = self.origins[min(line, len(self.origins)) - 1]
        return (
            f"{statement.cell.where()} (task {statement.task_id})"
            if statement.task_id
            else statement.cell.where(number)
        )


def notebook_program(path: Path) -> Program:
    """What a notebook file's DAGs need, and nothing else: none of its runs, plots or exploration."""
    return Source(read_cells(path), path).program()


class Source:
    """A notebook, or a Python file, sorted into what its DAGs need and the rest. Nothing is executed."""

    def __init__(self, cells: Sequence[Cell], path: Path, dag_ids: Collection[str] | None = None) -> None:
        self.cells, self.path, self.folders = cells, path, folders_of(path)
        try:
            lowered = lower(cells, Tracer(self.folders))
            self.tracer = Tracer(self.folders)
            self.statements = lowered.statements = trace_all(lowered.statements, self.tracer)
        except RecursionError:
            raise FlownbError(f"{path} has code that is nested too deeply to analyse.") from None
        self.folders = self.tracer.folders
        self._slicer = Slicer(lowered, self.tracer, cells)
        self.task_inputs, self.printing = lowered.task_inputs, lowered.printing
        self._programs: dict[bool, Program] = {}
        self._holders: dict[ast.AST, Statement] = {each.node: each for each in self.statements}
        self.roots = definitions(self.statements, dag_ids)
        # Airflow would execute all of an ordinary DAG file, so all of it stays.
        self.is_dag_file = (
            [cell.kind for cell in cells] == ["file"]
            and not any(each.effects.runs and not _is_main_block(each) for each in self.statements)
            and self.roots == definitions(self.statements)
        )

    def program(self, portable: bool = False) -> Program:
        """`portable` leaves out what only suits this machine: its paths, connections and secrets in the environment."""
        if portable not in self._programs:
            self._programs[portable] = self._program(portable)
        return self._programs[portable]

    def _program(self, portable: bool) -> Program:
        if self.is_dag_file:
            return _joined(_as_written([each for each in self.statements if not each.effects.runs]))
        if not self.roots:
            return Program("", [], [])
        kept = self._slicer.needed(self.roots)
        settings = [each for each in self.statements if _sets_process(each)]
        if portable:
            text = "\n".join(each.text for each in kept)
            settings = [each for each in settings if _travels(each, text)]
        if settings:
            kept = self._slicer.needed([*self.roots, *settings])
        return _joined(_laid_out(kept))

    def dag_ids(self, statements: Sequence[Statement] | None = None) -> set[str]:
        """Those of the chosen DAGs, or of `statements`, that are spelled out rather than computed."""
        return {made.dag_id for each in statements or self.roots for made in each.effects.makes if made.dag_id}

    def statement_of(self, node: ast.stmt | ast.expr) -> Statement | None:
        """The top-level statement that a function is, or is in. None for one of another module."""
        if node not in self._holders:
            self._holders |= {
                inner: each
                for each in self.statements
                if each.line <= node.lineno <= (each.node.end_lineno or 0) and hasattr(each.node, "body")
                for inner in ast.walk(each.node)
                if hasattr(inner, "body")
            }
        return self._holders.get(node)

    def local_environment(self) -> set[str]:
        """The environment variables that the notebook sets and a portable program doesn't."""
        written = set(self.program(portable=True).statements)
        return {
            name for each in self.statements if _sets_process(each) and each not in written for name in _variables(each)
        }


def _is_main_block(statement: Statement) -> bool:
    return isinstance(statement.node, ast.If) and "__name__" in statement.effects.reads


def _sets_process(statement: Statement) -> bool:
    """It sets the environment or the import path, which tasks may rely on without naming it."""
    effects = statement.effects
    return (
        any(origin.startswith(("os.", "sys.path")) or origin.endswith("load_dotenv") for origin, _ in effects.settings)
        and not effects.runs
        and not any(call.origin.endswith((".getpass", "builtins.input", MAGIC)) for call in effects.calls)
        and not any(name.startswith("FLOWNB_") for name in _variables(statement))
    )


def _variables(statement: Statement) -> list[str]:
    keys = [key for origin, key in statement.effects.settings if origin in ("os.environ", "os.putenv")]
    if None in keys:
        return re.findall(r"""["'(, ]([A-Z][A-Z0-9_]+)["']?\s*[:=]""", statement.text)
    return [key for key in keys if key]


def _travels(statement: Statement, text: str) -> bool:
    names = _variables(statement)
    private = any(name.startswith("AIRFLOW") or is_secret_name(name) for name in names)
    return not private and any(re.search(rf"\b{re.escape(name)}\b", text) for name in names)


_Chunk = tuple[str, Statement]


def _as_written(statements: list[Statement]) -> Iterator[_Chunk]:
    for statement in statements:
        if statement.spaced:
            yield "", statement
        yield statement.text, statement
    if statements:
        last = statements[-1]
        rest = last.cell.source.split("\n")[last.node.end_lineno :]
        if last.ends_cell and "".join(rest).strip():
            yield "\n".join(rest).rstrip(), last


def _laid_out(statements: list[Statement]) -> Iterator[_Chunk]:
    """The docstring, the imports, then the rest, with each DAG's statements in one block where they can be."""
    docstrings = [each for each in statements if each.is_docstring]
    imports = _liftable_imports(statements)
    for statement in [*docstrings[-1:], *imports]:
        yield statement.text, statement
    block: list[Statement] = []
    written, read = set[str](), set[str]()
    lifted, cell = {*docstrings, *imports}, None
    for statement in statements:
        if statement in lifted:
            continue
        effects = statement.effects
        writes, reads = effects.binds | effects.changes, effects.reads | effects.may_read
        variable = statement.declares or statement.within
        defines = bool(effects.touches)
        free = not defines and not (reads & written or writes & written or writes & read)
        if block and not free and (statement.declares or variable != (block[0].declares or block[0].within)):
            yield from _block(block)
            block, written, read, cell = [], set(), set(), None
        if variable and not free and (block or defines):
            block.append(statement)
            written |= writes
            read |= reads
            continue
        if statement.spaced or statement.cell is not cell:
            yield "", statement
        cell = statement.cell
        yield statement.text, statement
    yield from _block(block)


def _block(statements: list[Statement]) -> Iterator[_Chunk]:
    if not statements:
        return
    first = statements[0]
    yield "", first
    if first.declares:
        statements = statements[1:]
        yield (f"with {first.text.partition(' = ')[2]} as {first.declares}:" if statements else first.text), first
    else:
        yield f"with {first.within}:", first
    for index, statement in enumerate(statements):
        if index and statement.spaced:
            yield "", statement
        yield indented(statement.text), statement


def _liftable_imports(statements: list[Statement]) -> list[Statement]:
    """Imports can go to the top, unless their name has meant something else by then, or the path is still to be set."""
    meanings: dict[str, str | None] = {}
    found = [each for each in statements if _is_future(each)]
    for statement in statements:
        if any(origin.startswith("sys.path") or origin == "os.chdir" for origin, _ in statement.effects.settings):
            break
        names = {name: meaning(path) for name, path in imported_names(statement.node)}
        if names and all(meanings.setdefault(name, path) == path for name, path in names.items() if name != "*"):
            found.append(statement)
        else:
            meanings |= dict.fromkeys(
                statement.effects.binds | {name for name in statement.effects.changes if name not in meanings}
            )
    return list(dict.fromkeys(found))


def _is_future(statement: Statement) -> bool:
    return isinstance(statement.node, ast.ImportFrom) and statement.node.module == "__future__"


def _joined(chunks: Iterator[_Chunk]) -> Program:
    texts: list[str] = []
    origins = []
    for text, statement in chunks:
        if text or texts:
            texts.append(text)
            origins += [(statement, statement.line + offset) for offset in range(text.count("\n") + 1)]
    return Program("\n".join(texts) + "\n", list(dict.fromkeys(statement for statement, _ in origins)), origins)

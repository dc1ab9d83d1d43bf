"""The plain Python of a notebook's DAG definitions: what loading executes, and what export starts from."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from flownb import collector, syntax_tree
from flownb.model.errors import FlownbError
from flownb.source.cells import Cell
from flownb.source.edits import first_line
from flownb.source.marks import read_marks, with_skips
from flownb.source.program import layout
from flownb.source.program.desugar import lower
from flownb.source.program.kernel_meaning import as_in_kernel
from flownb.source.program.kinds import Kinds
from flownb.source.program.layout import Program
from flownb.source.program.slicing import Slicer, definitions, trace_all
from flownb.source.program.unknown import UnknownLine, unmarked
from flownb.source.statements import Statement
from flownb.source.task_cells.codegen import Refusal
from flownb.source.tracer.modules import folders_of
from flownb.source.tracer.tracer import Tracer

__all__ = ["Program", "Source", "skipping"]


def skipping(cells: Sequence[Cell], lines: Collection[UnknownLine]) -> list[Cell]:
    """The cells with these lines marked `skip`."""
    by_cell: dict[Cell, list[ast.stmt]] = {}
    for line in lines:
        by_cell.setdefault(line.cell, []).append(line.node)
    return [with_skips(cell, by_cell[cell]) if cell in by_cell else cell for cell in cells]


class Source:
    """A notebook, or a Python file, sorted into what its DAGs need and the rest. Nothing is executed.

    With `only_looking`, no task will run, so a name that only a task reads may be left undefined by a skipped line.
    """

    @collector.paused()
    def __init__(
        self, cells: Sequence[Cell], path: Path, dag_ids: Collection[str] | None = None, only_looking: bool = False
    ) -> None:
        self.cells, self.path, self._dag_ids = cells, path, dag_ids
        marks = {cell: read_marks(cell) for cell in cells}
        self.skipped = [(cell, node) for cell, each in marks.items() for node in each.skipped]
        #: Why task cells would not mean what the same plain cells do. They can be looked at, but not run or exported.
        self.refusals: list[Refusal] = []
        self.tracer = Tracer(folders := folders_of(path))
        self.tracer.lists_subclasses = any("__subclasses__" in cell.source for cell in cells)
        try:
            lowered = lower([marks[cell].cell for cell in cells], Tracer(folders), self.refusals)
            self.statements = lowered.statements = trace_all(list(as_in_kernel(lowered.statements)), self.tracer)
        except RecursionError:
            raise FlownbError(f"{path} has code that is nested too deeply to analyse.") from None
        as_written = {each.cell: cell for cell, each in marks.items() if each.skipped}
        kept: set[ast.stmt] = set()
        for statement in self.statements:
            statement.cell = as_written.get(statement.cell, statement.cell)
            if statement.cell in marks and (lines := marks[statement.cell].kept):
                nodes = (node for node in syntax_tree.walk(statement.node) if isinstance(node, ast.stmt))
                kept.update(node for node in nodes if first_line(node) in lines)
        self.folders, self.task_inputs, self.task_cells = self.tracer.folders, lowered.task_inputs, lowered.task_cells
        #: The functions whose code differs from the kernel's on purpose.
        self.rewritten = lowered.printing | {
            name for name, function in self.tracer.functions.items() if self._had_main_test(function.node)
        }
        self.roots = definitions(self.statements, dag_ids)
        slicer = Slicer(lowered, self.tracer, cells, self.skipped, only_looking)
        self.kinds = Kinds(self.statements, self.roots, kept, slicer, self.tracer)
        self._programs: dict[bool, Program] = {}
        # Airflow would execute all of an ordinary DAG file, so all of it stays.
        self.is_dag_file = (
            [cell.kind for cell in cells] == ["file"]
            and not any(each.effects.runs and not _is_main_block(each) for each in self.statements)
            and self.roots == definitions(self.statements)
        )

    @property
    def unknown(self) -> list[UnknownLine]:
        """The lines that wait for a mark."""
        return self.kinds.unknown if (self.roots or self.kinds.kept) and not self.is_dag_file else []

    def program(self, portable: bool = False) -> Program:
        """The needed statements, with no line of unknown effect among them.

        `portable` leaves out what only suits this machine: its paths, connections and secrets in the environment.
        """
        if portable not in self._programs:
            self._programs[portable] = self._program(portable)
        return self._programs[portable]

    def _program(self, portable: bool) -> Program:
        if self.is_dag_file:
            return layout.as_written([each for each in self.statements if not each.effects.runs])
        if not (self.roots or self.kinds.kept):  # A kept line may have a library make a DAG.
            return Program("", [], [])
        needed = self.kinds.needed(portable)
        if not {line.statement for line in self.unknown}.isdisjoint(needed.statements):
            return self._passing_over_unknown(portable)
        in_text = [each for each in needed.statements if each.effects.binds & needed.named_in_text]
        return layout.laid_out(needed.statements, [*self.kinds.library_set_up, *self.kinds.kept, *in_text])

    def _passing_over_unknown(self, portable: bool) -> Program:
        """The program of the same cells with those lines skipped, unless the DAGs are built by one of them."""
        refusal = unmarked(self.unknown, f"The DAGs of {self.path.name} can't be built yet")
        for line in self.unknown:
            if line.statement.effects.results.get(line.node, set()) & line.statement.effects.touches:
                raise refusal
        try:
            return Source(skipping(self.cells, self.unknown), self.path, self._dag_ids, True).program(portable)
        except FlownbError:
            raise refusal from None

    def dag_ids(self, statements: Sequence[Statement] | None = None) -> set[str]:
        """Those of the chosen DAGs, or of `statements`, that are spelled out rather than computed."""
        return {made.dag_id for each in statements or self.roots for made in each.effects.makes if made.dag_id}

    def statement_of(self, node: ast.AST) -> Statement | None:
        """The top-level statement that a function is, or is in. None for one of another module."""
        return self._top_level.get(node) or self._holders.get(node)

    @cached_property
    def _top_level(self) -> dict[ast.AST, Statement]:
        return {each.node: each for each in self.statements}

    @cached_property
    def _holders(self) -> dict[ast.AST, Statement]:
        compound = (each for each in self.statements if hasattr(each.node, "body"))
        return {inner: each for each in compound for inner in syntax_tree.walk(each.node) if hasattr(inner, "body")}

    def _had_main_test(self, function: ast.AST | None) -> bool:
        holder = self.statement_of(function) if function and self._mentions_main else None
        return holder is not None and holder.cell.kind != "file" and "__main__" in holder.cell.source

    @cached_property
    def _mentions_main(self) -> bool:
        return any("__main__" in cell.source for cell in self.cells)


def _is_main_block(statement: Statement) -> bool:
    return isinstance(statement.node, ast.If) and "__name__" in statement.effects.reads

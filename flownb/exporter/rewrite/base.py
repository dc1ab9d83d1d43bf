"""What the steps that rewrite a program for one Airflow share."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, TypeVar

from flownb.compat.names import export_paths
from flownb.exporter.errors import Refused
from flownb.source.edits import Edits, Located
from flownb.source.literals import Writer
from flownb.source.program.desugar import imported_names, meaning
from flownb.source.program.program import Program
from flownb.source.tracer.known_names import is_ours

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

N = TypeVar("N", bound=ast.AST)


class Rewrite:
    """`dags` are what the program defines, and `target` is the version of Airflow to write for."""

    def __init__(self, program: Program, dags: Mapping[str, Workflow], target: int) -> None:
        self.program, self.dags, self.target = program, dags, target
        self.edits = Edits(program.text)
        self.notes: list[str] = []
        self.converted = [dag for dag in dags.values() if dag.dialect.version != target]
        self._nodes: dict[type, list[ast.AST]] = {}
        for node in ast.walk(program.tree):
            self._nodes.setdefault(type(node), []).append(node)
        self.imports: list[ast.Import | ast.ImportFrom] = [*self.nodes(ast.Import), *self.nodes(ast.ImportFrom)]
        self.paths = {name: path for node in self.imports for name, path in imported_names(node)}
        self.assigned = {node.id for node in self.nodes(ast.Name) if not isinstance(node.ctx, ast.Load)}
        self.assigned |= {node.arg for node in self.nodes(ast.arg)}
        self.assigned |= {node.name for node in (*self.functions, *self.nodes(ast.ClassDef))}
        meanings: dict[str, set[str]] = {}
        for node in self.imports:
            for name, path in imported_names(node):
                meanings.setdefault(name, set()).add(meaning(path))
        self.assigned |= {name for name, found in meanings.items() if len(found) > 1}
        on_top = {name: path for node in program.tree.body for name, path in imported_names(node)}
        usable = {name: self._moved(path) for name, path in on_top.items() if name not in self.assigned}
        usable = {name: path for name, path in usable.items() if path.endswith(on_top[name].rpartition(".")[2])}
        self.writer = Writer({*self.assigned, *self.paths, *(node.id for node in self.nodes(ast.Name))}, usable)

    def _moved(self, path: str) -> str:
        module, _, name = path.rpartition(".")
        return ".".join(export_paths.home(module, name, self.target) or ()) if module and is_ours(path) else path

    def nodes(self, kind: type[N]) -> list[N]:
        return self._nodes.get(kind, [])  # type: ignore[return-value]

    @cached_property
    def functions(self) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
        return [*self.nodes(ast.FunctionDef), *self.nodes(ast.AsyncFunctionDef)]

    def path(self, node: ast.AST) -> str:
        """The dotted path of an imported thing, such as "airflow.models.Variable.get"; "" for anything else."""
        if isinstance(node, ast.Attribute):
            return (start := self.path(node.value)) and f"{start}.{node.attr}"
        return self.paths.get(node.id, "") if isinstance(node, ast.Name) else ""

    def sites(self) -> Iterator[tuple[str, ast.expr, ast.FunctionDef | ast.AsyncFunctionDef | None]]:
        """Each call of an imported thing and each use of one as a decorator: its path, the node, what it decorates."""
        decorated = {each: function for function in self.functions for each in function.decorator_list}
        for node in (*self.nodes(ast.Call), *(each for each in decorated if not isinstance(each, ast.Call))):
            if path := self.path(node.func if isinstance(node, ast.Call) else node):
                yield path, node, decorated.get(node)

    def airflow_name(self, name: str) -> str:
        """How to say one of Airflow's classes in the result."""
        return self.writer.name(".".join(export_paths.home("flownb", name, self.target) or ()))

    def add_arguments(self, site: ast.expr, arguments: list[str]) -> None:
        """`site` is a call, or a decorator that has no brackets yet."""
        if arguments and isinstance(site, ast.Call):
            self.edits.add_argument(site, ", ".join(arguments))
        elif arguments:
            self.edits.wrap(site, after=f"({', '.join(arguments)})")

    def refuse(self, node: Located, problem: str) -> NoReturn:
        raise Refused(f"{self.program.where(node.lineno)}: {problem}")

    def result(self) -> str:
        body = self.program.tree.body
        start = (
            each for each in body if not isinstance(each, ast.Expr) and getattr(each, "module", "") != "__future__"
        )
        if self.writer.imports:
            first = next(start, body[-1])
            self.edits.insert_before(first, "".join(f"{line}\n" for line in self.writer.imports), comments=False)
        return self.edits.result()


def keywords_of(site: ast.expr) -> dict[str, ast.keyword]:
    return {each.arg: each for each in getattr(site, "keywords", ()) if each.arg}


def is_dag(path: str) -> bool:
    return is_ours(path) and path.endswith((".DAG", ".dag"))

"""`Rewrite`: one text on its way to another Airflow, and what the steps ask about it."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from flownb import syntax_tree
from flownb.airflow_names import export_paths
from flownb.airflow_names.import_paths import PATHS, is_ours, meaning
from flownb.exporter.rewrite.context_values import ContextValues
from flownb.model.dialect import Dialect
from flownb.model.releases import Target
from flownb.source.edits import Edits, Located
from flownb.source.literals import Writer
from flownb.syntax_tree import imported_names

if TYPE_CHECKING:
    from flownb.model.workflow import Workflow

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Problem(NamedTuple):
    """Something that can't be carried, with advice. `line` is 0 if no line of this text shows it."""

    line: int
    text: str
    #: With the other edits made, a DAG would load and run at other times. So none may be made.
    blocks: bool = False


class InPlace(NamedTuple):
    """What is known of a file that is rewritten where it is, among the other files of its project."""

    written_for: Dialect
    #: The names that other files import from it.
    shared_names: Collection[str]
    #: For a function's name, the keywords that the project's own code calls it with. "**" stands for a dict of them.
    keywords_passed: Callable[[str], Collection[str]]
    #: The module that defines a class which Airflow 1.10 took from a plugin, by the class's name.
    plugin_classes: Mapping[str, str]
    #: The deployment's `catchup_by_default` and `default_timezone`.
    catchup: bool
    timezone: str
    #: The releases that the project will be pinned to. What only those have may then be used.
    pinned: Target | None = None


class Argument(NamedTuple):
    """A keyword argument, or an item of a dict of them."""

    key: ast.keyword | ast.Constant
    value: ast.expr


class Rewrite:
    """`dags` are those that the text defines or serves. `in_place` is None for an export, which is a new file.

    `releases` are those that the result must work on, and `target` is their dialect.
    """

    def __init__(
        self, text: str, tree: ast.Module, dags: Collection[Workflow], releases: Target, in_place: InPlace | None = None
    ) -> None:
        self.text, self.tree, self.dags, self.in_place = text, tree, dags, in_place
        self.releases = (in_place and in_place.pinned) or releases
        self.target = target = releases.dialect
        self._spelled_for = releases
        self.edits = Edits(text)
        self.problems: list[Problem] = []
        #: What is carried, but with a difference that the user should know of.
        self.notes: list[Problem] = []
        #: Airflow's internals that are imported and that flownb knows nothing of, with the line of each.
        self.unknown_imports: dict[str, int] = {}
        self.converted = [dag for dag in dags if dag.dialect.version != target.version]
        self.changes_dialect = in_place.written_for.version != target.version if in_place else bool(self.converted)
        self.values = ContextValues(dags if in_place else self.converted, target)
        self._nodes: dict[type, list[ast.AST]] = {}
        for node in syntax_tree.walk(tree):
            self._nodes.setdefault(type(node), []).append(node)
        self.imports: list[ast.Import | ast.ImportFrom] = [*self.nodes(ast.Import), *self.nodes(ast.ImportFrom)]
        #: The names that imports spell out.
        self.imported = {name: path for node in self.imports for name, path in imported_names(node)}
        self._bindings = Counter(node.id for node in self.nodes(ast.Name) if not isinstance(node.ctx, ast.Load))
        self._bindings.update(node.arg for node in self.nodes(ast.arg))
        self._bindings.update(node.name for node in (*self.functions, *self.nodes(ast.ClassDef)))
        #: The names that something other than one import binds.
        self.assigned = {*self._bindings, *self._imported_with_two_meanings()}
        self.paths = self._starred() | self.imported
        #: Uses of imported names that edits have replaced.
        self.replaced: set[ast.AST] = set()
        self.writer = self._new_writer()
        self._definitions: dict[str, str] = {}

    def _starred(self) -> dict[str, str]:
        """The paths of the names that are used, and that an `import *` from Airflow gives."""
        modules = [node.module for node in self.nodes(ast.ImportFrom) if node.names[0].name == "*"]
        unbound = {node.id for node in self.nodes(ast.Name)} - self.assigned
        return {name: f"{module}.{name}" for module in modules for name in unbound & PATHS.get(module or "", set())}

    def _imported_with_two_meanings(self) -> set[str]:
        found = {(name, meaning(path)) for node in self.imports for name, path in imported_names(node)}
        return {name for name, count in Counter(name for name, _ in found).items() if count > 1}

    def _new_writer(self) -> Writer:
        """It reuses the imports at the top, by the paths that they are about to get."""
        usable = {}
        for node in self.first_imports if self.in_place else self.tree.body:
            for name, path in imported_names(node):
                module, _, last = path.rpartition(".")
                if module and is_ours(path):
                    path = ".".join(self.import_for(module, last) or ())
                if name not in self.assigned and path.endswith(last):
                    usable[name] = path
        return Writer({*self.assigned, *self.paths, *(node.id for node in self.nodes(ast.Name))}, usable)

    def nodes(self, kind: type[N]) -> list[N]:
        return self._nodes.get(kind, [])  # type: ignore[return-value]

    @cached_property
    def functions(self) -> list[Function]:
        return [*self.nodes(ast.FunctionDef), *self.nodes(ast.AsyncFunctionDef)]

    def functions_around(self, node: Located) -> list[Function]:
        """The innermost first."""
        around = (each for each in self.functions if each.lineno <= node.lineno <= (each.end_lineno or 0))
        return sorted(around, key=lambda each: -each.lineno)

    @cached_property
    def first_imports(self) -> list[ast.stmt]:
        """The imports that come before anything else but a docstring."""
        found: list[ast.stmt] = []
        for node in self.tree.body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                found.append(node)
            elif not isinstance(node, ast.Expr) or not isinstance(node.value, ast.Constant):
                break
        return found

    def path(self, node: ast.AST) -> str:
        """The dotted path of an imported thing, such as "airflow.models.Variable.get"; "" for anything else."""
        if isinstance(node, ast.Attribute):
            return (start := self.path(node.value)) and f"{start}.{node.attr}"
        return self.paths.get(node.id, "") if isinstance(node, ast.Name) else ""

    def resolved(self, node: ast.expr) -> ast.expr:
        """The expression that a name is given, if it is bound only once. Otherwise the node itself."""
        return self._constants.get(node.id, node) if isinstance(node, ast.Name) else node

    @cached_property
    def _constants(self) -> dict[str, ast.expr]:
        pairs: list[tuple[ast.expr, ast.expr | None]] = [
            (each.targets[0], each.value) for each in self.nodes(ast.Assign)
        ]
        pairs += [(each.target, each.value) for each in self.nodes(ast.AnnAssign)]
        return {
            name.id: value
            for name, value in pairs
            if isinstance(name, ast.Name) and value and self._bindings[name.id] == 1 and name.id not in self.paths
        }

    def items(self, node: ast.expr) -> dict[str, Argument] | None:
        """Those of a dict that is written out, as `{…}` or `dict(…)`, here or where its name is bound."""
        node = self.resolved(node)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "dict" and not node.args:
            given = keywords_of(node)
            complete = len(given) == len(node.keywords)
            return {name: Argument(each, each.value) for name, each in given.items()} if complete else None
        if not isinstance(node, ast.Dict):
            return None
        pairs = zip(node.keys, node.values, strict=True)
        found = {str(key.value): Argument(key, value) for key, value in pairs if isinstance(key, ast.Constant)}
        return found if len(found) == len(node.keys) else None

    @cached_property
    def sites(self) -> list[tuple[str, ast.expr, Function | None]]:
        """Each call of an imported thing and each use of one as a decorator: its path, the node, what it decorates."""
        decorated = {each: function for function in self.functions for each in function.decorator_list}
        nodes = (*self.nodes(ast.Call), *(each for each in decorated if not isinstance(each, ast.Call)))
        paths = ((self.path(node.func if isinstance(node, ast.Call) else node), node) for node in nodes)
        return [(path, node, decorated.get(node)) for path, node in paths if path]

    def import_for(self, module: str, name: str) -> tuple[str, str] | None:
        """What the result imports in place of `from module import name`. None if a release lacks it."""
        if self.in_place and export_paths.import_for(module, name, self.releases) == (module, name):
            return module, name
        spellings = (export_paths.import_for(module, name, each) for each in (self._spelled_for, self.releases))
        return next(filter(None, spellings), None)

    def lacks(self, name: str, module: str = "flownb") -> str | None:
        """What to say if a release lacks one of Airflow's classes."""
        if self.import_for(module, name):
            return None
        return self.releases.refusal(name, export_paths.releases_for(module, name, self.target.version))

    def airflow_name(self, name: str) -> str:
        """How to say one of Airflow's classes in the result. No release may lack it."""
        found = self.import_for("flownb", name)
        assert found
        return self.writer.name(".".join(found))

    def add_arguments(self, site: ast.expr, arguments: list[str]) -> None:
        """`site` is a call, or a decorator that has no brackets yet."""
        if isinstance(site, ast.Call):
            for argument in arguments:
                self.edits.add_argument(site, argument)
        elif arguments:
            self.edits.wrap(site, after=f"({', '.join(arguments)})")

    def rename(self, argument: Argument, name: str) -> None:
        if isinstance(key := argument.key, ast.keyword):
            self.edits.rename(key, name)
        else:
            self.edits.replace(key, self.quoted(name, like=key))

    def remove(self, argument: Argument) -> None:
        self.edits.remove_argument(argument.key, None if isinstance(argument.key, ast.keyword) else argument.value)

    def quoted(self, word: str, like: ast.expr) -> str:
        """A string in the quotes that another has. Inside an f-string's braces, only those are sure to be allowed."""
        quote = self.edits.source(like)[-1]
        return f"{quote}{word}{quote}"

    def define(self, wish: str, source: Callable[[str], str], above: Located) -> str:
        """Add a function once, above the top-level statement that holds a node. `source` is given its name."""
        if wish not in self._definitions:
            name = self._definitions[wish] = self.writer.fresh(wish)
            holder = next(each for each in self.tree.body if (each.end_lineno or 0) >= above.lineno)
            self.edits.insert_before(holder, f"{source(name)}\n\n\n")
        return self._definitions[wish]

    def problem(self, node: Located, text: str, *, blocks: bool = False) -> None:
        self.problems.append(Problem(node.lineno, text, blocks))


def keywords_of(site: ast.expr) -> dict[str, ast.keyword]:
    return {each.arg: each for each in getattr(site, "keywords", ()) if each.arg}


def is_dag(path: str) -> bool:
    return is_ours(path) and path.endswith((".DAG", ".dag"))

"""What a DAG's code names outside itself: project modules, template files, connections, Variables and the environment.

It is found by reading the code, so a name that is computed at run time is missed.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flownb import syntax_tree
from flownb.model.tasks.mapping import operator_class_of
from flownb.source.tracer.modules import find_module

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

# A provider's class would tell which of its arguments may name a file. These are the ones that do.
_PROVIDER_TEMPLATES = (".sql", ".hql", ".sh", ".json", ".yaml", ".yml", ".html", ".txt", ".j2")
_NAMED = r"""(?:\.get\(\s*["']([^"']+)|\[["']([^"']+)|\.(\w+))"""
_CONNECTION_IN_TEMPLATE = re.compile(rf"\{{[{{%][^}}]*?\bconn{_NAMED}")
_VARIABLE_IN_TEMPLATE = re.compile(rf"\bvar\.(?:value|json){_NAMED}")
TEMPLATE_CODE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
INCLUDED = re.compile(r"""\{%-?\s*(?:include|import|extends|from)\s+["']([^"']+)""")
_OWN_ENVIRONMENT = re.compile(r"virtualenv|external_python|ExternalPython|Virtualenv|\.docker|\.kubernetes")


@dataclass
class Imports:
    """Everything that a program imports, directly or through the project's modules."""

    #: The project's modules, by their paths in a DAG folder.
    files: dict[str, Path] = field(default_factory=dict)
    trees: dict[str, ast.Module] = field(default_factory=dict)
    #: Each installed module, with the path of the first project module that imports it, or "" if only the program does.
    installed: dict[str, str] = field(default_factory=dict)


class Named(NamedTuple):
    connections: set[str]
    variables: set[str]
    environment: set[str]
    #: The calls that read a Variable whose key is worked out at run time.
    computed_variables: list[str]


def imports_of(tree: ast.Module, folders: Sequence[Path]) -> Imports:
    """`folders` are where the project's modules may be."""
    found = Imports()
    _follow(tree, "", folders, found)
    return found


def _follow(tree: ast.Module, importer: str, folders: Sequence[Path], found: Imports) -> None:
    for name in _imported(tree, package=".".join(importer.split("/")[:-1])):
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top in ("airflow", "flownb") or not find_module(top, folders):
            found.installed[name] = found.installed.get(name) or importer
            continue
        parts = name.split(".")
        for dotted in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
            path = find_module(dotted, folders)
            relative = dotted.replace(".", "/") + ("/__init__.py" if path and path.stem == "__init__" else ".py")
            if path and path.is_file() and relative not in found.files:
                found.files[relative], found.trees[relative] = path, ast.parse(path.read_bytes(), path)
                _follow(found.trees[relative], relative, folders, found)


def _imported(tree: ast.AST, package: str) -> Iterator[str]:
    """Functions that run in an environment of their own are passed over."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            yield from (".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names)
        elif not isinstance(node, ast.expr) and not any(
            _OWN_ENVIRONMENT.search(ast.unparse(each)) for each in getattr(node, "decorator_list", ())
        ):
            yield from _imported(node, package)


def named_in(trees: Iterable[ast.Module], dags: Collection[Workflow], templates: Iterable[Path]) -> Named:
    """What the code, the DAGs' arguments and the template files name."""
    nodes = [node for tree in trees for node in syntax_tree.walk(tree)]
    arguments = [given for dag in dags for given in (dag.default_args, *map(_arguments, dag.tasks))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    texts += [path.read_text(errors="replace") for path in templates if path.suffix != ".ipynb"]
    calls = _Calls(nodes)

    connections = {"".join(found) for text in texts for found in _CONNECTION_IN_TEMPLATE.findall(text)}
    connections |= {
        value
        for given in arguments
        for name, value in given.items()
        if name.endswith("conn_id") and isinstance(value, str) and value != "fs_default"
    }
    connections |= calls.texts(r"get_connection|get_hook|Hook|Connection\.get", keyword=r"\w*conn_id")
    texts += [text for given in arguments for text in _texts(given) if "{{" in text]
    variables = {"".join(found) for text in texts for found in _VARIABLE_IN_TEMPLATE.findall(text)}
    variables |= calls.texts(r"Variable\.get")
    computed = [ast.unparse(call) for call, text in calls.arguments(r"Variable\.get") if text is None]
    return Named(connections, variables, calls.texts(r"getenv|environ\.get"), computed)


def template_texts(task: BaseOperator) -> Iterator[tuple[str, bool]]:
    """Each text among a task's templated arguments, and whether it names a template file."""
    kind, given = operator_class_of(task), _arguments(task)
    is_provider = hasattr(kind, "provider")
    endings = (*kind.template_ext, *_PROVIDER_TEMPLATES * is_provider, *[".ipynb"] * ("input_nb" in given))
    for name in given if is_provider else kind.template_fields:
        if name.partition("_")[0] not in ("", "doc") and name != "given":
            yield from ((text, text.endswith(endings) and "output" not in name) for text in _texts(given.get(name)))


def template_folders(dag: Workflow) -> list[str]:
    search = dag.template_searchpath or ()
    return [dag.folder, *map(str, [search] if isinstance(search, str | os.PathLike) else search)]


def template_file(dag: Workflow, name: str) -> Path | None:
    found = (os.path.join(folder, name) for folder in template_folders(dag))
    return next(map(Path, filter(os.path.isfile, found)), None)


def template_files(dag: Workflow) -> dict[str, Path]:
    """The files that its tasks' templates are read from, and those that they include, by the names used for them."""
    found = {}
    waiting = [text for task in dag.tasks for text, is_file in template_texts(task) if is_file]
    while waiting:
        name = waiting.pop()
        path = template_file(dag, name)
        if path and not os.path.isabs(name) and ".." not in Path(name).parts and name not in found:
            found[name] = path
            waiting += INCLUDED.findall(path.read_text(errors="replace"))
    return dict(sorted(found.items()))


def _arguments(task: BaseOperator) -> dict[str, Any]:
    expanded = getattr(vars(task).get("expansion"), "value", None)
    return {**vars(task), **vars(task).get("partial_kwargs", {}), **(expanded if isinstance(expanded, dict) else {})}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


class _Calls:
    """The calls in some code, and the texts that they are given, written out or through a constant."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self._calls = [node for node in nodes if isinstance(node, ast.Call)]
        self._constants = {
            node.targets[0].id: node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        }

    def arguments(self, callee: str, keyword: str = "") -> Iterator[tuple[ast.Call, str | None]]:
        """The first argument of each such callee, and each such keyword in any call. None if it is computed."""
        pattern = re.compile(rf"(?:{callee})$")
        for call in self._calls:
            given = [each.value for each in call.keywords if keyword and re.fullmatch(keyword, each.arg or "")]
            if pattern.search(_dotted(call.func)):
                given += [*call.args[:1], *(each.value for each in call.keywords if each.arg == "key")]
            for each in given:
                value = self._constants.get(each.id) if isinstance(each, ast.Name) else each
                yield call, value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None

    def texts(self, callee: str, keyword: str = "") -> set[str]:
        return {text for _, text in self.arguments(callee, keyword) if text is not None}


def _dotted(node: ast.expr) -> str:
    return f"{_dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")

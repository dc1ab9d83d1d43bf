"""What an exported file needs where it is deployed."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flownb.exporter.errors import Refused
from flownb.providers.packages import installed_for, package_of
from flownb.source.tracer.modules import find_module

if TYPE_CHECKING:
    from flownb.model.operator import BaseOperator
    from flownb.model.workflow import Workflow

# A provider's class would tell which of its arguments may name a file. These are the ones that do.
_PROVIDER_TEMPLATES = (".sql", ".hql", ".sh", ".json", ".yaml", ".yml", ".html", ".txt", ".j2")
_NAMED = r"""(?:\.get\(\s*["']([^"']+)|\[["']([^"']+)|\.(\w+))"""
_CONNECTION_IN_TEMPLATE = re.compile(rf"\{{[{{%][^}}]*?\bconn{_NAMED}")
_VARIABLE_IN_TEMPLATE = re.compile(rf"\bvar\.(?:value|json){_NAMED}")
_INCLUDED = re.compile(r"""\{%-?\s*(?:include|import|extends|from)\s+["']([^"']+)""")
_OWN_ENVIRONMENT = re.compile(r"virtualenv|external_python|ExternalPython|Virtualenv|\.docker|\.kubernetes")


@dataclass
class Needs:
    """`modules` and `templates` give the files here by their paths in a DAG folder."""

    packages: list[str] = field(default_factory=list)
    modules: dict[str, Path] = field(default_factory=dict)
    templates: dict[str, Path] = field(default_factory=dict)
    connections: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    environment: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        titles = {"modules": "local modules", "templates": "template files", "environment": "environment variables"}
        return [f"{titles.get(name, name)}: {', '.join(found)}" for name, found in vars(self).items() if found]


def needs_of(
    tree: ast.Module, dags: Mapping[str, Workflow], folders: Sequence[Path], environment: Iterable[str]
) -> Needs:
    needs, trees = Needs(), [tree]
    imported = _follow_imports(tree, [*folders, *_added_folders()], needs, trees)
    shortened = {
        ".".join(name.split(".")[: 5 if name.startswith(("airflow.", "google.", "azure.")) else 1]) for name in imported
    }
    needs.packages = sorted({package for name in shortened for package in _packages(name)})
    nodes = [node for each in trees for node in ast.walk(each)]
    for dag in dags.values():
        needs.templates |= _templates(dag)
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    texts += [path.read_text(errors="replace") for path in needs.templates.values() if path.suffix != ".ipynb"]
    constants = _constants(nodes)
    connections = {"".join(found) for text in texts for found in _CONNECTION_IN_TEMPLATE.findall(text)}
    connections |= {
        value
        for dag in dags.values()
        for given in (dag.default_args, *map(_arguments, dag.tasks))
        for name, value in given.items()
        if name.endswith("conn_id") and isinstance(value, str) and value != "fs_default"
    }
    connections |= set(_given_to(nodes, constants, r"get_connection|get_hook|Hook|Connection\.get", r"\w*conn_id"))
    variables = {"".join(found) for text in texts for found in _VARIABLE_IN_TEMPLATE.findall(text)}
    variables |= set(_given_to(nodes, constants, r"Variable\.get"))
    named = {*environment, *_given_to(nodes, constants, r"getenv|environ\.get")}
    needs.connections, needs.variables = sorted(connections), sorted(variables)
    needs.environment = sorted(name for name in named if not name.startswith("AIRFLOW_"))
    needs.packages = sorted({*needs.packages, *_hook_packages(needs.connections)})
    return needs


def _hook_packages(conn_ids: Iterable[str]) -> Iterator[str]:
    """No import names the provider that a connection's type calls for."""
    from flownb.secrets import connections

    for found in filter(None, map(connections.describe, conn_ids)):
        if found["conn_type"] and (package := installed_for(found["conn_type"])):
            yield package


def _added_folders() -> list[Path]:
    """Those on the import path that no installer put there."""
    installed = (sys.base_prefix, sys.prefix, str(Path(__file__).parents[2] / "flownb"))
    return [Path(entry).resolve() for entry in sys.path if not entry.startswith(installed) and "-packages" not in entry]


def _follow_imports(
    tree: ast.Module, folders: list[Path], needs: Needs, trees: list[ast.Module], package: str = ""
) -> set[str]:
    """The installed modules that are imported. The project's own go into `needs`, and are followed."""
    installed = set()
    for name in _imports(tree, package):
        top = name.partition(".")[0]
        if top == "flownb" and tree is not trees[0]:
            module = next(reversed(needs.modules))
            raise Refused(
                f"The DAG imports {module}, which imports flownb. Airflow won't have it: import airflow there."
            )
        if top in sys.stdlib_module_names or top == "airflow" or not find_module(top, folders):
            installed.add(name)
            continue
        parts = name.split(".")
        for dotted in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
            path = find_module(dotted, folders)
            relative = dotted.replace(".", "/") + ("/__init__.py" if path and path.stem == "__init__" else ".py")
            if path and path.is_file() and relative not in needs.modules:
                needs.modules[relative] = path
                trees.append(module_tree := ast.parse(path.read_bytes(), path))
                installed |= _follow_imports(module_tree, folders, needs, trees, ".".join(relative.split("/")[:-1]))
    return installed


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """But for those of functions that run in an environment of their own."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            yield from (".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names)
        elif not isinstance(node, ast.expr) and not any(
            _OWN_ENVIRONMENT.search(ast.unparse(each)) for each in getattr(node, "decorator_list", ())
        ):
            yield from _imports(node, package)


def _packages(module: str) -> Iterator[str]:
    top = module.partition(".")[0]
    if top == "airflow":
        if module.startswith("airflow.providers.") and not module.startswith("airflow.providers.standard."):
            yield package_of(module)
    elif top not in sys.stdlib_module_names and top != "pendulum":  # Airflow brings its own.
        yield (package := _pinned(top, module))
        requires = metadata.requires(package.partition("==")[0]) if "==" in package else None
        if top == "pandas" or any(re.match(r"pandas\b[^;]*$", each) for each in requires or ()):
            # Airflow stores a DataFrame as Parquet.
            yield from (_pinned("pandas", "pandas"), _pinned("pyarrow", "pyarrow"))


def _pinned(top: str, module: str) -> str:
    """The distribution that has a module, at the version that is installed here."""
    for name in _distributions(top, module):
        try:
            return f"{name.replace('_', '-')}=={metadata.version(name)}"
        except metadata.PackageNotFoundError:
            continue
    return top


def _distributions(top: str, module: str) -> Iterator[str]:
    yield top
    # The slow way. Several distributions share a namespace such as `google`.
    words = set(module.lower().split("."))
    yield from sorted(
        _by_module().get(top, ()), key=lambda name: (len(set(re.split("[-_]", name.lower())) - words), -len(name))
    )


@cache
def _by_module() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def _arguments(task: BaseOperator) -> dict[str, Any]:
    expanded = getattr(vars(task).get("expansion"), "value", None)
    return {**vars(task), **vars(task).get("partial_kwargs", {}), **(expanded if isinstance(expanded, dict) else {})}


def _templates(dag: Workflow) -> dict[str, Path]:
    search = (
        [dag.template_searchpath]
        if isinstance(dag.template_searchpath, str | os.PathLike)
        else dag.template_searchpath or ()
    )
    folders, found, waiting = [dag.folder, *search], {}, []
    for task in dag.tasks:
        kind, given = vars(task).get("operator_class", type(task)), _arguments(task)
        is_provider = hasattr(kind, "provider")
        endings = (*kind.template_ext, *_PROVIDER_TEMPLATES * is_provider, *[".ipynb"] * ("input_nb" in given))
        fields = given if is_provider else kind.template_fields
        waiting += [
            text
            for name in fields
            for text in _texts(given.get(name))
            if text.endswith(endings) and "output" not in name
        ]
    while waiting:
        name = waiting.pop()
        path = next((Path(folder, name) for folder in folders if os.path.isfile(os.path.join(folder, name))), None)
        if path and not os.path.isabs(name) and ".." not in Path(name).parts and name not in found:
            found[name] = path
            waiting += _INCLUDED.findall(path.read_text(errors="replace"))
    return dict(sorted(found.items()))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _constants(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    return {
        node.targets[0].id: node.value
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }


def _given_to(nodes: list[ast.AST], constants: dict[str, ast.expr], callee: str, keyword: str = "") -> Iterator[str]:
    """The texts that are the first argument of such a callee, or the value of such a keyword in any call."""
    pattern = re.compile(rf"(?:{callee})$")
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        given = [each.value for each in call.keywords if keyword and re.fullmatch(keyword, each.arg or "")]
        if pattern.search(_tail(call.func)):
            given += [*call.args[:1], *(each.value for each in call.keywords if each.arg == "key")]
        for value in (constants.get(each.id) if isinstance(each, ast.Name) else each for each in given):
            if isinstance(value, ast.Constant) and isinstance(value.value, str):
                yield value.value


def _tail(node: ast.expr) -> str:
    return f"{_tail(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")

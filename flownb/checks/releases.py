"""What code uses of Airflow that a release lacks, as far as its text shows.

The arguments of DAGs and tasks are checked while they are made, by `model.strictness`.
"""

import ast
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from flownb import syntax_tree
from flownb.airflow_names import export_paths
from flownb.airflow_names.import_paths import is_airflow
from flownb.checks.findings import Finding
from flownb.model.dialect import DIALECTS
from flownb.model.releases import Target, argument
from flownb.source.needs import TEMPLATE_CODE
from flownb.syntax_tree import imported_names

_CHECKED_WHEN_MADE = re.compile(r"^DAG$|Operator$|Sensor|Marker$")
_GUARDS = ast.Try, ast.If, ast.ExceptHandler
_IMPORTS = ast.Import, ast.ImportFrom
_CHECKED = {*_IMPORTS, ast.Attribute, ast.Call, ast.Subscript, ast.FunctionDef, ast.Constant}
_CONTEXT_NAME = re.compile(r"context|ctx|_?kwargs")


def lacking_in(tree: ast.Module, target: Target) -> list[tuple[int, str]]:
    """Each line that would fail on a release of the target, with the reason and the fix."""
    nodes = [node for node in unguarded(tree) if type(node) in _CHECKED]
    imports = sorted((node for node in nodes if isinstance(node, _IMPORTS)), key=lambda node: node.lineno)
    paths = {name: path for node in imports for name, path in imported_names(node) if is_airflow(path)}
    found = [(getattr(node, "lineno", 0), text) for node in nodes for text in _objections(node, paths, target) if text]
    return sorted(found, key=lambda each: each[0])


def check_imports(tree: ast.Module, target: Target, where: Callable[[int], str]) -> Iterator[Finding]:
    """For code that is deployed as it is."""
    for line, text in (*lacking_in(tree, target), *_of_other_dialect(tree, target)):
        if target.dialect.task_sdk or ".providers.standard" not in text:  # Airflow 2 can have that installed.
            yield Finding("refused", where(line), "this would fail:", text)


def _of_other_dialect(tree: ast.Module, target: Target) -> Iterator[tuple[int, str]]:
    """Reads such as `context["execution_date"]`, unless the code may pass a value of that name itself."""
    lost = {name for each in DIALECTS.values() for name in each.context_keys} - target.dialect.context_keys
    nodes = list(syntax_tree.walk(tree))
    lost -= {node.arg for node in nodes if isinstance(node, ast.keyword)}
    lost -= {getattr(key, "value", None) for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
    for node in nodes:
        match node:
            case ast.Subscript(ast.Name(holder), ast.Constant(str(name))) if (
                _CONTEXT_NAME.fullmatch(holder) and name in lost
            ):
                yield (
                    node.lineno,
                    f"Airflow {target.version} has no {name} in the context. Use logical_date or the data interval.",
                )


def lacking_in_template(text: str, target: Target) -> Iterator[str]:
    """Values of the context and macros that only some releases of the dialect have."""
    for code in TEMPLATE_CODE.findall(text):
        for owner, name in re.findall(r"""'[^']*'|"[^"]*"|(?<![\w.])(macros\.)?(\w+)""", code):
            found = target.objection(f"airflow.macros.{name}", owner + name) if owner else _in_context(name, target)
            if found:
                yield found


def unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    """Its nodes, but for the imports under `try` or `if`, by which code that serves several releases chooses."""
    guarded: set[ast.AST] = set()
    for node in syntax_tree.walk(tree):
        if isinstance(node, _GUARDS):
            guarded.update(each for each in ast.iter_child_nodes(node) if isinstance(each, _IMPORTS))
        if node not in guarded:
            yield node


def _objections(node: ast.AST, paths: dict[str, str], target: Target) -> Iterator[str | None]:
    match node:
        case ast.Constant():
            if isinstance(node.value, str) and "{" in node.value:
                yield from lacking_in_template(node.value, target)
        case ast.ImportFrom(module=str(module), level=0) if is_airflow(module):
            yield from (_import(module, alias.name, target) for alias in node.names if alias.name != "*")
        case ast.Attribute(value, name) if owner := _path(value, paths):
            short = f"{owner.rpartition('.')[2]}.{name}"
            # The SDK's `macros` is an attribute that gives the same module, and not a module of its own.
            yield target.objection(f"{owner.replace('.sdk.macros', '.macros')}.{name}") or target.objection(short)
        case ast.Call(function, keywords=keywords) if owner := _path(function, paths).rpartition(".")[2]:
            owner = "TaskGroup" if owner == "task_group" else owner
            names = (each.arg for each in keywords if each.arg and not _CHECKED_WHEN_MADE.search(owner))
            yield from (target.objection(argument(owner, name), f"argument {name} in {owner}") for name in names)
        case ast.Subscript(ast.Name(holder), ast.Constant(str(name))) if _CONTEXT_NAME.fullmatch(holder):
            yield _in_context(name, target)
        case ast.FunctionDef(args=parameters) if any(_path(_callee(each), paths) for each in node.decorator_list):
            yield from (_in_context(each.arg, target) for each in (*parameters.args, *parameters.kwonlyargs))


@lru_cache(maxsize=4096)
def _import(module: str, name: str, target: Target) -> str | None:
    if not export_paths.is_gone(module, name, target):
        return None
    path, found = f"{module}.{name}", export_paths.import_for(module, name, target)
    problem = f"{target.subject(target.lacking(path) or target.releases)} no {path}."
    if found and found != (module, name):
        return problem + " Write: from {} import {}".format(*found)
    having = export_paths.releases_for(module, name, target.version) if not found else []
    return target.refusal(name, having) if having else f"{problem} Remove it."


def _in_context(name: str, target: Target) -> str | None:
    """What the whole dialect lacks is rewritten, or found by the check of templates."""
    is_offered = name in target.dialect.context_keys
    return target.objection(f"context.{name}", f"{name} in the context") if is_offered else None


def _callee(node: ast.expr) -> ast.expr:
    return node.func if isinstance(node, ast.Call) else node


def _path(node: ast.expr, paths: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return (start := _path(node.value, paths)) and f"{start}.{node.attr}"
    return paths.get(node.id, "") if isinstance(node, ast.Name) else ""

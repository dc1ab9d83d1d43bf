"""Points a module's `airflow` imports at `flownb.compat.airflow`, and leaves the process's own `airflow` alone.

The new path is compiled into the code, so it also holds for an import inside a function that runs in a worker.
"""

import ast
import sys
from typing import Any, TypeVar, cast

from flownb import syntax_tree
from flownb.airflow_names.import_paths import PREFIX, is_airflow, our_path

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
Import = ast.Import | ast.ImportFrom
Tree = TypeVar("Tree", bound=ast.AST)


def import_statements(tree: ast.AST) -> list[Import]:
    """Those inside functions and other blocks too. Expressions are not entered, which makes this quick."""
    found, todo = [], [tree]
    for node in todo:
        if isinstance(node, Import):
            found.append(node)
        elif hasattr(node, "body") or isinstance(node, ast.Match):
            for field in _BLOCKS:
                if type(block := getattr(node, field, None)) is list:
                    todo += block
    return found


def rewrite(tree: Tree, statements: list[Import] | None = None, may_patch: bool | None = None) -> Tree:
    """Change the tree's `import_statements` in place. They bind the same names as before.

    The targets of `mock.patch("airflow.…")` are changed too, unless the caller knows that there are none.
    """
    statements = import_statements(tree) if statements is None else statements
    if may_patch is None:  # A cell has imported mock itself, or an earlier one has.
        may_patch = "unittest.mock" in sys.modules or "mock" in sys.modules or any(map(_imports_mock, statements))
    if may_patch:
        _redirect_patches(tree, statements)
    for node in statements:
        if isinstance(node, ast.Import):
            node.names = [_redirected(alias) for alias in node.names]
        elif node.module and not node.level and is_airflow(node.module):
            node.module = PREFIX + node.module
    return tree


def _imports_mock(node: Import) -> bool:
    return any("mock" in name for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names)))


def _redirect_patches(tree: ast.AST, statements: list[Import]) -> None:
    names = {"patch", *(alias.asname for node in statements for alias in node.names if alias.name == "patch")}
    for node in syntax_tree.walk(tree):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [_, *_]) if name in names:
                node.args[0] = _our_target(node.args[0])
            case ast.Call(ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), "multiple" | "dict"), [_, *_]):
                node.args[0] = _our_target(node.args[0]) if name in names else node.args[0]
            case ast.Call(ast.Attribute(attr="setattr" | "delattr"), [ast.Constant() | ast.JoinedStr(), *_]):
                node.args[0] = _our_target(node.args[0])


def _our_target(target: ast.expr) -> ast.expr:
    if isinstance(target, ast.Constant):
        return ast.copy_location(ast.Constant(our_path(target.value)), target)
    if isinstance(target, ast.Starred):
        return target
    call: Any = ast.parse(f"__import__({our_path.__module__!r}, fromlist=['_']).our_path()", mode="eval").body
    for node in syntax_tree.walk(call):
        ast.copy_location(node, target)
    call.args = [target]
    return cast("ast.expr", call)


def _redirected(alias: ast.alias) -> ast.alias:
    if not is_airflow(alias.name):
        return alias
    # `import airflow.a.b` binds `airflow`, whose submodules appear when they are asked for.
    path = alias.name if alias.asname else "airflow"
    return ast.copy_location(ast.alias(PREFIX + path, alias.asname or "airflow"), alias)

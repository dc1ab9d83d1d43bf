"""Points a module's `airflow` imports at `flownb.compat.airflow`, and leaves the process's own `airflow` alone.

The new path is compiled into the code, so it also holds for an import inside a function that runs in a worker.
"""

import ast
from typing import TypeVar

from flownb.airflow_names.import_paths import PREFIX, is_airflow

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


def rewrite(tree: Tree, statements: list[Import] | None = None) -> Tree:
    """Change the tree's `import_statements` in place. They bind the same names as before."""
    for node in import_statements(tree) if statements is None else statements:
        if isinstance(node, ast.Import):
            node.names = [_redirected(alias) for alias in node.names]
        elif node.module and not node.level and is_airflow(node.module):
            node.module = PREFIX + node.module
    return tree


def _redirected(alias: ast.alias) -> ast.alias:
    if not is_airflow(alias.name):
        return alias
    # `import airflow.a.b` binds `airflow`, whose submodules appear when they are asked for.
    path = alias.name if alias.asname else "airflow"
    return ast.copy_location(ast.alias(PREFIX + path, alias.asname or "airflow"), alias)

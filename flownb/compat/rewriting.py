"""Points a module's `airflow` imports at `flownb.compat.airflow`, and leaves the process's own `airflow` alone.

The new path is compiled into the code, so it also holds for an import inside a function that runs in a worker.
"""

import ast
from collections.abc import Iterator
from typing import TypeVar

PREFIX = "flownb.compat."
Tree = TypeVar("Tree", bound=ast.AST)


class AirflowImports:
    """`rewrite` in the shape that IPython's `ast_transformers` takes."""

    def visit(self, tree: Tree) -> Tree:
        return rewrite(tree)


def rewrite(tree: Tree) -> Tree:
    """Change the tree in place. Names are bound as before, and every statement keeps its line."""
    for block in blocks(tree):
        for index in reversed(range(len(block))):
            node = block[index]
            if isinstance(node, ast.ImportFrom):
                if node.module and not node.level and is_airflow(node.module):
                    node.module = PREFIX + node.module
            elif isinstance(node, ast.Import) and any(is_airflow(alias.name) for alias in node.names):
                block[index : index + 1] = [
                    ast.fix_missing_locations(ast.copy_location(ast.Import([_redirected(alias)]), node))
                    for alias in node.names
                ]
    return tree


def is_airflow(module: str) -> bool:
    return module == "airflow" or module.startswith("airflow.")


def blocks(tree: ast.AST) -> Iterator[list[ast.stmt]]:
    """Every list of statements. Imports are found nowhere else, and this is far quicker than `ast.walk`."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(tree, field, None)
        if block and isinstance(block, list):
            yield block
            for node in block:
                if hasattr(node, "body") or isinstance(node, ast.Match):
                    yield from blocks(node)


def _redirected(alias: ast.alias) -> ast.alias:
    if not is_airflow(alias.name):
        return alias
    if alias.asname:
        return ast.alias(PREFIX + alias.name, alias.asname)
    return ast.alias(PREFIX + "airflow", "airflow")  # its submodules appear when they are asked for

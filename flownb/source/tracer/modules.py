"""What can be told of modules without importing them: where the project's own are, and what code imports."""

import ast
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import TypeGuard

from flownb import project

_PACKAGE_DEPTH = 4  # How far into a folder to look for a module, since the folder may as well hold data.


def folders_of(source: Path) -> list[Path]:
    """The folders that a notebook or a DAG file can import from."""
    root = project.root(source.parent)
    folders = [source.parent.resolve(), root, root / "dags", root / "plugins", root / "include"]
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def find_module(name: str, folders: Iterable[Path]) -> Path | None:
    """The module's file, or the folder of a package that has no `__init__.py`."""
    for folder in folders if name else ():
        base = folder.joinpath(*name.split("."))
        for path in (base / "__init__.py", base.with_suffix(".py")):
            if path.is_file():
                return path
        if base.is_dir() and any(any(base.glob(f"{'*/' * depth}*.py")) for depth in range(_PACKAGE_DEPTH)):
            return base
    return None


def modules_named(node: ast.AST) -> Iterator[str]:
    """The dotted names that an import statement may load, each package before its modules."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        start = node.module.split(".") if isinstance(node, ast.ImportFrom) and node.module else []
        for alias in node.names:
            yield from accumulate([*start, *alias.name.split(".")], "{}.{}".format)


def is_main_block(node: ast.AST) -> bool:
    """Whether it is `if __name__ == "__main__":`."""
    return isinstance(node, ast.If) and is_main_test(node.test) and isinstance(node.test.ops[0], ast.Eq)


def is_main_test(node: ast.AST) -> TypeGuard[ast.Compare]:
    """Whether it compares `__name__` with `"__main__"`."""
    if not isinstance(node, ast.Compare) or len(node.ops) > 1 or not isinstance(node.ops[0], ast.Eq | ast.NotEq):
        return False
    sides = {getattr(each, "id", None) or getattr(each, "value", None) for each in (node.left, *node.comparators)}
    return sides == {"__name__", "__main__"}

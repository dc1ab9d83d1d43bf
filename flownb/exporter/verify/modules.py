"""Checks of the modules and template files that go with an export, since export doesn't rewrite those."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from flownb.airflow_names import export_paths
from flownb.exporter.errors import Refused
from flownb.exporter.requirements import Needs
from flownb.exporter.rewrite.context_values import CannotCarry, ContextValues
from flownb.exporter.rewrite.imports import INLINED


def require_importable(needs: Needs, target: int) -> None:
    """Modules are not rewritten, so the target must have what they import from it."""
    for file, path in needs.modules.items():
        for node in _unguarded_imports(ast.parse(path.read_bytes())):
            module = node.module or ""
            for name in (alias.name for alias in node.names if export_paths.is_gone(module, alias.name, target)):
                found = None if name in INLINED else export_paths.import_for(module, name, target)
                fix = "Write: from {} import {}".format(*found) if found and found != (module, name) else "Remove it."
                raise Refused(f"{file}, line {node.lineno}: Airflow {target} has no {module}.{name}. {fix}")


def _unguarded_imports(tree: ast.AST) -> Iterator[ast.ImportFrom]:
    """A module that serves both versions chooses its imports with `try` or `if`."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield node
        elif not isinstance(node, ast.Try | ast.If | ast.expr):
            yield from _unguarded_imports(node)


def require_carried(needs: Needs, values: ContextValues) -> None:
    """Template files and modules are not rewritten, so they must work on the target as they are."""
    lost = "|".join(sorted(values.lost))
    from_context = re.compile(rf"""\b(?:context|ctx|kwargs)(?:\[|\.get\()["']({lost})["']""")
    for name, path in (needs.templates | needs.modules).items():
        for number, line in enumerate(path.read_text(errors="replace").split("\n"), 1):
            try:
                if (carried := values.template(line)) != line:
                    raise CannotCarry(f"the other Airflow lacks a value that this uses. For both: {carried.strip()}")
                if found := from_context.search(line):
                    source, steps = values.recipe(found[1])
                    raise CannotCarry(f"the other Airflow has no {found[1]}. For both, use {source}{steps}.")
            except CannotCarry as error:
                raise Refused(f"{name}, line {number}: {error}") from None

"""Checks of the modules and template files that go with an export, since export doesn't rewrite those."""

from __future__ import annotations

import ast
import re

from flownb.checks.releases import lacking_in, lacking_in_template
from flownb.exporter.errors import Refused
from flownb.exporter.requirements import Needs
from flownb.exporter.rewrite.context_values import CannotCarry, ContextValues
from flownb.model.releases import Target


def require_importable(needs: Needs, target: Target) -> None:
    """Modules and template files are not rewritten, so the target must have what they use of it."""
    for file, path in needs.modules.items():
        for line, text in lacking_in(ast.parse(path.read_bytes()), target):
            raise Refused(f"{file}, line {line}: {text}")
    for file, path in needs.templates.items():
        for text in lacking_in_template(path.read_text(errors="replace"), target):
            raise Refused(f"{file}: {text}")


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

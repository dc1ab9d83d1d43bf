"""What a kernel's cells have done to libraries, as facts that the process which loads the file must have too.

Reading the cells finds set-up by its name. This finds the rest by its effect: an option that some function set, a
method added to DataFrame, a function of a library that was replaced, or a cell that has since been deleted.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, TypedDict

from flownb import syntax_tree
from flownb.engine.isolation.settings import changed_from_defaults

if TYPE_CHECKING:
    from flownb.source.program.program import Program
    from flownb.source.program.usage import Usage

# Their state is the machine's, or flownb answers for them.
_UNWATCHED = ("os", "sys", "airflow", "flownb")
_MISSING = object()


class Watched(TypedDict):
    """What to look at in both processes."""

    settings: list[str]  # Libraries.
    members: list[str]  # Such as `json.dumps`, starting with a variable of the notebook.
    frame_methods: list[str]


def watched(program: Program, usage: Usage, namespace: Mapping[str, Any]) -> Watched:
    """What the program relies on, but for what its own tasks may have put there."""
    attributes = [node for node in syntax_tree.walk(program.tree) if isinstance(node, ast.Attribute)]
    assigned = {node.attr for node in attributes if not isinstance(node.ctx, ast.Load)}
    read = [node for node in attributes if node.attr not in assigned and not usage.mentions(node.attr)]
    imported = {name for each in program.statements if each.is_import for name in each.effects.binds}
    members = set()
    for path in filter(None, map(_dotted, read)):
        root, _, rest = path.partition(".")
        module = namespace.get(root) if root in imported else None
        if isinstance(module, ModuleType) and module.__name__.partition(".")[0] not in _UNWATCHED:
            is_submodule = f"{module.__name__}.{rest.partition('.')[0]}" in usage.modules  # A task may import it.
            members |= set() if is_submodule else {path}
    added = _added_to_frames() if usage.may_use("pandas") else {}
    return Watched(
        settings=[library for library in ("decimal", "numpy", "pandas") if usage.may_use(library)],
        members=sorted(members),
        frame_methods=sorted({node.attr for node in read if added.get(node.attr, "") not in ("", *usage.libraries)}),
    )


def library_facts(wanted: Watched, namespace: Mapping[str, Any]) -> dict[str, str]:
    """`namespace` has the variables of the notebook, or of the file."""
    facts = dict(_settings(wanted["settings"]))
    facts |= {path: _member(path, namespace) for path in wanted["members"]}
    if wanted["frame_methods"]:
        import_module("pandas")
        facts |= {f"pandas' method {name}": "present" for name in _added_to_frames() if name in wanted["frame_methods"]}
    return facts


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return (start := _dotted(node.value)) and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _settings(libraries: list[str]) -> Iterator[tuple[str, str]]:
    changed = changed_from_defaults()
    if "decimal" in libraries and "decimal" in changed:
        yield "the decimal context", repr(changed["decimal"])
    if "numpy" in libraries and "numpy" in changed:
        yield "numpy's handling of errors", repr(changed["numpy"])
    for name, value in changed.get("pandas", {}).items() if "pandas" in libraries else ():
        # Front ends set the others for themselves.
        if not name.startswith(("display.", "plotting.", "styler.")) or name.endswith(("precision", "float_format")):
            yield f"pandas' option {name}", "a function" if callable(value) else repr(value)


def _member(path: str, namespace: Mapping[str, Any]) -> str:
    root, *names = path.split(".")
    value = namespace.get(root)
    for name in names:
        if not isinstance(value, ModuleType | type):
            return "present"
        if (value := getattr(value, name, _MISSING)) is _MISSING:
            return "missing"
    if isinstance(value, FunctionType) and value.__globals__ is namespace:
        return "a function of the notebook's"
    if type(value).__module__ == "unittest.mock":
        return "a mock"
    return repr(value) if names[-1].isupper() and isinstance(value, str | int | float) else "present"


def _added_to_frames() -> dict[str, str]:
    """The package that each member of DataFrame and Series comes from, for those that are not pandas' own."""
    pandas = sys.modules.get("pandas")
    members = {**vars(pandas.DataFrame), **vars(pandas.Series)} if pandas else {}
    makers = {name: getattr(member, "_accessor", getattr(member, "fget", member)) for name, member in members.items()}
    packages = {name: str(getattr(maker, "__module__", "pandas")).partition(".")[0] for name, maker in makers.items()}
    return {name: package for name, package in packages.items() if package not in ("pandas", "None", "builtins")}

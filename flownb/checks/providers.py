"""What an installed provider says of a DAG: the classes that it has, their arguments, and their template files.

A stand-in takes any name and any argument, so without this a misspelling shows only when its task runs.
"""

from __future__ import annotations

import ast
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from flownb.airflow_names import import_paths, retired
from flownb.checks.findings import Finding
from flownb.checks.releases import unguarded
from flownb.checks.templates import missing_files
from flownb.model.errors import suggest
from flownb.model.tasks.given import argument_of
from flownb.model.tasks.mapping import operator_class_of
from flownb.providers import packages

if TYPE_CHECKING:
    from flownb.model.tasks.operator import BaseOperator
    from flownb.model.workflow import Workflow

_ABOUT_ARGUMENTS = re.compile(r"Invalid arguments|unexpected keyword|missing (keyword|\d+ required)")
_FIX = "Correct it, or install the version of the provider that your Airflow has."


def missing_classes(tree: ast.Module, where: Callable[[int], str]) -> Iterator[Finding]:
    from flownb.providers.runtime.importing import NotInProvider, import_real

    for node, name in _provider_imports(tree):
        module = node.module or ""
        try:
            if packages.can_import(module, name):
                import_real(module, name)
        except NotInProvider as error:
            if not _is_module(f"{module}.{name}"):
                yield Finding("provider", where(node.lineno), str(error), _FIX)
        except ImportError:
            continue  # It needs an extra that Airflow's machine may have.


def unchecked(tree: ast.Module) -> set[str]:
    """A line for each provider that the code imports, and that is not here to be asked."""
    modules = (retired.successor(node.module or "", name).module for node, name in _provider_imports(tree))
    absent = (each for each in modules if each.startswith(retired.PROVIDERS) and not packages.is_installed(each))
    return {f"the classes and arguments of {packages.package_of(home)}, which is not installed." for home in absent}


def check_operators(dag: Workflow) -> Iterator[Finding]:
    from flownb.providers.runtime.real_class import real_class, stand_in_of

    for task in dag.tasks:
        kind = operator_class_of(task)
        if not (hasattr(kind, "provider") and packages.can_import(*stand_in_of(kind).provider)):
            continue
        try:
            real = real_class(kind)
        except ImportError:
            continue  # `missing_classes` has it.
        if problem := (_mapped_problem if task.is_mapped else _problem)(task, real):
            yield Finding("provider", f"task {task.task_id}", problem, _FIX)
        for field in real.template_fields:
            yield from missing_files(dag, task, argument_of(task, field), tuple(real.template_ext))


def _provider_imports(tree: ast.Module) -> Iterator[tuple[ast.ImportFrom, str]]:
    for node in unguarded(tree):
        if isinstance(node, ast.ImportFrom) and not node.level and retired.is_provider_module(node.module or ""):
            ours = import_paths.PATHS.get(node.module or "", ()) or node.module in import_paths.MIRRORS
            yield from ((node, alias.name) for alias in node.names if alias.name != "*" and not ours)


def _is_module(path: str) -> bool:
    try:
        return importlib.util.find_spec(path) is not None
    except ImportError:
        return False


def _problem(task: Any, real: type) -> str | None:
    """The provider's own `__init__` decides. Its other errors may come from values that only a run has."""
    from flownb.providers.runtime.build_operator import build

    try:
        build(task)
    except Exception as error:
        if _ABOUT_ARGUMENTS.search(str(error)):
            named = [name for name in task.given if f"'{name}'" in str(error) or "missing" in str(error)]
            missing = re.search(r"missing .*", str(error))  # Airflow's other messages repeat the values.
            return _unknown(named, real) or f"{real.__name__}: {missing[0] if missing else 'invalid arguments'}."
    return None


def _mapped_problem(task: BaseOperator, real: type) -> str | None:
    """As Airflow's `partial` and `expand` do, this goes by the signatures."""
    from flownb.providers.runtime.build_operator import OUR_ARGUMENTS
    from flownb.providers.runtime.real_class import stand_in_of

    state = vars(task)
    varied = state["expansion"].value
    given = {*state["partial_kwargs"], *(varied if isinstance(varied, dict) else ())} - OUR_ARGUMENTS
    today = retired.successor(*stand_in_of(state["operator_class"]).provider)
    return _unknown(given - {*today.renamed, *today.moved, *_parameters(state["operator_class"])}, real)


def _unknown(names: Iterable[str], real: type) -> str | None:
    known = _parameters(real)
    wrong = sorted(set(names) - known)
    return f"{real.__name__} has no argument {wrong[0]!r}.{suggest(wrong[0], known)}" if wrong else None


def _parameters(kind: type) -> set[str]:
    inits = (vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base))
    return {name for init in inits for name in inspect.signature(init).parameters}

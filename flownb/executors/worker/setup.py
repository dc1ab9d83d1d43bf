"""The notebook's set-up, such as a library's options, which a worker repeats before it runs that notebook's tasks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from flownb.engine.isolation import settings
from flownb.fingerprint.bytecode import facts
from flownb.model.workflow import Workflow

#: Gives the source of the statements that set up the process for a DAG's tasks.
FindStatements = Callable[[Workflow], Sequence[str]]


class Setup(NamedTuple):
    statements: list[str]
    #: The notebook's values of the names that the statements use.
    values: dict[str, Any]
    #: Submodules that they reach as attributes, which must be imported for that.
    modules: list[ModuleType]
    #: These travel as they are now, however they were set.
    options: dict[str, Any]

    def apply(self) -> list[settings.Restore]:
        """In a worker. Gives what puts a seeded generator back to where the set-up left it, for each task."""
        codes = _compiled(self.statements)
        namespace = {"__name__": "__main__", **self.values}
        seeded = settings.watch_seeds()
        for code in codes:
            exec(code, namespace)
        settings.apply(self.options)
        return settings.save_generators(seeded(), {})


def of(dag: Workflow, statements: Sequence[str]) -> Setup | None:
    """In the kernel. None if there is nothing to repeat."""
    changed = settings.changed_from_defaults()
    if not (statements or changed):
        return None
    namespace = vars(dag.origin.modules()[0] if dag.origin else sys.modules["__main__"])
    found = [facts(code) for code in _compiled(statements)]
    values = {name: namespace[name] for code in found for name in code.globals if name in namespace}
    mentioned = {name for code in found for name in code.names}
    modules = [value for value in values.values() if isinstance(value, ModuleType)]
    for module in modules:
        inside = (sys.modules.get(f"{module.__name__}.{name}") for name in sorted(mentioned))
        modules += [each for each in inside if each and each not in modules]
    return Setup(list(statements), values, modules, changed)


def _compiled(statements: Sequence[str]) -> list[CodeType]:
    return [compile(text, "<the notebook's set-up>", "exec", dont_inherit=True) for text in statements]

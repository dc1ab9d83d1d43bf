"""What one try may change in its process, and putting it back.

`runtime.is_test_suite` turns all of it off: tasks then share their process as plain function calls do.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from types import FunctionType

from flownb.engine.isolation import settings
from flownb.engine.isolation.reach import Reach
from flownb.engine.isolation.variables import Variables
from flownb.fingerprint.modules import library_version
from flownb.fingerprint.snapshot import private_copy
from flownb.fingerprint.values import PLAIN
from flownb.fingerprint.writes import writes
from flownb.model import runtime
from flownb.model.tasks.operator import PLACEMENT, BaseOperator
from flownb.model.tasks.xcom_arg import PlainXComArg

#: Whether the notebook is free to run cells beside the task.
in_background: ContextVar[bool] = ContextVar("in_background", default=False)

_NO_ARGUMENTS = frozenset(
    {*PLACEMENT, "task_id", "on_success_callback", "on_failure_callback", "on_retry_callback", "on_skipped_callback"}
    | {"on_execute_callback"}
)
_NUMBERS = frozenset({int, float, bool, type(None)})
_UNCHANGING = PLAIN | {PlainXComArg}
_FLAT = (tuple, dict)
_PYPLOT = frozenset({"plt", "pyplot", "sns", "seaborn", "plot", "hist", "boxplot"})


class Guard:
    """`begin`, then `check` once the task's work is done, then `restore`.

    The working directory and the environment need no saving: `engine.task.audit` says when a task is about to set them.
    """

    #: None for a task that names nothing outside itself.
    reach: Reach | None = None
    _variables: Variables | None = None
    _folder: str | None = None
    _environment: dict[bytes, bytes | None] | None = None
    _restores: list[settings.Restore] | None = None
    #: How many modules had been imported, if the task imports any.
    _modules = 0

    def begin(self, task: BaseOperator) -> None:
        """`task` is this try's own copy of the operator, with its templates still to be filled in."""
        state, cls = task.__dict__, type(task)
        roots: list[object] = [] if library_version(cls.__module__) is not None else [cls]
        for name, value in state.items():
            if (cls := type(value)) in PLAIN or name in _NO_ARGUMENTS:
                continue
            if cls is FunctionType:
                roots += () if _is_self_contained(value) else (value,)
            elif cls not in _FLAT or (
                value and not _UNCHANGING.issuperset(map(type, value.values() if cls is dict else value))
            ):
                roots.append(value)
                state[name] = value if runtime.is_test_suite else private_copy(value)
        if (dag := task._dag) and (dag.user_defined_macros or dag.user_defined_filters) and task.template_fields:
            roots += dag.user_defined_macros, dag.user_defined_filters
        if not roots:
            return
        reach = self.reach = Reach(roots)
        if runtime.is_test_suite:
            return
        if reach.data or reach.assignments:
            self._variables = Variables(reach, in_background.get())
        for _, code in reach.functions:
            if code.names:
                self._save_settings(reach)
                break

    def _save_settings(self, reach: Reach) -> None:
        imports = [name for _, code in reach.functions for name in code.imports]
        self._modules = len(sys.modules) if imports else 0
        if reach.mentions(settings.SETTERS):
            self._restores = settings.save({name for _, code in reach.functions for name in code.names}, imports)
        if reach.mentions(_PYPLOT) and not in_background.get() and (restore := settings.hide_figures()):
            self._restores = [*(self._restores or ()), restore]

    def save_generators(self, seeded: Callable[[], Collection[str]]) -> None:
        """Each of Airflow's processes starts from the seed that the DAG's file sets. With no seed, each differs."""
        if self.reach and self.reach.mentions(settings.DRAWING) and not runtime.is_test_suite:
            functions = self.reach.functions
            variables = {name: each.__globals__.get(name) for each, code in functions for name in code.globals}
            self._restores = [*(self._restores or ()), *settings.save_generators(seeded(), variables)]

    def before_chdir(self, by_task: bool) -> None:
        """A change that someone else makes meanwhile is theirs to keep."""
        if not by_task:
            self._folder = None
        elif not runtime.is_test_suite and self._folder is None:
            self._folder = os.getcwd()

    def before_putenv(self, name: bytes, by_task: bool) -> None:
        if not by_task:
            (self._environment or {}).pop(name, None)
        elif not runtime.is_test_suite:
            self._environment = {name: os.environb.get(name), **(self._environment or {})}

    def check(self) -> None:
        if self._variables:
            self._variables.check()

    def restore(self) -> list[str]:
        """Put back what the try changed, and give the names of the variables among that. A second call does nothing."""
        variables, self._variables = self._variables, None
        names = variables.restore() if variables else []
        while self._restores:
            self._restores.pop()()
        if self._environment:
            self._restore_environment(self._environment)
        if self._folder:
            with suppress(OSError):  # The task deleted it.
                os.chdir(self._folder)
            self._folder = None
        if self._modules and len(sys.modules) > self._modules:
            self._forget_changed_modules(bool(names))
        return names

    def _restore_environment(self, before: dict[bytes, bytes | None]) -> None:
        self._environment = None
        for name, value in before.items():
            if value is None:
                os.environb.pop(name, None)
                os.unsetenv(name)
            else:
                os.environb[name] = value
        if b"TZ" in before:
            time.tzset()

    def _forget_changed_modules(self, restored_any: bool) -> None:
        """The user's modules that the task was first to import could not be watched, so they are imported anew.

        That also repeats what their import did to the variables that were put back, such as a registry.
        """
        imported, self._modules = list(islice(list(sys.modules), self._modules, None)), 0
        own = [name for name in imported if _is_users_file(name)]
        if not (own and self.reach):
            return
        reach = Reach(function for function, _ in self.reach.functions)
        may_change = any(writes(function.__code__).changes_anything for function, _ in reach.functions)
        if restored_any or reach.assignments or (reach.data and may_change):
            for name in own:
                parent, _, child = name.rpartition(".")
                getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
                del sys.modules[name]


def _is_self_contained(function: FunctionType) -> bool:
    """It names nothing outside itself, not even a file."""
    code = function.__code__
    if code.co_names or function.__closure__ or function.__kwdefaults__:
        return False
    if (defaults := function.__defaults__) and not _NUMBERS.issuperset(map(type, defaults)):
        return False
    return _NUMBERS.issuperset(map(type, code.co_consts))


def _is_users_file(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return str(file).endswith(".py") and library_version(module) is None

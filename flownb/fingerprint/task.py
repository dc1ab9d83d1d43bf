"""A task's fingerprint: a digest of its code, its arguments and every function, class and value that they lead to.

Each of those is a *part*, digested once however many tasks use it. A fingerprint is the digest of a task's parts,
followed by a short mark for each of the first few, so that a later comparison can name the one that changed.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from hashlib import sha256
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from flownb.fingerprint import modules, scratch_variables
from flownb.fingerprint.bytecode import WHOLE, Facts, digest, facts
from flownb.fingerprint.values import PLAIN, Description, Incomparable, NoBearing, Unrunnable
from flownb.model.operator import PLACEMENT, SETTINGS, BaseOperator
from flownb.model.params import NOTSET

ARGUMENTS = "(arguments)"
_MARKS_LENGTH = 240
NO_BEARING = frozenset(
    {*PLACEMENT, "task_id", "task_display_name", "ui_color", "ui_fgcolor"}
    | {name for name in SETTINGS if name.startswith("doc") or name.endswith("_callback")}
)
#: A list or set that is only added to, such as a record of calls, can't affect the result.
_ADDING = frozenset({"append", "extend", "add"})
_ANY_GLOBAL = frozenset({"globals", "eval", "exec"})
_CLASS_CACHES = frozenset({"_abc_impl", "_member_map_", "_value2member_map_", "_hashable_values_"})

_CODE = (FunctionType, type)
_NAME = itemgetter(0)

Uses = list[tuple[str, Any]]


#: A digest, what it uses, and the value itself, held so that its id is not given to another.
_Part = tuple[bytes, Uses, Any]


class _Members(NamedTuple):
    """The attributes of a project module that some code mentions."""

    module: ModuleType
    names: frozenset[str] | None


class Fingerprinter:
    """Takes the fingerprints of one moment: make a new one once any code has run."""

    #: Whether a module that was edited since its import is refused, rather than counted as a change.
    refuses_old_code = False

    def __init__(self, setting: Any = None) -> None:
        #: The globals that the tasks seen so far read, by the name of their module.
        self.globals_read: set[tuple[str | None, str]] = set()
        self._setting = setting
        self._parts: dict[int, _Part] = {}
        self._totals: dict[int, tuple[bytes, str]] = {}
        self._edits: dict[int, bytes | None] = {}
        self._files: dict[tuple[tuple[str, ...], str], dict[str, bytes]] = {}

    def of(self, task: BaseOperator) -> str:
        """Raises `Incomparable`, naming the value, if the task uses one whose changes can't be seen."""
        description = Description()
        given = {name: value for name, value in vars(task).items() if has_bearing(name, value)}
        group = task.get_closest_mapped_task_group()
        try:
            for name, value in given.items():
                if type(value) not in PLAIN:
                    given[name] = description.of(value)
            arguments = digest((given, sorted(task.upstream_task_ids), group and description.of(group.expansion)))
        except (Incomparable, RecursionError) as error:
            raise _named(f"an argument ({name})", error) from None
        total, marks = arguments, f" {ARGUMENTS}={arguments[:2].hex()}"
        for root in (*description.code, type(task), self._setting):
            more, more_marks = self._totals.get(id(root)) or self._total(root)
            total += more
            marks += more_marks
        return sha256(total).hexdigest()[:24] + marks[:_MARKS_LENGTH]

    def same(self, one: Any, other: Any) -> bool:
        """Whether two values are known to be alike."""
        try:
            return self._total(one)[0] == self._total(other)[0]
        except (Incomparable, Unrunnable):
            return False

    def _total(self, root: Any) -> tuple[bytes, str]:
        """The digest of all that `root` leads to, cycles included, and the marks of the user's own parts."""
        parts = self._parts
        numbers: dict[int, int] = {}
        listing = bytearray()
        marks = ""
        todo = [(_label(root), root)]
        for name, value in todo:
            key = id(value)
            if key in numbers and type(value) not in PLAIN:
                listing += b"%32d" % numbers[key]
                continue
            numbers[key] = len(listing)
            if key not in parts:
                try:
                    parts[key] = self._part(value)
                except (Incomparable, RecursionError) as error:
                    raise _named(name or "a value", error) from None
            made, uses, _ = parts[key]
            listing += made
            todo += uses
            if name and len(marks) < _MARKS_LENGTH:
                marks += f" {name}={made[:2].hex()}"
        total = self._totals[id(root)] = sha256(listing).digest(), marks
        return total

    def _part(self, value: Any) -> _Part:
        description = Description()
        uses: Uses = []
        if type(value) is FunctionType:
            plain = self._function(value, description, uses)
        elif type(value) is _Members:
            plain = self._members(value, uses)
        elif isinstance(value, ModuleType):
            version = modules.library_version(value.__name__)
            plain = self._members(_Members(value, None), uses) if version is None else (value.__name__, version)
        elif isinstance(value, type):
            plain = self._class(value, description)
        else:
            plain = description.of(value)
        for each in description.code:
            uses.append((_label(each), each))
        return digest(plain), uses, value

    def _function(self, function: FunctionType, description: Description, uses: Uses) -> Any:
        namespace = function.__globals__
        module = namespace.get("__name__")
        version = modules.library_version(module)
        qualified = (function.__module__, function.__qualname__, version)
        # A library's decorator gives a function of the library's that holds one of the user's.
        if version is not None and "<" not in qualified[1] and modules.library_version(qualified[0]) is not None:
            return qualified
        code = facts(function.__code__)
        if function.__closure__:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
                _use(uses, name, _cell_value(cell), code.free.get(name, {WHOLE}), code)
        if version is None:
            self._use_globals(function, code, uses)
        held = (function.__defaults__, function.__kwdefaults__, function.__dict__)
        return (
            code.digest,
            list(map(_NAME, uses)),
            any(held) and description.of(held),
            version is None and self._edit(namespace),
            code.imports and self._imported(code.imports, namespace.get("__package__") or "", uses),
        )

    def _use_globals(self, function: FunctionType, code: Facts, uses: Uses) -> None:
        namespace = function.__globals__
        for name, attributes in code.globals.items():
            self.globals_read.add((namespace.get("__name__"), name))
            if name in namespace:
                if name in scratch_variables.LEFT and (left := scratch_variables.find(namespace, name)):
                    raise scratch_variables.LeftoverUsed(left.task_id, name, function.__name__)
                _use(uses, name, namespace[name], attributes, code)
            elif name in _ANY_GLOBAL:
                raise Incomparable(f"which calls {name}()")

    def _class(self, cls: type, description: Description) -> Any:
        version = modules.library_version(cls.__module__)
        if version is not None:
            return (cls.__module__, cls.__qualname__, version)
        members = {
            name: value
            for name, value in vars(cls).items()
            if name not in _CLASS_CACHES and (not name.startswith("__") or isinstance(value, FunctionType))
        }
        annotations = repr(vars(cls).get("__annotations__"))
        edit = self._edit(_namespace_of(cls.__module__))
        return (cls.__qualname__, annotations, description.of((cls.__bases__, members)), edit)

    def _members(self, members: _Members, uses: Uses) -> Any:
        module, names = members
        found = vars(module)
        for name in sorted(found if names is None else names.intersection(found)):
            value = found[name]
            if names and _is_project_module(value):
                # Each step spends a name, so modules that import each other come to an end.
                value = _Members(value, names - {name})
            if not name.startswith("__"):
                uses.append((f"{module.__name__}.{name}", value))
        return ([name for name, _ in uses], self._edit(found))

    def _edit(self, namespace: Mapping[str, Any]) -> bytes | None:
        """Code keeps the namespace that it was imported into, even once its module has been imported anew."""
        if (spec := namespace.get("__spec__")) is None:
            return None
        if id(spec) not in self._edits:
            self._edits[id(spec)] = modules.unloaded_edit(spec)
        if self._edits[id(spec)] and self.refuses_old_code:
            raise Unrunnable(
                f"{os.path.basename(spec.origin)} was edited after it was imported, so its old code would run. "
                f"Run again the cells that import or use it (`import {spec.name}` if only tasks do), or restart."
            )
        return self._edits[id(spec)]

    def _imported(self, imports: tuple[str, ...], package: str, uses: Uses) -> Any:
        """An import inside a function may not have happened yet, so its modules count by their files."""
        if (imports, package) not in self._files:
            self._files[imports, package] = modules.project_files(imports, package)
        files = self._files[imports, package]
        uses += files.items()
        # Until an edited module is reloaded, what runs is not what its file says.
        uses += [(name, sys.modules[name]) for name in files if self._edit(_namespace_of(name))]
        return sorted(files)


def has_bearing(name: str, value: Any) -> bool:
    """Whether an operator's attribute can affect its result."""
    return name not in NO_BEARING and not isinstance(value, NoBearing)


def changes(before: str, now: str) -> list[str]:
    """The names of the parts that differ between two fingerprints, as far as their marks tell."""
    old = set(before.split()[1:])
    return list(dict.fromkeys(mark.rpartition("=")[0] for mark in now.split()[1:] if "=" in mark and mark not in old))


def _use(uses: Uses, name: str, value: Any, attributes: set[str], code: Facts) -> None:
    if type(value) in (list, set) and attributes <= _ADDING:
        return
    if type(value) not in PLAIN and WHOLE not in attributes and _is_project_module(value):
        value = _Members(value, code.names)
    uses.append((name, value))


def _namespace_of(module: str) -> Mapping[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _is_project_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and modules.library_version(value.__name__) is None


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return NOTSET


def _label(value: Any) -> str:
    """What to call a function or class of the user's in a message. Others go unnamed."""
    own = isinstance(value, _CODE) and modules.library_version(value.__module__) is None
    return value.__name__ if own else ""


def _named(name: str, error: Exception) -> Incomparable:
    return Incomparable(f"{name}, {error if isinstance(error, Incomparable) else 'nested too deeply'},")

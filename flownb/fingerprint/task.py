"""A task's fingerprint: a digest of its code, its arguments and every function, class and value that they lead to.

Each of those is a *part*, digested once however many tasks use it. A fingerprint is the digest of a task's parts,
followed by a short mark for each of the first few, so that a later comparison can name the one that changed.
"""

from __future__ import annotations

import functools
import marshal
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from flownb.fingerprint import libraries, modules, scratch_variables
from flownb.fingerprint.bytecode import WHOLE, Facts, cell_value, digest, facts
from flownb.fingerprint.names_in_text import READS_TEXT, named_in, named_in_arguments
from flownb.fingerprint.plain_data import Kind, kind_of
from flownb.fingerprint.snapshot import Snapshot
from flownb.fingerprint.values import PLAIN, Description, Incomparable, NoBearing, Unrunnable
from flownb.model.params import NOTSET
from flownb.model.tasks.operator import PLACEMENT, BaseOperator
from flownb.model.tasks.settings import SETTINGS
from flownb.model.workflow import Workflow
from flownb.secrets import masking, vault

ARGUMENTS = "(arguments)"
_MARKS_LENGTH = 240
NO_BEARING = frozenset(
    {*PLACEMENT, "task_id", "task_display_name", "ui_color", "ui_fgcolor"}
    | {name for name in SETTINGS if name.startswith("doc") or name.endswith("_callback")}
)
#: A list or set that is only added to, such as a record of calls, can't affect the result.
_ADDING = frozenset({"append", "extend", "add"})
_ANY_GLOBAL = frozenset({"globals", "eval", "exec"})
#: Attributes of a class that Python or a library derives from the others, or that only say where it was written.
_BOOKKEEPING = (
    r"_abc_impl|_(value2)?member_map_|_hashable_values_|__pydantic_\w+"
    r"|__(module|qualname|firstlineno|slotnames|annotations|annotations_cache|annotate_func|dataclass_fields)__"
)
_LONGEST_SEARCHED = 20_000
_RENDERING = ("user_defined_macros", "user_defined_filters", "jinja_environment_kwargs", "template_searchpath")

_MODULE_BOOKKEEPING = frozenset({"__name__", "__file__", "__dict__", "__spec__", "__loader__", "__builtins__"})
_MAY_HOLD_TEXT = frozenset({str, dict, list, tuple})
_CODE = (FunctionType, type)
_NAME = itemgetter(0)

Uses = list[tuple[str, Any]]


#: A digest, what it uses, and the value itself, held so that its id is not given to another.
_Part = tuple[bytes, Uses, Any]


class _Members(NamedTuple):
    """The attributes of a project module that some code mentions."""

    module: ModuleType
    names: frozenset[str] | None


class _LibraryMembers(NamedTuple):
    """The attributes that some code takes from a library's module."""

    module: ModuleType
    names: frozenset[str]


#: Functions that take the same attributes share one, which is then looked at once.
_library_members = functools.lru_cache(maxsize=1024)(_LibraryMembers)


class Fingerprinter:
    """Takes the fingerprints of one moment: make a new one once any code has run."""

    def __init__(self, dag: Workflow | None = None) -> None:
        #: The globals that the tasks seen so far read, by the name of their module.
        self.globals_read: set[tuple[str | None, str]] = set()
        #: What bears on all the tasks.
        self._setting = None if dag is None else _setting_of(dag)
        #: Whether a module that was edited since its import is refused, rather than counted as a change. A loaded file
        #: is loaded again before it runs, with its modules.
        self._refuses_old_code = dag is not None and dag.origin is None and modules.are_left_to_cells()
        self._parts: dict[int, _Part] = {}
        self._totals: dict[int, tuple[bytes, str]] = {}
        self._edits: dict[int, bytes | None] = {}
        self._table_patches = libraries.table_patches()
        self._installed = functools.cache(libraries.installed_version)
        self._files: dict[tuple[tuple[str, ...], str], dict[str, bytes]] = {}

    def of(self, task: BaseOperator) -> str:
        """Raises `Incomparable`, naming the value, if the task uses one whose changes can't be seen."""
        description = Description()
        group = task.get_closest_mapped_task_group()
        given, has_secret = {}, False
        try:
            for name, value in vars(task).items():
                if name not in NO_BEARING and not isinstance(value, NoBearing):
                    has_secret = has_secret or (type(value) in _MAY_HOLD_TEXT and _holds_secret(name, value))
                    given[name] = value if type(value) in PLAIN else description.of(value)
            arguments = digest((given, sorted(task.upstream_task_ids), group and description.of(group.expansion)))
        except (Incomparable, RecursionError) as error:
            raise _named(f"an argument ({name})", error) from None
        arguments = _keyed(arguments) if has_secret else arguments
        total, marks = arguments, f" {ARGUMENTS}={arguments[:2].hex()}"
        for root in (*description.code, *named_in_arguments(task), type(task), self._setting):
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
                    parts[key] = self._part(name, value)
                except (Incomparable, RecursionError) as error:
                    raise _named(name or "a value", error) from None
            made, uses, _ = parts[key]
            listing += made
            todo += uses
            if name and len(marks) < _MARKS_LENGTH:
                marks += f" {name}={made[:2].hex()}"
        total = self._totals[id(root)] = sha256(listing).digest(), marks
        return total

    def _part(self, name: str, value: Any) -> _Part:
        description = Description()
        uses: Uses = []
        if type(value) is FunctionType:
            plain = self._function(value, description, uses)
        elif type(value) is _Members:
            plain = self._members(value, uses)
        elif type(value) is _LibraryMembers:
            plain = self._library(value, uses)
        elif isinstance(value, ModuleType):
            version = self._version(value.__name__)
            plain = self._members(_Members(value, None), uses) if version is None else (value.__name__, version)
        elif isinstance(value, type):
            plain = self._class(value, description)
        else:
            plain = description.of(value)
            if type(value) not in (int, float, bool) and _holds_secret(name, plain):
                plain = _keyed(digest(plain))
        for each in description.code:
            uses.append((_label(each), each))
        return digest(plain), uses, value

    def _version(self, module: str | None) -> tuple[str, ...] | None:
        """That of the library which a module is part of, as imported and as installed. None for the user's own."""
        imported = modules.library_version(module)
        if imported is None:
            return None
        package = (module or "").partition(".")[0]
        return imported, self._installed(package), libraries.state_of(sys.modules.get(package))

    def _library(self, members: _LibraryMembers, uses: Uses) -> Any:
        module, found = members.module, vars(members.module)
        for name in sorted(members.names.intersection(found)):
            value, label = found[name], f"{module.__name__}.{name}"
            if type(value) in (str, int, float, bool):
                uses.append((label, value))
            elif (patch := libraries.patch_of(value)) is not None:
                uses.append((label, patch))
            elif isinstance(value, type):
                uses += [(f"{label}.{member}", patch) for member, patch in libraries.patches_in(value).items()]
        return module.__name__, self._version(module.__name__), list(map(_NAME, uses))

    def _function(self, function: FunctionType, description: Description, uses: Uses) -> Any:
        namespace = function.__globals__
        module = namespace.get("__name__")
        version = self._version(module)
        qualified = (function.__module__, function.__qualname__, version)
        # A library's decorator gives a function of the library's that holds one of the user's.
        if version is not None and "<" not in qualified[1] and modules.library_version(qualified[0]) is not None:
            return qualified
        code = facts(function.__code__)
        if function.__closure__:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
                _use(uses, name, cell_value(cell, NOTSET), code.free.get(name, {WHOLE}), code)
        if version is None:
            self._use_globals(function, code, uses)
            uses += [patch for patch in self._table_patches if patch[0] in code.names]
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
        if not READS_TEXT.isdisjoint(code.names):
            texts = [*code.texts, *(value for _, value in uses if type(value) is str)]
            uses += [(name, namespace[name]) for name in named_in(texts, function) if name not in code.globals]

    def _class(self, cls: type, description: Description) -> Any:
        version = self._version(cls.__module__)
        if version is not None:
            is_ours = cls.__module__.startswith("flownb.")
            return (cls.__module__, cls.__qualname__, version, is_ours or description.of(libraries.patches_in(cls)))
        members = {name: value for name, value in vars(cls).items() if _is_written(cls, name, value)}
        annotations = repr(vars(cls).get("__annotations__"))
        edit = self._edit(_namespace_of(cls.__module__))
        return (cls.__qualname__, annotations, description.of((cls.__bases__, type(cls), members)), edit)

    def _members(self, members: _Members, uses: Uses) -> Any:
        module, names = members
        found = vars(module)
        for name in sorted(found if names is None else names.intersection(found)):
            value = found[name]
            if names and _is_project_module(value):
                # Each step spends a name, so modules that import each other come to an end.
                value = _Members(value, names - {name})
            if not name.startswith("__") or (names and name not in _MODULE_BOOKKEEPING):
                uses.append((f"{module.__name__}.{name}", value))
        return ([name for name, _ in uses], self._edit(found))

    def _edit(self, namespace: Mapping[str, Any]) -> bytes | None:
        """Code keeps the namespace that it was imported into, even once its module has been imported anew."""
        if (spec := namespace.get("__spec__")) is None:
            return None
        if id(spec) not in self._edits:
            self._edits[id(spec)] = modules.unloaded_edit(spec)
        if self._edits[id(spec)] and self._refuses_old_code:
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
        packages = {name.partition(".")[0] for name in (*imports, *modules.imported_by(files))} - files.keys()
        installed = {name: self._installed(name) for name in sorted(packages)}
        uses += [(name, version) for name, version in installed.items() if version]
        return sorted(files)


def changes(before: str, now: str) -> list[str]:
    """The names of the parts that differ between two fingerprints, as far as their marks tell."""
    old = set(before.split()[1:])
    return list(dict.fromkeys(mark.rpartition("=")[0] for mark in now.split()[1:] if "=" in mark and mark not in old))


def _setting_of(dag: Workflow) -> tuple[Any, ...]:
    return dag.dialect.version, dag.render_template_as_native_obj, *(getattr(dag, name) for name in _RENDERING)


def _use(uses: Uses, name: str, value: Any, attributes: set[str], code: Facts) -> None:
    if type(value) in (list, set) and attributes <= _ADDING:
        return
    if isinstance(value, ModuleType) and not _is_project_module(value):
        value = _library_members(value, frozenset(attributes))
    elif isinstance(value, ModuleType) and WHOLE not in attributes:
        value = _Members(value, code.names)
    uses.append((name, value))


def _is_written(cls: type, name: str, value: Any) -> bool:
    """Whether a class's attribute is its author's. Libraries keep machinery under `__names__` too."""
    if re.fullmatch(_BOOKKEEPING, name) or (name == "__doc__" and str(value).startswith(f"{cls.__name__}(")):
        return False
    if not name.startswith("__") or type(value) in (property, staticmethod, classmethod):
        return True
    return all(
        kind_of(type(each)) is Kind.CODE or modules.library_version(type(each).__module__) is None
        for each in Snapshot(value).others
    )


def _holds_secret(name: str, value: Any) -> bool:
    """A large value is not searched: nobody could guess the rest of it."""
    if not value or (type(value) is tuple and _MAY_HOLD_TEXT.isdisjoint(map(type, value))):
        return False
    with suppress(ValueError):
        if len(marshal.dumps(value)) > _LONGEST_SEARCHED:
            return False
    return masking.holds_secret(name, value)


def _keyed(made: bytes) -> bytes:
    """A plain digest of a short password can be guessed."""
    return sha256(vault.digest_key() + made).digest()


def _namespace_of(module: str) -> Mapping[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _is_project_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and modules.library_version(value.__name__) is None


def _label(value: Any) -> str:
    """What to call a function or class of the user's in a message. Others go unnamed."""
    own = isinstance(value, _CODE) and modules.library_version(value.__module__) is None
    return value.__name__ if own else ""


def _named(name: str, error: Exception) -> Incomparable:
    return Incomparable(f"{name}, {error if isinstance(error, Incomparable) else 'nested too deeply'},")

"""What is known of a value, and what is learned about a statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = dict[str, "Value"]
#: In place of a section's number: no other variable has been given the object.
UNSHARED = 1 << 30


class Kind(IntEnum):
    """When a value may be one of several kinds, the later one here wins. The first two can be stored."""

    SCALAR = auto()  # A number, a text or a date: it can't be changed in place.
    DATA = auto()  # A frame, a series, an array, or a container of data.
    HOLDER = auto()  # Its items and attributes are data: `df.loc`, `zip(a, b)`, a test's result.
    GROUPED = auto()  # Its methods give data: `df.groupby(…)`, `df.rolling(…)`.
    IMPORTED = auto()  # A module, or a name in one.
    DEFINED = auto()  # A function or a class of the notebook.
    OBJECT = auto()


class Code(NamedTuple):
    """A function of the notebook, and the scopes of the functions round it."""

    node: Function
    scopes: tuple[Scope, ...]
    defaults: Scope


@dataclass(frozen=True, eq=False)
class Value:
    kind: Kind = Kind.SCALAR
    #: The dotted path that it came by, with `()` for a call. For data, "pandas" or nothing.
    origin: str = ""
    #: A text or a path, with `{}` for what is not known.
    text: str | None = None
    #: The objects that it may share memory with, each with the section in which it got that from another variable.
    objects: Mapping[str, int] = field(default_factory=dict)
    #: For a container of things that can be changed in place: the section that made it. It has their kind.
    nested_since: int | None = None
    #: The notebook's own code that using it may run.
    code: tuple[Code, ...] = ()

    @property
    def is_data(self) -> bool:
        return self.kind <= Kind.DATA

    @property
    def is_function(self) -> bool:
        return self.kind in (Kind.IMPORTED, Kind.DEFINED)

    def shared_item(self) -> Value:
        """What a copy of it still shares with it."""
        return self.item() if self.nested_since is not None or self.kind > Kind.GROUPED else SCALAR

    def item(self) -> Value:
        """Something that is taken out of it."""
        kind = {Kind.HOLDER: Kind.DATA, Kind.GROUPED: Kind.DATA, Kind.IMPORTED: Kind.OBJECT}.get(self.kind, self.kind)
        # A stored container that holds one object twice comes back with two.
        made = UNSHARED if self.nested_since is None else self.nested_since
        objects = {key: min(since, made) for key, since in self.objects.items()}
        return replace(self, kind=kind, text=None, objects=objects)


SCALAR, DATA, UNKNOWN = Value(), Value(Kind.DATA), Value(Kind.OBJECT)


def either(values: Iterable[Value]) -> Value:
    """A value that may be any of these."""
    values = list(dict.fromkeys(values))
    if len(values) < 2:
        return values[0] if values else SCALAR
    kind = max(value.kind for value in values)
    origins = sorted({value.origin for value in values if value.kind >= min(kind, Kind.IMPORTED)})
    # Objects of two libraries are as good as unknown. Two of one library keep that library.
    packages = {origin.partition(".")[0] for origin in origins}
    origin = origins[0] if len(origins) == 1 else f"{packages.pop()}.*" if len(packages) == 1 else ""
    objects: dict[str, int] = {}
    for value in values:
        for key, since in value.objects.items():
            objects[key] = min(since, objects.get(key, since))
    nested = [value.nested_since for value in values if value.nested_since is not None]
    code = {each.node: each for value in values for each in value.code}
    text = values[0].text if len({value.text for value in values}) == 1 else None
    return Value(kind, origin, text, objects, min(nested, default=None), tuple(code.values()))


def container(items: Iterable[Value], section: int) -> Value:
    """A new list, tuple, set or dict of these."""
    item = either(items)
    if item.kind is Kind.SCALAR:
        return DATA
    kind, origin = (Kind.DATA, "") if item.is_data else (max(item.kind, Kind.OBJECT), item.origin)
    return replace(item, kind=kind, origin=origin, text=None, nested_since=min(section, item.nested_since or section))


class FileUse(NamedTuple):
    """`path` has `{}` for what is not known, and is that alone if nothing is."""

    path: str
    writes: bool
    #: Whether what it writes may depend on what the file held.
    adds: bool = False


@dataclass
class Facts:
    """What a statement may do, besides binding names."""

    #: The notebook's variables that it looks up, in the functions that it calls too.
    reads: set[str] = field(default_factory=set)
    #: The variables that it changes in place, each with the section from which the change needs one process.
    changes: dict[str, int] = field(default_factory=dict)
    #: In order: "numpy" or "random", and whether that shared generator is seeded rather than drawn from.
    random: list[tuple[str, bool]] = field(default_factory=list)
    files: list[FileUse] = field(default_factory=list)
    #: The settings of libraries, or of the process, that it makes.
    settings: list[str] = field(default_factory=list)
    #: Its calls of code that may keep state and act on the world, each with whether it is known only to read.
    unknown: list[tuple[str, bool]] = field(default_factory=list)
    #: An unknown function that it calls only for its effect.
    unknown_setting: str | None = None
    #: Every function that it calls: an imported one by its path, and one of the notebook by its name.
    calls: set[str] = field(default_factory=set)

"""Which values are plain data.

Those are numbers, text and dates; lists, dicts, sets and their relatives; arrays and DataFrames; and records, such as
dataclasses. Anything else is taken for a client, a cache or a mock, and is not looked into.
"""

from __future__ import annotations

import dataclasses
import re
from collections import deque
from collections.abc import Callable
from datetime import date, time, timedelta, tzinfo
from enum import Enum, auto
from functools import lru_cache
from logging import Logger
from numbers import Number
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from flownb.fingerprint.modules import library_version
from flownb.model.params import literal
from flownb.model.tasks.operator import BaseOperator

_CONSTANTS = (str, bytes, Number, type(None), date, time, timedelta, tzinfo, PurePath, Enum, range, re.Pattern)
#: A class of the user's with such a name is there to keep a state of its own.
_STATEFUL_NAME = "Client|Cache|Connection|Session|Hook|Mock|Fake|Stub|Spy"


class Kind(Enum):
    CONSTANT = auto()
    #: Functions, classes, modules and loggers.
    CODE = auto()
    #: It can't change, but its items can.
    FROZEN = auto()
    COLLECTION = auto()
    MAPPING = auto()
    RECORD = auto()
    ARRAY = auto()
    PANDAS = auto()
    POLARS = auto()
    #: A random generator of numpy's.
    GENERATOR = auto()
    OTHER = auto()


def _kind_of(cls: type) -> Kind:
    package, name = str(cls.__module__).partition(".")[0], cls.__name__
    if issubclass(cls, _CONSTANTS) or (package, name) in (("uuid", "UUID"), ("pandas", "NAType")):
        return Kind.CONSTANT
    if issubclass(cls, FunctionType | BuiltinFunctionType | type | ModuleType | Logger):
        return Kind.CODE
    if issubclass(cls, tuple | frozenset):
        return Kind.FROZEN
    if issubclass(cls, list | set | deque | bytearray):
        return Kind.COLLECTION
    if issubclass(cls, dict):
        is_ordinary = package in ("builtins", "collections") or library_version(cls.__module__) is None
        return Kind.MAPPING if is_ordinary and not re.search(_STATEFUL_NAME, name) else Kind.OTHER
    if package == "numpy" and name in ("Generator", "RandomState"):
        return Kind.GENERATOR
    if package == "numpy" and hasattr(cls, "dtype") and name != "memmap":
        return Kind.ARRAY if hasattr(cls, "__setitem__") else Kind.CONSTANT
    if name in ("DataFrame", "Series", "GeoDataFrame") and package in ("pandas", "geopandas", "polars"):
        return Kind.POLARS if package == "polars" else Kind.PANDAS
    return Kind.RECORD if _is_record(cls, package) else Kind.OTHER


kind_of: Callable[[type], Kind] = lru_cache(maxsize=2048)(_kind_of)


def _is_record(cls: type, package: str) -> bool:
    if cls in (SimpleNamespace, literal) or (package, cls.__name__) == ("argparse", "Namespace"):
        return True
    if package == "sklearn":
        return hasattr(cls, "get_params")
    is_own = library_version(cls.__module__) is None and not re.search(_STATEFUL_NAME, cls.__name__)
    bases = {base.__module__.partition(".")[0] for base in cls.__mro__ if library_version(base.__module__) is not None}
    is_simple = bases <= {"builtins", "abc", "typing", "pydantic", "sklearn"} and not issubclass(cls, BaseException)
    return is_own and is_simple and not issubclass(cls, BaseOperator)


def attributes(record: Any) -> dict[str, Any]:
    """Those of an instance, in its slots too."""
    found = dict(getattr(record, "__dict__", ()))
    for cls in type(record).__mro__:
        slots = vars(cls).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(record, name):
                found[name] = getattr(record, name)
    return found


def is_plain(value: Any) -> bool:
    """Whether it is data or code. An object that holds a client is a client, unless it is a dataclass."""
    kind = kind_of(type(value))
    if kind is Kind.RECORD and not (dataclasses.is_dataclass(value) or hasattr(value, "get_params")):
        return all(kind_of(type(each)) is not Kind.OTHER for each in attributes(value).values())
    return kind is not Kind.OTHER

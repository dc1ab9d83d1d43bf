"""What compiled code does and which outside names it reads. Comments and line numbers leave no trace in either."""

from __future__ import annotations

import functools
import marshal
import re
import sys
import weakref
from hashlib import sha256
from opcode import EXTENDED_ARG, hasfree, opmap
from types import CellType, CodeType
from typing import Any, NamedTuple

#: A name that is used as a whole, not only for one of its attributes.
WHOLE = ""
#: pandas looks up the `@limit` of `df.query("amount > @limit")` among the caller's variables.
QUERY_VARIABLE = re.compile(r"""'[^']*'|"[^"]*"|@([^\W\d]\w*)""")

_GLOBAL, _NAME, _IMPORT, _CONSTANT = (opmap[name] for name in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME", "LOAD_CONST"))
_STORE_GLOBAL = frozenset({opmap["STORE_GLOBAL"], opmap["DELETE_GLOBAL"]})
_STORE_FREE = frozenset({opmap["STORE_DEREF"], opmap["DELETE_DEREF"]})
_STORE_ATTRIBUTE = frozenset({opmap["STORE_ATTR"], opmap["DELETE_ATTR"]})
_FREE = frozenset(code for name, code in opmap.items() if code in hasfree and name.endswith("DEREF"))
# How far an instruction's argument is shifted to make room for a flag.
_ATTRIBUTE_SHIFTS = {opmap["LOAD_METHOD"]: 0} if sys.version_info < (3, 12) else {}
_ATTRIBUTE_SHIFTS[opmap["LOAD_ATTR"]] = int(sys.version_info >= (3, 12))


class Facts(NamedTuple):
    digest: bytes
    #: Each global, and each variable of an enclosing function, with the attributes that are taken from it.
    globals: dict[str, set[str]]
    free: dict[str, set[str]]
    #: Every name and attribute that it mentions.
    names: frozenset[str]
    #: The modules that it may import, a relative one with its leading dots.
    imports: tuple[str, ...]
    #: The globals and variables of enclosing functions that it assigns, and the attributes that it assigns of anything.
    assigned: frozenset[str] = frozenset()
    assigned_attributes: frozenset[str] = frozenset()
    #: Its string constants.
    texts: tuple[str, ...] = ()


#: By the id of the code, since hashing code takes longer than a lookup may.
_known: dict[int, tuple[Facts, weakref.ref[CodeType]]] = {}


def digest(plain: Any) -> bytes:
    """Of numbers and text, in tuples, lists and dicts. Marshal's version 2 does not show which objects are shared."""
    return sha256(marshal.dumps(plain, 2)).digest()


def cell_value(cell: CellType, default: Any = None) -> Any:
    """The value of a closure's variable, which may not be bound yet."""
    try:
        return cell.cell_contents
    except ValueError:
        return default


def facts(code: CodeType) -> Facts:
    """Worked out once for each code object, with the functions and classes inside it."""
    key = id(code)
    if key not in _known:
        _known[key] = _study(code), weakref.ref(code, lambda _, forget=_known.pop: forget(key))  # type: ignore[misc]
    return _known[key][0]


@functools.lru_cache(maxsize=4096)
def _study(code: CodeType) -> Facts:
    """A cell or file that is run again makes new code objects, most of them equal to the old."""
    names, constants = code.co_names, list(code.co_consts)
    found, free, imports, assigned, assigned_attributes = _scan(code)
    mentioned = frozenset(names)
    texts = [each for each in constants if type(each) is str]
    texts += [item for each in constants if type(each) is tuple for item in each if type(item) is str]
    for index, constant in enumerate(constants):
        if isinstance(constant, CodeType):
            inner = facts(constant)
            constants[index] = inner.digest
            mentioned |= inner.names
            imports += inner.imports
            assigned |= inner.assigned
            assigned_attributes |= inner.assigned_attributes
            texts += inner.texts
            for ours, theirs in ((found, inner.globals), (free, inner.free)):
                for name, attributes in theirs.items():
                    ours.setdefault(name, set()).update(attributes)
        elif isinstance(constant, str) and "@" in constant and ("query" in names or "eval" in names):
            for name in set(QUERY_VARIABLE.findall(constant)) - {"", *code.co_varnames, *code.co_cellvars}:
                found.setdefault(name, set()).add(WHOLE)
        elif constant == code.co_firstlineno and "__firstlineno__" in names:
            constants[index] = None
    signature = (code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_flags & 0x0F, code.co_freevars)
    made = digest((code.co_code, code.co_exceptiontable, names, constants, signature))
    stores = frozenset(assigned), frozenset(assigned_attributes)
    return Facts(made, dict(sorted(found.items())), free, mentioned, tuple(imports), *stores, tuple(texts))


def _scan(code: CodeType) -> tuple[dict[str, set[str]], dict[str, set[str]], list[str], set[str], set[str]]:
    """Read the instructions directly: `dis` takes longer than a whole task may."""
    found: dict[str, set[str]] = {}
    free: dict[str, set[str]] = {}
    imports: list[str] = []
    assigned: set[str] = set()
    assigned_attributes: set[str] = set()
    names, raw = code.co_names, code.co_code if code.co_names or code.co_freevars else b""
    loaded: set[str] | None = None
    high = level = members = 0
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        if not operation:
            continue
        argument = high | low
        high = argument << 8 if operation == EXTENDED_ARG else 0
        if high:
            continue
        if loaded is not None:
            shift = _ATTRIBUTE_SHIFTS.get(operation)
            loaded.add(WHOLE if shift is None else names[argument >> shift])
            loaded = None
        if operation == _CONSTANT:
            level, members = members, argument
        elif operation in (_GLOBAL, _NAME):
            loaded = found.setdefault(names[argument >> (operation == _GLOBAL)], set())
        elif operation in _FREE:
            variables = [*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars]
            loaded = free.setdefault(variables[argument], set())
            if operation in _STORE_FREE and variables[argument] in code.co_freevars:
                assigned.add(variables[argument])
        elif operation in _STORE_GLOBAL:
            assigned.add(names[argument])
        elif operation in _STORE_ATTRIBUTE:
            assigned_attributes.add(names[argument])
        elif operation == _IMPORT:
            module = "." * code.co_consts[level] + names[argument]
            imports += [module, *(f"{module}{'.' * bool(names[argument])}{x}" for x in code.co_consts[members] or ())]
    return found, free, imports, assigned, assigned_attributes

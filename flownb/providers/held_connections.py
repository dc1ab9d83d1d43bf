"""Connections that outlive their lookup, so that a later run with other redirects would not look them up again.

On Airflow each try has a new process. Here two things last:

- What a module looks up while it is imported, or a cell outside any task. That is recorded in the module's namespace
  (`top_level_lookups`). Whoever starts a run loads the file again, or refuses.
- What a helper caches during a try, in `functools.cache`, a global, a dict or an attribute. `CacheWatch` notes the
  empty places that the callers of a lookup then fill, and `empty_outdated_caches` empties them again.
"""

import functools
import gc
import linecache
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import CO_NEWLOCALS
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple, cast

from flownb.model.code_location import PACKAGE_FOLDER, is_installed
from flownb.model.errors import AirflowNotFoundException, FlownbError

Fields = Mapping[str, Any]
#: Gives a connection as some run sees it.
Resolve = Callable[[str], Fields]

_RECORD = "__flownb_connections__"
_MISSING = object()
_RUNNING_USERS_CODE = ("flownb.engine.", "flownb.executors.", "flownb.compat.loader.")


class TopLevelLookup(NamedTuple):
    conn_id: str
    fields: Fields
    file: str
    #: The text of the line that led to the lookup.
    line: str


@dataclass(eq=False, repr=False)
class _Cache:
    """Where one try may have left the connections that it looked up."""

    fields: dict[str, Fields]
    #: The functions that were running then, each with its globals and the closure variables that were None.
    functions: dict[CodeType, tuple[dict[str, Any], list[str]]]
    #: A way to the dict or object, a key or attribute of it, and what that held before.
    slots: list[tuple[Callable[[], Any], Any, Any]]
    #: The run that they were last found right for.
    run: object = None


#: The names of the modules that have top-level lookups.
_modules: set[str] = set()
_caches: list[_Cache] = []


def is_outdated(conn_id: str, fields: Fields, resolve: Resolve) -> bool:
    """Whether a run would get something else for this id, or not be allowed it."""
    try:
        return resolve(conn_id) != fields
    except AirflowNotFoundException:  # It was defined only for the time of the lookup, as tests do.
        return False
    except FlownbError:
        return True


def note_top_level(conn_id: str, fields: Fields) -> None:
    """Record a lookup in each module whose top level led to it."""
    for frame in _callers():
        if not frame.f_code.co_flags & CO_NEWLOCALS and _is_users(frame):
            namespace, file = frame.f_globals, frame.f_code.co_filename
            line = linecache.getline(file, frame.f_lineno, namespace).strip()
            namespace.setdefault(_RECORD, {})[conn_id, line] = TopLevelLookup(conn_id, fields, file, line)
            _modules.add(namespace.get("__name__", ""))


def top_level_lookups(modules: list[ModuleType] | None = None) -> Iterator[tuple[ModuleType, TopLevelLookup]]:
    """Those of these modules, or of all that are imported."""
    for module in filter(None, map(sys.modules.get, list(_modules))) if modules is None else modules:
        yield from ((module, lookup) for lookup in list(vars(module).get(_RECORD, {}).values()))


def any_at_top_level() -> bool:
    return bool(_modules)


def empty_outdated_caches(run: object, resolve: Resolve) -> None:
    """Have helpers look a connection up again, if they may have cached another than `resolve` gives."""
    for cache in [each for each in _caches if each.run is not run] if _caches else ():
        cache.run = run
        if any(is_outdated(conn_id, fields, resolve) for conn_id, fields in cache.fields.items()):
            _empty(cache)
            with suppress(ValueError):
                _caches.remove(cache)


class CacheWatch:
    """Watches, for one try, the places where the callers of its lookups could cache them."""

    def __init__(self) -> None:
        self._cache = _Cache({}, {}, [])
        #: By id: each dict or object, what it held at the lookup, and the keys to watch, or None for all.
        self._before: dict[int, tuple[Callable[[], Any], dict[Any, Any], set[str] | None]] = {}

    def note(self, conn_id: str, fields: Fields) -> None:
        """Call it at each lookup."""
        self._cache.fields[conn_id] = fields
        for frame in _callers():
            code, namespace = frame.f_code, frame.f_globals
            names = {*code.co_names, code.co_name, f"_{code.co_name}"}
            variables = frame.f_locals if code.co_flags & CO_NEWLOCALS else {}
            own = variables.get("self", variables.get("cls"))
            if type(own).__name__.endswith("Hook"):
                self._watch(own, None)
            if not code.co_flags & CO_NEWLOCALS or not _is_users(frame):
                continue
            self._watch(own, names)
            empty = [name for name in code.co_freevars if variables.get(name, _MISSING) is None]
            self._cache.functions[code] = namespace, empty
            self._watch(namespace, names)
            defaults = getattr(namespace.get(code.co_name), "__defaults__", None) or ()
            for value in (*map(namespace.get, code.co_names), *map(variables.get, code.co_freevars), *defaults):
                self._watch(value, None if isinstance(value, dict) else names)

    def finish(self) -> None:
        """Call it when the try has ended."""
        for holder, before, keys in self._before.values():
            if (now := _contents(holder())) is not None:
                for key in list(now) if keys is None else keys.intersection(now):
                    old = before.get(key, _MISSING)
                    if (old is None or old is _MISSING) and now[key] is not old and key != _RECORD:
                        self._cache.slots.append((holder, key, old))
        same = next((each for each in _caches if each.fields == self._cache.fields), None)
        if same:
            same.functions.update(self._cache.functions)
            same.slots[:] = [slot for slot in (*same.slots, *self._cache.slots) if slot[0]() is not None]
        else:
            _caches.append(self._cache)

    def _watch(self, value: Any, keys: set[str] | None) -> None:
        contents = _contents(value)
        if contents is None or _is_left_alone(value):
            return
        if id(value) in self._before and self._before[id(value)][0]() is value:
            if (watched := self._before[id(value)][2]) is not None:
                watched |= keys or set()
            return
        # An object that ends with the try must be free to close its connection then.
        with suppress(TypeError):
            holder = (lambda: value) if isinstance(value, dict) else weakref.ref(value)
            self._before[id(value)] = holder, dict(contents), keys and set(keys)


def _callers() -> Iterator[FrameType]:
    """The frames above flownb's own lookup, as far up as the running task or the file that is being loaded."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if not frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            yield frame
        elif module.startswith(_RUNNING_USERS_CODE) and not module.endswith(".project_modules"):
            return
        frame = frame.f_back


def _is_users(frame: FrameType) -> bool:
    """Whether code may hold a user's connection: their own, or an installed package's such as a caching decorator."""
    if not is_installed(frame.f_code.co_filename):
        return True
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("airflow", "__main__", "IPython", "jinja2")


def _contents(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, dict):
        return value
    try:
        return cast("Mapping[str, Any]", vars(value))
    except TypeError:
        return None


def _is_left_alone(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return is_installed(vars(value).get("__file__") or "site-packages")
    return type(value).__module__ == "unittest.mock"


def _empty(cache: _Cache) -> None:
    for holder, key, old in cache.slots:
        with suppress(KeyError, AttributeError, TypeError):
            if isinstance(value := holder(), dict):
                value.pop(key) if old is _MISSING else value.update({key: old})
            elif value is not None:
                delattr(value, key) if old is _MISSING else setattr(value, key, old)
    # A cached function may have had the connection from another one, so all of those modules' are emptied.
    namespaces = {id(namespace) for namespace, _ in cache.functions.values()}
    cached = type(functools.cache(len))
    for each in gc.get_objects():
        if type(each) is cached and id(getattr(each.__wrapped__, "__globals__", None)) in namespaces:
            each.cache_clear()
        elif type(each) is FunctionType and each.__closure__ and each.__code__ in cache.functions:
            for name, cell in zip(each.__code__.co_freevars, each.__closure__, strict=True):
                if name in cache.functions[each.__code__][1]:
                    cell.cell_contents = None

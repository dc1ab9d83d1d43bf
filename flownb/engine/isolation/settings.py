"""The settings that libraries keep for a whole process.

They are saved around a task only if its code mentions a way to set them, so that other tasks pay nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

Restore = Callable[[], object]

_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def _decimal(decimal: Any) -> Restore:
    before = decimal.getcontext()
    decimal.setcontext(before.copy())
    return lambda: decimal.setcontext(before)


def _pandas_options(tree: dict[str, Any] | None = None, prefix: str = "") -> dict[str, Any]:
    # Reading each through `get_option` would warn of the deprecated ones.
    tree = object.__getattribute__(sys.modules["pandas"].options, "d") if tree is None else tree
    found: dict[str, Any] = {}
    for name, value in tree.items():
        found |= _pandas_options(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return found


def _pandas(pandas: Any) -> Restore:
    before = _pandas_options()

    def restore() -> None:
        for name, now in _pandas_options().items():
            if before.get(name, now) is not now:
                pandas.set_option(name, before[name])

    return restore


def _numpy(numpy: Any) -> Restore:
    errors, printing = numpy.geterr(), numpy.get_printoptions()
    return lambda: (numpy.seterr(**errors), numpy.set_printoptions(**printing))


def _numpy_random(numpy: Any) -> Restore:
    state = numpy.random.get_state()
    return lambda: numpy.random.set_state(state)


def _random(random: Any) -> Restore:
    state = random.getstate()
    return lambda: random.setstate(state)


def _matplotlib(matplotlib: Any) -> Restore:
    # Reading the backend would choose one.
    before = {name: value for name, value in dict.items(matplotlib.rcParams) if name != "backend"}
    return lambda: dict.update(matplotlib.rcParams, before)


def _warnings(warnings: Any) -> Restore:
    before = list(warnings.filters)

    def restore() -> None:
        warnings.resetwarnings()
        warnings.filters.extend(before)

    return restore


def _locale(locale: Any) -> Restore:
    before = locale.setlocale(locale.LC_ALL)
    return lambda: locale.setlocale(locale.LC_ALL, before)


def _recursion(_: Any) -> Restore:
    before = sys.getrecursionlimit()
    return lambda: sys.setrecursionlimit(before)


def _import_path(_: Any) -> Restore:
    before = list(sys.path)
    return lambda: sys.path.__setitem__(slice(None), before)


def _sklearn(sklearn: Any) -> Restore:
    before = sklearn.get_config()
    return lambda: sklearn.set_config(**before)


def _csv(csv: Any) -> Restore:
    before = csv.field_size_limit()
    return lambda: csv.field_size_limit(before)


def _umask(os: Any) -> Restore:
    os.umask(before := os.umask(0o077))  # It can be read only by setting it.
    return lambda: os.umask(before)


def _socket(socket: Any) -> Restore:
    before = socket.getdefaulttimeout()
    return lambda: socket.setdefaulttimeout(before)


class _Setting(NamedTuple):
    module: str
    #: The functions and attributes that change it.
    setters: str
    save: Callable[[Any], Restore]


_SETTINGS = (
    _Setting("decimal", "getcontext setcontext", _decimal),
    _Setting("pandas", "set_option reset_option options", _pandas),
    _Setting("numpy", "seterr set_printoptions", _numpy),
    _Setting("numpy", "seed set_state", _numpy_random),
    _Setting("random", "seed setstate", _random),
    _Setting("matplotlib", "rcParams rc rcdefaults style set_theme set_style set_context set_palette", _matplotlib),
    _Setting("warnings", "simplefilter filterwarnings resetwarnings", _warnings),
    _Setting("locale", "setlocale", _locale),
    _Setting("sys", "setrecursionlimit", _recursion),
    _Setting("sys", "sys", _import_path),
    _Setting("sklearn", "set_config", _sklearn),
    _Setting("csv", "field_size_limit", _csv),
    _Setting("os", "umask", _umask),
    _Setting("socket", "setdefaulttimeout", _socket),
)
SETTERS = frozenset(name for setting in _SETTINGS for name in setting.setters.split())


#: What code mentions if it may draw from the generator of `random` or of numpy.
DRAWING = frozenset({"random", "sample", "shuffle", "choice", "randint", "uniform", "rvs", "fit", "train_test_split"})


def save_generators(names: Collection[str], variables: Mapping[str, Any]) -> list[Restore]:
    """What puts these back: the generators of `random` and `numpy`, and the variables that hold a `random.Random`."""
    restores = [_numpy_random(import_module("numpy"))] if "numpy" in names else []
    restores += [_random(import_module("random"))] if "random" in names else []
    held = (value for name, value in variables.items() if name in names)
    return restores + [_random(value) for value in held if type(value).__module__ == "random"]


def watch_seeds() -> Callable[[], list[str]]:
    """For a worker's set-up: a function that names the shared generators which have been seeded since."""
    import random

    random.seed()  # An earlier run may have left it just where this one's seed does.
    before = random.getstate()

    def seeded() -> list[str]:
        numpy = sys.modules.get("numpy.random")
        # Seeding numpy's generator drops the entropy that it started from.
        has_seed = numpy and numpy.get_bit_generator().seed_seq is None
        return ["random"] * (random.getstate() != before) + ["numpy"] * bool(has_seed)

    return seeded


def save(names: Collection[str], imports: Collection[str]) -> list[Restore]:
    """For code that mentions these names and imports these modules: what puts back the settings that it may change."""
    packages = {name.partition(".")[0] for name in imports}
    restores = []
    for module, setters, save_one in _SETTINGS:
        if (module in sys.modules or module in packages) and any(name in names for name in setters.split()):
            with suppress(ImportError):  # The task's own import will say so.
                restores.append(save_one(import_module(module)))
    return restores


def changed_from_defaults() -> dict[str, Any]:
    """The settings of decimal, numpy and pandas that differ from a new process's, for `apply` in another."""
    found: dict[str, Any] = {}
    if decimal := sys.modules.get("decimal"):
        context = decimal.getcontext().copy()
        context.clear_flags()
        if repr(context) != repr(decimal.Context(28, decimal.ROUND_HALF_EVEN, -999999, 999999, 1, 0, [])):
            found["decimal"] = context
    if (numpy := sys.modules.get("numpy")) and numpy.geterr() != _NUMPY_ERRORS:
        found["numpy"] = numpy.geterr()
    if registry := getattr(sys.modules.get("pandas._config.config"), "_registered_options", None):
        options = _pandas_options().items()
        if changed := {name: now for name, now in options if name in registry and now != registry[name].defval}:
            found["pandas"] = changed
    return found


def apply(changed: dict[str, Any]) -> None:
    if "decimal" in changed:
        import_module("decimal").setcontext(changed["decimal"])
    if "numpy" in changed:
        import_module("numpy").seterr(**changed["numpy"])
    for name, value in changed.get("pandas", {}).items():
        with suppress(KeyError):  # An option of a library that the worker has not imported.
            import_module("pandas").set_option(name, value)


def hide_figures() -> Restore | None:
    """Set pyplot's open figures aside, so that a task does not draw on another's. Its own stay open, to be shown."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if not (helpers and (figures := helpers.Gcf.figs)):
        return None
    hidden = dict(figures)
    figures.clear()

    def restore() -> None:
        own = list(figures.values())
        figures.clear()
        figures.update(hidden)
        for manager in own:
            if manager not in hidden.values():
                manager.num = max(figures) + 1
                figures[manager.num] = manager

    return restore

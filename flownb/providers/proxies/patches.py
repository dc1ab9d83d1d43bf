"""Attributes that a test has set on a stand-in, as `mock.patch.object(SqliteHook, "run")` does.

The provider's own class runs, and its operators make their hooks themselves. So each patch is repeated on that class.
"""

import sys
from abc import ABCMeta
from typing import Any

from flownb.airflow_names.retired import successor
from flownb.providers import packages
from flownb.providers.runtime.importing import import_real

_MISSING = object()
#: For each patch of a stand-in or of a module's path: the real class or module if installed, and what that had.
_in_force: dict[tuple[type | str, str], tuple[Any, Any]] = {}


class Patchable(ABCMeta):
    """The metaclass of stand-ins."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if "provider" in vars(cls) and name not in ("__abstractmethods__", "_abc_impl", "__slotnames__"):
            provider = vars(cls)["provider"]
            _patch(cls, name, value, import_real(*provider) if packages.can_import(*provider) else None)
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        super().__delattr__(name)
        _unpatch(cls, name)


def patch_module(module: str, name: str, value: Any) -> None:
    """Such as the hook in an operator's module: `mock.patch("airflow.providers.http.operators.http.HttpHook")`."""
    real = None
    if packages.can_import(module, name):
        import_real(module, name)
        real = sys.modules[successor(module, name).module]
    _patch(module, name, value, real)


def unpatch_module(module: str, name: str) -> None:
    _unpatch(module, name)


def is_patched(cls: type, name: str | None = None) -> bool:
    """Whether a stand-in, or the one that a class derives from, has a patch of this attribute, or of any."""
    return any(owner in cls.__mro__ and name in (None, attribute) for owner, attribute in list(_in_force))


def in_force() -> list[str]:
    """Such as `["SqliteHook.run"]`. No other process has these patches."""
    return [f"{getattr(owner, '__name__', owner)}.{name}" for owner, name in list(_in_force)]


def _patch(owner: type | str, name: str, value: Any, real: Any) -> None:
    _in_force.setdefault((owner, name), (real, vars(real).get(name, _MISSING) if real else _MISSING))
    if real:
        setattr(real, name, value)


def _unpatch(owner: type | str, name: str) -> None:
    real, original = _in_force.pop((owner, name), (None, None))
    if real:
        delattr(real, name) if original is _MISSING else setattr(real, name, original)

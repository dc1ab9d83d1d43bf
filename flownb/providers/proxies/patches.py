"""Attributes that a test has set on a stand-in, as `mock.patch.object(SqliteHook, "run")` does.

The provider's own class runs, and its operators make their hooks themselves. So each patch is repeated on that class.
"""

from abc import ABCMeta
from typing import Any

from flownb.providers import packages
from flownb.providers.runtime.importing import import_real

_MISSING = object()
#: For each patch in force, the real class if it is installed, and what that had under the name.
_in_force: dict[tuple[type, str], tuple[Any, Any]] = {}


class Patchable(ABCMeta):
    """The metaclass of stand-ins."""

    def __setattr__(cls, name: str, value: Any) -> None:
        if "provider" in vars(cls) and name not in ("__abstractmethods__", "_abc_impl", "__slotnames__"):
            if (cls, name) not in _in_force:
                provider = vars(cls)["provider"]
                real = import_real(*provider) if packages.can_import(*provider) else None
                _in_force[cls, name] = real, vars(real).get(name, _MISSING) if real else _MISSING
            if real := _in_force[cls, name][0]:
                setattr(real, name, value)
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        super().__delattr__(name)
        real, original = _in_force.pop((cls, name), (None, None))
        if real:
            delattr(real, name) if original is _MISSING else setattr(real, name, original)


def is_patched(cls: type, name: str | None = None) -> bool:
    """Whether a stand-in, or the one that a class derives from, has a patch of this attribute, or of any."""
    return any(owner in cls.__mro__ and name in (None, attribute) for owner, attribute in list(_in_force))


def in_force() -> list[str]:
    """Such as `["SqliteHook.run"]`. No other process has these patches."""
    return [f"{cls.__name__}.{name}" for cls, name in list(_in_force)]

"""The class that really runs for a stand-in, or for a user's subclass of one.

A user's class was defined on a stand-in, yet its `super()` has to reach the provider's class. So a new class derives
from the provider's class and has the user's classes spliced in front of it, in its method resolution order.
"""

import functools
from typing import Any

from flownb.providers.runtime.importing import import_real


def stand_in_of(cls: type) -> Any:
    """The stand-in that `cls` is, or derives from."""
    return next(base for base in cls.__mro__ if "provider" in vars(base))


def real_class(cls: type) -> Any:
    """The provider's own class behind `cls`."""
    return import_real(*stand_in_of(cls).provider)


def own_classes(cls: type) -> tuple[type, ...]:
    """The user's classes among `cls` and its bases."""
    ours = stand_in_of(cls).__mro__
    return tuple(base for base in cls.__mro__ if base not in ours and "provider" not in vars(base))


@functools.lru_cache(maxsize=512)
def spliced(cls: type, first: type | None = None, beneath: type | None = None) -> Any:
    """`cls` is a stand-in, a subclass of one, or a library's real class.

    `first` comes before the user's classes; `beneath` after the provider's classes and before Airflow's own.
    """
    is_real = not any("provider" in vars(base) and base.__module__.startswith("flownb.") for base in cls.__mro__)
    real = cls if is_real else real_class(cls)
    own = [] if is_real else [base for base in own_classes(cls) if base not in real.__mro__]
    # A mixin listed after the stand-in gives way to it.
    before = [base for base in own if cls.__mro__.index(base) < cls.__mro__.index(stand_in_of(cls))]
    after = own[len(before) :]
    theirs = list(real.__mro__[:-1])
    if beneath:
        theirs.insert(next(i for i, base in enumerate(theirs) if _is_airflows_own(base)), beneath)
    order = [*([first] if first else []), *before, *theirs, *after, object]

    class Splicing(type(real)):  # type: ignore[misc]
        def mro(cls) -> list[type]:
            return [cls, *order]

    spliced_class = Splicing(cls.__name__, (real,), {"__module__": real.__module__, "real_class": real})
    # Python caches methods, and tells only true subclasses when one is replaced: this one would call freed memory.
    spliced_class.__bases__ = (real, *own)
    return spliced_class


def _is_airflows_own(cls: type) -> bool:
    """`DecoratedOperator` does not count: in a provider's `@task` variant, it comes before the provider's operator."""
    is_core = cls.__module__.startswith("airflow.") and not cls.__module__.startswith("airflow.providers.")
    return is_core and cls.__name__ != "DecoratedOperator"

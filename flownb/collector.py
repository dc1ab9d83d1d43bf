"""Keeps Python's garbage collector out of work that makes many objects and few cycles, such as importing or parsing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    """The code inside must be flownb's own, since a user's may rely on collections."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """What imports make is there to stay, so it also goes to the oldest generation without a pass over it."""
    with paused():
        yield
        if gc.get_count()[0] > 10_000 and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()

"""Keeps Python's garbage collector out of work that makes many objects and no cycles, such as importing or parsing."""

import gc


class Paused:
    """`with Paused():`. The code inside must be flownb's own, since a user's may rely on collections."""

    def __enter__(self) -> None:
        self._was_collecting = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_collecting:
            if gc.get_count()[0] > 10_000 and not gc.get_freeze_count():
                gc.freeze()  # These two move it all to the oldest generation, without a pass over it.
                gc.unfreeze()
            gc.enable()

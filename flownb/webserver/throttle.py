"""Slowing down the guessing of passwords."""

from __future__ import annotations

import time
from collections.abc import Callable

from flownb.store.users import comparable

#: Wrong passwords that cost no wait: for one name from one address, and for a name or an address alone. The last two
#: are higher, so that a stranger can't easily keep a user out.
_FREE_FOR_PAIR, _FREE_FOR_EITHER = 3, 20
_LONGEST_WAIT = 60
_FORGET_AFTER = 15 * 60

_Key = tuple[str | None, str | None]


class Throttle:
    """After the free tries, each wrong password doubles the wait before the next is looked at."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        #: How many failures, and when the last was. The longest quiet comes first.
        self._failures: dict[_Key, tuple[int, float]] = {}

    def seconds_to_wait(self, name: str, address: str) -> float:
        waits = [0.0]
        for key, free in _keys(name, address).items():
            count, last = self._failures.get(key, (0, 0))
            if count >= free:
                waits.append(last + min(2 ** min(count - free, 10), _LONGEST_WAIT) - self._clock())
        return max(waits)

    def failed(self, name: str, address: str) -> None:
        now = self._clock()
        while self._failures and now - self._failures[oldest := next(iter(self._failures))][1] > _FORGET_AFTER:
            del self._failures[oldest]
        for key in _keys(name, address):
            self._failures[key] = (self._failures.pop(key, (0, 0))[0] + 1, now)

    def succeeded(self, name: str, address: str) -> None:
        self._failures.pop(next(iter(_keys(name, address))), None)


def _keys(name: str, address: str) -> dict[_Key, int]:
    name = comparable(name)[:200]
    return {(name, address): _FREE_FOR_PAIR, (name, None): _FREE_FOR_EITHER, (None, address): _FREE_FOR_EITHER}

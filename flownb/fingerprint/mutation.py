"""Whether a value has been changed in place."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from typing import Any, NoReturn

from flownb.fingerprint.snapshot import Snapshot
from flownb.fingerprint.values import data_digest


def watch(value: Any) -> Callable[[], bool]:
    """A function that tells whether `value` has changed since this call."""
    if before := built_in_bytes(value):
        return lambda: built_in_bytes(value) != before
    snapshot = Snapshot(value)
    digests = list(map(data_digest, snapshot.others))
    return lambda: snapshot.changed() or list(map(data_digest, snapshot.others)) != digests


class _BuiltInOnly(pickle.Pickler):
    def reducer_override(self, obj: Any) -> NoReturn:
        raise ValueError


def built_in_bytes(value: Any) -> bytes | None:
    """All of a value's content, at C's speed. None if it holds anything but numbers, texts and built-in containers."""
    buffer = io.BytesIO()
    pickler = _BuiltInOnly(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # It then keeps no record of which objects are shared.
    try:
        pickler.dump(value)
    except (ValueError, RecursionError):
        return None
    return buffer.getvalue()

"""Whether a value has been changed in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flownb.fingerprint.snapshot import Snapshot
from flownb.fingerprint.values import data_digest


def watch(value: Any) -> Callable[[], bool]:
    """A function that tells whether `value` has changed since this call."""
    snapshot = Snapshot(value)
    digests = list(map(data_digest, snapshot.others))
    return lambda: snapshot.changed() or list(map(data_digest, snapshot.others)) != digests

"""What JSON loses in PostgreSQL's JSONB, where Airflow 3 keeps XComs, conf and the arguments of a deferred task.

Real Airflow's Python runs this file too, so it imports no flownb.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

#: The integers that can travel between Airflow 3's server and a task.
INTEGERS = range(-(2**63), 2**64)


def in_order(keys: Iterable[str]) -> list[str]:
    """The shorter keys come first, and those of one length by their bytes."""
    return sorted(keys, key=lambda key: (len(key.encode(errors="surrogatepass")), key))


def number(value: float) -> float | int:
    """JSONB keeps a number's digits but not its exponent, so `1e+16` is read back as an integer. It has no -0.0."""
    if -1e16 < value < 1e16:
        return value or 0.0
    digits, _, exponent = repr(value).partition("e")
    whole, _, fraction = digits.partition(".")
    return int(whole + fraction.ljust(int(exponent), "0")) if exponent else value


def read_back(value: Any) -> Any:
    """The value after a stay in the database. What is not JSON is left as it is."""
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: read_back(value[key]) for key in in_order(value)}
    if type(value) in (list, tuple):
        return type(value)(map(read_back, value))
    return number(value) if type(value) is float else value


def note_reordering(notes: list[str], subject: str) -> None:
    """Add to a run's notes, unless one says so already."""
    start = "As on Airflow 3, dicts lose their order"
    if not any(note.startswith(start) for note in notes):
        notes.append(f"{start}: {subject} now has its shortest keys first. Where order matters, pass a list of pairs.")

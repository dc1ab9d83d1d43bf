"""Lists of names in messages."""

from collections.abc import Collection
from itertools import islice


def some(names: Collection[str], most: int = 5) -> str:
    """`a, b, c and 4 more`."""
    return ", ".join(islice(names, most)) + (f" and {len(names) - most:,} more" if len(names) > most else "")
